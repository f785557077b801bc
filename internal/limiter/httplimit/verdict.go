package httplimit

import (
	"cmp"
	"io"
	"net/http"
	"strconv"
	"time"

	"github.com/sentinel/sentinel/internal/config/ratelimits"
	"github.com/sentinel/sentinel/internal/limiter"
)

// Verdict is a decision with the status and header values of its HTTP response.
type Verdict struct {
	limiter.Decision
	// Status is 200 if the request is allowed, and otherwise 400, 401, 403, 429 or 503.
	Status int
	// Tenant is the verified tenant, if a tenant policy applied.
	Tenant string
	// Credentials is the kinds of credential that the policies require.
	Credentials CredentialKinds

	headerFormat ratelimits.Dialect // empty if the response has no rate-limit headers
	// ietfPolicies and ietfLimit are the RateLimit-Policy and RateLimit fields of
	// [ratelimits.IETFHeaders].
	ietfPolicies, ietfLimit string
	setCookie               string
	detail                  string // replaces the default message of Status
}

var detailByStatus = map[int]string{
	http.StatusUnauthorized:       "authentication required",
	http.StatusForbidden:          "access denied",
	http.StatusTooManyRequests:    "rate limit exceeded",
	http.StatusServiceUnavailable: "rate limiter unavailable",
}

// NewRejection returns the verdict for an invalid request. detail must need no JSON escaping.
func NewRejection(status int, detail string) Verdict { return Verdict{Status: status, detail: detail} }

// WriteRejection writes the error response of a request that is not allowed.
func (v *Verdict) WriteRejection(w http.ResponseWriter) {
	v.SetHeaders(w.Header())
	WriteDetail(w, v.Status, v.Detail())
}

// Detail returns the error message of a request that is not allowed.
func (v *Verdict) Detail() string {
	if v.OverCapacity {
		return "request cost exceeds the rate limit"
	}
	return cmp.Or(v.detail, detailByStatus[v.Status])
}

// WriteDetail writes status and the body {"detail": detail}. detail must need no JSON escaping.
func WriteDetail(w http.ResponseWriter, status int, detail string) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_, _ = io.WriteString(w, `{"detail":"`+detail+`"}`) // the client may have disconnected
}

// FormatSeconds formats wait as integer seconds for a header. It rounds up, so that a retry is never early.
func FormatSeconds(wait time.Duration) string {
	return strconv.FormatInt(int64((wait+time.Second-1)/time.Second), 10)
}
