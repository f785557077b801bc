package proxy

import (
	"bytes"
	"compress/flate"
	"compress/gzip"
	"compress/zlib"
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/andybalholm/brotli"
	"github.com/klauspost/compress/zstd"

	"github.com/sentinel/sentinel/internal/testenv/assert"
	"github.com/sentinel/sentinel/internal/testenv/require"
)

type compressor interface {
	io.WriteCloser
	Flush() error
}

// compressParts returns the concatenation of parts in the format, with a flush after each.
func compressParts(t *testing.T, format string, parts ...string) []byte {
	var output bytes.Buffer
	var w compressor
	var err error
	switch format {
	case "gzip":
		w = gzip.NewWriter(&output)
	case "zlib":
		w = zlib.NewWriter(&output)
	case "flate":
		w, err = flate.NewWriter(&output, flate.BestSpeed)
	case "brotli":
		w = brotli.NewWriter(&output)
	case "zstd":
		w, err = zstd.NewWriter(&output)
	}
	require.NoError(t, err)
	for _, part := range parts {
		_, err = io.WriteString(w, part)
		require.NoError(t, err)
		require.NoError(t, w.Flush())
	}
	require.NoError(t, w.Close())
	return output.Bytes()
}

func TestCompressedResponseCostsItsUsage(t *testing.T) {
	const usage = `{"usage":{"total_tokens":120}}`
	bodies := map[string][]string{
		"application/json":  {`{"text":"` + strings.Repeat("lorem ", 20_000) + `",`, usage[1:]},
		"text/event-stream": {"data: {}\n\n", "data: " + usage + "\n\n"},
	}
	for _, test := range []struct {
		coding, format string
		truncatedBytes int
		expected       string
	}{
		{"gzip", "gzip", 0, "1 120 0"}, {"X-Gzip", "gzip", 0, "1 120 0"}, {"deflate", "zlib", 0, "1 120 0"}, {"deflate", "flate", 0, "1 120 0"},
		{"br", "brotli", 0, "1 120 0"}, {"zstd", "zstd", 0, "1 120 0"},
		{"gzip", "gzip", 30, "1 900 0"}, {"gzip", "zstd", 0, "1 900 0"}, {"compress", "gzip", 0, "1 900 0"},
	} {
		for contentType, parts := range bodies {
			body := compressParts(t, test.format, parts...)
			body = body[:len(body)-test.truncatedBytes]
			f := startMeteringProxy(t, func(w http.ResponseWriter, _ *http.Request) {
				w.Header().Set("Content-Type", contentType)
				w.Header().Set("Content-Encoding", test.coding)
				for chunk := range slices.Chunk(body, 7) {
					_, _ = w.Write(chunk)
					w.(http.Flusher).Flush()
				}
			})
			label := test.format + " as " + test.coding + " in " + contentType
			assert.Equal(t, "body of "+label, f.sendRequest("POST /chat", nil, "Accept-Encoding: gzip, deflate, br, zstd").readText(), "200 "+string(body))
			assert.Equal(t, "usage of "+label, f.formatUsage(), test.expected)
		}
	}
}
