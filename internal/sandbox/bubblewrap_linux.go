package sandbox

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sentinel/sentinel/internal/sandbox/pid1"
)

const (
	// pauseTimeout exceeds the time after which the sandbox kills the processes that do not stop.
	pauseTimeout = 10 * time.Second
	// maxListenerCount is the kernel's limit on the descriptors in one message.
	maxListenerCount = 253
)

// features are the optional features of the kernel and bubblewrap. Only tests turn them off.
var features = struct{ landlock, overlays bool }{true, true}

// IsConfined reports whether this process runs in the sandbox. It does not rely on the environment,
// which an unconfined caller could forge.
func IsConfined() bool {
	mode, _ := unix.PrctlRetInt(unix.PR_GET_SECCOMP, 0, 0, 0, 0) // zero after an error
	return mode == unix.SECCOMP_MODE_FILTER && isDirectory(internalDirectory)
}

type bubblewrapProcess struct {
	command       *exec.Cmd
	control       *net.UnixConn
	workDirectory string
}

// start starts the command, and serves its proxy until ctx ends.
func (l *launch) start(ctx context.Context) (confinedProcess, error) {
	program, err := findSystemProgram("bwrap", l.Spec)
	if err != nil {
		return nil, newUnavailableError("%v. Install the package bubblewrap, for example with: sudo apt install bubblewrap", err)
	}
	process, err := l.startBubblewrap(ctx, program, features.overlays)
	// Overlays need bubblewrap 0.11 and Linux 5.11, and some filesystems do not support them.
	if err != nil && strings.Contains(err.Error(), "overlay") {
		return l.startBubblewrap(ctx, program, false)
	}
	return process, err
}

func (l *launch) startBubblewrap(ctx context.Context, program string, useOverlays bool) (confinedProcess, error) {
	control, childControl, err := openControlSockets()
	if err != nil {
		return nil, err
	}
	pauseListener, err := listenForPauses(l.record)
	table := &mountTable{launch: l, useOverlays: useOverlays, err: err, files: []*os.File{childControl, l.streams.stderr, pauseListener, l.watchdog}}
	inheritedCount := len(table.files)
	mountArgs, err := table.buildArguments()
	forwarded, options := listForwardedRules(l.rules)
	if l.streams.hasTerminal {
		options = append(options, pid1.TerminalOption)
	}
	if !features.landlock {
		options = append(options, pid1.NoLandlockOption)
	}
	namespaceArgs := []string{"--unshare-user", "--unshare-all", "--cap-drop", "ALL", "--as-pid-1"}
	if os.Getuid() == 0 {
		for _, capability := range pid1.RootCapabilities {
			namespaceArgs = append(namespaceArgs, "--cap-add", capability)
		}
	}
	command := exec.Command(program, slices.Concat(namespaceArgs, mountArgs,
		[]string{"--chdir", l.Directory, "--", l.executable, pid1.Argument}, options, []string{"--"}, l.argv)...)
	for _, variable := range l.buildEnvironment(append(table.variables, "TMPDIR=/tmp")...) {
		command.Env = append(command.Env, pid1.VariablePrefix+variable)
	}
	var setupErrors bytes.Buffer
	command.Stdin, command.Stdout, command.Stderr, command.ExtraFiles = l.streams.stdin, l.streams.stdout, &setupErrors, table.files
	// In a session of its own, the sandbox has no access to the caller's terminal or process group.
	command.Dir, command.SysProcAttr = "/", &syscall.SysProcAttr{Setsid: true}
	if err == nil {
		err = command.Start()
	}
	closeFiles(append(table.files[inheritedCount:], childControl, pauseListener)...)
	if err != nil {
		return nil, errors.Join(fmt.Errorf("cannot start the sandbox: %w", err), control.Close())
	}
	process := &bubblewrapProcess{command, control, l.getOverlayWorkDirectory()}
	listeners, err := receiveListeners(control)
	if err != nil {
		_ = control.CloseWrite() // ends the command, if it has started
		process.wait()
		return nil, explainSetupError(strings.TrimSpace(setupErrors.String()), err)
	}
	go l.proxy.serve(ctx, listeners[0])
	for i, rule := range forwarded {
		go l.proxy.forward(ctx, listeners[1+i], rule)
	}
	return process, nil
}

func openControlSockets() (parent *net.UnixConn, child *os.File, err error) {
	pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_SEQPACKET|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, nil, os.NewSyscallError("socketpair", err)
	}
	parentFile, child := os.NewFile(uintptr(pair[0]), "control"), os.NewFile(uintptr(pair[1]), "control")
	defer parentFile.Close()
	connection, err := net.FileConn(parentFile)
	if err != nil {
		return nil, nil, errors.Join(err, child.Close())
	}
	return connection.(*net.UnixConn), child, nil
}

func receiveListeners(control *net.UnixConn) (listeners []net.Listener, err error) {
	rights := make([]byte, unix.CmsgSpace(4*maxListenerCount))
	_, rightsLength, _, _, err := control.ReadMsgUnix(make([]byte, len(pid1.ReadyMessage)), rights)
	if err != nil {
		return nil, err
	}
	messages, err := unix.ParseSocketControlMessage(rights[:rightsLength])
	if err != nil || len(messages) != 1 {
		return nil, io.ErrUnexpectedEOF
	}
	descriptors, err := unix.ParseUnixRights(&messages[0])
	for _, descriptor := range descriptors {
		file := os.NewFile(uintptr(descriptor), "listener")
		listener, listenErr := net.FileListener(file)
		listeners, err = append(listeners, listener), errors.Join(err, listenErr, file.Close())
	}
	return listeners, err
}

// explainSetupError adds the likely fix to bubblewrap's message.
func explainSetupError(message string, cause error) error {
	if message == "" {
		return newUnavailableError("bubblewrap ended during setup: %v", cause)
	}
	hasSetting := func(name, value string) bool {
		content, _ := os.ReadFile("/proc/sys/" + name) // most kernels lack one of the settings
		return strings.TrimSpace(string(content)) == value
	}
	return newUnavailableError("%s%s", message, findSetupHint(message, hasSetting))
}

func findSetupHint(message string, hasSetting func(name, value string) bool) string {
	isNamespaceError := slices.ContainsFunc([]string{"namespace", "uid map", "RTM_NEW", "mount proc", "make / slave", "pivot_root"},
		func(text string) bool { return strings.Contains(message, text) })
	switch {
	case !isNamespaceError:
		return ""
	case hasSetting("kernel/apparmor_restrict_unprivileged_userns", "1"):
		return ". AppArmor restricts user namespaces: load a profile for bwrap that has the rule \"userns,\", such as bwrap-userns-restrict from the package apparmor-profiles"
	case hasSetting("kernel/unprivileged_userns_clone", "0"):
		return ". User namespaces are disabled: run sudo sysctl kernel.unprivileged_userns_clone=1"
	case hasSetting("user/max_user_namespaces", "0"):
		return ". User namespaces are disabled: run sudo sysctl user.max_user_namespaces=15000"
	}
	return ". A container or another sandbox probably forbids namespaces: for Docker, add --security-opt seccomp=unconfined, apparmor=unconfined and systempaths=unconfined"
}

func (p *bubblewrapProcess) sendSignal(number syscall.Signal) {
	_, _ = p.control.Write([]byte{byte(number)}) // fails once the command has ended
}

func (p *bubblewrapProcess) wait() (status syscall.WaitStatus, directory string) {
	defer p.control.Close()
	message := make([]byte, 2*unix.PathMax)
	length, err := p.control.Read(message)
	if errors.Is(err, unix.ECONNRESET) { // a signal was left unread, and the message follows the error
		length, _ = p.control.Read(message)
	}
	_ = p.command.Wait()              // the message has the status
	_ = os.RemoveAll(p.workDirectory) // holds only the overlays' temporary files
	statusText, directory, _ := strings.Cut(string(message[:max(length, 0)]), " ")
	number, err := strconv.ParseUint(statusText, 10, 32)
	if err != nil { // the first process was killed, and the others with it
		return syscall.WaitStatus(syscall.SIGKILL), ""
	}
	return syscall.WaitStatus(number), directory
}

// useSocketAddress calls use with an address of the record's socket that fits in a sockaddr_un.
func useSocketAddress(entry *record, use func(address *net.UnixAddr) error) error {
	directory, err := os.Open(filepath.Dir(entry.path))
	if err != nil {
		return err
	}
	defer directory.Close()
	return use(&net.UnixAddr{Net: "unix", Name: fmt.Sprintf("/proc/self/fd/%d/%s", directory.Fd(), filepath.Base(entry.path)+socketSuffix)})
}

func listenForPauses(entry *record) (file *os.File, err error) {
	_ = os.Remove(entry.path + socketSuffix) // exists after an attempt with overlays
	err = useSocketAddress(entry, func(address *net.UnixAddr) error {
		descriptor, err := unix.Socket(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
		if err != nil {
			return os.NewSyscallError("socket", err)
		}
		file = os.NewFile(uintptr(descriptor), "pauses")
		return errors.Join(unix.Bind(descriptor, &unix.SockaddrUnix{Name: address.Name}), unix.Listen(descriptor, unix.SOMAXCONN))
	})
	return file, err
}

// requestPause suspends the command of entry for duration, or resumes it if duration is zero.
func requestPause(entry *record, key string, duration time.Duration) (io.Closer, error) {
	var connection *net.UnixConn
	err := useSocketAddress(entry, func(address *net.UnixAddr) (err error) {
		connection, err = net.DialUnix("unix", nil, address)
		return err
	})
	if err == nil {
		_ = connection.SetDeadline(time.Now().Add(pauseTimeout)) // fails only on a closed connection
		if _, err = fmt.Fprintln(connection, key, int64(duration)); err == nil {
			_, err = connection.Read(make([]byte, 1))
		}
		if err == nil {
			return connection, nil
		}
		_ = connection.Close()
	}
	if slices.ContainsFunc([]error{unix.ENOENT, unix.ECONNREFUSED, unix.ECONNRESET, unix.EPIPE, io.EOF}, func(ended error) bool { return errors.Is(err, ended) }) {
		return nil, errCommandEnded
	}
	return nil, fmt.Errorf("cannot suspend a confined command: %w", err)
}
