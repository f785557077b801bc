package proxy

import (
	"crypto/sha256"
	"errors"
	"net/http"
	"time"

	"github.com/sentinel/sentinel/internal/authn"
	"github.com/sentinel/sentinel/internal/limiter"
	"github.com/sentinel/sentinel/internal/limiter/httplimit"
	"github.com/sentinel/sentinel/internal/rawjson"
	"github.com/sentinel/sentinel/internal/strictdecode"
)

var errNotServiceToken = errors.New("the check API requires the token in " + authn.EnvServiceToken)

// CheckAPI makes rate-limit decisions for a service that has authenticated the tenant itself.
type CheckAPI struct {
	frontend
	isDisabled bool
	// tokenHash is compared instead of the token, so that timing reveals nothing about the token.
	tokenHash [sha256.Size]byte
}

// NewCheckAPI returns the check API. If token is empty, it rejects every request.
func NewCheckAPI(limits *httplimit.Limiter, token strictdecode.Secret, options Options) *CheckAPI {
	return &CheckAPI{newFrontend(limits, options), token == "", sha256.Sum256([]byte(token))}
}

// IsAuthorized reports whether r has the service token.
func (c *CheckAPI) IsAuthorized(r *http.Request) bool {
	token, _ := authn.BearerToken(r.Header)
	return !c.isDisabled && sha256.Sum256([]byte(token)) == c.tokenHash
}

// Serve handles r, whose client address has been resolved and whose content has been read into body.
// The caller must call AllowOrigin before it reads the body, since the read may fail.
func (c *CheckAPI) Serve(w http.ResponseWriter, r *http.Request, body []byte) {
	header := w.Header()
	header.Set("Cache-Control", "no-store")
	switch {
	case isPreflight(r):
		c.handlePreflight(w, r)
	case !c.IsAuthorized(r):
		c.rejectUnauthorized(w, r)
	case r.Method != http.MethodPost:
		header.Set("Allow", http.MethodPost)
		writeStatus(w, http.StatusMethodNotAllowed)
	default:
		c.handlePost(w, r.URL.Path, body)
	}
}

func (c *CheckAPI) handlePreflight(w http.ResponseWriter, r *http.Request) {
	if verdict := c.chargeAddressLimit(r, limiter.PreflightLimit, http.StatusOK); verdict.Status != http.StatusOK {
		verdict.WriteRejection(w)
		return
	}
	w.Header().Set("Access-Control-Allow-Headers", "Authorization, Content-Type")
	w.WriteHeader(http.StatusNoContent)
}

func (c *CheckAPI) rejectUnauthorized(w http.ResponseWriter, r *http.Request) {
	if len(r.Header["Authorization"]) > 0 {
		c.limiter.Verifier.Rejections().Record(errNotServiceToken)
	}
	verdict := c.chargeAddressLimit(r, limiter.AddressLimit, http.StatusUnauthorized)
	detail := verdict.Detail()
	if c.isDisabled && verdict.Status == http.StatusUnauthorized {
		detail = "the check API is disabled until " + authn.EnvServiceToken + " is set"
	}
	verdict.SetHeaders(w.Header())
	httplimit.WriteDetail(w, verdict.Status, detail)
}

func (c *CheckAPI) handlePost(w http.ResponseWriter, path string, body []byte) {
	response, err := c.callRoute(path, body)
	if errors.Is(err, limiter.ErrStore) {
		verdict := httplimit.Verdict{Status: http.StatusServiceUnavailable, Decision: limiter.Decision{RetryAfter: time.Second}}
		verdict.WriteRejection(w)
		return
	}
	w.Header().Set("Content-Type", "application/json")
	if err != nil {
		w.WriteHeader(http.StatusUnprocessableEntity)
		response = rawjson.Object().With("detail", rawjson.String(err.Error()))
	}
	_, _ = w.Write(response.AppendTo(make([]byte, 0, 256))) // the client may have disconnected
}
