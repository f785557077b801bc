package notify

import (
	"bytes"
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"crypto/tls"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"strconv"
	"time"

	"github.com/sentinel/sentinel/internal/config/receiver"
	"github.com/sentinel/sentinel/internal/rawjson"
)

const (
	requestTimeout   = 15 * time.Second
	maxResponseBytes = 64 << 10
	maxRetryAfter    = 10 * time.Minute
)

// sender posts notifications to one receiver.
type sender struct {
	config receiver.Config
	key    []byte // nil if requests are not signed
	client *http.Client
}

func newSender(config receiver.Config) (s sender, err error) {
	s.config = config
	s.client = &http.Client{
		Transport: http.DefaultTransport.(*http.Transport).Clone(), Timeout: requestTimeout,
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
	if config.Secret != "" {
		s.key, err = config.DecodeKey()
	}
	return s, err
}

// deliveryFailure describes a failed attempt. It contains no part of the receiver's URL or response body.
type deliveryFailure struct {
	cause      string
	status     int // 0 without a response
	retryAfter time.Duration
}

// postNotification makes one attempt to deliver n, and returns nil if the receiver accepted it.
func (s sender) postNotification(ctx context.Context, n notification) *deliveryFailure {
	var message any = n
	if s.config.Format == receiver.Slack {
		message = newSlackMessage(n)
	}
	body := rawjson.From(message).Bytes()
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, string(s.config.URL), bytes.NewReader(body))
	if err != nil {
		return &deliveryFailure{cause: "the URL is invalid"}
	}
	id, timestamp := n.formatID(), strconv.FormatInt(time.Now().Unix(), 10)
	request.Header.Set("Content-Type", "application/json")
	request.Header.Set("User-Agent", "sentinel")
	request.Header.Set("Webhook-Id", id)
	request.Header.Set("Webhook-Timestamp", timestamp)
	if s.key != nil {
		mac := hmac.New(sha256.New, s.key)
		fmt.Fprintf(mac, "%s.%s.%s", id, timestamp, body)
		request.Header.Set("Webhook-Signature", "v1,"+base64.StdEncoding.EncodeToString(mac.Sum(nil)))
	}
	response, err := s.client.Do(request)
	if err != nil {
		return &deliveryFailure{cause: describeTransportError(err)}
	}
	defer response.Body.Close()
	_, _ = io.CopyN(io.Discard, response.Body, maxResponseBytes) // reading the body only allows connection reuse
	if response.StatusCode/100 == 2 {
		return nil
	}
	return &deliveryFailure{
		cause: "HTTP status " + strconv.Itoa(response.StatusCode), status: response.StatusCode,
		retryAfter: parseRetryAfter(response.Header.Get("Retry-After")),
	}
}

// parseRetryAfter returns the delay that header requests, at most maxRetryAfter, or 0 if it is invalid.
func parseRetryAfter(header string) time.Duration {
	if date, err := http.ParseTime(header); err == nil {
		return min(time.Until(date), maxRetryAfter)
	}
	seconds, _ := strconv.ParseUint(header, 10, 32) // 0 on a syntax error, and the maximum on overflow
	return min(time.Duration(seconds)*time.Second, maxRetryAfter)
}

// describeTransportError classifies err, whose text may quote the URL.
func describeTransportError(err error) string {
	if _, isDNSError := errors.AsType[*net.DNSError](err); isDNSError {
		return "the DNS lookup failed"
	}
	if _, isCertificateError := errors.AsType[*tls.CertificateVerificationError](err); isCertificateError {
		return "the TLS certificate failed verification"
	}
	if syscallErr, isSyscallError := errors.AsType[*os.SyscallError](err); isSyscallError {
		return syscallErr.Error()
	}
	if os.IsTimeout(err) {
		return "no response within " + requestTimeout.String()
	}
	return "the connection failed before a response"
}
