# The limits of all four examples. The secrets are for trying them out, and for nothing else.
app:
  redis_url: memory://
  jwt_secret: dev-only-secret-change-me-0123456789abcdef
  jwt_algorithm_allowlist: [HS256]
  plan_claim: plan
  anonymous_cookie_secret: anon-dev-only-secret-change-me-0123456789abcdef
  anonymous_cookie_secure: false

policies:
  api.second: &api
    endpoint_id: api.second
    algorithm: token_bucket
    rate: 50/s
    fail_mode: fail_open
    fallback_rate_per_process_micro: 100000000
    policy_version: 1
  api.day:
    <<: *api
    endpoint_id: api.day
    rate: 12/day
    plans:
      pro: {rate: 24/day}
  auth.login:
    <<: *api
    endpoint_id: auth.login
    identity: anonymous
    rate: 2/hour
