package client

import (
	"runtime"
	"strings"
	"testing"

	"github.com/sentinel/sentinel/internal/account"
	"github.com/sentinel/sentinel/internal/config/toolserver"
	"github.com/sentinel/sentinel/internal/mcp"
)

// BenchmarkCall runs 32 concurrent callers against an echo server on the same CPUs. The HTTP results
// include the server's time and allocations.
func BenchmarkCall(b *testing.B) {
	for _, transportName := range []struct {
		name   string
		config func(testing.TB) toolserver.Config
		client mcp.Client
	}{
		{"json", func(tb testing.TB) toolserver.Config { return serveHTTP(tb, newScriptedHandler("legacy", false, nil)) }, mcp.Client{}},
		{"json-accepts-input", func(tb testing.TB) toolserver.Config { return serveHTTP(tb, newScriptedHandler("legacy", false, nil)) }, newInteractiveClient("s")},
		{"json-modern", func(tb testing.TB) toolserver.Config { return serveHTTP(tb, newScriptedHandler("modern", false, nil)) }, mcp.Client{}},
		{"sse", func(tb testing.TB) toolserver.Config { return serveHTTP(tb, newScriptedHandler("legacy", true, nil)) }, mcp.Client{}},
		{"stdio", func(testing.TB) toolserver.Config { return newChildConfig("scripted-legacy") }, mcp.Client{}},
	} {
		for name, size := range map[string]int{"64B": 64, "100KB": 100_000} {
			b.Run(transportName.name+"/"+name, func(b *testing.B) {
				service := startServer(b, transportName.config(b), Options{}).For(account.ID{Tenant: "a"})
				request := newMirrorCall(`{"text":"` + strings.Repeat("x", size) + `"}`)
				request.Client = transportName.client
				mustCall(b, service, request)
				b.SetParallelism(max(32/runtime.GOMAXPROCS(0), 1))
				b.ReportAllocs()
				b.ResetTimer()
				b.RunParallel(func(pb *testing.PB) {
					for pb.Next() {
						if _, err := service.Call(b.Context(), request); err != nil {
							b.Error(err)
						}
					}
				})
			})
		}
	}
}
