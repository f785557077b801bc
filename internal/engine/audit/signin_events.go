package audit

// TypeServerSignIn is the event type of [ServerSignIn].
const TypeServerSignIn = "ServerSignIn"

// The values of [ServerSignIn.Outcome].
const (
	SignedIn  = "signed_in"
	SignedOut = "signed_out"
	// SignInRevoked means that the authorization server rejected the refresh token.
	SignInRevoked = "revoked"
	// SignInExpired means that an access token without a refresh token expired.
	SignInExpired = "expired"
	// SignInRejected means that the actor tried to finish another account's sign-in.
	SignInRejected = "rejected"
)

// ServerSignIn records a change of an account's sign-in to a tool server. It never contains a token.
type ServerSignIn struct {
	Actor
	Outcome string `json:"outcome"`
	Server  Text   `json:"server"`
	Issuer  Text   `json:"issuer,omitempty"`
	Scopes  Text   `json:"scopes,omitempty"`
}

func (*ServerSignIn) eventType() string { return TypeServerSignIn }
