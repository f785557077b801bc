# Limits each client address to 60 requests a minute, in front of an application on port 3000.
proxy:
  listen: 127.0.0.1:8080
  upstream: http://127.0.0.1:3000
  routes:
    - {match: "/", endpoint_id: site}
policies:
  site:
    endpoint_id: site
    key: address
    algorithm: sliding_window
    limit: 60
    fail_mode: fail_open
    fallback_rate_per_process_micro: 1000000
    policy_version: 1
