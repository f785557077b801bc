package pid1

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

// stopTimeout is how long the processes have to stop before they are killed.
const stopTimeout = 5 * time.Second

// pauseSet keeps the sandbox suspended while it has an entry.
type pauseSet struct {
	mu     sync.Mutex
	timers map[string]*time.Timer
}

// servePauses serves requests of the form "KEY NANOSECONDS\n", which suspend the sandbox for that
// long, replacing an earlier request with the same key. The response is one byte. A negative
// duration lasts until the connection closes.
func servePauses() {
	pauses := &pauseSet{timers: map[string]*time.Timer{}}
	for {
		descriptor, _, err := unix.Accept4(pauseFD, unix.SOCK_CLOEXEC)
		if err == nil {
			go pauses.serveRequest(os.NewFile(uintptr(descriptor), "pause"))
		} else if !errors.Is(err, unix.EINTR) && !errors.Is(err, unix.ECONNABORTED) {
			signalAll(unix.SIGKILL)
			return
		}
	}
}

func (p *pauseSet) serveRequest(connection *os.File) {
	defer connection.Close()
	var key string
	var duration time.Duration
	if _, err := fmt.Fscanln(connection, &key, &duration); err != nil {
		return
	}
	p.setPause(key, duration)
	_, _ = connection.WriteString("\n") // the client may have gone
	if duration < 0 {
		_, _ = io.Copy(io.Discard, connection) // any error ends the pause
		p.setPause(key, 0)
	}
}

func (p *pauseSet) setPause(key string, duration time.Duration) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if duration == 0 {
		p.removePause(key)
		return
	}
	if len(p.timers) == 0 {
		stopAll()
	}
	var timer *time.Timer
	if duration > 0 {
		timer = time.AfterFunc(duration, func() {
			p.mu.Lock()
			defer p.mu.Unlock()
			if p.timers[key] == timer {
				p.removePause(key)
			}
		})
	}
	p.timers[key] = timer
}

func (p *pauseSet) removePause(key string) {
	if _, exists := p.timers[key]; exists {
		delete(p.timers, key)
		if len(p.timers) == 0 {
			signalAll(unix.SIGCONT)
		}
	}
}

// stopAll returns once no other process can run. It kills them all if one resists.
func stopAll() {
	deadline := time.Now().Add(stopTimeout)
	// One pass is not atomic: a process could resume another that was already checked, and then stop.
	// It would have to be scheduled to do so, which changes its context switch counts.
	for previous := ""; time.Now().Before(deadline); {
		signalAll(unix.SIGSTOP)
		state, isStopped := readThreadStates()
		if isStopped && state == previous {
			if hasWakeupTimer() {
				break
			}
			return
		}
		previous = state
		if !isStopped {
			time.Sleep(200 * time.Microsecond)
		}
	}
	printError("the sandbox killed the command, because it could not be suspended")
	signalAll(unix.SIGKILL)
}

func listProcessFiles(pattern string) (files []string) {
	matches, _ := filepath.Glob("/proc/[0-9]*/" + pattern) // the pattern is valid
	for _, file := range matches {
		if !strings.HasPrefix(file, "/proc/1/") {
			files = append(files, file)
		}
	}
	return files
}

// readThreadStates returns a text that changes whenever a thread has run.
func readThreadStates() (state string, isStopped bool) {
	var summary strings.Builder
	for _, thread := range listProcessFiles("task/*") {
		status, err := os.ReadFile(thread + "/status")
		if err != nil {
			return "", false
		}
		_, threadState, _ := strings.Cut(string(status), "\nState:\t")
		_, switchCounts, _ := strings.Cut(threadState, "\nvoluntary_ctxt_switches:")
		if threadState == "" || (!strings.ContainsAny(threadState[:1], "TtZX") && !isWaitingForVfork(thread)) {
			return "", false
		}
		summary.WriteString(thread + switchCounts)
	}
	return summary.String(), true
}

// isWaitingForVfork reports whether thread is blocked until its child runs, and so cannot stop.
func isWaitingForVfork(thread string) bool {
	const x86Vfork = "58"                       // the other supported architectures have only clone
	call, _ := os.ReadFile(thread + "/syscall") // an unreadable file matches nothing
	number, _, _ := strings.Cut(string(call), " ")
	return number == strconv.Itoa(unix.SYS_CLONE) || number == x86Vfork
}

// hasWakeupTimer reports whether a POSIX timer could resume a process, either directly or through
// the signals that a process's death sends.
func hasWakeupTimer() bool {
	for _, file := range listProcessFiles("timers") {
		timers, _ := os.ReadFile(file) // the process may have ended
		for _, number := range []unix.Signal{unix.SIGCONT, unix.SIGKILL} {
			if strings.Contains(string(timers), fmt.Sprintf("signal: %d/", number)) {
				return true
			}
		}
	}
	return false
}
