package harness

import (
	"net/http"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/sentinel/sentinel/internal/testenv"
)

// Process is a running sentinel command.
type Process struct {
	tb     testing.TB
	Cmd    *exec.Cmd
	output lockedBuffer
	exited chan struct{}
}

// Start starts a command and stops it when the test ends. A data race or panic in the process fails
// the test.
func (e *TestEnv) Start(args ...string) *Process {
	e.tb.Helper()
	p := e.newProcess(args...)
	p.startCommand()
	return p
}

func (e *TestEnv) newProcess(args ...string) *Process {
	p := &Process{tb: e.tb, Cmd: e.Command(args...), exited: make(chan struct{})}
	p.Cmd.Stdout, p.Cmd.Stderr = &p.output, &p.output
	return p
}

func (p *Process) startCommand() {
	p.tb.Helper()
	if err := p.Cmd.Start(); err != nil {
		p.tb.Fatal(err)
	}
	go func() {
		_ = p.Cmd.Wait() // Stop returns the exit code
		close(p.exited)
	}()
	p.tb.Cleanup(func() {
		p.Stop()
		log := p.Log()
		if strings.Contains(log, "DATA RACE") || strings.Contains(log, "panic") {
			p.tb.Fail()
		}
		if p.tb.Failed() {
			p.tb.Logf("sentinel %v printed:\n%s", p.Cmd.Args[1:], log[max(0, len(log)-8000):])
		}
	})
}

// Log returns the output of the process so far.
func (p *Process) Log() string { return p.output.String() }

// WaitForOutput waits until the output matches pattern, and returns the last capture group.
func (p *Process) WaitForOutput(pattern string) string {
	p.tb.Helper()
	compiled := regexp.MustCompile(pattern)
	var match []string
	testenv.WaitUntil(p.tb, "sentinel prints "+pattern, func() bool {
		select {
		case <-p.exited:
			if !compiled.MatchString(p.Log()) {
				p.tb.Fatalf("sentinel exited without printing %s", pattern)
			}
		default:
		}
		match = compiled.FindStringSubmatch(p.Log())
		return match != nil
	})
	return match[len(match)-1]
}

// Stop sends SIGTERM, waits for the process, and returns its exit code.
func (p *Process) Stop() int { return p.signalAndWait(syscall.SIGTERM) }

// Wait waits for the process to exit, and returns its exit code.
func (p *Process) Wait() int {
	<-p.exited
	return p.Cmd.ProcessState.ExitCode()
}

// Kill sends SIGKILL and waits for the process.
func (p *Process) Kill() { p.signalAndWait(syscall.SIGKILL) }

func (p *Process) signalAndWait(signal os.Signal) int {
	_ = p.Cmd.Process.Signal(signal) // the process may have exited
	return p.Wait()
}

// Server is a running `sentinel serve`.
type Server struct {
	*Process
	URL    string
	client *http.Client // nil selects the shared client
}

// Serve starts `sentinel serve` with args on a free port, and waits until the server is listening.
func (e *TestEnv) Serve(args ...string) *Server {
	e.tb.Helper()
	return e.startServing(args...).waitUntilListening()
}

func (e *TestEnv) startServing(args ...string) *Process {
	e.tb.Helper()
	return e.Start(append([]string{"serve", "--port", "0"}, args...)...)
}

func (p *Process) waitUntilListening() *Server {
	p.tb.Helper()
	return &Server{Process: p, URL: p.WaitForOutput(`listening on (\S+)\n`)}
}

type lockedBuffer struct {
	mu   sync.Mutex
	text strings.Builder
}

func (b *lockedBuffer) Write(data []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.Write(data)
}

func (b *lockedBuffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.String()
}

// ServeReplicas starts count servers concurrently.
func (e *TestEnv) ServeReplicas(count int) []*Server {
	e.tb.Helper()
	var started []*Process
	for range count {
		started = append(started, e.startServing())
	}
	var replicas []*Server
	for _, p := range started {
		replicas = append(replicas, p.waitUntilListening())
	}
	return replicas
}
