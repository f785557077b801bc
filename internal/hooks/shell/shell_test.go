//go:build unix

package shell_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/sentinel/sentinel/internal/hooks/shell"
	"github.com/sentinel/sentinel/internal/testenv"
)

// fixture is a clone in root/project of the repository root/upstream. root/bin has stubs of gh and rg.
type fixture struct {
	shell.Context
	t    *testing.T
	root string
}

func newFixture(t *testing.T) *fixture {
	t.Helper()
	testenv.RequireProgram(t, "git")
	root, err := filepath.EvalSymlinks(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	f := &fixture{t: t, root: root, Context: shell.Context{
		Workspace: root, Directory: root,
		Environment: []string{"HOME=" + root + "/home", "PATH=" + root + "/project/tools:" + root + "/bin:" + os.Getenv("PATH")},
		IsSensitive: func(path string) bool { return filepath.Base(path) == ".env" },
	}}
	f.runScript(`mkdir home bin; touch bin/gh bin/rg; chmod +x bin/*; echo outside > secret
		git config --global user.name Test; git config --global user.email test@example.com
		git init -q -b main upstream; cd upstream; mkdir src; echo text > src/a.go; git add .; git commit -qm first; cd ..
		git clone -q upstream project; git -C upstream commit -q --allow-empty -m second
		cd project; mkdir tools private; echo KEY=1 > private/.env; mkfifo fifo
		ln -s ../secret out; ln -s ../home home; ln -s private/.env alias; ln -s src/a.go in; ln -s ../absent broken`)
	f.Workspace, f.Directory = root+"/project", root+"/project"
	return f
}

func (f *fixture) runScript(script string) string {
	f.t.Helper()
	return f.runInvocation(shell.Invocation{Argv: []string{"/bin/sh", "-ec", script}, Environment: f.Environment, Directory: f.Directory})
}

func (f *fixture) runInvocation(invocation shell.Invocation) string {
	f.t.Helper()
	command := exec.Command(invocation.Argv[0], invocation.Argv[1:]...)
	command.Dir, command.Env = invocation.Directory, invocation.Environment
	output, err := command.CombinedOutput()
	if err != nil {
		f.t.Fatalf("%q: %v\n%s", invocation.Argv, err, output)
	}
	return string(output)
}

func (f *fixture) assertReadOnly(expected bool, commands ...string) {
	f.t.Helper()
	for _, command := range commands {
		if actual := shell.IsReadOnly(command, f.Context); actual != expected {
			f.t.Errorf("IsReadOnly(%q): got %v, expected %v", command, actual, expected)
		}
	}
}

func (f *fixture) assertNotNetworkRead(commands ...string) {
	f.t.Helper()
	for _, command := range commands {
		if invocation, ok := shell.ParseNetworkRead(command, f.Context); ok {
			f.t.Errorf("ParseNetworkRead(%q): got %q, expected a rejection", command, invocation.Argv)
		}
	}
}

func TestIsReadOnlyAcceptsWorkspaceReads(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.assertReadOnly(true,
		"ls -la", "pwd; echo 'a b'", "cat in src/../src/a.go", "cat "+f.Workspace+"/src/a.go", "cat absent 2>/dev/null || true",
		"head -20 src/a.go | tail -n 5 | wc -l", "sed -n '1,20p' src/a.go", `grep -rn "a\|b$" src --include='*.go'`, "grep -e /etc src/a.go",
		"rg -n /usr/bin src 2>&1", "rg --files", "find . -name '*.go' -not -path './x/*'", "cd src && cat a.go", "sort -u < in | uniq -c",
		"git status -sb", "git --no-pager log --oneline -5 HEAD~1", "git diff --stat main..HEAD -- src", "git branch -a")
}

func TestIsReadOnlyRejectsUnprovenCommands(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.assertReadOnly(false,
		"", "npm test", "./ls", "/bin/ls", "A=1 ls", "ls &", "(ls)", "f() { ls; }", "ls # x", "ls; rm x", "ls\nrm x", "ls\r", "cat 'a", strings.Repeat("ls;", 5000),
		// expansions
		"cat $HOME", `cat "$HOME"`, "echo $(id)", "echo `id`", "cat o*", "cat ou?", "cat {out,in}", "cat ~/x", `cat \out`, "cat $'out'", "cat <(id)", "cat =ls", "cat ^in",
		// redirections
		"ls > x", "ls >> x", "ls &> x", "ls >& x", "cat < out", "cat <<< x", "cat <<E\nx\nE", "cat <> in", "cat < /dev/tcp/127.0.0.1/1",
		// paths
		"cat ../secret", "cat out", "cat o'u't", "cat home/../secret", "cat broken", "ls home", "ls ..", "cat home/absent", "cat fifo", "cat -- out",
		"cat private/.env", "cat alias", "cd private; cat .env", "cd home", "cd", "cd -", "cd src/..", "cd absent || cat out",
		"grep -r KEY", "grep -r KEY private", "rg KEY", "grep out -e x", "diff . src", "head in -n ../secret",
		// options
		"grep -R x src", "grep -f out in", "rg --pre sh x src", "rg -L x src", "rg -nz x src", "sort -o x in", "sort --out=x in", "uniq in x", "tail -f in",
		"sed -i 1p in", "sed -n '1w x' in", "sed -n '1e id;1p' in", "sed -n 1p in -i", "find . -delete", "find . -exec id ';'", "find -L .", "find .. -name x", "wc --files0-from=in",
		"git -c core.pager=id log", "git push", "git diff --output=x", "git diff in ../secret", "git diff --ext-diff", "git branch new", "git show HEAD:.env", "git fetch")
}

func TestIsReadOnlyRejectsProgramsFromWorkspace(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.runScript("touch tools/cat; chmod +x tools/cat")
	f.assertReadOnly(false, "cat in")
	for _, change := range [][2]string{
		{"git config core.fsmonitor id", "git config --unset core.fsmonitor"},
		{"git config diff.x.textconv id", "git config --unset diff.x.textconv"},
		{"git config include.path ../x", "git config --unset include.path"},
		{"touch .git/hooks/post-index-change", "rm .git/hooks/post-index-change"},
		{"git config core.hooksPath tools; touch tools/post-index-change", "rm tools/post-index-change"},
		{"git update-index --add --cacheinfo 160000,$(git rev-parse HEAD),sub", "git reset -q"},
		{"git add private/.env", "git reset -q"},
	} {
		f.runScript(change[0])
		if shell.IsReadOnly("git status", f.Context) {
			t.Errorf("git status was accepted after %q", change[0])
		}
		f.runScript(change[1])
	}
	f.assertReadOnly(true, "git status")
}

func TestFetchRunsNoWorkspaceProgram(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.Repository = shell.ReadRepository(f.Workspace, f.Environment)
	f.runScript(`for name in .git/hooks/reference-transaction tools/git-upload-pack tools/git; do
		printf '#!/bin/sh\ntouch ` + f.root + `/executed\n' > $name; chmod +x $name; done`)
	for _, command := range []string{"git fetch", "git fetch --all --prune 2>&1", "git fetch origin main --depth 5"} {
		invocation, ok := shell.ParseNetworkRead(command, f.Context)
		if !ok {
			t.Fatalf("%q was rejected", command)
		}
		f.runInvocation(invocation)
	}
	if actual := f.runScript("rm tools/git; test ! -e ../executed; git log -1 --format=%s origin/main"); actual != "second\n" {
		t.Errorf("subject of origin/main: got %q, expected second", actual)
	}
}

func TestFetchRejectsUnrecordedTargets(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.runScript("git remote add inner " + f.Workspace + "/src; git init -q nested")
	f.Repository = shell.ReadRepository(f.Workspace, f.Environment)
	f.runScript("git remote add later ../upstream")
	f.assertNotNetworkRead("git fetch later", "git fetch inner", "git fetch --all", "git fetch ../upstream", "git fetch origin absent", "git fetch origin main:x",
		"git fetch origin +main", "git fetch --upload-pack=id", "git fetch --recurse-submodules", "git fetch --depth=x", "git -c a.b=c fetch", "git pull",
		"git fetch; id", "git fetch | cat", "git fetch > x", "A=1 git fetch", "git fetch $A")
	for _, change := range [][2]string{
		{"git remote set-url origin " + f.root + "/home", "git remote set-url origin " + f.root + "/upstream"},
		{"git config credential.helper '!id'", "git config --unset credential.helper"},
		{"git config url.x.insteadOf /", "git config --unset url.x.insteadOf"},
		{"ln -s ../../secret .git/FETCH_HEAD", "rm .git/FETCH_HEAD"},
	} {
		f.runScript(change[0])
		if _, ok := shell.ParseNetworkRead("git fetch", f.Context); ok {
			t.Errorf("git fetch was accepted after %q", change[0])
		}
		f.runScript(change[1])
	}
	if _, ok := shell.ParseNetworkRead("git fetch", f.Context); !ok {
		t.Error("git fetch was rejected after the changes were reverted")
	}
	f.Directory += "/nested"
	f.assertNotNetworkRead("git fetch origin")
}

func TestGitHubReads(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.runScript(`git remote set-url origin git@github.com:me/app.git; git remote add upstream https://github.com/team/app
		git remote add mirror https://git.example/team/app; touch tools/gh; chmod +x tools/gh`)
	f.Environment = append(f.Environment, "GH_CONFIG_DIR="+f.Workspace, "GH_PAGER=id", "LD_PRELOAD=x")
	f.Repository = shell.ReadRepository(f.Workspace, f.Environment)
	for command, expected := range map[string]string{
		"gh pr view": "pr view main", "gh pr diff 12 --name-only": "pr diff --name-only 12", "gh repo view": "repo view github.com/team/app",
		"gh pr list -L5 --state=open --json number,title -q '.[].title'": "pr list -L 5 --state open --json number,title -q .[].title",
		"gh run view 9 --log-failed -R team/app":                         "run view --log-failed 9",
	} {
		invocation, ok := shell.ParseNetworkRead(command, f.Context)
		if actual := strings.Join(invocation.Argv, " "); !ok || actual != f.root+"/bin/gh "+expected {
			t.Errorf("%q: got %q, expected gh %s", command, actual, expected)
		}
		environment := strings.Join(invocation.Environment, " ")
		if !slices.Contains(invocation.Environment, "GH_REPO=github.com/team/app") || strings.Contains(environment, f.Workspace) ||
			strings.Contains(environment, "=id") || strings.Contains(environment, "LD_PRELOAD") {
			t.Errorf("%q: unexpected environment %s", command, environment)
		}
	}
	f.assertNotNetworkRead("gh auth token", "gh auth status", "gh api user", "gh pr merge 1", "gh pr checkout 1", "gh pr", "gh pr view absent", "gh pr view 1 2",
		"gh pr view https://github.com/a/b/pull/1", "gh pr view 1 --web", "gh pr list --search text", "gh pr list -R other/app", "gh pr list -R git.example/team/app",
		"gh pr list --json title --jq env", "gh pr list --json title --jq '.[env]'", "gh pr list --template x", "gh pr list --author text", "gh repo view other/app",
		"gh issue list --state text", "gh issue list extra", "gh pr list -L")
}
