package proxy

import (
	"io"
	"net/http"
	"testing"

	"github.com/sentinel/sentinel/internal/authn"
	"github.com/sentinel/sentinel/internal/testenv/assert"
	"github.com/sentinel/sentinel/internal/testenv/require"
)

// callGRPC starts a gRPC call whose request stream stays open, and returns a function that reads the
// response to its end and returns its code.
func (f fixture) callGRPC(path string, header http.Header) (readCode func() grpcCode) {
	f.Helper()
	body, writer := io.Pipe()
	request, err := http.NewRequestWithContext(f.Context(), http.MethodPost, f.url+path, body)
	require.NoError(f.T, err)
	request.Header = header
	header.Set("Content-Type", grpcContentType)
	transport := &http.Transport{Protocols: new(http.Protocols)}
	transport.Protocols.SetUnencryptedHTTP2(true)
	response, err := transport.RoundTrip(request)
	require.NoError(f.T, err)
	f.Cleanup(func() {
		_ = writer.Close()
		_ = response.Body.Close()
		transport.CloseIdleConnections()
	})
	return func() grpcCode {
		_, err := io.Copy(io.Discard, response.Body)
		require.NoError(f.T, err)
		return grpcCode(response.Header.Get(grpcStatusHeader) + response.Trailer.Get(grpcStatusHeader))
	}
}

func TestGRPCStreamEndsWhenCredentialFailsVerification(t *testing.T) {
	for failure, expected := range map[error]grpcCode{authn.ErrUnknownAPIKey: grpcUnauthenticated, authn.ErrAPIKeysUnavailable: grpcUnavailable} {
		keys := new(tenantNameVerifier)
		f := startAPIKeyProxy(t, keys, func(w http.ResponseWriter, r *http.Request) {
			_ = http.NewResponseController(w).Flush()
			<-r.Context().Done()
		})
		readCode := f.callGRPC("/key", http.Header{authn.APIKeyHeader: {"acme"}})
		keys.failure.Store(&failure)
		assert.Equal(t, "code after "+failure.Error(), readCode(), expected)
	}
}

func TestMeteredGRPCCalls(t *testing.T) {
	for name, test := range map[string]struct {
		path, cost     string
		code           grpcCode
		isTrailersOnly bool
		expectedUsage  string
	}{
		"cost in a trailer":     {path: "/header", cost: "321", code: grpcOK, expectedUsage: "1 321 0"},
		"no cost":               {path: "/header", code: grpcOK, expectedUsage: "1 900 0"},
		"error after output":    {path: "/header", code: grpcNotFound, expectedUsage: "1 900 0"},
		"error without output":  {path: "/header", code: grpcNotFound, isTrailersOnly: true, expectedUsage: "1 0 0"},
		"right password":        {path: "/login", code: grpcOK, expectedUsage: "1 0 0"},
		"wrong password":        {path: "/login", code: grpcUnauthenticated, isTrailersOnly: true, expectedUsage: "1 1 0"},
		"code without a status": {path: "/login", code: grpcUnknown, expectedUsage: "1 1 0"},
	} {
		f := startMeteringProxy(t, func(w http.ResponseWriter, _ *http.Request) {
			if test.isTrailersOnly {
				w.Header().Set(grpcStatusHeader, string(test.code))
				return
			}
			_, _ = io.WriteString(w, "message")
			_ = http.NewResponseController(w).Flush()
			w.Header().Set(http.TrailerPrefix+grpcStatusHeader, string(test.code))
			if test.cost != "" {
				w.Header().Set(http.TrailerPrefix+"X-Cost", test.cost)
			}
		})
		assert.Equal(t, name+": code", f.callGRPC(test.path, http.Header{})(), test.code)
		assert.Equal(t, name+": usage", f.formatUsage(), test.expectedUsage)
	}
}
