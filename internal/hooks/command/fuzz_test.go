package command

import (
	"reflect"
	"strings"
	"testing"

	"mvdan.cc/sh/v3/syntax"

	"github.com/sentinel/sentinel/internal/sandbox"
)

const fuzzProgram = "/opt/sentinel"

// FuzzRewrite checks that a rewritten command runs nothing but the job, and that the job has the plan.
func FuzzRewrite(f *testing.F) {
	for _, seed := range []string{
		"a; b # c", `if a; then b "$(c)" >d; fi`, "a && sentinel unconfined -- b 'c d' $'\\x41' 2>&1 | e", "'}' ; '{' ; \\! a",
		"A=1 sentinel sandbox --allow-host a.example -- b <<E\nc\nE\nd", "set -e; f() { time a; }; sentinel sandbox -- b &>>c",
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, script string) {
		plan, err := Parse(script, fuzzProgram)
		if err != nil {
			return
		}
		line, err := plan.Rewrite(fuzzProgram, sandbox.Spec{}, Stateless)
		if err != nil {
			return
		}
		file, err := parseScript(line)
		if err != nil || len(file.Stmts) == 0 || len(file.Stmts) > 2 {
			t.Fatalf("got %q with error %v, expected one or two statements", line, err)
		}
		if len(file.Stmts) == 2 {
			assertNeverRuns(t, file.Stmts[0])
		}
		args := readLiteralCall(file.Stmts[len(file.Stmts)-1])
		if len(args) != 4 || args[0] != "/opt/./sentinel" {
			t.Fatalf("got %q, expected it to end with the job", line)
		}
		if job, err := DecodeJob(args[3]); err != nil || !reflect.DeepEqual(job.Root, plan.Root) {
			t.Errorf("got job %s with error %v, expected %s", formatStep(job.Root), err, formatStep(plan.Root))
		}
	})
}

// assertNeverRuns asserts that statement is `true || { ... }`.
func assertNeverRuns(t *testing.T, statement *syntax.Stmt) {
	binary, isBinary := statement.Cmd.(*syntax.BinaryCmd)
	if !isBinary || binary.Op != syntax.OrStmt || formatNode(binary.X) != "true" {
		t.Fatalf("got %q, expected it to start with true ||", formatNode(statement))
	}
	if _, isBlock := binary.Y.Cmd.(*syntax.Block); !isBlock || len(binary.Y.Redirs) > 0 {
		t.Fatalf("got %q, expected one block", formatNode(binary.Y))
	}
}

// FuzzPatchRoundTrip checks that the script which replaces a patch has the same directory and text.
func FuzzPatchRoundTrip(f *testing.F) {
	const text = "*** Begin Patch\n*** Add File: a\n+$b\n*** End Patch"
	for _, seed := range []string{"apply_patch '" + text + "'", "cd ../a && apply_patch <<E\n" + text + "\nE", "applypatch <<-'E'\n\t" + text + "\n\tE\n"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, script string) {
		patch, isPatch := ParsePatch(script, "/work")
		text := strings.TrimSpace(patch.Text)
		if !isPatch || !strings.HasPrefix(text, "*** Begin Patch") || !strings.HasSuffix(text, "*** End Patch") {
			return
		}
		file, err := parseScript(patch.Format())
		if err != nil || len(file.Stmts) != 1 {
			t.Fatalf("got %q with error %v, expected one statement", patch.Format(), err)
		}
		binary := file.Stmts[0].Cmd.(*syntax.BinaryCmd)
		directory, body := readLiteralCall(binary.X)[1], binary.Y.Redirs[0].Hdoc.Lit()
		// The parser drops null characters and the carriage return of a line end.
		if directory != patch.Directory || body != text+"\n" && !strings.ContainsAny(text, "\r\x00") {
			t.Errorf("got directory %q and text %q, expected %+v", directory, body, patch)
		}
	})
}
