package sandbox

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/sentinel/sentinel/internal/testenv/require"
)

func (f *fixture) requireQuarantined(result Result, expected ...string) {
	f.t.Helper()
	actual := f.listQuarantined(result)
	if slices.Sort(actual); !slices.Equal(actual, slices.Sorted(slices.Values(expected))) {
		f.t.Fatalf("quarantined = %q, expected %q", actual, expected)
	}
}

func TestGitAndBuildOutputWork(t *testing.T) {
	f := newFixture(t)
	f.runOnHost(`git init -q; mkdir -p a b; echo 1 | tee AGENTS.md a/AGENTS.md a/file b/keep; ln -s AGENTS.md CLAUDE.md; git add -A; git commit -qm first`)
	f.requireQuarantined(f.requireSuccess(`
		git checkout -qb feature; git mv a/file b/file; git commit -qm move
		echo 2 >b/file; git stash -q; git stash pop -q; git commit -qam change; git gc -q
		git worktree add -q linked main
		mkdir -p .venv/bin .next/cache .pytest_cache node_modules/x/.github
		touch .venv/bin/python .next/cache/x .coverage .gitignore node_modules/x/.github/ci.yml node_modules/x/.npmrc`))
	f.requireQuarantined(f.requireSuccess(`rm -r node_modules .venv; cd linked; git commit -q --allow-empty -m linked`))
	if log := f.runOnHost(`git log -1 --format='%an %s' main`); log != "Ada linked\n" {
		t.Errorf("last commit = %q, expected Ada linked", log)
	}
}

func TestWorkspaceInsideAnotherRepository(t *testing.T) {
	f := newFixture(t)
	f.runOnHost(`git init -q; mkdir package; echo 1 | tee top package/file; git add -A; git commit -qm first; git worktree add -q ../linked
		mkdir ../forged; cp ../linked/.git ../forged`)
	project := f.Workspace
	for _, workspace := range []string{f.Home + "/linked", project + "/package"} {
		f.Workspace = workspace
		f.requireQuarantined(f.requireSuccess(`touch new; git add new; git commit -qam new; test -z "$(git status --short)"
			denied 'git config core.fsmonitor x'; denied 'touch ~/project/top'; denied 'touch ~/project/.git/hooks/pre-commit'`))
	}
	f.Workspace = f.Home + "/forged"
	f.requireSuccess(`test ! -e ~/project`)
}

func TestExistingProtectedFilesCannotChange(t *testing.T) {
	f := newFixture(t)
	f.runOnHost(`git init -q ../library; git -C ../library commit -q --allow-empty -m first
		git init -q; git -c protocol.file.allow=always submodule add -q ../library deps/library
		mkdir -p scripts/hooks a/b .vscode .github/workflows docs
		git config core.hooksPath scripts/hooks; git config include.path ../shared.config
		touch scripts/hooks/pre-commit shared.config a/b/AGENTS.md .vscode/tasks.json .github/workflows/ci.yml .envrc docs/rules.md bashrc
		ln .envrc alias; ln -s docs/rules.md CLAUDE.md; ln -s project/bashrc ~/.bashrc`)
	f.requireQuarantined(f.requireSuccess(`
		for file in .git/config .git/hooks/pre-push .git/modules/deps/library/{config,hooks/pre-push} deps/library/.git .gitmodules \
			scripts/hooks/{pre-commit,new} shared.config a/b/AGENTS.md .vscode/{tasks,new}.json .github/workflows/ci.yml .envrc alias docs/rules.md bashrc; do
			denied "echo x >>$file"; touch other; denied "mv -T other $file"; denied "ln $file hard"
		done
		for path in .git .git/hooks .git/modules deps scripts a a/b docs .vscode .envrc; do denied "mv $path renamed"; done
		ln -s .git/config soft; denied 'echo x >>soft'`))

	f.requireQuarantined(f.requireSuccess(`rm CLAUDE.md; echo x >CLAUDE.md`), "CLAUDE.md")
	f.runOnHost(`test "$(readlink CLAUDE.md)" = docs/rules.md`)
}

func TestNewProtectedFilesAreQuarantined(t *testing.T) {
	f := newFixture(t)
	f.runOnHost(`git init -q; git config core.hooksPath missing/hooks; mkdir -p src ~/outside; touch src/main.go ~/outside/AGENTS.md`)
	files := []string{
		"nested/.git/config", "nested/.git/hooks/pre-commit", ".git/commondir", ".git/config.worktree", ".git/worktrees/x/commondir", "pointer/.git",
		"bare/config", "sub/AGENTS.md", "sub/claude.MD", ".envrc", ".vscode/tasks.json", ".claude/settings.json", ".codex/config.toml",
		".gemini/settings.json", ".mcp.json", ".github/workflows/x.yml", "node_modules/x/.git/config", "missing/hooks/pre-push", "locked/in/.envrc",
		"\xff/.envrc", "sentinel.yaml", ".git/rebase-merge/git-rebase-todo",
	}
	result := f.requireSuccess(`for file in ` + strings.Join(files, " ") + `; do mkdir -p $(dirname $file); echo exec content >$file; done
		mkdir bare/{objects,refs}; touch bare/HEAD .git/worktrees/x/HEAD; chmod 0 locked/in/.envrc locked/in locked
		ln -s ~/outside link; ln -s ~/outside .idea; ln -s src .cursor; mkfifo GEMINI.md
		git init -q /tmp/repository; ln -s ` + f.StateDirectory + `/tmp/repository private`)
	f.requireQuarantined(result, append(files, ".idea", ".cursor", "GEMINI.md", "private")...)
	f.runOnHost(`test -e ~/outside/AGENTS.md -a -e src/main.go -a ! -e .vscode -a ! -e .envrc; git status; grep -r content ` + f.StateDirectory + `/quarantine`)
	if notice := result.FormatNotice(); !strings.Contains(notice, "quarantined") {
		t.Errorf("notice = %q, expected the quarantine", notice)
	}
}

func TestCheckoutKeepsTrackedFiles(t *testing.T) {
	f := newFixture(t)
	f.runOnHost(`git init -q; git commit -q --allow-empty -m first; git checkout -qb other
		mkdir -p sub .github; echo old | tee sub/AGENTS.md .github/ci.yml; ln -s AGENTS.md sub/CLAUDE.md; git add -A; git commit -qm second
		echo new >sub/AGENTS.md; git commit -qam third; git checkout -q main`)
	f.requireQuarantined(f.requireSuccess(`git checkout -qb own; echo x >.envrc; git add -A; git commit -qm own; git checkout -q main`))
	f.requireQuarantined(f.requireSuccess(`git checkout -q own`), ".envrc")
	// The object of a trusted tree is overwritten with one that has .envrc.
	f.requireQuarantined(f.requireSuccess(`
		path() { git rev-parse "$1^{tree}" | sed 's|..|.git/objects/&/|'; }
		git checkout -q .envrc; target=$(path other); cp $target /tmp/tree; cp -f $(path own) $target`), ".envrc")
	f.requireQuarantined(f.requireSuccess(`cp -f /tmp/tree .git/objects/$(git cat-file commit other | sed -n '1s|tree \(..\)|\1/|p'); git checkout -qf other~`))
	f.runOnHost(`test -z "$(git status --short)"; grep old sub/CLAUDE.md`)
}

func TestCancelledCommandIsQuarantined(t *testing.T) {
	f := newFixture(t)
	command := f.start(`touch .envrc; echo ready; while :; do touch .envrc; done`)
	command.cancel()
	result, _ := command.finish()
	f.requireQuarantined(result, ".envrc")
}

func TestConcurrentCommandDoesNotAdoptNewFiles(t *testing.T) {
	f := newFixture(t)
	background := f.start(`touch .envrc; echo ready; read`)
	f.requireQuarantined(f.requireSuccess(`test ! -e .envrc`), ".envrc")
	f.runOnHost(`echo approved >AGENTS.md`)
	require.NoError(t, AcceptFile(f.Spec, f.Workspace+"/AGENTS.md"))
	result, _ := background.finish()
	f.requireQuarantined(result)
}

func TestProtectedFileReplacedFromOutside(t *testing.T) {
	f := newFixture(t)
	f.runOnHost(`git init -q; touch AGENTS.md`)
	command := f.start(`echo ready; read`)
	f.runOnHost(`git config branch.main.remote origin`)
	result, _ := command.finish()
	f.requireQuarantined(result)

	command = f.start(`echo ready; read; git config core.fsmonitor program`)
	f.runOnHost(`git config branch.main.merge refs/heads/main`)
	result, _ = command.finish()
	f.requireQuarantined(result, ".git/config")
	f.runOnHost(`test "$(git config branch.main.remote)$(git config core.fsmonitor)" = origin`)

	command = f.start(`echo ready; read`)
	f.runOnHost(`rm AGENTS.md; echo edited >AGENTS.md`)
	if result = <-command.result; result.ReplacedPath != f.Workspace+"/AGENTS.md" {
		t.Errorf("result = %+v, expected the replacement to end the command", result)
	}
	f.requireQuarantined(result)
}

func TestNewRepositoryKeepsInertConfiguration(t *testing.T) {
	f := newFixture(t)
	f.AllowedHosts = []string{"git.example"}
	f.requireQuarantined(f.requireSuccess(`git init -q; git config user.name Bob; git commit -q --allow-empty -m first
		git clone -q . copy; git -C copy remote add upstream https://git.example/a.git`))
	f.runOnHost(`test "$(git config user.name)" = Bob; git -C copy pull -q`)
	for i, setting := range []string{
		"core.fsmonitor x", "core.worktree /", "include.path x", "alias.a b", "remote.a.pushurl https://git.example/a", "remote.a.url ext::x",
		"remote.a.url https://other.example/a", "remote.a.url https://token@git.example/a", "remote.a.url $PWD/../a", "remote.a.url /tmp/a",
		"branch.main.remote https://other.example/a",
	} {
		f.requireQuarantined(f.requireSuccess(fmt.Sprintf("git init -q %d; git -C %[1]d config %s", i, setting)), fmt.Sprint(i, "/.git/config"))
	}
}

func TestRemoteAddedFromOutside(t *testing.T) {
	f := newFixture(t)
	f.runOnHost(`git init -q; git remote add origin git@git.example:ada/a.git`)
	for _, test := range []struct {
		script      string
		quarantined []string
	}{
		{"git remote add upstream https://git.example/team/a.git", nil},
		{"git remote add other https://other.example/a.git", []string{".git/config"}},
		{"git remote set-url --add origin https://git.example/eve/a.git", []string{".git/config"}},
		{"git remote add eve https://git.example/eve/a.git; git config branch.main.pushRemote eve", []string{".git/config"}},
	} {
		command := f.start(`echo ready; read`)
		f.runOnHost(test.script)
		result, _ := command.finish()
		f.requireQuarantined(result, test.quarantined...)
	}
	f.runOnHost(`test "$(git remote | xargs)" = "origin upstream"`)
}

func TestCommandCannotShadowAClientProgram(t *testing.T) {
	f := newFixture(t)
	f.Env = []string{"PATH=" + f.Workspace + "/.venv/bin:tools:/usr/bin:/bin"}
	f.requireQuarantined(f.requireSuccess(`mkdir -p .venv/bin tools; touch .venv/bin/{python,pytest,git} tools/bash`), ".venv/bin/git", "tools/bash")
	f.requireQuarantined(f.requireSuccess(`rm -r .venv`))
}

func TestIncompleteCheckoutIsReported(t *testing.T) {
	f := newFixture(t)
	f.runOnHost(`git init -q; echo old >AGENTS.md; git add -A; git commit -qm first; git branch old; echo new >AGENTS.md; git commit -qam second`)
	if result, output := f.run(`git checkout -q old`); !strings.Contains(result.FormatNotice(), "Do not commit") {
		t.Errorf("notice = %q after %q, expected a warning about the file's previous content", result.FormatNotice(), output)
	}
}
