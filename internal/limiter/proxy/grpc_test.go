package proxy

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/sentinel/sentinel/internal/testenv/assert"
	"github.com/sentinel/sentinel/internal/testenv/require"
)

func newHTTP2Request(contentType string) *http.Request {
	r := httptest.NewRequest(http.MethodPost, "/test.Service/Method", strings.NewReader("message"))
	r.ProtoMajor = 2
	r.Header.Set("Content-Type", contentType)
	return r
}

func TestOnlyGRPCStreamsHaveNoReadDeadline(t *testing.T) {
	for contentType, expected := range map[string]bool{
		"application/grpc": false, "application/grpc+proto": false, "application/grpc; charset=utf-8": false,
		"application/grpc-web+proto": true, "application/json": true,
	} {
		w := newDeadlineWriter(httptest.NewRecorder(), newHTTP2Request(contentType), time.Minute)
		assert.Equal(t, contentType+" has a read deadline", w.requestBody != nil, expected)
	}
}

func TestUpstreamHTTPErrorBecomesGRPCStatus(t *testing.T) {
	recorder := httptest.NewRecorder()
	withGRPCErrors(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		http.Error(w, strings.Repeat("<html>", maxErrorBodyBytes), http.StatusForbidden)
		require.NoError(t, http.NewResponseController(w).Flush())
	})).ServeHTTP(recorder, newHTTP2Request(grpcContentType))
	assert.Equal(t, "HTTP status", recorder.Code, http.StatusOK)
	assert.Equal(t, "gRPC status", recorder.Header().Get(grpcStatusHeader), "7")
	assert.Equal(t, "gRPC message", recorder.Header().Get(grpcMessageHeader), "forbidden")
	assert.Equal(t, "body length", recorder.Body.Len(), 0)
	assert.Equal(t, "flushed", recorder.Flushed, false)
}
