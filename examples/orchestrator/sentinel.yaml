servers:
  - {name: helpdesk, command: go, args: [run, ., helpdesk]}
policy: policy.yaml

# The orchestrator's credential only opens runs. Agents get run tokens.
run_scope: task
tenant_limits:
  default: {max_active_runs: 16, rate_limit_per_minute: 6000}
