package audit

// The types of the events in this file.
const (
	TypeConfigReloaded = "ConfigReloaded"
	TypePolicyDeleted  = "PolicyDeleted"
)

// ReloadTrigger is the cause of a reload.
type ReloadTrigger string

// The causes of a reload.
const (
	TriggerSignal ReloadTrigger = "signal"
	TriggerFile   ReloadTrigger = "file"
)

// ReloadOutcome is the result of a reload.
type ReloadOutcome string

// The results of a reload. With RestartRequired, the configuration file is not applied, but the files
// that the running configuration names are.
const (
	ReloadApplied   ReloadOutcome = "applied"
	RestartRequired ReloadOutcome = "restart_required"
	ReloadFailed    ReloadOutcome = "failed"
)

// ConfigReloaded records a reload by one process. It contains no values of keys, which may be secrets.
type ConfigReloaded struct {
	Trigger     ReloadTrigger `json:"trigger"`
	Outcome     ReloadOutcome `json:"outcome"`
	ChangedKeys []string      `json:"changed_keys,omitempty"`
	RestartKeys []string      `json:"restart_keys,omitempty"`
	// PolicyFiles lists the policy files that are new or changed.
	PolicyFiles []PolicyFile `json:"policy_files,omitempty"`
}

// PolicyFile identifies the content of a policy file.
type PolicyFile struct {
	Path    Text   `json:"path"`
	Version int64  `json:"policy_version"`
	SHA256  string `json:"sha256"`
}

// PolicyDeleted records that a tenant's posted policy was deleted.
type PolicyDeleted struct {
	Actor
	Previous int64 `json:"previous_version"`
}

func (*ConfigReloaded) eventType() string { return TypeConfigReloaded }
func (*PolicyDeleted) eventType() string  { return TypePolicyDeleted }
