package users_test

import (
	"fmt"
	"net/http"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"
	"golang.org/x/oauth2"

	"github.com/sentinel/sentinel/e2e/harness"
	"github.com/sentinel/sentinel/internal/testenv"
	"github.com/sentinel/sentinel/internal/testenv/assert"
)

const readPolicy = `tools: {"*": {effect: read}}`

func TestHeadersNameTheCaller(t *testing.T) {
	t.Parallel()
	tools, env := harness.NewToolServer(t, "fetch"), newTestEnv(t)
	tools.Handle("fetch", func(x *harness.Exchange) {
		x.ReplyText(x.HTTP.Header.Get("X-Caller") + " " + x.HTTP.Header.Get("Cookie"))
	})
	env.WriteFile("policy.yaml", readPolicy)
	env.WriteFile("sentinel.yaml", formatApp(userClaims)+fmt.Sprintf(
		`servers: [{name: tools, url: %q, headers: {X-Caller: "${tenant}/${user} $${user}", Cookie: "user=${user}"}}]`, tools.URL)+"\npolicy: policy.yaml")
	server := env.Serve()
	for token, expected := range map[string]string{
		signToken("acme", "alice@corp.example"): "acme/alice@corp.example ${user} user=alice@corp.example",
		signToken("acme", "b; admin=1"):         "acme/b_3b_20admin_3d1 ${user} user=b_3b_20admin_3d1",
		harness.TokenA:                          "a/_tenant-a ${user} user=_tenant-a",
	} {
		assertEqual(t, "headers", server.NewAgent(token).Call("fetch", `{}`), expected)
	}
}

func TestUsersHaveSeparateMemoryFiles(t *testing.T) {
	t.Parallel()
	env, directory := newTestEnv(t), t.TempDir()
	env.WriteFile("policy.yaml", readPolicy)
	env.WriteFile("sentinel.yaml", formatApp(userClaims)+fmt.Sprintf(
		`servers: [{name: memory, command: %q, max_processes: 2, env: {MEMORY_FILE_PATH: "%s/${tenant}+${user}.jsonl"}}]`,
		testenv.NodeBin(t, "mcp-server-memory"), directory)+"\npolicy: policy.yaml")
	server, users := env.Serve(), []string{"alice", "Alice", "../bob"}
	server.NewAgent(harness.TokenA).ListTools()
	var group sync.WaitGroup
	for _, user := range users { // one process is available, so the calls must wait for each other
		group.Go(func() {
			entities := fmt.Sprintf(`{"entities":[{"name":%q,"entityType":"person","observations":[]}]}`, user)
			assert.Contains(t, "create_entities", server.NewAgent(signToken("acme", user)).Call("create_entities", entities), "person")
		})
	}
	group.Wait()
	paths, _ := filepath.Glob(filepath.Join(directory, "*")) // the pattern is valid
	assertEqual(t, "file count", len(paths), len(users))

	source := oauth2.StaticTokenSource(&oauth2.Token{AccessToken: signToken("acme", "Alice")})
	transport := &sdk.StreamableClientTransport{Endpoint: server.URL + "/mcp", HTTPClient: &http.Client{Transport: &oauth2.Transport{Source: source}}}
	session, err := sdk.NewClient(&sdk.Implementation{Name: "test", Version: "1"}, nil).Connect(t.Context(), transport, nil)
	if err != nil {
		t.Fatal(err)
	}
	defer session.Close()
	result, err := session.CallTool(t.Context(), &sdk.CallToolParams{Name: "read_graph", Arguments: map[string]any{}})
	if err != nil {
		t.Fatal(err)
	}
	if graph := result.Content[0].(*sdk.TextContent).Text; !strings.Contains(graph, `"Alice"`) || strings.Count(graph, "person") != 1 {
		t.Errorf("read_graph: got %s, expected only the entity Alice", graph)
	}
}

func TestUnsafeAccountVariablesAreRejected(t *testing.T) {
	t.Parallel()
	env := newTestEnv(t)
	for keys, expected := range map[string]string{
		`args: ["${tenant}"], shared: true`:   "cannot be combined with ${tenant} or ${user}",
		`args: ["${user}"]`:                   "add ${tenant}",
		`args: ["${tenant}-${user}"]`:         "separate them with / or +",
		`args: ["${tenant}/${user:-nobody}"]`: "remove the default",
		`cwd: "${tenant}"`:                    "only in headers, args and env",
		`max_processes: 1`:                    "must be at least 2",
		fmt.Sprintf(`args: ["%s/${tenant}"]`, filepath.Dir(env.DataDir)): "contains Sentinel's data directory",
	} {
		env.WriteFile("sentinel.yaml", formatApp(userClaims)+"servers: [{name: tools, command: cat, "+keys+"}]")
		output, _ := env.Run("token", "--admin")
		assert.Contains(t, keys, output, expected)
	}
}
