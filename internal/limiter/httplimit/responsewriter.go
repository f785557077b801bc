package httplimit

import (
	"bufio"
	"io"
	"net"
	"net/http"
)

// responseWriter acts just before a handler's response is sent: it disables shared caching, overriding
// what the handler set, and reports the response to a settler. It implements the optional interfaces of
// net/http's own writer, because frameworks assert them without calling Unwrap.
type responseWriter struct {
	http.ResponseWriter
	isPrivate     bool
	settler       *handlerSettler // nil if the request has no reservation
	isHeaderFinal bool
}

func (w *responseWriter) finalizeHeader(status int) {
	if w.isHeaderFinal {
		return
	}
	w.isHeaderFinal = true
	if w.isPrivate {
		DisableSharedCaching(w.Header())
	}
	if w.settler != nil {
		w.settler.observeHeader(status, w.Header())
	}
}

// finalizeImplicitHeader finalizes the header if the handler has not called w.WriteHeader. A framework such
// as gin may have recorded the status in its own writer instead.
func (w *responseWriter) finalizeImplicitHeader() {
	status := http.StatusOK
	if recorder, ok := w.ResponseWriter.(interface{ Status() int }); ok {
		status = max(status, recorder.Status())
	}
	w.finalizeHeader(status)
}

func (w *responseWriter) WriteHeader(status int) {
	if status >= http.StatusOK {
		w.finalizeHeader(status)
	}
	w.ResponseWriter.WriteHeader(status)
}

func (w *responseWriter) Write(data []byte) (int, error) {
	w.finalizeImplicitHeader()
	if w.settler != nil {
		w.settler.observeWrite(len(data))
	}
	return w.ResponseWriter.Write(data)
}

// ReadFrom implements [io.ReaderFrom].
func (w *responseWriter) ReadFrom(source io.Reader) (int64, error) {
	w.finalizeImplicitHeader()
	if w.settler != nil {
		return io.Copy(struct{ io.Writer }{w}, source)
	}
	return io.Copy(w.ResponseWriter, source)
}

// Flush implements [http.Flusher].
func (w *responseWriter) Flush() { _ = w.FlushError() }

// FlushError implements flushing for [http.ResponseController].
func (w *responseWriter) FlushError() error {
	w.finalizeImplicitHeader()
	return http.NewResponseController(w.ResponseWriter).Flush()
}

// Hijack implements [http.Hijacker].
func (w *responseWriter) Hijack() (net.Conn, *bufio.ReadWriter, error) {
	conn, buffers, err := http.NewResponseController(w.ResponseWriter).Hijack()
	if err == nil && w.settler != nil {
		w.isHeaderFinal = true
		conn = w.settler.watchConnection(conn)
	}
	return conn, buffers, err
}

// CloseNotify implements http.CloseNotifier, which gin's Stream asserts.
func (w *responseWriter) CloseNotify() <-chan bool {
	if notifier, ok := w.ResponseWriter.(interface{ CloseNotify() <-chan bool }); ok {
		return notifier.CloseNotify()
	}
	return nil
}

// Unwrap returns the wrapped writer for [http.ResponseController].
func (w *responseWriter) Unwrap() http.ResponseWriter { return w.ResponseWriter }
