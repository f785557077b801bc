package proxy

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/sentinel/sentinel/internal/httpconn"
	"github.com/sentinel/sentinel/internal/testenv/assert"
	"github.com/sentinel/sentinel/internal/testenv/require"
)

var shortTimeoutOptions = Options{stallTimeout: 500 * time.Millisecond}

func TestStalledUploadTimeout(t *testing.T) {
	t.Parallel()
	f := startProxy(t, shortTimeoutOptions, func(_ http.ResponseWriter, r *http.Request) { _, _ = io.Copy(io.Discard, r.Body) })
	const stalled = `400 {"detail":"the request body timed out, was truncated or is malformed"}`
	for _, test := range []struct{ path, framing, expected string }{
		{"/free/small", "Content-Length: 10", stalled},
		{"/free/large", "Content-Length: 100000", stalled},
		{"/free/chunked", "Transfer-Encoding: chunked", stalled},
		{"/ingest", "Content-Length: 10", `401 {"detail":"authentication required"}`},
	} {
		assert.Equal(t, test.path, f.sendRawRequest("POST "+test.path+" HTTP/1.1\r\nHost: h\r\n"+test.framing+"\r\n\r\n5\r\n"), test.expected)
	}
}

func TestStalledReaderTimeout(t *testing.T) {
	t.Parallel()
	freed := make(chan struct{})
	f := startProxy(t, shortTimeoutOptions, func(w http.ResponseWriter, _ *http.Request) {
		defer close(freed)
		for chunk := make([]byte, 64<<10); ; {
			if _, err := w.Write(chunk); err != nil {
				return
			}
		}
	})
	f.sendRequest("GET /free/endless", nil)
	<-freed
}

func TestSlowUpstreamNoTimeout(t *testing.T) {
	t.Parallel()
	idleDuration := 2 * shortTimeoutOptions.stallTimeout
	f := startProxy(t, shortTimeoutOptions, func(w http.ResponseWriter, r *http.Request) {
		size, _ := io.Copy(io.Discard, r.Body)
		_ = http.NewResponseController(w).Flush()
		time.Sleep(idleDuration)
		fmt.Fprint(w, size)
	})
	transport := &http.Transport{Protocols: new(http.Protocols)}
	transport.Protocols.SetUnencryptedHTTP2(true)
	defer transport.CloseIdleConnections()
	overHTTP2 := &http.Client{Transport: transport}
	for _, size := range []int{1, httpconn.MaxBufferedBodyBytes + 1} {
		request := fmt.Sprintf("POST /free/ HTTP/1.1\r\nHost: h\r\nContent-Length: %d\r\n\r\n%s", size, strings.Repeat("x", size))
		assert.Equal(t, "response", f.sendRawRequest(request), fmt.Sprint("200 ", size))

		response, err := overHTTP2.Post(f.url+"/free/", "text/plain", strings.NewReader(strings.Repeat("x", size)))
		require.NoError(t, err)
		assert.Equal(t, "response on HTTP/2", testResponse{status: response.ProtoMajor, body: response.Body}.readText(), fmt.Sprint("2 ", size))
		require.NoError(t, response.Body.Close())
	}
}
