package pid1

import (
	"errors"
	"fmt"
	"io/fs"
	"net/netip"
	"os"
	"os/exec"
	"os/signal"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
)

// The arguments are Argument, the options, "--" and the command. An option is TerminalOption,
// NoLandlockOption or a loopback address to listen on.
const (
	Argument         = "__sandbox-init"
	TerminalOption   = "terminal"
	NoLandlockOption = "no-landlock"
	// VariablePrefix marks the command's environment variables, so that those such as
	// LD_LIBRARY_PATH affect neither bubblewrap nor this process.
	VariablePrefix = "CONFINED_"
)

// The inherited file descriptors.
const (
	// controlFD is a SOCK_SEQPACKET socket. This process sends ReadyMessage with the listeners, the
	// proxy's first, and later "WAIT_STATUS DIRECTORY". It receives signal numbers.
	controlFD = 3 + iota
	// stderrFD is the command's standard error. Descriptor 2 receives setup errors.
	stderrFD
	// pauseFD is a listening socket; see servePauses.
	pauseFD
)

// ReadyMessage reports that the sandbox is set up.
const ReadyMessage = "ready"

func init() {
	if len(os.Args) > 1 && os.Args[1] == Argument {
		if err := runSandbox(os.Args[2:]); err != nil {
			fmt.Fprintln(os.Stderr, err)
			os.Exit(1)
		}
		unix.Exit(0) // os.Exit waits for one second in a binary that has the race detector
	}
}

// runSandbox must run on a locked thread, as package initialisation does, because the command
// inherits the restrictions of the thread that starts it.
func runSandbox(args []string) error {
	separator := slices.Index(args, "--")
	if os.Getpid() != 1 || separator < 0 || separator == len(args)-1 {
		return errors.New(Argument + " is for the sandbox's internal use")
	}
	options, argv := args[:separator], args[separator+1:]
	signal.Notify(make(chan os.Signal, 1), unix.SIGHUP, unix.SIGINT, unix.SIGQUIT, unix.SIGTERM)
	if err := closeDescriptorsOnExec(); err != nil {
		return err
	}
	// The command cannot trace a process that is not dumpable, or open its descriptors.
	if err := unix.Prctl(unix.PR_SET_DUMPABLE, 0, 0, 0, 0); err != nil {
		return os.NewSyscallError("prctl", err)
	}
	listeners, proxyPort, err := openListeners(options)
	if err != nil {
		return err
	}
	if os.Getuid() == 0 {
		if err := protectDevices(); err != nil {
			return err
		}
	}
	if err := restrictThread(!slices.Contains(options, NoLandlockOption)); err != nil {
		return err
	}
	if err := unix.Sendmsg(controlFD, []byte(ReadyMessage), unix.UnixRights(listeners...), nil, 0); err != nil {
		return os.NewSyscallError("sendmsg", err)
	}
	status := runCommand(argv, buildEnvironment(proxyPort), slices.Contains(options, TerminalOption))
	directory, _ := unix.Getwd() // empty if the directory was removed
	return unix.Send(controlFD, fmt.Appendf(nil, "%d %s", status, directory), unix.MSG_NOSIGNAL)
}

func closeDescriptorsOnExec() error {
	entries, err := os.ReadDir("/proc/self/fd")
	for _, entry := range entries {
		if descriptor, _ := strconv.Atoi(entry.Name()); descriptor >= controlFD {
			unix.CloseOnExec(descriptor)
		}
	}
	return err
}

func openListeners(options []string) (listeners []int, proxyPort int, err error) {
	for _, option := range append([]string{"127.0.0.1:0"}, options...) {
		if address, err := netip.ParseAddrPort(option); err == nil {
			listener, err := listenTCP(address)
			if err != nil {
				return nil, 0, fmt.Errorf("cannot listen on %s in the sandbox: %w", address, err)
			}
			listeners = append(listeners, listener)
		}
	}
	proxyAddress, err := unix.Getsockname(listeners[0])
	if err != nil {
		return nil, 0, os.NewSyscallError("getsockname", err)
	}
	return listeners, proxyAddress.(*unix.SockaddrInet4).Port, nil
}

func listenTCP(address netip.AddrPort) (int, error) {
	family, socketAddress := unix.AF_INET6, unix.Sockaddr(&unix.SockaddrInet6{Addr: address.Addr().As16(), Port: int(address.Port())})
	if address.Addr().Is4() {
		family, socketAddress = unix.AF_INET, &unix.SockaddrInet4{Addr: address.Addr().As4(), Port: int(address.Port())}
	}
	listener, err := unix.Socket(family, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return 0, err
	}
	return listener, errors.Join(unix.Bind(listener, socketAddress), unix.Listen(listener, unix.SOMAXCONN))
}

func buildEnvironment(proxyPort int) (environment []string) {
	for _, variable := range os.Environ() {
		if variable, found := strings.CutPrefix(variable, VariablePrefix); found {
			environment = append(environment, variable)
		}
	}
	return append(environment, ListProxyVariables(proxyPort)...)
}

// runCommand returns the wait status of argv, after every other process has ended too.
func runCommand(argv, environment []string, hasTerminal bool) unix.WaitStatus {
	pid, err := startCommand(argv, environment, hasTerminal)
	if err != nil {
		printError(fmt.Sprintf("cannot run %q in the sandbox: %v", argv[0], err))
		if errors.Is(err, exec.ErrNotFound) || errors.Is(err, fs.ErrNotExist) {
			return 127 << 8 // the exit codes that shells use
		}
		return 126 << 8
	}
	go relaySignals(pid)
	go servePauses()
	var commandStatus unix.WaitStatus
	for {
		var status unix.WaitStatus
		ended, err := unix.Wait4(-1, &status, unix.WALL, nil)
		if errors.Is(err, unix.ECHILD) {
			return commandStatus
		}
		if ended == pid && !status.Stopped() { // a process that calls PTRACE_TRACEME reports its stops
			commandStatus = status
			signalAll(unix.SIGKILL)
		}
	}
}

func startCommand(argv, environment []string, hasTerminal bool) (pid int, err error) {
	if err := os.Setenv("PATH", os.Getenv(VariablePrefix+"PATH")); err != nil {
		return 0, err
	}
	program, err := exec.LookPath(argv[0])
	if err != nil && !errors.Is(err, exec.ErrDot) {
		return 0, errors.Unwrap(err)
	}
	return syscall.ForkExec(program, argv, &syscall.ProcAttr{
		Env: environment, Files: []uintptr{0, 1, stderrFD},
		// CLONE_FS shares the working directory, which stays readable here after the command has ended.
		Sys: &syscall.SysProcAttr{Setsid: true, Setctty: hasTerminal, Cloneflags: unix.CLONE_FS},
	})
}

func relaySignals(processGroup int) {
	for message := make([]byte, 1); ; {
		if count, err := unix.Read(controlFD, message); count == 1 {
			_ = unix.Kill(-processGroup, unix.Signal(message[0])) // fails once the command has ended
		} else if !errors.Is(err, unix.EINTR) {
			signalAll(unix.SIGKILL)
			return
		}
	}
}

// signalAll signals every other process in the sandbox's PID namespace.
func signalAll(number unix.Signal) { _ = unix.Kill(-1, number) } // fails if there is none

func printError(message string) { _, _ = unix.Write(stderrFD, []byte("sentinel: "+message+"\n")) } // nothing may be reading
