//go:build unix

package shell

import (
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/sentinel/sentinel/internal/testenv"
)

// FuzzLiteralArgumentsMatchBash checks that the words which are read as literals are those that Bash passes.
func FuzzLiteralArgumentsMatchBash(f *testing.F) {
	for _, seed := range []string{`a 'b c' "d"e`, `"a$" "\.b" '\'`, `a=~ ~ a~ {a,b} *`, `"a$"b ""`, `-é --a=b:c %1 +@`, "a\t'\n'"} {
		f.Add(seed)
	}
	bash, directory := testenv.RequireProgram(f, "bash"), f.TempDir()
	f.Fuzz(func(t *testing.T, words string) {
		script := `printf '%s\0' first ` + words
		statements, ok := parseStatements(script)
		if !ok || len(statements) != 1 || len(statements[0].Redirs) > 0 {
			return
		}
		argv, ok := readArguments(statements[0].Cmd)
		if !ok {
			return
		}
		// If the parser is wrong, a restricted shell with an empty directory as its PATH can run and write nothing.
		shell := exec.Command(bash, "--restricted", "--norc", "-c", script)
		shell.Dir, shell.Env = directory, []string{"PATH=" + directory, "HOME=" + directory}
		output, err := shell.CombinedOutput()
		if expected := strings.Split(strings.TrimSuffix(string(output), "\x00"), "\x00"); err != nil || !slices.Equal(argv[2:], expected) {
			t.Errorf("got %q, expected %q (%v)", argv[2:], expected, err)
		}
	})
}
