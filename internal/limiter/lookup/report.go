package lookup

// Report is what a caller's next request would get.
type Report struct {
	// IsRecorded reports whether the caller has any usage, tenant entry or API key.
	IsRecorded  bool         `json:"recorded"`
	Predictions []Prediction `json:"predictions"`
}

// Outcome is the result of a request.
type Outcome string

// The values of [Outcome].
const (
	Allowed       Outcome = "allowed"
	Limited       Outcome = "limited"        // 429
	Blocked       Outcome = "blocked"        // 403, by a plan, a tenant entry or an override
	AddressDenied Outcome = "address_denied" // 403, by an address list
	InvalidAPIKey Outcome = "invalid_key"    // 401
)

// Prediction is the result of one request on a route, or of cost 1 under one policy.
type Prediction struct {
	// Route is the route's pattern, or empty for a single policy.
	Route string `json:"route,omitempty"`
	// EndpointID is the single policy, or the route's most restrictive one.
	EndpointID string `json:"endpoint_id"`
	Cost       int64  `json:"cost"`
	Plan       string `json:"plan"`
	// DependsOnPlan is set if the caller's plan is unknown, and the report has a prediction for each plan.
	DependsOnPlan bool    `json:"depends_on_plan"`
	Outcome       Outcome `json:"outcome"`
	// IsShadowed is set if a shadow policy would have denied the request.
	IsShadowed bool `json:"shadowed"`
	// RetryAfterMS is zero for a Limited request that no delay would admit.
	RetryAfterMS int64 `json:"retry_after_ms"`
	// MissingParts lists the values that the caller lacks. Their buckets may also deny the request.
	MissingParts []string `json:"missing_parts"`
	// Buckets is empty for a route.
	Buckets []Bucket `json:"buckets"`
}

// Bucket is the state of one of the caller's buckets.
type Bucket struct {
	// Subject identifies the bucket in a reset.
	Subject Subject `json:"subject"`
	// Rule describes the limit, as in "100 a minute".
	Rule       string `json:"rule"`
	IsOverride bool   `json:"override"`
	// IsGlobal is set if all callers share the bucket.
	IsGlobal bool  `json:"global"`
	Used     int64 `json:"used"`
	// Limit is zero for an unlimited or blocked caller.
	Limit   int64 `json:"limit"`
	ResetMS int64 `json:"reset_ms"`
}

// Subject is [limiter.Subject] with JSON names.
type Subject struct {
	Tenant  string `json:"tenant,omitempty"`
	Plan    string `json:"plan,omitempty"`
	Address string `json:"address,omitempty"`
	Cookie  string `json:"cookie,omitempty"`
}
