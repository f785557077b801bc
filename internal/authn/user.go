package authn

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/sentinel/sentinel/internal/account"
	"github.com/sentinel/sentinel/internal/rawjson"
)

// maxUserBytes is the limit that OpenID Connect sets for the claim "sub".
const maxUserBytes = 255

// UserClaims are the claims of a verified token, including those that describe its user.
type UserClaims struct {
	Tenant, Plan string
	User         string // empty unless [JWTOptions.UserClaim] is set
	account.Attributes
}

// CheckUser returns an error if name is not a valid user name. The error does not quote name.
func CheckUser(name string) error {
	switch {
	case !IsValidName(name):
		return errors.New("a user's name cannot be blank or a single -, start or end with a space, or contain control characters")
	case len(name) > maxUserBytes:
		return fmt.Errorf("a user's name must be at most %d bytes", maxUserBytes)
	case strings.ContainsRune(name, utf8.RuneError): // JSON decoding maps all invalid sequences to this rune, so different names would be equal
		return errors.New("a user's name must be valid Unicode")
	}
	return nil
}

// readUser returns the value of o.UserClaim in claims, or "" if o.UserClaim is empty.
func (o *JWTOptions) readUser(claims map[string]any) (string, error) {
	if o.UserClaim == "" {
		return "", nil
	}
	users := readClaimValues(claims, o.UserClaim)
	switch {
	case len(users) == 0:
		return "", fmt.Errorf("the user_claim %q is missing", o.UserClaim)
	case len(users) > 1:
		return "", fmt.Errorf("the user_claim %q is a list of several values; expected one", o.UserClaim)
	case o.UserClaim == "email" && isEmailUnverified(claims):
		return "", errors.New(`the user_claim is "email", and the claim "email_verified" is false`)
	}
	if err := CheckUser(users[0]); err != nil {
		return "", fmt.Errorf("the user_claim %q is not an integer or a valid name: %w", o.UserClaim, err)
	}
	return users[0], nil
}

// isEmailUnverified reports whether claims has an email address that anyone could have registered.
func isEmailUnverified(claims map[string]any) bool {
	return claims["email_verified"] == false || claims["email_verified"] == "false"
}

// readGroups returns the sorted values of o.GroupsClaim in claims. It returns nil if the claim is
// missing or has an item that is not a name, since the user's groups are then unknown.
func (o *JWTOptions) readGroups(claims map[string]any) []string {
	if o.GroupsClaim == "" || findClaim(claims, o.GroupsClaim) == nil {
		return nil
	}
	groups := readClaimValues(claims, o.GroupsClaim)
	if slices.Contains(groups, "") {
		return nil
	}
	slices.Sort(groups)
	return slices.Compact(groups)
}

// readUserClaims returns the tenant, plan, user and attributes in claims.
func (o *JWTOptions) readUserClaims(claims map[string]any) (result UserClaims, err error) {
	if o.IsForOperators {
		return o.readOperatorClaims(claims)
	}
	if result.Tenant, err = o.readTenant(claims); err != nil {
		return result, err
	}
	if result.User, err = o.readUser(claims); err != nil {
		return result, err
	}
	result.Plan, result.Groups = o.readPlan(claims), o.readGroups(claims)
	if !o.KeepsClaims {
		return result, nil
	}
	// The verified values are encoded again, because a payload may repeat a claim.
	encoded, err := json.Marshal(claims)
	if err == nil {
		result.Claims, err = rawjson.Parse(encoded)
	}
	if err != nil {
		return result, errors.New("the token's claims are nested too deeply")
	}
	return result, nil
}

// addUserClaims sets the claims of user and groups in claims, for signing. groups may be nil.
func (o *JWTOptions) addUserClaims(claims map[string]any, user string, groups []string) error {
	switch {
	case o.UserClaim == "" && user != "":
		return errors.New("a token with a user requires app.user_claim, which is not set in the configuration")
	case o.GroupsClaim == "" && groups != nil:
		return errors.New("a token with groups requires app.groups_claim, which is not set in the configuration")
	case user != "" && claims[o.UserClaim] != nil && claims[o.UserClaim] != user:
		return fmt.Errorf("the user_claim %q already has another value in this token; the user must equal it", o.UserClaim)
	case slices.Contains(groups, ""):
		return errors.New("a group's name cannot be empty")
	}
	if groups != nil {
		claims[o.GroupsClaim] = groups
	}
	if user == "" {
		return nil
	}
	claims[o.UserClaim] = user
	return CheckUser(user)
}
