package proxy

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"
)

const (
	grpcContentType   = "application/grpc"
	grpcStatusHeader  = "Grpc-Status"
	grpcMessageHeader = "Grpc-Message"
	// grpcPushbackHeader tells a client with a retry policy how many milliseconds to wait.
	grpcPushbackHeader = "Grpc-Retry-Pushback-Ms"

	// maxErrorBodyBytes is how much of an HTTP error's body is searched for its detail.
	maxErrorBodyBytes = 1 << 10
	// grpcStreamBufferBytes is how much of one response is buffered for a client that reads slowly.
	grpcStreamBufferBytes = 1 << 20
	grpcIdleTimeout       = 90 * time.Second
)

// grpcCode is a value of the grpc-status header.
type grpcCode string

const (
	grpcOK                grpcCode = "0"
	grpcUnknown           grpcCode = "2"
	grpcInvalidArgument   grpcCode = "3"
	grpcNotFound          grpcCode = "5"
	grpcPermissionDenied  grpcCode = "7"
	grpcResourceExhausted grpcCode = "8"
	grpcUnimplemented     grpcCode = "12"
	grpcUnavailable       grpcCode = "14"
	grpcUnauthenticated   grpcCode = "16"
)

// toGRPCCode returns the gRPC code for an HTTP error status.
func toGRPCCode(status int) grpcCode {
	switch status {
	case http.StatusBadRequest, http.StatusRequestURITooLong:
		return grpcInvalidArgument
	case http.StatusUnauthorized:
		return grpcUnauthenticated
	case http.StatusForbidden:
		return grpcPermissionDenied
	case http.StatusNotFound, http.StatusMethodNotAllowed:
		return grpcUnimplemented
	case http.StatusTooManyRequests:
		return grpcResourceExhausted
	case http.StatusBadGateway, http.StatusServiceUnavailable, http.StatusGatewayTimeout:
		return grpcUnavailable
	}
	return grpcUnknown
}

// isGRPC reports whether r is a gRPC call. gRPC-Web is ordinary HTTP.
func isGRPC(r *http.Request) bool {
	if r.ProtoMajor != 2 || r.Method != http.MethodPost {
		return false
	}
	suffix, found := strings.CutPrefix(r.Header.Get("Content-Type"), grpcContentType)
	return found && (suffix == "" || suffix[0] == '+' || suffix[0] == ';')
}

// withGRPCErrors converts each HTTP error that next writes for a gRPC call into a gRPC status. A client
// would otherwise report 429 as UNAVAILABLE, and discard the headers.
func withGRPCErrors(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !isGRPC(r) {
			next.ServeHTTP(w, r)
			return
		}
		writer := &grpcErrorWriter{ResponseWriter: w}
		next.ServeHTTP(writer, r)
		if writer.errorStatus != 0 {
			writer.writeTrailersOnly()
		}
	})
}

// grpcErrorWriter passes a 200 response through, and buffers any other final response.
type grpcErrorWriter struct {
	http.ResponseWriter
	errorStatus int
	errorBody   []byte
}

func (w *grpcErrorWriter) WriteHeader(status int) {
	if status > http.StatusOK {
		w.errorStatus = status
		return
	}
	w.ResponseWriter.WriteHeader(status)
}

func (w *grpcErrorWriter) Write(data []byte) (int, error) {
	if w.errorStatus == 0 {
		return w.ResponseWriter.Write(data)
	}
	w.errorBody = append(w.errorBody, data[:min(len(data), maxErrorBodyBytes-len(w.errorBody))]...)
	return len(data), nil
}

// FlushError implements flushing for [http.ResponseController].
func (w *grpcErrorWriter) FlushError() error {
	if w.errorStatus != 0 {
		return nil
	}
	return http.NewResponseController(w.ResponseWriter).Flush()
}

// Unwrap returns the wrapped writer for [http.ResponseController].
func (w *grpcErrorWriter) Unwrap() http.ResponseWriter { return w.ResponseWriter }

// writeTrailersOnly sends the buffered error as one header block that ends the stream.
func (w *grpcErrorWriter) writeTrailersOnly() {
	header := w.Header()
	header.Set("Content-Type", grpcContentType)
	header.Del("Content-Length")
	if header.Get(grpcStatusHeader) == "" {
		body := struct{ Detail string }{strings.ToLower(http.StatusText(w.errorStatus))}
		_ = json.Unmarshal(w.errorBody, &body) // an upstream's error may have any body
		setGRPCStatus(header, toGRPCCode(w.errorStatus), body.Detail)
	}
	if seconds, err := strconv.ParseUint(header.Get("Retry-After"), 10, 32); err == nil {
		header.Set(grpcPushbackHeader, strconv.FormatUint(seconds*1000, 10))
	}
	w.ResponseWriter.WriteHeader(http.StatusOK)
}

func setGRPCStatus(header http.Header, code grpcCode, message string) {
	header.Set(grpcStatusHeader, string(code))
	header.Set(grpcMessageHeader, url.PathEscape(message))
}

// grpcTransport sends gRPC calls over HTTP/2, and passes other requests to http1.
type grpcTransport struct {
	http1, http2 http.RoundTripper
}

// newGRPCTransport returns a transport that negotiates HTTP/2 with an https upstream, and uses it with
// prior knowledge for an http upstream.
func newGRPCTransport(http1 http.RoundTripper, dial dialFunc) grpcTransport {
	protocols := new(http.Protocols)
	protocols.SetHTTP2(true)
	protocols.SetUnencryptedHTTP2(true)
	return grpcTransport{http1: http1, http2: &http.Transport{
		DialContext: dial, Protocols: protocols, TLSHandshakeTimeout: connectTimeout, IdleConnTimeout: grpcIdleTimeout,
		DisableCompression: true, HTTP2: &http.HTTP2Config{MaxReceiveBufferPerStream: grpcStreamBufferBytes},
	}}
}

// CloseIdleConnections is called by [http.Client.CloseIdleConnections].
func (t grpcTransport) CloseIdleConnections() {
	for _, transport := range []http.RoundTripper{t.http1, t.http2} {
		(&http.Client{Transport: transport}).CloseIdleConnections()
	}
}

func (t grpcTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	if !isGRPC(request) {
		return t.http1.RoundTrip(request)
	}
	response, err := t.http2.RoundTrip(request)
	if err == nil && response.StatusCode == http.StatusOK {
		response.Body = grpcResponseBody{response.Body, response}
	}
	return response, err
}

// grpcResponseBody ends response with the status UNAVAILABLE if the upstream's stream fails, or
// UNAUTHENTICATED if the client's credential is rejected. The proxy would otherwise reset the client's
// stream, which the client reports as INTERNAL and does not retry.
type grpcResponseBody struct {
	io.ReadCloser
	response *http.Response
}

func (b grpcResponseBody) Read(buffer []byte) (int, error) {
	n, err := b.ReadCloser.Read(buffer)
	if err == nil || errors.Is(err, io.EOF) {
		return n, err
	}
	code, message := grpcUnavailable, "upstream unavailable"
	switch cause := context.Cause(b.response.Request.Context()); {
	case errors.Is(cause, errCredentialRejected):
		code, message = grpcUnauthenticated, cause.Error()
	case errors.Is(cause, context.Canceled): // the client has disconnected
		return n, err
	}
	b.response.Trailer = http.Header{}
	setGRPCStatus(b.response.Trailer, code, message)
	return n, io.EOF
}
