package proxy

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/sentinel/sentinel/internal/authn"
	"github.com/sentinel/sentinel/internal/testenv/assert"
	"github.com/sentinel/sentinel/internal/testenv/require"
)

// sendRawHeader writes lines as the request line and headers, and returns a reader of the response.
func (f fixture) sendRawHeader(lines ...string) *bufio.Reader {
	conn, err := net.Dial("tcp", strings.TrimPrefix(f.url, "http://"))
	require.NoError(f.T, err)
	f.Cleanup(func() { _ = conn.Close() })
	require.NoError(f.T, conn.SetDeadline(time.Now().Add(30*time.Second)))
	_, err = io.WriteString(conn, strings.Join(lines, "\r\n")+"\r\nHost: api.example\r\n\r\n")
	require.NoError(f.T, err)
	return bufio.NewReader(conn)
}

func TestSubscriptionClosesOnJWTExpiry(t *testing.T) {
	f := startProxy(t, Options{revalidationInterval: 10 * time.Millisecond}, func(w http.ResponseWriter, r *http.Request) {
		if isWebSocket(r.Header) {
			conn, _, _ := http.NewResponseController(w).Hijack()
			defer conn.Close()
			fmt.Fprint(conn, "HTTP/1.1 101 Switching Protocols\r\nUpgrade: websocket\r\nConnection: Upgrade\r\n\r\n")
			_, _ = io.Copy(io.Discard, conn)
			return
		}
		w.Header().Set("Content-Type", "text/event-stream; charset=utf-8")
		_ = http.NewResponseController(w).Flush()
		<-r.Context().Done()
	})
	signer := authn.NewJWT(authn.JWTOptions{Secret: []byte("0123456789abcdef0123456789abcdef"), Algorithms: []string{"HS256"}, TenantClaim: "sub"})
	token, err := signer.Sign("acme", 3*time.Second)
	require.NoError(t, err)
	streams := map[string]*bufio.Reader{
		"101": f.sendRawHeader("GET /stream HTTP/1.1", "Authorization: Bearer "+token, "Upgrade: websocket", "Connection: Upgrade"),
		"200": f.sendRawHeader("GET /stream HTTP/1.1", "Authorization: Bearer "+token),
	}
	for status, stream := range streams {
		received, err := io.ReadAll(stream)
		require.NoError(t, err)
		assert.Equal(t, "status "+status, strings.HasPrefix(string(received), "HTTP/1.1 "+status), true)
		_, err = signer.Identify(token)
		assert.Equal(t, "the token has expired when the stream ends", err != nil, true)
	}
}

func TestIsSubscriptionFiniteResponse(t *testing.T) {
	for method, contentType := range map[string]string{http.MethodPost: "text/event-stream", http.MethodGet: "application/zip"} {
		response := &http.Response{Request: &http.Request{Method: method}, ContentLength: -1, Header: http.Header{"Content-Type": {contentType}}}
		assert.Equal(t, method+" "+contentType, isSubscription(response), false)
	}
}

func TestInformationalResponseIsDroppedForHTTP10(t *testing.T) {
	f := startProxy(t, Options{}, func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusEarlyHints) })
	for protocol, expected := range map[string]string{"HTTP/1.0": " 200 OK\r\n", "HTTP/1.1": " 103 Early Hints\r\n"} {
		line, err := f.sendRawHeader("GET /free/page " + protocol).ReadString('\n')
		require.NoError(t, err)
		assert.Equal(t, "status line", line, protocol+expected)
	}
}

func TestPreflightToUnlimitedRouteIsNotCharged(t *testing.T) {
	f := startProxy(t, Options{PerMinute: 1}, func(http.ResponseWriter, *http.Request) {})
	var statuses []int
	for _, method := range []string{"GET", "GET", "DELETE", "DELETE", "GET"} {
		statuses = append(statuses, f.sendRequest("OPTIONS /free/costly", nil, "Origin: https://app.example", requestMethodHeader+": "+method).status)
	}
	assert.Equal(t, "statuses", fmt.Sprint(statuses), "[200 200 200 429 200]")
}

func TestResponseWithNewCookieIsPrivate(t *testing.T) {
	const public = `Public, max-age=60, s-maxage=600, private="A, B", no-cache="C, D"`
	f := startProxy(t, Options{}, func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Cache-Control", public)
		w.Header().Set("Surrogate-Control", `max-age=600, content="ESI/1.0"`)
		for _, name := range []string{"CDN-Cache-Control", "Vercel-CDN-Cache-Control", "Edge-Control", "X-Accel-Expires"} {
			w.Header().Set(name, "cdn-directive")
		}
	})
	first := f.sendRequest("GET /login", nil).header
	assert.Equal(t, "Cache-Control", first.Get("Cache-Control"), `private, max-age=60, no-cache="C, D"`)
	assert.Equal(t, "Surrogate-Control", first.Get("Surrogate-Control"), `content="ESI/1.0", no-store`)
	assert.Equal(t, "a CDN header remains", strings.Contains(fmt.Sprint(first), "cdn-directive"), false)
	cookie, _, _ := strings.Cut(first.Get("Set-Cookie"), ";")
	assert.Equal(t, "Cache-Control without a new cookie", f.sendRequest("GET /login", nil, "Cookie: "+cookie).header.Get("Cache-Control"), public)
}
