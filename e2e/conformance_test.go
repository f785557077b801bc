package e2e_test

import (
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"

	"github.com/sentinel/sentinel/e2e/harness"
	"github.com/sentinel/sentinel/internal/rawjson"
	"github.com/sentinel/sentinel/internal/testenv"
)

var conformanceRuns = flag.Int("conformance-runs", 10, "how many times in a row each era's suite must pass through one Sentinel")

// readEverything allows every request in a tainted run, so that only the protocol is tested.
const readEverything = `policy_version: 1
tools: {"*": {effect: read}}
resources: {"*": {effect: read}}
prompts: {"*": {effect: read}}
`

// In racingScenario, the SDK's legacy server sends three input requests concurrently, of which the client
// supports one. It fails the call if another is rejected before it has sent that one.
const (
	racingScenario = "input-required-result-capability-check"
	maxRaceRetries = 3
)

func TestOfficialConformanceSuite(t *testing.T) {
	t.Parallel()
	required := map[harness.Era]int{harness.Legacy: 30, harness.Modern: 37}
	for _, c := range []struct {
		client  harness.Era
		server  string
		failing []string // scenarios that are expected to fail; see docs/mcp.md
	}{
		{harness.Legacy, "legacy", nil},
		{harness.Modern, "modern", nil},
		{harness.Legacy, "modern", []string{
			"elicitation-sep1034-defaults", "elicitation-sep1330-enums", "tools-call-elicitation", "tools-call-sampling",
		}},
		{harness.Modern, "legacy", []string{
			"input-required-result-basic-elicitation", "input-required-result-multi-round",
			"input-required-result-multiple-input-requests", "server-stateless",
		}},
		{harness.Legacy, "stdio", nil},
		{harness.Modern, "stdio", nil},
	} {
		t.Run(string(c.client)+" to "+c.server, func(t *testing.T) {
			t.Parallel()
			url := serveConformance(t, c.server).URL + "/mcp"
			runs := 1
			if c.failing == nil && c.server != "stdio" {
				runs = *conformanceRuns
			}
			for run := range runs {
				passed, failed, output := runConformance(t, url, c.client)
				for retry := 0; retry < maxRaceRetries && c.server == "legacy" && slices.Contains(failed, racingScenario); retry++ {
					passed, failed, output = runConformance(t, url, c.client)
				}
				if !slices.Equal(failed, c.failing) || passed+len(failed) != required[c.client] {
					t.Fatalf("run %d passed %d and failed %v, expected it to fail %v\n%s", run+1, passed, failed, c.failing, output)
				}
			}
		})
	}
}

func serveConformance(t *testing.T, form string) *harness.Server {
	testenv.NodeDir(t)
	program := harness.Build(t, testenv.ConformanceServer)
	location := fmt.Sprintf("command: %q", program)
	if form != "stdio" {
		location = fmt.Sprintf("url: 'http://%s/mcp'", testenv.StartListeningServer(t, func(address string) *exec.Cmd {
			return exec.Command(program, "-http", address, fmt.Sprint("-stateless=", form == "modern"))
		}))
	}
	// The conformance suite sends no credential.
	testEnv := harness.NewTestEnv(t, "SENTINEL_ALLOW_ANONYMOUS=1", "SENTINEL_RATE_LIMIT_PER_MINUTE=0")
	testEnv.WriteFile("policy.yaml", readEverything)
	testEnv.WriteFile("sentinel.yaml", "policy: policy.yaml\nservers: [{name: suite, allow_sampling: true, allow_roots: true, "+location+"}]\n")
	return testEnv.Serve()
}

// runConformance runs the scenarios that revision requires. As in the suite, a scenario passes if it
// has at least one check and no check fails.
func runConformance(t *testing.T, url string, revision harness.Era) (passed int, failed []string, problems string) {
	var requirements struct{ Server []string }
	text, err := os.ReadFile(filepath.Join(testenv.NodeDir(t), "node_modules/@modelcontextprotocol/conformance/requirements", string(revision)+".yaml"))
	if err != nil || yaml.Unmarshal(text, &requirements) != nil {
		t.Fatalf("reading the requirements: %v", err)
	}
	results := t.TempDir()
	suite := exec.CommandContext(t.Context(), testenv.NodeBin(t, "conformance"), "server", "--url", url, "--requirements", string(revision), "-o", results)
	suite.Dir = results
	output, exit := suite.CombinedOutput()
	for _, scenario := range slices.Sorted(slices.Values(requirements.Server)) {
		files, _ := filepath.Glob(filepath.Join(results, "server-"+scenario+"-[0-9][0-9][0-9][0-9]-*", "checks.json"))
		if len(files) != 1 {
			t.Fatalf("scenario %s: got %d result files, expected 1:\n%s", scenario, len(files), output)
		}
		text, _ := os.ReadFile(files[0])
		checks, _ := rawjson.Parse(text)
		var failures []string
		for _, check := range checks.Items() {
			if harness.Text(check, "status") == "FAILURE" {
				failures = append(failures, harness.Text(check, "id")+": "+harness.Text(check, "errorMessage"))
			}
		}
		if len(failures) == 0 && len(checks.Items()) > 0 {
			passed++
		} else {
			failed, problems = append(failed, scenario), problems+strings.Join(failures, "\n")+"\n"
		}
	}
	if (exit == nil) != (len(failed) == 0) {
		t.Fatalf("suite exit status %v is inconsistent with the failed scenarios %v:\n%s", exit, failed, output)
	}
	return passed, failed, problems
}
