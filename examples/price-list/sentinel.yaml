app:
  redis_url: memory://
  redis_timeout_ms: 1000

policies:
  api.minute:
    <<: &common
      identity: api_key
      fail_mode: fail_closed
      fallback_rate_per_process_micro: 1000000
      policy_version: 1
    endpoint_id: api.minute
    algorithm: token_bucket
    rate: 60/min
    plans:
      pro: {rate: 600/min}
      enterprise: {rate: 6000/min}

  api.month:
    <<: *common
    endpoint_id: api.month
    algorithm: quota
    period: month
    limit: 1000
    plans:
      pro: {limit: 1000000}
      enterprise: {unlimited: true}

  llm.tokens:
    <<: *common
    endpoint_id: llm.tokens
    algorithm: token_bucket
    rate: 2000/min
    plans:
      pro: {rate: 100000/min}
      enterprise: {rate: 2000000/min}

  llm.streams:
    <<: *common
    endpoint_id: llm.streams
    algorithm: concurrency
    lease_seconds: 30
    limit: 1
    plans:
      pro: {limit: 10}
      enterprise: {limit: 100}

  login.failures:
    <<: *common
    endpoint_id: login.failures
    identity: none
    key: address
    algorithm: sliding_window
    window: 15min
    limit: 3

proxy:
  listen: 127.0.0.1:8080
  upstream: http://127.0.0.1:3000
  routes:
    - match: /v1/
      endpoint_id: [api.minute, api.month]

    - match: POST /v1/chat/completions
      endpoint_id: [api.minute, api.month, llm.tokens, llm.streams]
      cost_applies_to: llm.tokens
      cost: 500
      cost_from: llm_usage
      max_cost: 8000

    - match: POST /login
      endpoint_id: login.failures
      count_on: [401]
