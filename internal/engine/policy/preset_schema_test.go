package policy_test

import (
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/sentinel/sentinel/internal/engine/policy"
	"github.com/sentinel/sentinel/internal/rawjson"
	"github.com/sentinel/sentinel/internal/testenv"
)

// schemaSource describes where the tool definitions of a preset's server come from.
type schemaSource struct {
	// command is a program in e2e/node and its arguments. If it is empty, the recorded catalogue is used.
	command string
	// omitted lists, as tool.argument, the arguments that the preset deliberately does not review.
	omitted string
	// newer lists, as tool.argument, the reviewed arguments that exist only in a later version of the
	// server.
	newer string
	// lacksTools reports that the preset has entries for tools of a later version or an optional tool set.
	lacksTools bool
	// skipReason is set if no definitions are available.
	skipReason string
}

var schemaSources = map[string]schemaSource{
	"chrome-devtools": {command: `chrome-devtools-mcp --no-usage-statistics --categoryNetworkMocks --categoryExtensions --categoryPwa
		--categoryWebauthn --categoryExperimentalThirdParty --categoryExperimentalWebmcp --experimentalVision --memoryDebugging`},
	"playwright": {command: "playwright-mcp --caps=config,devtools,network,pdf,storage,testing,vision"},
	"context7":   {newer: "query-docs.version"},
	"fetch":      {skipReason: "mcp-server-fetch is published on PyPI only"},
	"filesystem": {command: "mcp-server-filesystem .", newer: "directory_tree.depth", lacksTools: true},
	"git":        {skipReason: "mcp-server-git is published on PyPI only"},
	"github": {
		omitted: "create_or_update_file.allow_symlink_write",
		newer: `actions_list.perPage projects_list.perPage list_label.after list_label.perPage merge_pull_request.expectedHeadSha
			create_issue.parent_issue_number create_issue.parent_owner create_issue.parent_repo create_issue.status
			issue_write.parent_issue_number issue_write.parent_owner issue_write.parent_repo issue_write.status
			get_secret_scanning_alert.hide_secret list_secret_scanning_alerts.hide_secret list_secret_scanning_alerts.fields
			list_code_scanning_alerts.fields list_dependabot_alerts.fields
			pull_request_review_write.resolutionReason resolve_review_thread.resolutionReason`,
		lacksTools: true,
	},
	"memory": {command: "mcp-server-memory"},
	"slack":  {},
}

func readRecordedTools(t *testing.T, server string) []rawjson.Value {
	t.Helper()
	text, err := os.ReadFile(testenv.RequireDataPath(t, "catalogues", server+".json"))
	if err != nil {
		t.Fatal(err)
	}
	return rawjson.MustParse(string(text)).Get("tools").Items()
}

func listLiveTools(t *testing.T, commandLine string) (tools []rawjson.Value) {
	t.Helper()
	words := strings.Fields(commandLine)
	command := exec.Command(testenv.NodeBin(t, words[0]), words[1:]...)
	command.Dir = t.TempDir()
	command.Env = []string{"PATH=" + os.Getenv("PATH"), "HOME=" + command.Dir, "CHROME_DEVTOOLS_MCP_NO_UPDATE_CHECKS=1"}
	client := sdk.NewClient(&sdk.Implementation{Name: "test", Version: "1"}, nil)
	session, err := client.Connect(t.Context(), &sdk.CommandTransport{Command: command}, nil)
	if err != nil {
		t.Fatal(err)
	}
	defer session.Close()
	for tool, err := range session.Tools(t.Context(), nil) {
		if err != nil {
			t.Fatal(err)
		}
		tools = append(tools, rawjson.From(tool))
	}
	return tools
}

func TestPresetsMatchServerSchemas(t *testing.T) {
	for _, preset := range policy.ListPresets() {
		if preset == policy.CodingPreset { // it has no server
			continue
		}
		t.Run(preset, func(t *testing.T) {
			t.Parallel()
			source, found := schemaSources[preset]
			if !found {
				t.Fatal("schemaSources has no entry for the preset")
			}
			file, err := policy.Load("presets/" + preset + ".yaml")
			if err != nil {
				t.Fatal(err)
			}
			for _, entry := range file.Tools() {
				if entry.ReviewedArguments == nil {
					t.Errorf("%s has no arguments key", entry.Name)
				}
			}
			if source.skipReason != "" {
				t.Skip(source.skipReason)
			}
			var tools []rawjson.Value
			if source.command == "" {
				tools = readRecordedTools(t, preset)
			} else {
				tools = listLiveTools(t, source.command)
			}
			if actual := (policy.Server{Tools: tools}).DetectPreset(); actual != preset {
				t.Errorf("detected preset = %q", actual)
			}
			if !source.lacksTools && len(tools) != len(file.Tools()) {
				t.Errorf("the server has %d tools, and the preset has %d entries", len(tools), len(file.Tools()))
			}
			for _, tool := range tools {
				assertEntryMatchesSchema(t, file.Tool(policy.ToolName(tool)), tool, source)
			}
		})
	}
}

func assertEntryMatchesSchema(t *testing.T, entry *policy.Entry, tool rawjson.Value, source schemaSource) {
	t.Helper()
	if entry == nil {
		t.Errorf("%s has no entry", policy.ToolName(tool))
		return
	}
	var declared []string
	for _, argument := range policy.ListArguments(tool) {
		declared = append(declared, argument.Name)
		isReviewed := slices.Contains(entry.ReviewedArguments, argument.Name)
		isOmitted := slices.Contains(strings.Fields(source.omitted), entry.Name+"."+argument.Name)
		if isReviewed == isOmitted {
			t.Errorf("%s.%s: reviewed = %v and omitted = %v, expected exactly one", entry.Name, argument.Name, isReviewed, isOmitted)
		}
	}
	for _, name := range slices.Concat(entry.ReviewedArguments, entry.ReferencedArguments) {
		if !slices.Contains(declared, name) && !slices.Contains(strings.Fields(source.newer), entry.Name+"."+name) {
			t.Errorf("%s.%s is not in the schema", entry.Name, name)
		}
	}
}
