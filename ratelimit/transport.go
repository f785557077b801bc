package ratelimit

import (
	"cmp"
	"io"
	"net/http"
	"slices"
	"strings"
)

// RoundTripper returns a transport that limits outbound calls. Before each call it waits for requests, as
// [Guard.WaitAndAcquire] does with the call's context, and it holds the leases until the response body ends
// or is closed. A request with no Tenant is charged to the host of the call's URL.
//
// A nil next means [http.DefaultTransport].
func (g *Guard) RoundTripper(next http.RoundTripper, requests ...Request) http.RoundTripper {
	if next == nil {
		next = http.DefaultTransport
	}
	return &limitedTransport{g, next, slices.Clone(requests)}
}

type limitedTransport struct {
	guard    *Guard
	next     http.RoundTripper
	requests []Request
}

func (t *limitedTransport) RoundTrip(r *http.Request) (*http.Response, error) {
	requests := slices.Clone(t.requests)
	for i := range requests {
		requests[i].Tenant = cmp.Or(requests[i].Tenant, strings.ToLower(r.URL.Host))
	}
	release, err := t.guard.WaitAndAcquire(r.Context(), requests...)
	if err != nil {
		if r.Body != nil {
			_ = r.Body.Close() // a RoundTripper must close the body, even on an error
		}
		return nil, err
	}
	isBodyOpen := false
	defer func() {
		if !isBodyOpen {
			release()
		}
	}()
	response, err := t.next.RoundTrip(r)
	isBodyOpen = err == nil && response.Body != nil && response.Body != http.NoBody
	if isBodyOpen {
		response.Body = releaseAtEnd(response.Body, release)
	}
	return response, err
}

// CloseIdleConnections implements the interface that [http.Client.CloseIdleConnections] asserts.
func (t *limitedTransport) CloseIdleConnections() {
	(&http.Client{Transport: t.next}).CloseIdleConnections()
}

// releaseAtEnd wraps body, and keeps the body of a 101 response writable.
func releaseAtEnd(body io.ReadCloser, release func()) io.ReadCloser {
	wrapped := releasingBody{body, release}
	if writer, isWritable := body.(io.Writer); isWritable {
		return struct {
			io.ReadCloser
			io.Writer
		}{wrapped, writer}
	}
	return wrapped
}

type releasingBody struct {
	body    io.ReadCloser
	release func()
}

func (b releasingBody) Read(buffer []byte) (int, error) {
	n, err := b.body.Read(buffer)
	if err != nil {
		b.release()
	}
	return n, err
}

func (b releasingBody) Close() error {
	defer b.release()
	return b.body.Close()
}
