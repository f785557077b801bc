package audit

// The event types of the operator's changes to the rate limiter.
const (
	TypeAPIKeyChanged   = "APIKeyChanged"
	TypeLimitOverridden = "LimitOverridden"
)

// APIKeyChanged records that the operator created or revoked an API key. It never contains the key.
type APIKeyChanged struct {
	Actor
	Outcome string `json:"outcome"` // "created" or "revoked"
	KeyID   string `json:"key_id"`
	Tenant  Text   `json:"subject_tenant"`
	Plan    Text   `json:"plan"`
}

// LimitOverridden records that the operator set or deleted a tenant's override.
type LimitOverridden struct {
	Actor
	Outcome    string `json:"outcome"` // "set" or "deleted"
	EndpointID Text   `json:"endpoint_id"`
	Tenant     Text   `json:"subject_tenant"`
	Limits     Text   `json:"limits"` // a JSON object, or empty for a deletion
}

func (*APIKeyChanged) eventType() string   { return TypeAPIKeyChanged }
func (*LimitOverridden) eventType() string { return TypeLimitOverridden }
