# Run with SENTINEL_JWT_SECRET, SENTINEL_ANONYMOUS_COOKIE_SECRET and FORWARDED_ALLOW_IPS set.
app:
  redis_url: redis://127.0.0.1:6379/0
  jwt_algorithm_allowlist: [HS256]
  cors_origins: [https://app.example]
policies:
  api:
    endpoint_id: api
    algorithm: sliding_window
    limit: 10
    fail_mode: fail_closed
    fallback_rate_per_process_micro: 1000000
    policy_version: 1
  login:
    endpoint_id: login
    identity: anonymous
    algorithm: sliding_window
    limit: 3
    fail_mode: fail_closed
    fallback_rate_per_process_micro: 1000000
    policy_version: 1
