package authn

import (
	"bytes"
	"errors"
	"log/slog"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/sentinel/sentinel/internal/keys"
)

func TestRejectedTokenLogsItsReason(t *testing.T) {
	var output bytes.Buffer
	verifier := NewJWT(JWTOptions{Secret: []byte("secret"), Algorithms: []string{"HS256"}, TenantClaim: "sub"})
	authenticator := New(Credentials{
		JWT: verifier, JWTTenant: func(string) bool { return false },
		FindRunOpener: func(string) (Principal, error) { return Principal{}, nil },
		Rejections:    NewRejectionLog(slog.New(slog.NewTextHandler(&output, nil))),
	}, keys.Derive("key").RunToken)
	valid, _ := verifier.Sign("acme", time.Hour)
	expired, _ := verifier.Sign("acme", -time.Hour)
	for token, expected := range map[string]string{
		valid: "not in tenant_policies", expired: "expired", "hunter2": "not a configured token",
		runPrefix + "ab_cd": "signature is invalid", authenticator.RunToken("ab", ""): "run has ended",
	} {
		output.Reset()
		_, err := authenticator.Identify(http.Header{"Authorization": {"Bearer " + token}})
		if text := output.String(); !errors.Is(err, ErrUnauthenticated) || !strings.Contains(text, expected) || strings.Contains(text, token) {
			t.Errorf("error is %v and log is %q, expected %q", err, text, expected)
		}
	}
}
