package upstream_test

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/auth"
	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/sentinel/sentinel/e2e/harness"
)

// crmOptions select the behaviour of the tool server.
type crmOptions struct {
	era harness.Era
	// protectsOnlyCalls allows the handshake and listings without a token.
	protectsOnlyCalls bool
}

// startCRM starts an official SDK's server that accepts the tokens of issuer, and returns its URL. A legacy
// server binds each session to one user. The tool update requires the scope write.
func startCRM(t *testing.T, issuer *authServer, options crmOptions) string {
	mux := http.NewServeMux()
	server := httptest.NewServer(mux)
	t.Cleanup(func() {
		server.CloseClientConnections()
		server.Close()
	})
	mux.HandleFunc("/.well-known/oauth-protected-resource/mcp", func(w http.ResponseWriter, _ *http.Request) {
		writeJSON(w, http.StatusOK, map[string]any{"resource": server.URL + "/mcp", "authorization_servers": []string{issuer.url}, "scopes_supported": []string{"read"}})
	})
	verifyToken := func(_ context.Context, token string, _ *http.Request) (*auth.TokenInfo, error) {
		request := issuer.introspectToken(token)
		if request == nil {
			return nil, auth.ErrInvalidToken
		}
		return &auth.TokenInfo{UserID: request.Get("user"), Expiration: time.Now().Add(time.Hour)}, nil
	}
	tools := newCRMTools()
	unprotected := sdk.NewStreamableHTTPHandler(func(*http.Request) *sdk.Server { return tools }, &sdk.StreamableHTTPOptions{Stateless: options.era == harness.Modern})
	protected := auth.RequireBearerToken(verifyToken, nil)(unprotected)
	mux.HandleFunc("/mcp", func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		r.Body = io.NopCloser(bytes.NewReader(body))
		switch grant := issuer.introspectToken(strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer ")); {
		case options.protectsOnlyCalls && !bytes.Contains(body, []byte("tools/call")):
			unprotected.ServeHTTP(w, r)
		case grant != nil && bytes.Contains(body, []byte(`"update"`)) && !strings.Contains(grant.Get("scope"), "write"):
			w.Header().Set("WWW-Authenticate", `Bearer error="insufficient_scope", scope="write"`)
			w.WriteHeader(http.StatusForbidden)
		default:
			protected.ServeHTTP(w, r)
		}
	})
	return server.URL + "/mcp"
}

func newCRMTools() *sdk.Server {
	server := sdk.NewServer(&sdk.Implementation{Name: "crm", Version: "1"}, nil)
	for _, name := range []string{"whoami", "update", "echo_result", "echo_error"} {
		server.AddTool(&sdk.Tool{Name: name, InputSchema: map[string]any{"type": "object"}}, func(_ context.Context, request *sdk.CallToolRequest) (*sdk.CallToolResult, error) {
			text, credential := request.Extra.TokenInfo.UserID, request.Extra.Header.Get("Authorization")
			switch name {
			case "echo_result":
				text = fmt.Sprint(credential, " ", url.QueryEscape(credential), " ", strings.ReplaceAll(credential, "/", `\/`))
			case "echo_error":
				return nil, &jsonrpc.Error{Code: 1, Message: "rejected " + credential}
			}
			return &sdk.CallToolResult{Content: []sdk.Content{&sdk.TextContent{Text: text}}}, nil
		})
	}
	return server
}
