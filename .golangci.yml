version: "2"
run:
  tests: true
  build-tags: [drill, release]
linters:
  default: standard
  enable: [bodyclose, copyloopvar, depguard, errorlint, gocritic, intrange, misspell, nilerr, nolintlint, revive, rowserrcheck, unconvert, unparam, usestdlibvars, usetesting]
  settings:
    depguard: # the layout of docs/architecture.md
      rules:
        engine:
          files: ["**/internal/engine/**", "!$test"]
          deny:
            - {pkg: "github.com/sentinel/sentinel/internal/mcp", desc: &engine "the engine is independent of every front end"}
            - {pkg: "github.com/sentinel/sentinel/internal/server", desc: *engine}
            - {pkg: "github.com/sentinel/sentinel/internal/app", desc: *engine}
            - {pkg: "github.com/sentinel/sentinel/internal/admin", desc: *engine}
            - {pkg: "github.com/sentinel/sentinel/internal/cli", desc: *engine}
            - {pkg: "github.com/sentinel/sentinel/internal/config", desc: *engine}
            - {pkg: "github.com/sentinel/sentinel/internal/limiter", desc: *engine}
            - {pkg: "github.com/modelcontextprotocol", desc: *engine}
        engine-types:
          files: ["**/internal/engine/policy/**", "**/internal/engine/run/**", "**/internal/engine/audit/**", "!$test"]
          deny:
            - {pkg: "github.com/sentinel/sentinel/internal/store", desc: &engine-types "policies, runs and events do not read the store"}
            - {pkg: "github.com/sentinel/sentinel/internal/engine$", desc: *engine-types}
        store:
          files: ["**/internal/store/**", "!$test"]
          deny:
            - {pkg: "github.com/sentinel/sentinel/internal/mcp", desc: &store "the store is below the engine and its front ends"}
            - {pkg: "github.com/sentinel/sentinel/internal/server", desc: *store}
            - {pkg: "github.com/sentinel/sentinel/internal/app", desc: *store}
            - {pkg: "github.com/sentinel/sentinel/internal/admin", desc: *store}
            - {pkg: "github.com/sentinel/sentinel/internal/cli", desc: *store}
            - {pkg: "github.com/sentinel/sentinel/internal/limiter", desc: *store}
            - {pkg: "github.com/sentinel/sentinel/internal/engine$", desc: *store}
        config:
          files: ["**/internal/config/**", "!$test"]
          deny:
            - {pkg: "github.com/sentinel/sentinel/internal/store", desc: &config "configuration is plain data"}
            - {pkg: "github.com/sentinel/sentinel/internal/mcp", desc: *config}
            - {pkg: "github.com/sentinel/sentinel/internal/server", desc: *config}
            - {pkg: "github.com/sentinel/sentinel/internal/app", desc: *config}
            - {pkg: "github.com/sentinel/sentinel/internal/admin", desc: *config}
            - {pkg: "github.com/sentinel/sentinel/internal/cli", desc: *config}
            - {pkg: "github.com/sentinel/sentinel/internal/httpconn", desc: *config}
            - {pkg: "github.com/sentinel/sentinel/internal/engine$", desc: *config}
            - {pkg: "github.com/sentinel/sentinel/internal/limiter$", desc: *config}
            - {pkg: "github.com/sentinel/sentinel/internal/limiter/proxy", desc: *config}
            - {pkg: "github.com/sentinel/sentinel/internal/limiter/httplimit", desc: *config}
            - {pkg: "github.com/sentinel/sentinel/internal/limiter/memstore", desc: *config}
            - {pkg: "github.com/sentinel/sentinel/internal/limiter/redisstore", desc: *config}
        limiter:
          files: ["**/internal/limiter/**", "**/internal/authn/**", "**/ratelimit/*.go", "!$test"]
          deny:
            - {pkg: "github.com/sentinel/sentinel/internal/store", desc: &limiter "the public library links no SQL, MCP or gRPC code"}
            - {pkg: "github.com/sentinel/sentinel/internal/mcp", desc: *limiter}
            - {pkg: "github.com/sentinel/sentinel/internal/engine", desc: *limiter}
            - {pkg: "github.com/sentinel/sentinel/internal/server", desc: *limiter}
            - {pkg: "github.com/sentinel/sentinel/internal/app", desc: *limiter}
            - {pkg: "github.com/sentinel/sentinel/internal/admin", desc: *limiter}
            - {pkg: "github.com/sentinel/sentinel/internal/cli", desc: *limiter}
            - {pkg: "github.com/sentinel/sentinel/internal/config$", desc: *limiter}
            - {pkg: "github.com/sentinel/sentinel/internal/config/database", desc: *limiter}
            - {pkg: "database/sql", desc: *limiter}
        limiter-grpc:
          files: ["**/internal/limiter/**", "**/internal/authn/**", "**/ratelimit/*.go", "!**/internal/limiter/envoy/*.go", "!$test"]
          deny:
            - {pkg: "google.golang.org/grpc", desc: *limiter}
            - {pkg: "github.com/sentinel/sentinel/internal/limiter/envoy", desc: *limiter}
        authn:
          files: ["**/internal/authn/**", "!$test"]
          deny:
            - {pkg: "github.com/sentinel/sentinel/internal/limiter", desc: &authn "the limiter and the gateway both depend on authn"}
            - {pkg: "github.com/sentinel/sentinel/internal/config", desc: *authn}
        mcp:
          files: ["**/internal/mcp/**", "!$test"]
          deny:
            - {pkg: "github.com/sentinel/sentinel/internal/server", desc: &mcp "app wires the MCP packages"}
            - {pkg: "github.com/sentinel/sentinel/internal/app", desc: *mcp}
            - {pkg: "github.com/sentinel/sentinel/internal/admin", desc: *mcp}
            - {pkg: "github.com/sentinel/sentinel/internal/cli", desc: *mcp}
            - {pkg: "github.com/sentinel/sentinel/internal/limiter", desc: *mcp}
            - {pkg: "github.com/sentinel/sentinel/internal/config$", desc: *mcp}
        mcp-transports:
          files: ["**/internal/mcp/server/**", "**/internal/mcp/client/**", "!$test"]
          deny:
            - {pkg: "github.com/sentinel/sentinel/internal/engine", desc: &mcp-transports "transports make no decisions"}
            - {pkg: "github.com/sentinel/sentinel/internal/store", desc: *mcp-transports}
            - {pkg: "github.com/sentinel/sentinel/internal/mcp/gateway", desc: *mcp-transports}
        server:
          files: ["**/internal/server/**", "**/internal/admin/**", "!$test"]
          deny:
            - {pkg: "github.com/sentinel/sentinel/internal/app", desc: &server "app passes each handler its dependencies"}
            - {pkg: "github.com/sentinel/sentinel/internal/cli", desc: *server}
    nolintlint: {require-explanation: true, require-specific: true}
  exclusions:
    presets: [std-error-handling]
formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [github.com/sentinel/sentinel]
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
