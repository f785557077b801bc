package main

import (
	"os"
	"os/exec"
	"strings"
	"testing"
)

func TestPanicInHookBlocksEvent(t *testing.T) {
	const childVariable = "TEST_HOOK_PANIC"
	if os.Getenv(childVariable) != "" {
		cmd := newHookCommand()
		cmd.SetContext(t.Context())
		cmd.Run(cmd, nil) // the client's name is missing, so an index is out of range
		return
	}
	child := exec.Command(os.Args[0], "-test.run=^"+t.Name()+"$")
	child.Env = []string{childVariable + "=1", "HOME=" + t.TempDir()}
	var stderr strings.Builder
	child.Stderr = &stderr
	err := child.Run()
	const expected = "SENTINEL blocked this event, because its hook failed: panic: runtime error: index out of range"
	if child.ProcessState.ExitCode() != exitBlocked || !strings.HasPrefix(stderr.String(), expected) {
		t.Errorf("got %v and %q, expected exit code %d and %q", err, stderr.String(), exitBlocked, expected)
	}
}
