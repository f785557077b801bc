package client

import (
	"bufio"
	"compress/gzip"
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"strings"
	"sync"
	"time"
)

// httpResponse is a tool server's response with an unread body. The caller must call
// Close or DrainAndClose once.
type httpResponse struct {
	Status int
	Header http.Header
	// Length is the body's size in bytes, or -1 if that is unknown.
	Length int64

	peer     net.Addr // the remote address of the connection
	body     io.Closer
	decoded  io.Reader
	buffered *bufio.Reader // nil until Buffered is called
	meter    *readMeter    // nil unless the body is a call's response
	sawEOF   bool
	// cancel aborts the request. After detach, the caller's context does not call cancel.
	cancel context.CancelFunc
	detach func() bool
}

func newHTTPResponse(response *http.Response, peer net.Addr, cancel context.CancelFunc, detach func() bool) *httpResponse {
	r := &httpResponse{
		Status: response.StatusCode, Header: response.Header, Length: response.ContentLength,
		peer: peer, body: response.Body, decoded: response.Body, cancel: cancel, detach: detach,
	}
	// Some servers compress regardless of Accept-Encoding.
	if strings.EqualFold(r.Header.Get("Content-Encoding"), "gzip") {
		r.decoded, r.Length = &gzipReader{source: response.Body}, -1
	}
	return r
}

// Read reads the decoded body, and reserves memory for it.
func (r *httpResponse) Read(p []byte) (int, error) {
	count, err := r.decoded.Read(p)
	r.sawEOF = errors.Is(err, io.EOF)
	if err := r.meter.reserve(unsizedReadCopies * int64(count)); err != nil {
		return 0, err
	}
	return count, err
}

var bodyReaders = sync.Pool{New: func() any { return bufio.NewReaderSize(nil, 32<<10) }}

// Buffered returns a pooled reader of the body, which is invalid once r is closed.
func (r *httpResponse) Buffered() *bufio.Reader {
	r.buffered = bodyReaders.Get().(*bufio.Reader)
	r.buffered.Reset(r)
	return r.buffered
}

// Close releases the response. If the body was not read to EOF the connection closes,
// which a server may treat as a cancellation.
func (r *httpResponse) Close() {
	_ = r.body.Close()
	r.detach()
	r.cancel()
	if r.buffered != nil {
		r.buffered.Reset(nil)
		bodyReaders.Put(r.buffered)
		r.buffered = nil
	}
}

// DrainAndClose is Close for a body whose EOF is imminent, as after the last event of a
// stream. It drains the body in the background, so that the connection can be reused.
func (r *httpResponse) DrainAndClose() {
	if r.sawEOF || r.Length == 0 || !r.detach() {
		r.Close()
		return
	}
	r.meter = nil
	go func() {
		const drainTimeout, maxDrainBytes = 250 * time.Millisecond, 4 << 10
		defer time.AfterFunc(drainTimeout, r.cancel).Stop()
		_, _ = io.CopyN(io.Discard, r, maxDrainBytes)
		r.Close()
	}()
}

// gzipReader reads the gzip header on the first Read, because an event stream may send
// no bytes until its first event.
type gzipReader struct {
	source io.Reader
	reader *gzip.Reader
}

func (g *gzipReader) Read(p []byte) (int, error) {
	if g.reader == nil {
		reader, err := gzip.NewReader(g.source)
		if err != nil {
			return 0, err
		}
		g.reader = reader
	}
	return g.reader.Read(p)
}

// translateReadError converts err, a failure to read a response, to the error that the call returns.
func translateReadError(err error) error {
	if errors.Is(err, errResultDiscarded) {
		return errResultDiscarded
	}
	return errConnectionClosed
}
