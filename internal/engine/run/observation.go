package run

// Observation describes a call that observe mode allowed. It contains argument values, so it is stored
// encrypted.
type Observation struct {
	Tool   string `json:"tool"`
	RuleID string `json:"rule_id"`
	// Destinations lists the call's untrusted destinations.
	Destinations []Destination `json:"destinations,omitzero"`
	// Suggestions lists entries for the policy's `known` key that cover some of Destinations.
	Suggestions []Destination `json:"suggestions,omitzero"`
}
