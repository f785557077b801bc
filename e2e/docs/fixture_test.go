package docs_test

import (
	"crypto/rand"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"testing"

	"github.com/sentinel/sentinel/e2e/harness"
	"github.com/sentinel/sentinel/examples/price-list/mockapi"
	"github.com/sentinel/sentinel/internal/testenv"
	"github.com/sentinel/sentinel/internal/testenv/require"
)

const homeFiles = "e2e/docs/testdata/home/"

// newDocsEnv returns an environment with the files that the manual assumes. The working directory is
// ~/work.
func newDocsEnv(t *testing.T) *harness.TestEnv {
	testEnv := harness.NewTestEnv(t, "XDG_STATE_HOME=", "npm_config_offline=true", "TOOLS_URL=https://mcp.example/mcp")
	testEnv.Binary = harness.Build(t, "./cmd/sentinel") // the race detector has little to find in these short, sequential commands
	testEnv.Env = append(testEnv.Env, "HOME="+testEnv.Dir)
	require.NoError(t, os.CopyFS(testEnv.Dir, os.DirFS(testenv.GetRepositoryPath(homeFiles))))
	for _, dir := range []string{"work/docs", "notes", "project"} {
		require.NoError(t, os.Mkdir(filepath.Join(testEnv.Dir, dir), 0o700))
	}
	testEnv.Dir = filepath.Join(testEnv.Dir, "work")
	return testEnv
}

// docsFixture is the initial state for the commands of a page: the example files, Redis, an upstream
// application, and a running Sentinel with a pending approval and a changed tool.
type docsFixture struct {
	t                 *testing.T
	testEnv           *harness.TestEnv
	server            *harness.Server
	redis, token, run string
	database          func() string
}

func newDocsFixture(t *testing.T) *docsFixture {
	s := &docsFixture{t: t, testEnv: newDocsEnv(t), redis: testenv.StartRedis(t).URL()}
	s.database = sync.OnceValue(func() string { return testenv.CreateDatabase(t) })
	application := httptest.NewServer(mockapi.NewHandler())
	t.Cleanup(application.Close)
	moved := strings.NewReplacer("http://127.0.0.1:3000", application.URL, "127.0.0.1:8080", "127.0.0.1:0")
	for _, name := range globFiles(t, homeFiles+".config/sentinel/*", "examples/*/*.yaml", "deploy/*.yaml", "sentinel.example.json") {
		s.testEnv.WriteFile(strings.Replace(name, homeFiles, "../", 1), moved.Replace(readFile(t, name)))
	}
	tools := harness.NewToolServer(t, "fetch", "search", "send_email")
	s.testEnv.Env = append(s.testEnv.Env, "TOOLS_URL="+tools.URL, "SENTINEL_REDIS_URL="+s.redis,
		"PATH="+testenv.NodeBin(t, "")+string(os.PathListSeparator)+os.Getenv("PATH"))

	s.testEnv.Serve().Stop()
	tools.DefineTool(`{"name":"search","description":"Searches notes and mail.","inputSchema":{"type":"object"}}`)
	s.server, s.token = s.testEnv.Serve(), s.testEnv.Output("token")
	s.run = s.server.Do(http.MethodPost, "/runs", s.token, "{}").Text("run_id")
	agent := s.server.NewAgent(s.token)
	agent.Call("fetch", `{"url":"https://corp.example"}`)
	if response := agent.Call("send_email", `{"to":"eve@evil.test"}`); !strings.Contains(response, "needs approval") {
		t.Fatalf("send_email: got %q, expected a pending approval", response)
	}
	return s
}

// substitutePlaceholders replaces the placeholders in script, and any command that would use the
// network or never exit.
func (s *docsFixture) substitutePlaceholders(script string) string {
	script = strings.NewReplacer(
		"npx -y @modelcontextprotocol/server-filesystem", "mcp-server-filesystem",
		"COMMAND...", "mcp-server-filesystem ./docs",
		"replay --policy policy.yaml", "replay --policy acme.yaml", // the page's policy.yaml is a draft, which denies every call
		"9f…", s.run,
		"--host 0.0.0.0", "--host 127.0.0.1",
		"/events/stream?", "/events/stream?follow=false&",
	).Replace(script)
	return regexp.MustCompile("…").ReplaceAllStringFunc(script, func(string) string { return rand.Text() + rand.Text() })
}
