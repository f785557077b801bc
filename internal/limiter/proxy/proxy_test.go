package proxy

import (
	"bufio"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/sentinel/sentinel/internal/authn"
	"github.com/sentinel/sentinel/internal/config/ratelimits"
	"github.com/sentinel/sentinel/internal/config/reverseproxy"
	"github.com/sentinel/sentinel/internal/limiter"
	"github.com/sentinel/sentinel/internal/limiter/httplimit"
	"github.com/sentinel/sentinel/internal/strictdecode"
	"github.com/sentinel/sentinel/internal/testenv/assert"
	"github.com/sentinel/sentinel/internal/testenv/require"
)

const configTemplate = `
app:
  redis_url: memory://
  jwt_secret: 0123456789abcdef0123456789abcdef
  jwt_algorithm_allowlist: [HS256]
  anonymous_cookie_secret: fedcba9876543210fedcba9876543210
policies:
  ingest: &base {endpoint_id: ingest, algorithm: sliding_window, limit: 2, fail_mode: fail_closed, fallback_rate_per_process_micro: 1, policy_version: 1}
  login: {<<: *base, endpoint_id: login, identity: anonymous}
proxy:
  listen: 127.0.0.1:8080
  upstream: UPSTREAM
  routes:
    - {match: "POST /ingest", endpoint_id: ingest}
    - {match: "/login", endpoint_id: login}
    - {match: "/free/", unlimited: true}
    - {match: "DELETE /free/costly", endpoint_id: [login], cost: 2}
    - {match: "GET /stream", endpoint_id: ingest}
`

type settings struct {
	ratelimits.Config
	Proxy reverseproxy.Config `key:"proxy"`
}

func loadSettings(t *testing.T, text string) (s settings, err error) {
	root, err := strictdecode.Parse("a.yaml", []byte(text))
	require.NoError(t, err)
	root.Decode(&s)
	s.Resolve(root, func(string) string { return "" })
	s.Proxy.Validate(root.At("proxy"), &s.Config)
	return s, root.Err()
}

func TestConfigErrors(t *testing.T) {
	for _, test := range []struct{ old, replacement, expected string }{
		{"POST /ingest", "POST /users/:id", "a.yaml:14: proxy.routes[0].match: would match nothing; write {id}"},
		{"POST /ingest", "/api/*", "end the pattern with /"},
		{"POST /ingest", "post /ingest", "upper case"},
		{"POST /ingest", "POST/ingest", "a method, a space and a path"},
		{"POST /ingest", "POST api/ingest", "a path that starts with /"},
		{"POST /ingest", "http://a.example/ingest", "no scheme"},
		{"POST /ingest", "/ingest?x=1", "no query"},
		{"POST /ingest", "ingest", "must be a pattern"},
		{"POST /ingest", "/a/{", "bad wildcard"},
		{"POST /ingest", "/login", `routes[1].match: pattern "/login" conflicts with pattern "/login"`},
		{"POST /ingest", "/LOGIN", "with case-insensitive matching"},
		{"endpoint_id: ingest}", "endpoint_id: injest}", `did you mean "ingest"?`},
		{", unlimited: true", "", "write unlimited: true"},
		{"unlimited: true", "unlimited: true, endpoint_id: login", "keep one"},
		{"  jwt_secret:", "  #", "set app.jwt_secret"},
		{"[login]", "[login, injest]", `routes[3].endpoint_id[1]: is not in policies; did you mean "ingest"?`},
		{"[login]", "[login, login]", "listed twice"},
		{"[login]", "[]", "endpoint_id: is required"},
		{"[login]", "{a: b}", "endpoint_id: must be"},
		{"cost: 2", "cost: 0", "cost: must be at least 1"},
		{"cost: 2", "cost: 3", `cost: exceeds the capacity of policy "login", which is 2`},
		{"unlimited: true", "unlimited: true, cost: 1", "does not apply to an unlimited route"},
		{"http://app:3000", "http://localhost:8080", "the proxy's listen address"},
		{"127.0.0.1:8080\n  upstream: http://app:3000", "0.0.0.0:80\n  upstream: http://127.0.0.1", "the proxy's listen address"},
		{"127.0.0.1:8080", "localhost", "listen: must be a host and port"},
		{"http://app:3000", "app:3000", "upstream: must be a URL"},
		{"http://app:3000", "http://app:3000/v1", "only a scheme, host and port"},
		{"http://app:3000", "http://127.0.0.1:8080", "the proxy's listen address"},
	} {
		text := strings.Replace(strings.Replace(configTemplate, "UPSTREAM", "http://app:3000", 1), test.old, test.replacement, 1)
		if _, err := loadSettings(t, text); err == nil || !strings.Contains(err.Error(), test.expected) || strings.Contains(err.Error(), ".go:") {
			t.Errorf("%s: error = %v", test.replacement, err)
		}
	}
}

type fixture struct {
	*testing.T
	url, bearer string
	upstream    *httptest.Server
}

// startHTTP2Server serves handler over HTTP/1.1 and cleartext HTTP/2.
func startHTTP2Server(t *testing.T, handler http.Handler) *httptest.Server {
	server := httptest.NewUnstartedServer(handler)
	server.Config.Protocols = new(http.Protocols)
	server.Config.Protocols.SetHTTP1(true)
	server.Config.Protocols.SetUnencryptedHTTP2(true)
	server.Start()
	t.Cleanup(server.Close)
	return server
}

func startProxy(t *testing.T, options Options, application http.HandlerFunc) fixture {
	upstream := httptest.NewServer(application)
	t.Cleanup(upstream.Close)
	s, err := loadSettings(t, strings.Replace(configTemplate, "UPSTREAM", upstream.URL, 1))
	require.NoError(t, err)
	options.Log = slog.New(slog.DiscardHandler)
	limits, err := limiter.New(t.Context(), s.Config, limiter.Options{Log: options.Log})
	require.NoError(t, err)
	verifier := authn.NewTokenVerifier(t.Context(), s.App.JWTConfig(), s.CollectPlans(), options.Log)
	handler, err := New(s.Proxy, httplimit.New(limits, verifier, &s.App), options)
	require.NoError(t, err)
	proxyServer := startHTTP2Server(t, handler)
	token, err := s.App.JWTConfig().NewSigner("").Sign("acme", time.Hour)
	require.NoError(t, err)
	return fixture{t, proxyServer.URL, "Authorization: Bearer " + token, upstream}
}

// testResponse is a response whose body is closed at the end of the test.
type testResponse struct {
	status int
	header http.Header
	body   io.Reader
}

func (f fixture) sendRequest(request string, body io.Reader, headers ...string) testResponse {
	f.Helper()
	method, path, _ := strings.Cut(request, " ")
	r, err := http.NewRequestWithContext(f.Context(), method, f.url+path, body)
	require.NoError(f.T, err)
	r.Host = "api.example"
	for _, header := range headers {
		name, value, _ := strings.Cut(header, ": ")
		r.Header[name] = []string{value}
	}
	response, err := http.DefaultTransport.RoundTrip(r)
	require.NoError(f.T, err)
	f.Cleanup(func() { _ = response.Body.Close() })
	return testResponse{response.StatusCode, response.Header, response.Body}
}

func (a testResponse) readText() string {
	body, _ := io.ReadAll(a.body)
	return fmt.Sprint(a.status, " ", string(body))
}

// sendRawRequest writes request verbatim, and returns the response's status and body.
func (f fixture) sendRawRequest(request string) string {
	conn, err := net.Dial("tcp", strings.TrimPrefix(f.url, "http://"))
	require.NoError(f.T, err)
	defer conn.Close()
	fmt.Fprint(conn, request)
	response, err := http.ReadResponse(bufio.NewReader(conn), nil)
	require.NoError(f.T, err)
	defer response.Body.Close()
	return testResponse{status: response.StatusCode, body: response.Body}.readText()
}

func echoRequest(w http.ResponseWriter, r *http.Request) {
	fmt.Fprint(w, r.Host, r.RequestURI)
	for _, name := range []string{tenantHeader, "X_sentinel_tenant", "X-Forwarded-For", "X-Real-Ip", "X-Forwarded-Proto", "Upgrade"} {
		fmt.Fprint(w, " ", r.Header[name])
	}
}

func TestForwardedRequest(t *testing.T) {
	forged := []string{
		"X-Sentinel-Tenant: boss", "X_Sentinel_Tenant: boss", "X-Forwarded-For: 6.6.6.6, 1.1.1.1", "X-Real-Ip: 6.6.6.6",
		"X-Forwarded-Proto: https", "Connection: Upgrade, X-Sentinel-Tenant", "Upgrade: h2c",
	}
	f := startProxy(t, Options{}, echoRequest)
	assert.Equal(t, "a tenant", f.sendRequest("POST /a/../Ingest?a=1;b", nil, append(forged, f.bearer)...).readText(),
		"200 api.example/a/../Ingest?a=1;b [acme] [] [127.0.0.1] [127.0.0.1] [http] []")

	loopback, _ := authn.ParseProxies("127.0.0.1")
	f = startProxy(t, Options{Trusted: loopback}, echoRequest)
	assert.Equal(t, "behind a proxy", f.sendRequest("GET /free/a%2Fb", nil, append(forged[:5:5], f.bearer)...).readText(),
		"200 api.example/free/a%2Fb [] [] [1.1.1.1] [1.1.1.1] [https] []")
	assert.Equal(t, "a path that needs escaping", f.sendRawRequest("GET /free/a%2Fb|é HTTP/1.0\r\nHost: h\r\n\r\n"), "200 h/free/a%2Fb%7C%C3%A9 [] [] [127.0.0.1] [127.0.0.1] [http] []")
}

func TestRoutingHeadersDropped(t *testing.T) {
	loopback, _ := authn.ParseProxies("127.0.0.1") // a load balancer forwards the client's headers
	f := startProxy(t, Options{Trusted: loopback}, func(w http.ResponseWriter, r *http.Request) {
		for name, values := range r.Header {
			if values[0] == "elsewhere" {
				fmt.Fprint(w, name)
			}
		}
	})
	var headers []string
	for _, name := range []string{"X-Original-URL", "X-Rewrite-URL", "X_Original_URL", "X-Forwarded-Uri", "SCRIPT_NAME", "PATH_INFO", "X_HTTP_Method_Override", "X-Own"} {
		headers = append(headers, name+": elsewhere")
	}
	assert.Equal(t, "forwarded headers", f.sendRequest("POST /free/", nil, headers...).readText(), "200 X-Own")
}

func TestResponseStatuses(t *testing.T) {
	f := startProxy(t, Options{PerMinute: 2}, func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(http.StatusEarlyHints)
		w.Header().Set("Set-Cookie", "own=1")
		w.Header().Set("X-RateLimit-Limit", "999")
		w.WriteHeader(http.StatusTeapot)
	})
	for _, step := range []struct{ request, header, expected string }{
		{"GET /ingest", f.bearer, `404 {"detail":"not found"}`},
		{"GET /free", f.bearer, `404 {"detail":"not found"}`},
		{"GET /free/" + strings.Repeat("a", maxPathBytes), f.bearer, `414 {"detail":"request uri too long"}`},
		{"POST /ingest", "Authorization: Bearer one", `401 {"detail":"authentication required"}`},
		{"POST /ingest", "Authorization: Bearer two", `401 {"detail":"authentication required"}`},
		{"POST /ingest", "Authorization: Bearer three", `429 {"detail":"rate limit exceeded"}`},
		{"POST /ingest", f.bearer, "418 "},
		{"POST //ingest/", f.bearer, "418 "},
		{"POST /INGEST", f.bearer, `429 {"detail":"rate limit exceeded"}`},
	} {
		actual := f.sendRequest(step.request, nil, step.header)
		assert.Equal(t, step.request, actual.readText(), step.expected)
		assert.Equal(t, "Retry-After", actual.header.Get("Retry-After") != "", actual.status == http.StatusTooManyRequests)
	}
	header := f.sendRequest("POST /login", nil).header
	assert.Equal(t, "cookies after early hints", len(header["Set-Cookie"]), 2)
	assert.Equal(t, "X-RateLimit-Limit", fmt.Sprint(header.Values("X-RateLimit-Limit")), "[2]")

	f.upstream.Close()
	assert.Equal(t, "with no upstream", f.sendRequest("POST /login", strings.NewReader("a")).readText(), `502 {"detail":"upstream unavailable"}`)
}

func TestMethodOverrideCharged(t *testing.T) {
	f := startProxy(t, Options{}, func(http.ResponseWriter, *http.Request) {})
	assert.Equal(t, "without an override", f.sendRequest("POST /free/costly", nil).header.Get("X-RateLimit-Remaining"), "")
	assert.Equal(t, "overridden", f.sendRequest("POST /free/costly", nil, "X-HTTP-Method-Override: delete").header.Get("X-RateLimit-Remaining"), "0")
	assert.Equal(t, "two overrides", f.sendRequest("POST /free/costly", nil, "X-HTTP-Method: PUT, DELETE").status, http.StatusBadRequest)
}

func TestContentTypeSniffingDisabled(t *testing.T) {
	f := startProxy(t, Options{}, func(w http.ResponseWriter, _ *http.Request) {
		w.Header()["Content-Type"] = nil
		fmt.Fprint(w, "<html><script>")
	})
	assert.Equal(t, "Content-Type", f.sendRequest("GET /free/file", nil).header.Get("Content-Type"), "")
}

func TestInvalidPreflightCharged(t *testing.T) {
	f := startProxy(t, Options{}, func(w http.ResponseWriter, _ *http.Request) { w.Header().Set(allowOriginHeader, "*") })
	for _, step := range [][2]string{{"Accept: */*", "200 "}, {"Cookie: session=1", "200 1"}, {f.bearer, "200 0"}, {"Upgrade: websocket", "429 0"}} {
		actual := f.sendRequest("OPTIONS /login", nil, "Origin: https://app.example", "Access-Control-Request-Method: POST", step[0])
		assert.Equal(t, step[0], fmt.Sprint(actual.status, " ", actual.header.Get("X-RateLimit-Remaining")), step[1])
		assert.Equal(t, "X-RateLimit-Limit is exposed", strings.Contains(actual.header.Get("Access-Control-Expose-Headers"), "X-RateLimit-Limit"), actual.status == http.StatusOK)
	}
}

func TestPreflightWithMethodOverrideCharged(t *testing.T) {
	f := startProxy(t, Options{}, func(http.ResponseWriter, *http.Request) {})
	for _, name := range overrideHeaders {
		actual := f.sendRequest("OPTIONS /free/costly", nil, "Origin: https://app.example", "Access-Control-Request-Method: GET", name+": DELETE")
		assert.Equal(t, name, actual.header.Get("X-RateLimit-Remaining"), "0")
	}
}

func TestCORS(t *testing.T) {
	f := startProxy(t, Options{PerMinute: 2, CORSOrigins: []string{"https://app.example"}}, func(http.ResponseWriter, *http.Request) {})
	const allowedOrigin, requestMethod = "Origin: https://app.example", "Access-Control-Request-Method: POST"
	for _, step := range []struct {
		request, body, origin, expected string
	}{
		{"OPTIONS /other", "", allowedOrigin, "404 https://app.example"},
		{"OPTIONS /ingest", "work", allowedOrigin, "404 https://app.example"},
		{"OPTIONS /ingest", "", allowedOrigin, "200 "},
		{"OPTIONS /login", "", allowedOrigin, "200 "},
		{"OPTIONS /ingest", "", allowedOrigin, "429 https://app.example"},
		{"POST /ingest", "", allowedOrigin, "401 https://app.example"},
		{"POST /ingest", "", "Origin: https://other.example", "401 "},
		{"POST /login", "", allowedOrigin, "200 "},
		{"POST /login", "", allowedOrigin, "200 "},
	} {
		actual := f.sendRequest(step.request, strings.NewReader(step.body), step.origin, requestMethod)
		assert.Equal(t, step.request, fmt.Sprint(actual.status, " ", actual.header.Get("Access-Control-Allow-Origin")), step.expected)
	}
}

// assertStreamingEcho writes each line only after the previous line was echoed, which blocks if the proxy
// buffers.
func assertStreamingEcho(t *testing.T, to io.Writer, from io.Reader) {
	replies := bufio.NewReader(from)
	for _, line := range []string{"data: one\n", "data: two\n"} {
		_, err := io.WriteString(to, line)
		require.NoError(t, err)
		actual, _ := replies.ReadString('\n')
		assert.Equal(t, "the echo", actual, line)
	}
}

func TestFullDuplexStreaming(t *testing.T) {
	f := startProxy(t, Options{}, func(w http.ResponseWriter, r *http.Request) {
		control := http.NewResponseController(w)
		_ = control.EnableFullDuplex()
		w.Header().Set("Content-Type", "text/event-stream")
		for lines := bufio.NewScanner(r.Body); control.Flush() == nil && lines.Scan(); {
			fmt.Fprintln(w, lines.Text())
		}
	})
	body, upload := io.Pipe()
	defer upload.Close()
	assertStreamingEcho(t, upload, f.sendRequest("POST /ingest", body, f.bearer).body)
}

func TestUpstreamRejectsUnreadBody(t *testing.T) {
	f := startProxy(t, Options{}, func(w http.ResponseWriter, _ *http.Request) { http.Error(w, "no", http.StatusForbidden) })
	body, upload := io.Pipe()
	defer upload.Close()
	assert.Equal(t, "response", f.sendRequest("POST /ingest", body, f.bearer, "Expect: 100-continue").readText(), "403 no\n")
}

func TestWebSocket(t *testing.T) {
	f := startProxy(t, Options{}, func(w http.ResponseWriter, _ *http.Request) {
		conn, buffered, _ := http.NewResponseController(w).Hijack()
		defer conn.Close()
		fmt.Fprint(conn, "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n")
		_, _ = io.Copy(conn, buffered.Reader)
	})
	actual := f.sendRequest("GET /login", nil, "Connection: Upgrade", "Upgrade: websocket")
	assert.Equal(t, "the handshake", fmt.Sprint(actual.status, " ", actual.header.Get("X-RateLimit-Remaining")), "101 1")
	assertStreamingEcho(t, actual.body.(io.Writer), actual.body)
}
