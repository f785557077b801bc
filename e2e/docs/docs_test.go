// Package docs_test tests README.md and docs/*.md. A code block is checked according to its language:
//
//	sh, or indented  The commands run in page order, in the environment that [newShell] creates
//	console          Each "$ " line runs, and must print the line below it, ignoring numbers
//	yaml, json       Settings, a policy, a part of either, or an episode must load.
//	                 Other JSON is sample output, and Sentinel must print each of its keys
//	go               It must compile, with the names in testdata/names.go
//	text             Not checked, because the block is only an illustration
//
// A block that equals a file in examples/ is covered by the test of that example. Any other block
// fails, unless [unchecked] gives the reason.
package docs_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/sentinel/sentinel/e2e/harness"
)

// unchecked maps the prefix of a command or block to the reason why it is not checked here.
var unchecked = map[string]string{
	"docker ":                      "requires a Docker engine",
	"kubectl ":                     "requires a Kubernetes cluster",
	"helm install ":                "requires a Kubernetes cluster; e2e/helm renders the chart",
	"sudo ":                        "modifies the host",
	"go install ":                  "covered by e2e/release",
	"go get ":                      "covered by e2e/release",
	"sha256sum ":                   "covered by e2e/release",
	"tar ":                         "covered by e2e/release",
	"go run ./examples/quickstart": "covered by e2e/quickstart_test.go",
	"go run ./examples/price-list": "the fixture serves its handler",
	"sqlite3 ":                     "covered by backup_test.go",
	"rm -f ":                       "covered by backup_test.go",
	"install ":                     "covered by backup_test.go",
	"pg_":                          "covered by backup_test.go",
	"scripts/":                     "runs the test suite",
	`{"type": "approval.`:          "a webhook's body, which no command prints; covered by e2e/observability",
	"cd bench ":                    "a benchmark needs an idle machine",
}

func isUnchecked(text string) bool {
	for start := range unchecked {
		if strings.HasPrefix(text, start) {
			return true
		}
	}
	return false
}

func TestMain(m *testing.M) { harness.Main(m) }

func readManual(t *testing.T) []page { return readPages(t, "README.md", "docs/*.md") }

func TestCodeBlocks(t *testing.T) {
	t.Parallel()
	var examples []string
	for _, name := range globFiles(t, "examples/*/*.*", "examples/*/Caddyfile") {
		examples = append(examples, readFile(t, name))
	}
	for _, page := range readManual(t) {
		t.Run(page.name, func(t *testing.T) {
			t.Parallel()
			r := &pageChecker{t: t}
			for _, block := range page.blocks {
				if slices.Contains(examples, block.text) {
					continue
				}
				if err := r.checkBlock(block); err != nil {
					t.Errorf("%s:%d: %v", page.name, block.line, err)
				}
			}
		})
	}
}

// pageChecker checks the blocks of one page. Its commands share a shell, so a block may depend on
// earlier blocks.
type pageChecker struct {
	t           *testing.T
	sharedShell *shell
}

func (r *pageChecker) getShell() *shell {
	if r.sharedShell == nil {
		r.sharedShell = newShell(r.t)
	}
	return r.sharedShell
}

func (r *pageChecker) checkBlock(b block) error {
	switch {
	case b.language == "sh":
		return r.getShell().runScript(b.text)
	case b.language == "console":
		return r.getShell().replaySession(b.text)
	case b.language == "text" || isUnchecked(b.text):
		return nil
	case b.language == "go":
		return typeCheckBlock(r.t, b.text)
	case b.language == "yaml" || b.language == "json":
		err := loadBlock(r.t, b)
		if errors.Is(err, errSampleOutput) {
			return r.getShell().checkSampleKeys(b.text)
		}
		return err
	}
	return fmt.Errorf("no checker for block language %q; see e2e/docs/docs_test.go", b.language)
}

// This test detects a checker that accepts every block, under which the manual would also pass.
func TestCheckerDetectsInvalidBlocks(t *testing.T) {
	t.Parallel()
	r := &pageChecker{t: t}
	for expected, b := range map[string]block{
		"prot: unknown key":     {language: "yaml", text: "prot: 1\n"},
		"effect: unknown value": {language: "yaml", text: "tools: {a: {effect: reed}}\n"},
		"pth: unknown key":      {language: "yaml", text: "vouches: [{kind: email, pth: $}]\n"},
		`the key "colour"`:      {language: "json", text: `{"event_id": 1, "colour": "red"}`},
		"guard.Four undefined":  {language: "go", text: `guard.Four("a")`},
		"unknown flag":          {language: "sh", text: "sentinel runs list --all-of-them\n"},
		"[401]":                 {language: "sh", text: "curl localhost:8765/runs\n"},
		"expected [429]":        {language: "sh", text: "curl localhost:8765/healthz # 429\n"},
		"is not among":          {language: "sh", text: "date\n"},
		`"All is well."`:        {language: "console", text: "$ sentinel audit verify\nAll is well.\n"},
		"no checker":            {language: "toml", text: "port = 1\n"},
	} {
		if err := r.checkBlock(b); err == nil || !strings.Contains(err.Error(), expected) {
			t.Errorf("%q gave %v, expected %s", b.text, err, expected)
		}
	}
}
