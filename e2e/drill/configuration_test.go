//go:build drill

package drill_test

import (
	"fmt"
	"os"
	"path/filepath"
	"syscall"
)

const policyTemplate = `policy_version: %d
intents: true
tools:
  read: {effect: read}
  send: {rules: [{id: untrusted, deny_if: "RETRIEVED_CONTENT in effective_provenance"}]}
  erase: {effect: commit}
  book: {effect: commit, targets: {to: room}}
  mail: {effect: write, targets: {to: email}}
  probe: {rules: [{id: %s, deny_if: "USER in effective_provenance"}]}
  ` + fetchFunction + `: {effect: read}
  ` + deleteFunction + `: {effect: commit}
`

// settingsTemplate has the generation in the tool server's URL, so that a reload replaces that server's client.
const settingsTemplate = `servers: [{name: tools, url: "%s/?generation=%d"}]
policy: policy.yaml
run_scope: task
log_level: ERROR
app: {redis_timeout_ms: 500}
shutdown_delay_seconds: 2
policies:
  quota: {endpoint_id: quota, algorithm: token_bucket, capacity_micro: %d000000, refill_rate_micro_per_sec: 0,
    fail_mode: fail_open, fallback_rate_per_process_micro: %d000000, policy_version: 1}
  metered: {endpoint_id: metered, algorithm: token_bucket, capacity_micro: %d000000, refill_rate_micro_per_sec: 0,
    fail_mode: fail_closed, fallback_rate_per_process_micro: 1, policy_version: 1}
  leased: {endpoint_id: leased, algorithm: concurrency, limit: %d, lease_seconds: %.0f,
    fail_mode: fail_closed, fallback_rate_per_process_micro: 1, policy_version: 1}
`

// formatProbeRule returns the id of the rule that denies the tool probe in generation.
func formatProbeRule(generation int) string { return fmt.Sprintf("generation-%d-probe", generation) }

// writeConfiguration replaces the configuration and the policy with their next generation.
func (d *drill) writeConfiguration() {
	d.generation++
	d.replaceFile("sentinel.yaml", fmt.Sprintf(settingsTemplate, d.tools.URL, d.generation, quota, fallbackRate, meteredCapacity, leaseLimit, leaseDuration.Seconds()))
	d.replaceFile("policy.yaml", fmt.Sprintf(policyTemplate, d.generation, formatProbeRule(d.generation)))
}

func (d *drill) replaceFile(name, content string) {
	d.requireNoError(os.Rename(d.testEnv.WriteFile(".replacement", content), filepath.Join(d.testEnv.Dir, name)))
}

// requestReload writes the next generation, and signals every replica but the first, which has to detect the change.
func (d *drill) requestReload() {
	d.writeConfiguration()
	for _, replica := range d.replicas[1:] {
		d.requireNoError(replica.Cmd.Process.Signal(syscall.SIGHUP))
	}
}

func (d *drill) reloadRepeatedly() {
	for range 5 {
		d.requestReload()
		for _, replica := range d.replicas {
			d.waitForRecovery(replica)
		}
	}
}
