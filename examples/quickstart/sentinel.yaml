# The application listens on 127.0.0.1:3000. The quick start moves it, and the
# proxy, to free ports.

# The gateway: one MCP server, under one policy.
servers:
  - {name: shop, url: "http://127.0.0.1:3000/mcp"}
policy: policy.yaml

# The rate limiter: each tenant may ask for two quotes a minute.
app:
  redis_url: memory://
  jwt_secret: for-this-example-only-0123456789abcdef
  jwt_algorithm_allowlist: [HS256]
policies:
  shop.quote:
    endpoint_id: shop.quote
    algorithm: sliding_window
    limit: 2
    fail_mode: fail_closed
    fallback_rate_per_process_micro: 1000
    policy_version: 1
proxy:
  listen: 127.0.0.1:8080
  upstream: http://127.0.0.1:3000
  routes:
    - {match: "GET /quote", endpoint_id: shop.quote}
