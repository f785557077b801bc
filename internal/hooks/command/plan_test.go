package command

import (
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/sentinel/sentinel/internal/sandbox"
)

func formatStep(step *Step) string {
	switch {
	case step.Operator != "":
		return fmt.Sprintf("(%s %s %s)", formatStep(step.Left), step.Operator, formatStep(step.Right))
	case step.UnconfinedArgs != nil:
		return fmt.Sprintf("unconfined%q", step.UnconfinedArgs)
	}
	return fmt.Sprintf("%v{%s}", step.Hosts, strings.TrimSpace(step.Script))
}

func TestParse(t *testing.T) {
	t.Setenv("HOME", "/home/ann")
	for script, expected := range map[string]string{
		"a; b  # c":                                                  "[]{a; b  # c}",
		"# nothing":                                                  "[]{# nothing}",
		"echo sentinel unconfined a b":                               "[]{echo sentinel unconfined a b}",
		"sentinel unconfined --help":                                 "[]{sentinel unconfined --help}",
		"$s unconfined -- a":                                         "[]{$s unconfined -- a}",
		"sentinel sandbox -- a $b":                                   "[]{a $b}",
		`./sen\tinel "unconfined" a ~/b '$c' ""`:                     `unconfined["a" "/home/ann/b" "$c" ""]`,
		"/opt/guard unconfined -- a":                                 `unconfined["a"]`,
		"a && b && sentinel unconfined -- c 2>&1 | d":                `([]{a && b} && (unconfined["c"] | []{d}))`,
		"a || exit 1; sentinel unconfined -- b; c":                   `(([]{a || exit 1} && unconfined["b"]) && []{c})`,
		"A=1 sentinel sandbox --allow-host A.example -- b >c; d":     "([a.example]{A=1 b >c} ; []{d})",
		"cat <<E | sentinel unconfined -- a\nsentinel unconfined\nE": "([]{cat <<E\nsentinel unconfined\nE} | unconfined[\"a\"])",

		"a; (":                                          "not valid Bash",
		"sentinel unconfined -- a $(b)":                 "literal arguments",
		"sentinel unconfined -- a {1..99999999}":        "literal arguments",
		"sentinel unconfined -- a > b":                  "literal arguments",
		"LD_PRELOAD=a sentinel unconfined -- b":         "literal arguments",
		"sentinel sandbox --job AAAA":                   "the usage is",
		"sentinel sandbox --data-dir /a -- b":           "the usage is",
		"sentinel sandbox --allow-host $a -- b":         "the usage is",
		"sentinel sandbox --allow-host '*' -- b":        "--allow-host:",
		"sentinel sandbox -- sentinel unconfined -- a":  "top-level",
		"sentinel unconfined -- a &":                    "top-level",
		"echo $(sentinel unconfined -- a)":              "top-level",
		"for a in b; do sentinel unconfined -- c; done": "top-level",
		strings.Repeat("a", MaxScriptBytes+1):           "exceeds the limit",
	} {
		plan, err := Parse(script, "/opt/guard")
		if err != nil && !strings.Contains(err.Error(), expected) {
			t.Errorf("%.80s: got %v, expected %s", script, err, expected)
		} else if err == nil && formatStep(plan.Root) != expected {
			t.Errorf("%.80s: got %s, expected %s", script, formatStep(plan.Root), expected)
		}
	}
}

func rewriteScript(t *testing.T, plan *Plan, style Style) string {
	t.Helper()
	line, err := plan.Rewrite("/usr/bin/true", sandbox.Spec{}, style)
	if err != nil {
		t.Fatal(err)
	}
	return line
}

func TestRewriteShowsEachCommandToTheClientsRules(t *testing.T) {
	plan, err := Parse(`if a; then "rm" -rf ~/b > c; fi; echo $(curl 'd e'); sentinel unconfined -- git push`, "")
	if err != nil {
		t.Fatal(err)
	}
	line := rewriteScript(t, plan, Stateless)
	for _, expected := range []string{"; rm -rf ~/b > c;", "; curl 'd e';", "; git push;", " sentinel unconfined -- git push;"} {
		if !strings.Contains(line, expected) {
			t.Errorf("%s lacks %q", line, expected)
		}
	}
}

func TestRewriteRunsNoPartOfTheScript(t *testing.T) {
	fragments := []string{
		"touch a", " ", "; ", "\n", "'", `"`, `\`, "'}'", `\;`, "$(touch a)", "`touch a`", "> a", "#", "&& ", "| ", "'fi' ", "\\\n", "é", "x=(", ")", "'('",
	}
	random := rand.New(rand.NewPCG(1, 2))
	var lines strings.Builder
	for count := 0; count < 400; {
		var script strings.Builder
		for range 1 + random.IntN(8) {
			script.WriteString(fragments[random.IntN(len(fragments))])
		}
		if plan, err := Parse(script.String(), ""); err == nil {
			fmt.Fprintf(&lines, "(%s)\n", rewriteScript(t, plan, []Style{Stateless, Plain}[count%2]))
			count++
		}
	}
	cmd := exec.Command("bash")
	cmd.Dir, cmd.Stdin = t.TempDir(), strings.NewReader(lines.String())
	if output, err := cmd.CombinedOutput(); err != nil || len(output) > 0 {
		t.Errorf("got %v and %s", err, output)
	}
	if entries, _ := os.ReadDir(cmd.Dir); len(entries) > 0 {
		t.Errorf("the rewritten commands created %v", entries)
	}
}

func TestParsePatch(t *testing.T) {
	const text = "*** Begin Patch\n*** Add File: a\n+$(b) \\\n+c\n*** End Patch"
	for script, expectedDirectory := range map[string]string{
		"apply_patch <<'E'\n" + text + "\nE":                          "/work",
		"cd sub && apply_patch <<E\n" + text + "\nE\n":                "/work/sub",
		"applypatch '" + text + "'":                                   "/work",
		"apply_patch <<'E'\n" + text + "\nE\ntouch a":                 "",
		"cd $a && apply_patch '" + text + "'":                         "",
		"apply_patch '" + text + "\n" + patchDelimiter + "\ntouch a'": "",
	} {
		patch, isPatch := ParsePatch(script, "/work")
		if isPatch != (expectedDirectory != "") || isPatch && patch != (Patch{expectedDirectory, text}) {
			t.Errorf("%q: got %q and %v", script, patch, isPatch)
		}
	}
}
