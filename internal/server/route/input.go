package route

import (
	"bytes"
	"errors"
	"net/http"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/sentinel/sentinel/internal/account"
	"github.com/sentinel/sentinel/internal/engine/run"
	"github.com/sentinel/sentinel/internal/strictdecode"
)

// DecodeBody strictly decodes the JSON body, which may be empty, into target. validate, if not nil,
// may report further errors on the root value.
func (r *Request) DecodeBody(target any, validate func(strictdecode.Value)) error {
	root := strictdecode.NewEmptyDocument()
	var err error
	if hasTooManyTokens(r.BodyBytes) {
		return Errorf(http.StatusUnprocessableEntity, "body: contains more than %d values", maxBodyTokens)
	} else if len(bytes.TrimSpace(r.BodyBytes)) > 0 {
		root, err = strictdecode.ParseJSON("body", r.BodyBytes)
	}
	if err == nil {
		root.Decode(target)
		if validate != nil {
			validate(root)
		}
		err = root.Err()
	}
	if err != nil {
		return Errorf(http.StatusUnprocessableEntity, "%v", err)
	}
	return nil
}

// maxBodyTokens is the maximum number of JSON tokens in a body, and is enough to list
// run.MaxTrustedDestinations. Parsing allocates about 100 bytes for each token, regardless of the
// token's length.
const maxBodyTokens = 2 * run.MaxTrustedDestinations

func hasTooManyTokens(body []byte) bool {
	if len(body) <= maxBodyTokens {
		return false
	}
	decoder := jsontext.NewDecoder(strictdecode.NewTextReader(bytes.NewReader(body)), jsontext.AllowDuplicateNames(true))
	for range maxBodyTokens + 1 {
		if _, err := decoder.ReadToken(); err != nil {
			return false // end of input, or a syntax error that the parser will report at the same token
		}
	}
	return true
}

// ParseIntParam parses text, the value of the parameter name, as an integer of at least minValue. It
// returns defaultValue if text is empty.
func ParseIntParam(name, text string, defaultValue, minValue int64) (int64, error) {
	if text == "" {
		return defaultValue, nil
	}
	number, err := strconv.ParseInt(text, 10, 64)
	// ParseInt stops at an overflow, regardless of the remaining text.
	if errors.Is(err, strconv.ErrSyntax) || strings.Trim(text[1:], "0123456789") != "" || number < minValue {
		return 0, Errorf(http.StatusUnprocessableEntity, "%s must be an integer, %d or more", name, minValue)
	}
	return number, nil // math.MaxInt64 on overflow
}

// ParseBoolParam parses the query parameter name, and returns defaultValue if it is absent.
func (r *Request) ParseBoolParam(name string, defaultValue bool) (bool, error) {
	text := r.URL.Query().Get(name)
	if text == "" {
		return defaultValue, nil
	}
	value, err := strconv.ParseBool(text)
	if err != nil {
		return false, Errorf(http.StatusUnprocessableEntity, "%s must be true or false", name)
	}
	return value, nil
}

// ParseSearchParam returns the query parameter "search" without surrounding white space.
func (r *Request) ParseSearchParam() (string, error) {
	const maxSearchBytes = 2048
	text := strings.TrimSpace(r.URL.Query().Get("search"))
	if len(text) > maxSearchBytes {
		return "", Errorf(http.StatusUnprocessableEntity, "search must be at most %d bytes", maxSearchBytes)
	}
	return text, nil
}

// TargetTenant returns the tenant that r applies to: the caller's tenant or, for the operator, the
// value of the query parameter "tenant", which may be empty.
func (r *Request) TargetTenant() string {
	if r.Caller.Tenant != "" {
		return r.Caller.Tenant
	}
	return r.URL.Query().Get("tenant")
}

// TargetAccount returns the filter for the rows that r reads: [Request.TargetTenant], and the caller's
// user or, for a caller without one, the query parameter "user". Both may be empty.
func (r *Request) TargetAccount() account.ID {
	if r.Caller.Tenant != "" && r.Caller.User != "" {
		return r.Caller.Account()
	}
	return account.ID{Tenant: r.TargetTenant(), User: r.URL.Query().Get("user")}
}
