package proxy

import (
	"io"
	"net/http"
	"sync"
	"time"
)

// defaultStallTimeout is how long a client may make no progress in sending the request body or reading the
// response. Time spent waiting for the upstream does not count.
const defaultStallTimeout = time.Minute

// deadlineWriter is a ResponseWriter that disconnects a stalled client. On HTTP/2 an expired deadline resets
// the stream even with no write pending, so there the deadline is set only during a write.
type deadlineWriter struct {
	http.ResponseWriter
	control      *http.ResponseController
	stallTimeout time.Duration
	requestBody  *deadlineBody // nil if the request has no body
	isHTTP2      bool
	isHTTP10     bool
	deadline     time.Time // the current write deadline
}

// newDeadlineWriter wraps w and replaces r.Body. r must be the caller's own copy of the request.
func newDeadlineWriter(w http.ResponseWriter, r *http.Request, stallTimeout time.Duration) *deadlineWriter {
	c := &deadlineWriter{ResponseWriter: w, control: http.NewResponseController(w), stallTimeout: stallTimeout, isHTTP2: r.ProtoMajor > 1, isHTTP10: !r.ProtoAtLeast(1, 1)}
	if r.ContentLength != 0 && !isGRPC(r) { // a gRPC stream may be idle for any length of time
		c.requestBody = &deadlineBody{body: r.Body, control: c.control, stallTimeout: stallTimeout}
		r.Body = c.requestBody
	}
	return c
}

// setFinalDeadlines sets deadlines for the server's work after the handler returns: draining the request body,
// and then flushing the response.
func (c *deadlineWriter) setFinalDeadlines() {
	if c.requestBody == nil {
		c.extendWriteDeadline(c.stallTimeout)
		return
	}
	c.requestBody.setFinalDeadline()
	c.extendWriteDeadline(2 * c.stallTimeout)
}

// WriteHeader disables Content-Type sniffing if the upstream set no type, since sniffing could serve
// an uploaded file as HTML.
func (c *deadlineWriter) WriteHeader(status int) {
	if status < http.StatusOK && c.isHTTP10 { // RFC 9110, 15.2: an HTTP/1.0 client would treat it as the final response
		return
	}
	if header := c.Header(); header["Content-Type"] == nil {
		header["Content-Type"] = nil
	}
	if status < http.StatusOK { // a 1xx response is written immediately
		c.extendWriteDeadline(c.stallTimeout)
		defer c.clearHTTP2Deadline()
	}
	c.ResponseWriter.WriteHeader(status)
}

func (c *deadlineWriter) Write(data []byte) (int, error) {
	c.extendWriteDeadline(c.stallTimeout)
	defer c.clearHTTP2Deadline()
	return c.ResponseWriter.Write(data)
}

// FlushError implements flushing for [http.ResponseController].
func (c *deadlineWriter) FlushError() error {
	c.extendWriteDeadline(c.stallTimeout)
	defer c.clearHTTP2Deadline()
	return c.control.Flush()
}

// Unwrap returns the wrapped writer for [http.ResponseController].
func (c *deadlineWriter) Unwrap() http.ResponseWriter { return c.ResponseWriter }

// extendWriteDeadline moves the write deadline to at least timeout from now. It adds a margin, so that most requests
// set the deadline once. SetWriteDeadline fails only if a write would too.
func (c *deadlineWriter) extendWriteDeadline(timeout time.Duration) {
	if minDeadline := time.Now().Add(timeout); c.deadline.Before(minDeadline) {
		c.deadline = minDeadline.Add(timeout / 64)
		_ = c.control.SetWriteDeadline(c.deadline)
	}
}

func (c *deadlineWriter) clearHTTP2Deadline() {
	if c.isHTTP2 {
		c.deadline = time.Time{}
		_ = c.control.SetWriteDeadline(c.deadline)
	}
}

// deadlineBody is a request body with a read deadline. The transport may still read it after the
// handler returns, when the response controller must no longer be used.
type deadlineBody struct {
	body         io.ReadCloser
	control      *http.ResponseController
	stallTimeout time.Duration

	mu          sync.Mutex
	isFinalized bool // no further deadline may be set
	failed      bool
}

func (u *deadlineBody) Read(buffer []byte) (int, error) {
	u.setDeadline(time.Now().Add(u.stallTimeout))
	n, err := u.body.Read(buffer)
	if err == nil {
		u.setDeadline(time.Time{})
		return n, nil
	}
	u.mu.Lock()
	defer u.mu.Unlock()
	u.failed = err != io.EOF
	if !u.failed && !u.isFinalized {
		_ = u.control.SetReadDeadline(time.Time{})
	}
	u.isFinalized = true
	return n, err
}

// Close drains part of the remaining body, so that the connection can be reused.
func (u *deadlineBody) Close() error {
	u.setFinalDeadline()
	return u.body.Close()
}

func (u *deadlineBody) setDeadline(deadline time.Time) {
	u.mu.Lock()
	defer u.mu.Unlock()
	if !u.isFinalized {
		_ = u.control.SetReadDeadline(deadline)
	}
}

// setFinalDeadline sets one last read deadline for the remainder of the body.
func (u *deadlineBody) setFinalDeadline() {
	u.mu.Lock()
	defer u.mu.Unlock()
	if !u.isFinalized {
		_ = u.control.SetReadDeadline(time.Now().Add(u.stallTimeout))
	}
	u.isFinalized = true
}

// hasFailed reports whether reading the body from the client failed.
func (u *deadlineBody) hasFailed() bool {
	u.mu.Lock()
	defer u.mu.Unlock()
	return u.failed
}
