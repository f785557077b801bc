package proxy

import (
	"bytes"
	"fmt"
	"net"
	"net/http"
	"strings"
	"testing"

	"golang.org/x/net/http2"
	"golang.org/x/net/http2/hpack"

	"github.com/sentinel/sentinel/internal/testenv/assert"
	"github.com/sentinel/sentinel/internal/testenv/require"
)

// sendRawHTTP2 sends method and target without validation, and returns the response body.
func (f fixture) sendRawHTTP2(method, target string) string {
	conn, err := net.Dial("tcp", strings.TrimPrefix(f.url, "http://"))
	require.NoError(f.T, err)
	defer conn.Close()
	var block bytes.Buffer
	fields := hpack.NewEncoder(&block)
	for _, field := range [][2]string{{":method", method}, {":scheme", "http"}, {":authority", "h"}, {":path", target}} {
		require.NoError(f.T, fields.WriteField(hpack.HeaderField{Name: field[0], Value: field[1]}))
	}
	fmt.Fprint(conn, http2.ClientPreface)
	frames := http2.NewFramer(conn, conn)
	require.NoError(f.T, frames.WriteSettings())
	require.NoError(f.T, frames.WriteHeaders(http2.HeadersFrameParam{StreamID: 1, BlockFragment: block.Bytes(), EndHeaders: true, EndStream: true}))
	for {
		frame, err := frames.ReadFrame()
		require.NoError(f.T, err)
		switch frame := frame.(type) {
		case *http2.DataFrame:
			return string(frame.Data())
		case *http2.RSTStreamFrame:
			return frame.ErrCode.String()
		}
	}
}

func TestHTTP2RequestLineInjection(t *testing.T) {
	f := startProxy(t, Options{}, func(w http.ResponseWriter, r *http.Request) { fmt.Fprint(w, r.Method, " ", r.RequestURI) })
	const rejected = `{"detail":"bad request"}`
	for _, test := range []struct{ method, target, expected string }{
		{"PURGE", "/free/a b?c", "PURGE /free/a%20b?c"},
		{"POST /ingest HTTP/1.1", "/free/", rejected},
		{"POST\t/ingest", "/free/", rejected},
		{"POST", "/free/?a /ingest", rejected},
	} {
		assert.Equal(t, test.method+" "+test.target, f.sendRawHTTP2(test.method, test.target), test.expected)
	}
}
