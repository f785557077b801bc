package proxy

import (
	"errors"
	"io"
	"mime"
	"net/http"
	"time"

	"github.com/sentinel/sentinel/internal/limiter/httplimit"
)

// defaultRevalidationInterval is how often an open stream's credential is verified again.
const defaultRevalidationInterval = 5 * time.Second

// errCredentialRejected is the cause of a stream's cancellation if its credential fails verification.
var errCredentialRejected = errors.New("the stream's credential has expired or has been revoked")

// isSubscription reports whether response is unbounded and its client is expected to reconnect: a
// WebSocket, a gRPC stream, or an event stream in response to a GET. A download or a streamed response to
// another POST is finite and already charged. A unary gRPC call ends as soon as it has a response.
func isSubscription(response *http.Response) bool {
	if response.StatusCode == http.StatusSwitchingProtocols || isGRPC(response.Request) {
		return true
	}
	if response.Request.Method != http.MethodGet || response.ContentLength >= 0 {
		return false
	}
	mediaType, _, _ := mime.ParseMediaType(response.Header.Get("Content-Type"))
	return mediaType == "text/event-stream"
}

// revalidateCredentials ends request when one of its credentials expires or is revoked, or
// a JWT's signing key is removed. It verifies them periodically until request ends. responseBody is the
// upstream's stream.
func (p *proxy) revalidateCredentials(request *http.Request, responseBody io.Closer) {
	state := getRequestState(request)
	ticker := time.NewTicker(p.revalidationInterval)
	defer ticker.Stop()
	for {
		select {
		case <-request.Context().Done():
			return
		case <-ticker.C:
		}
		_, err := p.limiter.VerifyCredentials(state.clientHeader, state.verdict.Credentials)
		if err == nil {
			continue
		}
		if !isGRPC(request) {
			_ = responseBody.Close() // the failed read aborts the client's stream
			return
		}
		if !httplimit.IsVerifierUnavailable(err) {
			err = errCredentialRejected
		}
		state.cancelCall(err)
		if request.Body != nil {
			_ = request.Body.Close() // the HTTP/2 transport ignores the context while it reads the body
		}
		return
	}
}
