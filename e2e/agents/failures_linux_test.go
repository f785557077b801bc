package agents_test

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/sentinel/sentinel/internal/testenv/assert"
)

// assertAllBlocked makes each agent run a command that writes a file, which must be blocked with reason.
func assertAllBlocked(f *fixture, agents []*conversation, failure, reason string) {
	f.t.Helper()
	for _, agent := range agents {
		agent.startCall(agent.client.shell("echo ran >>" + agent.client.name + ".txt"))
	}
	for _, agent := range agents {
		result, name := agent.waitForResult(), agent.client.name
		if os.Remove(filepath.Join(f.workspace, name+".txt")) == nil {
			f.t.Errorf("%s: %s ran the command: %q", failure, name, result)
		}
		assert.Contains(f.t, failure+", "+name, result, reason)
	}
}

func TestHookFailuresBlockCalls(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	smallDisk := os.Getenv(smallDiskVariable)
	f.env = append(f.env, "XDG_STATE_HOME="+smallDisk)
	f.installHooks(allClients...)
	f.runScript("mkdir -p ~/.config/sentinel")
	var agents []*conversation
	for _, c := range allClients {
		agents = append(agents, f.startConversation(t, c))
	}

	const config, wrapperReason = "~/.config/sentinel/sentinel.yaml", "its hook is missing, crashed or timed out"
	binary := quoteWord(f.binary)
	removeBinary, restoreBinary := "mv "+binary+" ~/original", "mv ~/original "+binary
	replaceBinary := func(script string) string {
		return fmt.Sprintf("%s; echo %s >%s; chmod +x %[3]s", removeBinary, quoteWord("#!/bin/sh\n"+script), binary)
	}
	for _, test := range []struct{ name, cause, repair, reason string }{
		{"a removed binary", removeBinary, restoreBinary, wrapperReason},
		{"a killed hook", replaceBinary("kill -KILL $$"), restoreBinary, wrapperReason},
		// Opening a FIFO blocks, so the real hook is still running when the signal makes Go's runtime abort.
		{"a runtime crash", "mkfifo " + config + "; " + replaceBinary(`exec timeout --preserve-status -s ABRT 2 ~/original "$@"`), restoreBinary + "; rm " + config, "SIGABRT"},
		{"the hook's deadline", "mkfifo " + config, "rm " + config, "SENTINEL blocked"},
		{"a bad configuration", "echo 'unknown_key: [' >" + config, "rm " + config, "sentinel.yaml"},
		{"a full disk", "cat /dev/zero >" + smallDisk + "/filler || true", "rm " + smallDisk + "/filler", "SENTINEL blocked"},
	} {
		f.runScript(test.cause)
		assertAllBlocked(f, agents, test.name, test.reason)
		f.runScript(test.repair)
	}
	for _, agent := range agents {
		agent.assertSucceeds("true")
	}
}

// TestFrozenHookBlocksCalls covers a hook that cannot enforce its own deadline. It shortens the
// registered timeouts to 3 seconds.
func TestFrozenHookBlocksCalls(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.runScript(`sentinel install; sed -Ei 's/(KILL |"timeout": ?)600/\13/g' ~/.claude/settings.json ~/.codex/hooks.json ~/.gemini/settings.json`)
	f.trustCodexHooks()
	f.runScript("echo '#!/bin/sh' >" + quoteWord(f.binary))
	var agents []*conversation
	for _, c := range allClients {
		agents = append(agents, f.startConversation(t, c))
	}
	f.runScript("echo 'exec sleep 60' >>" + quoteWord(f.binary))
	assertAllBlocked(f, agents, "a frozen hook", "hook")
}
