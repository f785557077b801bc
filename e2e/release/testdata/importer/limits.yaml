app:
  redis_url: memory://
  anonymous_cookie_secret: secret-for-cookies-0123456789abcdef
policies:
  login:
    endpoint_id: login
    identity: anonymous
    algorithm: token_bucket
    rate: 1/day
    fail_mode: fail_closed
    fallback_rate_per_process_micro: 1000000
    policy_version: 1
