package sandbox

import (
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/sentinel/sentinel/internal/sandbox/pid1"
	"github.com/sentinel/sentinel/internal/testenv/require"
)

func TestSelfTest(t *testing.T) {
	newFixture(t)
	require.NoError(t, SelfTest(t.Context()))
}

func TestSelfTestIgnoresBubblewrapOnPATH(t *testing.T) {
	f := newFixture(t)
	f.runOnHost(`printf '#!/bin/sh\nexit 0\n' >bwrap; chmod +x bwrap`)
	t.Setenv("PATH", f.Workspace+":"+os.Getenv("PATH"))
	original := programDirectories
	defer func() { programDirectories = original }()
	programDirectories = []string{f.Workspace}
	if _, err := Run(t.Context(), f.Spec, []string{"true"}, Stdio{}); !errors.Is(err, ErrUnavailable) {
		t.Errorf("Run with bwrap in the workspace: error = %v, expected ErrUnavailable", err)
	}
	programDirectories = []string{f.Home}
	if err := SelfTest(t.Context()); !errors.Is(err, ErrUnavailable) || !strings.Contains(err.Error(), "Install the package bubblewrap") {
		t.Errorf("SelfTest without bwrap: error = %v, expected installation advice", err)
	}
}

func TestProbeFailsUnconfined(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	if err := probeConfinement(listener.Addr().String(), t.TempDir()); err == nil || !strings.Contains(err.Error(), "connected") {
		t.Errorf("error = %v, expected a connection", err)
	}
	require.NoError(t, listener.Close())
	if err := probeConfinement(listener.Addr().String(), t.TempDir()); err == nil || !strings.Contains(err.Error(), "wrote outside") {
		t.Errorf("error = %v, expected a write", err)
	}
}

func TestSetupHintNamesAppArmor(t *testing.T) {
	hint := findSetupHint("bwrap: setting up uid map: Permission denied", func(name, _ string) bool { return strings.Contains(name, "apparmor") })
	if !strings.Contains(hint, "AppArmor") {
		t.Errorf("hint = %q, expected AppArmor", hint)
	}
}

const pythonPrelude = `
import ctypes, os, socket, sys
def denied(action):
    try: action()
    except OSError: return
    raise AssertionError("not denied")
def connect(family, address): socket.socket(family).connect(address)
`

func formatPython(program string) string {
	return "python3 - <<'END'" + pythonPrelude + program + "\nEND\n"
}

func TestHostSocketsAreUnreachable(t *testing.T) {
	for _, useLandlock := range []bool{true, false} {
		t.Run(fmt.Sprint("landlock=", useLandlock), func(t *testing.T) {
			features.landlock = useLandlock
			defer func() { features.landlock = true }()
			f := newFixture(t)
			f.runOnHost(`mkdir ~/.nvm`)
			tcp, err := net.Listen("tcp", "127.0.0.1:0")
			require.NoError(t, err)
			defer tcp.Close()
			listenUnix := func(address string) {
				listener, err := net.Listen("unix", address)
				require.NoError(t, err)
				t.Cleanup(func() { listener.Close() })
			}
			listenUnix(f.Workspace + "/early")
			listenUnix(f.Home + "/.nvm/socket")
			listenUnix("@" + f.root)
			datagrams, err := net.ListenPacket("unixgram", f.Workspace+"/datagrams")
			require.NoError(t, err)
			defer datagrams.Close()
			command := f.start("echo ready; read; " + formatPython(fmt.Sprintf(`
for path in ["early", "late", "../.nvm/socket"]:
    assert os.path.exists(path)
    denied(lambda: connect(socket.AF_UNIX, path))
denied(lambda: connect(socket.AF_UNIX, "\0%s"))
denied(lambda: socket.socketpair(type=socket.SOCK_DGRAM)[0].sendto(b"x", "datagrams"))
denied(lambda: connect(socket.AF_INET, ("127.0.0.1", %d)))
denied(lambda: socket.socket(socket.AF_VSOCK))
assert [name for _, name in socket.if_nameindex() if name.startswith(("lo", "e", "w")) and "span" not in name] == ["lo"]
server = socket.create_server(("127.0.0.1", 0))
connect(socket.AF_INET, server.getsockname())
import multiprocessing
with multiprocessing.get_context("fork").Pool(2) as pool: assert pool.map(abs, [-1]) == [1]
first, second = socket.socketpair(); first.send(b"x"); assert second.recv(1) == b"x"`, f.root, tcp.Addr().(*net.TCPAddr).Port)))
			listenUnix(f.Workspace + "/late")
			if result, output := command.finish(); result.ExitCode != 0 {
				t.Errorf("exit code = %d, expected 0:\n%s", result.ExitCode, output)
			}
		})
	}
}

func TestOwnUnixSocketsWork(t *testing.T) {
	if !pid1.CanScopeUnixSockets() {
		t.Skip("the kernel's Landlock cannot scope Unix sockets")
	}
	newFixture(t).requireSuccess(formatPython(`
for path in ["own", "/tmp/own", "\0own"]:
    server = socket.socket(socket.AF_UNIX); server.bind(path); server.listen()
    connect(socket.AF_UNIX, path)
import multiprocessing
with multiprocessing.get_context("fork").Manager() as manager: assert manager.list([1])[0] == 1`))
}

func TestKernelInterfacesAreDenied(t *testing.T) {
	f := newFixture(t)
	f.requireSuccess(fmt.Sprintf(`
		test $(grep -cE '^Cap(Inh|Prm|Eff|Bnd|Amb):\s0+$' /proc/self/status) = 5
		grep -q 'NoNewPrivs:.1' /proc/self/status
		test "$(readlink /proc/self/ns/pid)" != %q
		denied 'readlink /proc/1/fd/3'
		test "$(echo $(ls /proc/self/fd))" = "0 1 2 3"
		denied 'unshare --user true'
		denied 'test -w /proc/sys/kernel/core_pattern'
		denied 'test -s /proc/keys'
		`, strings.TrimSpace(f.runOnHost("readlink /proc/self/ns/pid"))) + formatPython(fmt.Sprintf(`
libc = ctypes.CDLL(None, use_errno=True)
for number in [%d, %d]:
    assert libc.syscall(number, 0, 0, 0) == -1 and ctypes.get_errno() == %d`, unix.SYS_KEYCTL, unix.SYS_IO_URING_SETUP, unix.ENOSYS)))
}

func TestWritesOutsideWorkspaceFail(t *testing.T) {
	f := newFixture(t)
	f.runOnHost(`mkdir ~/readable ~/writable ~/.nvm; ln -s ~/readable link`)
	f.ReadPaths, f.WritePaths = []string{f.Home + "/readable"}, []string{f.Home + "/writable"}
	result := f.requireSuccess(`
		for path in ~/.bashrc ~/readable/x ~/.nvm/x ../x ../../x link/x /x; do denied "touch $path"; done
		denied 'test -w /usr'; denied 'test -w /etc'
		touch file ~/writable/file /tmp/file ~/.cache/go-build/file ~/.config/file`)
	if notice := result.FormatNotice(); !strings.Contains(notice, "sentinel unconfined -- ") {
		t.Errorf("notice = %q, expected the unconfined command", notice)
	}
	f.runOnHost(`test -e file -a -e ~/writable/file -a ! -e ~/.cache/go-build -a ! -e ~/.config`)
	f.requireSuccess(`test -e /tmp/file -a -e ~/.cache/go-build/file -a ! -e ~/.config/file`)
	f.StateDirectory += "-other"
	f.requireSuccess(`test ! -e /tmp/file -a -e ~/.cache/go-build/file`)
	f.Workspace = ""
	f.requireSuccess(`test ! -e ~/.cache/go-build/file -a ! -e ~/project; touch file`)
}

func TestOnlyToolchainsAreReadable(t *testing.T) {
	f := newFixture(t)
	f.runOnHost(`cd ~
		mkdir -p .ssh notes .cargo/bin .nvm/versions/node/v1/{bin,etc} tools/env/{bin,conda-meta} .local/{bin,share/keyrings} project/data/store
		for file in .ssh/id notes/x .cargo/credentials.toml .nvm/.npmrc tools/env/.condarc tools/x .local/share/keyrings/x project/data/store/db project/own.yaml; do
			echo CANARY >$file
		done
		printf 'registry=https://registry.example/\n//registry.example/:_authToken=CANARY\n' | tee .npmrc >.nvm/versions/node/v1/etc/npmrc
		printf '[http]\nextraHeader = CANARY\n' >>.gitconfig
		for bin in .cargo/bin .nvm/versions/node/v1/bin tools/env/bin .local/bin; do printf '#!/bin/sh\n' >$bin/tool; chmod +x $bin/tool; done
		ln -s ~/notes project/bin`)
	f.HiddenPaths = []string{f.Workspace + "/data/store", f.Workspace + "/own.yaml"}
	f.Env[0] += strings.ReplaceAll(":~/tools/env/bin:~/.ssh:~/notes:~:~/project/bin", "~", f.Home)
	f.Env = append(f.Env, "JAVA_HOME="+f.Home, "GOMODCACHE="+f.Home+"/.ssh")
	f.requireSuccess(`
		for bin in .cargo/bin .nvm/versions/node/v1/bin tools/env/bin .local/bin; do ~/$bin/tool; done
		test -e ~/tools/env/conda-meta; grep -q registry= ~/.npmrc
		denied 'grep -R CANARY ~ 2>&1 | grep CANARY'
		denied 'mv data other'; denied 'echo >own.yaml'
		denied 'test -r /etc/shadow -a -s /etc/shadow'
		test -z "$(find /etc -type f ! -perm -o=r -readable -size +0 2>/dev/null)"
		test "$(git config user.email)" = ada@example.com`)
}

func TestEnvironmentHasNoCredentials(t *testing.T) {
	f := newFixture(t)
	f.Env = append(f.Env, "LANG=C.UTF-8", "GOFLAGS=-mod=mod", "MY_SETTING=CANARY", "SSH_AUTH_SOCK=CANARY", "npm_config__authToken=CANARY",
		"PIP_INDEX_URL=https://user:CANARY@index.example/", "CFLAGS=-DCANARY=ghp_"+strings.Repeat("a1B2c3", 6), "BASH_ENV=CANARY")
	f.ExtraEnv = []string{"API_TOKEN=configured"}
	f.requireSuccess(`test "$LANG $GOFLAGS $API_TOKEN" = "C.UTF-8 -mod=mod configured"; denied 'cat /proc/*/environ | grep -a "CANAR[Y]"'`)
}

func TestInvalidSpecIsRejected(t *testing.T) {
	f := newFixture(t)
	f.runOnHost(`mkdir ~/notes; ln -s ~/notes link`)
	for expected, change := range map[string]func(*Spec){
		"contains the home directory": func(spec *Spec) { spec.Workspace = f.root },
		"not an absolute path":        func(spec *Spec) { spec.ReadPaths = []string{"relative"} },
		"is not a directory":          func(spec *Spec) { spec.Workspace += "/missing" },
		"no scheme":                   func(spec *Spec) { spec.AllowedHosts = []string{"*.example"} },
		"symbolic link":               func(spec *Spec) { spec.ReadPaths = []string{f.Workspace + "/link"} },
	} {
		spec := f.Spec
		change(&spec)
		if _, err := Run(t.Context(), spec, []string{"true"}, Stdio{}); err == nil || !strings.Contains(err.Error(), expected) {
			t.Errorf("error = %v, expected %q", err, expected)
		}
	}
}

func TestNestedCommandStaysConfined(t *testing.T) {
	f := newFixture(t)
	argv, env, err := WrapCommand(f.Spec, []string{"sh", "-c", "touch inside ~/outside; exit 7"})
	require.NoError(t, err)
	f.ExtraEnv = env
	result, err := Run(t.Context(), f.Spec, argv, Stdio{})
	if err != nil || result.ExitCode != 7 {
		t.Errorf("exit code = %d, error = %v, expected 7", result.ExitCode, err)
	}
	f.runOnHost(`test -e inside -a ! -e ~/outside`)
}

func newWrappedCommand(f *fixture, script string) *exec.Cmd {
	argv, env, err := WrapCommand(f.Spec, BuildShellCommand("bash", script))
	require.NoError(f.t, err)
	command := exec.Command(argv[0], argv[1:]...)
	command.Env = env
	return command
}
