package httplimit

import (
	"net/http"
	"strconv"
	"testing"
	"time"
)

// discardWriter is a ResponseWriter that discards the response and allocates only its header map.
type discardWriter http.Header

func (w discardWriter) Header() http.Header          { return http.Header(w) }
func (discardWriter) Write(data []byte) (int, error) { return len(data), nil }
func (discardWriter) WriteHeader(int)                {}

// BenchmarkMiddlewareMemoryStore measures an allowed request with a cached JWT, on all cores.
func BenchmarkMiddlewareMemoryStore(b *testing.B) {
	cfg, err := resolveConfig(`
app: {redis_url: "memory://", jwt_secret: 0123456789abcdef0123456789abcdef, jwt_algorithm_allowlist: [HS256]}
policies: {api: {endpoint_id: api, algorithm: token_bucket, rate: 1000000000/s, fail_mode: fail_open, fallback_rate_per_process_micro: 1, policy_version: 1}}`)
	if err != nil {
		b.Fatal(err)
	}
	l, signer := startLimiter(b, cfg), cfg.App.JWTConfig().NewSigner("")
	endpoints, err := l.Endpoints("api")
	if err != nil {
		b.Fatal(err)
	}
	requests := make([]*http.Request, 1000)
	for i := range requests {
		token, err := signer.Sign(strconv.Itoa(i), time.Hour)
		if err != nil {
			b.Fatal(err)
		}
		requests[i] = &http.Request{Header: http.Header{"Authorization": {"Bearer " + token}}}
	}
	handler := l.NewMiddleware(1, endpoints, nil)(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	b.ResetTimer()
	b.RunParallel(func(pb *testing.PB) {
		for i := 0; pb.Next(); i++ {
			handler.ServeHTTP(discardWriter{}, requests[i%len(requests)])
		}
	})
}
