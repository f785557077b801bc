package sandbox

import (
	"strings"
	"testing"
	"time"

	"github.com/sentinel/sentinel/internal/testenv/require"
)

func TestWatchedFileIsQuarantinedWhileCommandRuns(t *testing.T) {
	for path, script := range map[string]string{
		".git/commondir":         "echo .. >.git/commondir",
		".git/hooks/post-commit": "mkdir .git/hooks; touch .git/hooks/post-commit",
		"tools/git":              "mkdir tools; touch tools/git",
		"tools":                  "mkdir real; touch real/git; ln -s real tools",
		"included":               "touch included",
	} {
		t.Run(path, func(t *testing.T) {
			t.Parallel()
			f := newFixture(t)
			f.runOnHost(`git init -q --template=; git config include.path ../included`)
			f.Env = []string{"PATH=" + f.Workspace + "/tools:/usr/bin:/bin"}
			command := f.start(script + `; touch .envrc; timeout 20 sh -c 'while test -e ` + path + `; do sleep 0.05; done' && rm -rf real && rm .envrc && echo ready; read`)
			result, err := Sweep(t.Context(), f.Spec)
			require.NoError(t, err)
			f.requireQuarantined(result, path)
			result, _ = command.finish()
			f.requireQuarantined(result)
		})
	}
}

func TestRecreatedFileEndsCommand(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.runOnHost(`git init -q`)
	result, _ := f.run(`while test $SECONDS -lt 20; do echo .. >.git/commondir; sleep 0.02; done`)
	if result.RecreatedPath != f.Workspace+"/.git/commondir" || result.Signal == 0 || !strings.Contains(result.FormatNotice(), "written again") {
		t.Errorf("result = %+v, expected the second quarantine to end the command", result)
	}
	f.runOnHost(`test ! -e .git/commondir`)
}

func TestWatcherKeepsApprovedFile(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.Env = []string{"PATH=" + f.Workspace + "/tools:/usr/bin:/bin"}
	command := f.start(`echo ready; read`)
	require.NoError(t, Pause(t.Context(), f.Spec, "write", time.Minute))
	f.runOnHost(`mkdir tools; echo approved >tools/node; sleep 0.5`) // a slow client, during which the watcher polls
	require.NoError(t, AcceptFile(f.Spec, f.Workspace+"/tools/node"))
	require.NoError(t, Resume(t.Context(), f.Spec, "write"))
	result, _ := command.finish()
	f.requireQuarantined(result)
}

func TestAgentWorktreeProtectsOnlyItsConfiguration(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.runOnHost(`tree=.claude/worktrees/a; mkdir -p $tree/node_modules node_modules build; touch node_modules/index.js notes
		ln node_modules/index.js $tree/node_modules; ln -s ../../../build $tree/build; ln -s ../../../notes $tree/CLAUDE.md`)
	f.requireQuarantined(f.requireSuccess(`rm -r node_modules; touch build/output; denied 'touch notes'; denied 'touch .claude/worktrees/a/new'`))
}
