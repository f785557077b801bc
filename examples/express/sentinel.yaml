policies:
  api:
    endpoint_id: api
    algorithm: token_bucket
    rate: 5/hour
    burst: 5
    plans:
      pro: {rate: 100/hour, burst: 100}
    fail_mode: fail_closed
    fallback_rate_per_process_micro: 1000000
    policy_version: 1
