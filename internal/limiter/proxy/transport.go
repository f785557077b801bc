package proxy

import (
	"context"
	"net"
	"net/http"
	"net/url"
	"time"

	"github.com/sentinel/sentinel/internal/httpconn"
)

const connectTimeout = 10 * time.Second

type dialFunc = func(ctx context.Context, network, address string) (net.Conn, error)

// newTransport returns a transport that connects directly to target, ignoring HTTP_PROXY.
func newTransport(target *url.URL, pool *bufferPool) http.RoundTripper {
	dialUpstream := func(ctx context.Context, network, address string) (net.Conn, error) {
		conn, err := (&net.Dialer{Timeout: connectTimeout}).DialContext(ctx, network, address)
		if err != nil {
			return nil, err
		}
		return uploadConn{conn, pool}, nil
	}
	http1 := httpconn.NewTransport(target, httpconn.Options{DialContext: dialUpstream, ConnectTimeout: connectTimeout})
	return newGRPCTransport(http1, dialUpstream)
}
