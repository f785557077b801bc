openapi: 3.0.3
info:
  title: Sentinel
  version: set when served
  description: >-
    The gateway's routes, and under /v1 the rate limiter's. For the gateway's, x-roles lists the allowed callers: a tenant, an anonymous caller
    where those are allowed, a run by its token, the operator (the admin token or the role admin), the roles approver and auditor, or a user
    who has signed in to the console. A route without roles needs no credential and is exempt from the rate limit.
  license: {name: MIT}
security: [{bearer: []}]

paths:
  /mcp:
    post:
      operationId: sendMessage
      summary: Send an MCP message over Streamable HTTP
      x-roles: &agents [tenant, anonymous, run]
      parameters: &mcpHeaders
        - {name: Mcp-Session-Id, in: header, description: The session that initialize opened, schema: {type: string}}
        - {name: MCP-Protocol-Version, in: header, schema: {type: string}}
      requestBody: {required: true, content: {application/json: {schema: {$ref: "#/components/schemas/Message"}}}}
      responses:
        "200":
          description: The JSON-RPC response, as the body or as the last event of a stream
          content:
            application/json: {schema: {$ref: "#/components/schemas/Message"}}
            text/event-stream: {schema: {type: string}}
        "202": {description: A notification or response was accepted}
        default:
          description: 400, a malformed message; 404, an unknown session or method; or an error that any route can return
          content: {application/json: {schema: {oneOf: [{$ref: "#/components/schemas/Error"}, {$ref: "#/components/schemas/Message"}]}}}
    get:
      operationId: listen
      summary: Stream a session's notifications
      x-roles: *agents
      parameters: *mcpHeaders
      responses:
        "200": {description: Server-sent events, content: {text/event-stream: {schema: {type: string}}}}
        default: &rejected {$ref: "#/components/responses/Rejected"}
    delete:
      operationId: endSession
      summary: End a session. Exempt from the rate limit.
      x-roles: *agents
      parameters: *mcpHeaders
      responses:
        "204": {description: The session has ended}
        default: *rejected

  /healthz:
    get:
      operationId: health
      summary: Check liveness
      security: []
      responses:
        "200": &status {description: The check passed, content: {application/json: {schema: {$ref: "#/components/schemas/Status"}}}}
        default: *rejected
  /readyz:
    get:
      operationId: readiness
      summary: Check whether this process is ready for requests
      parameters:
        - {name: exclude, in: query, description: Report ready even if Redis is unavailable, schema: {type: string, enum: [redis]}}
      security: []
      responses:
        "200": *status
        "503": {description: "The store, Redis or jwks_url is failing, or the process is stopping", content: &error {application/json: {schema: {$ref: "#/components/schemas/Error"}}}}
        default: *rejected
  /.well-known/oauth-protected-resource:
    get:
      operationId: resourceMetadata
      summary: Describe /mcp to OAuth clients (RFC 9728)
      security: []
      responses: &metadata
        "200": {description: The metadata, content: {application/json: {schema: {$ref: "#/components/schemas/ResourceMetadata"}}}}
        "404": {description: app.mcp_audience is not set, content: *error}
        default: *rejected
  /.well-known/oauth-protected-resource/mcp:
    get:
      operationId: resourceMetadataOfPath
      summary: Describe /mcp to OAuth clients (RFC 9728)
      security: []
      responses: *metadata

  /runs:
    get:
      operationId: listRuns
      summary: List the running runs and the newest finished ones, newest first
      x-roles: &runReaders [tenant, anonymous, operator, approver, auditor]
      parameters:
        - &tenant {$ref: "#/components/parameters/Tenant"}
        - &user {$ref: "#/components/parameters/User"}
        - {name: status, in: query, schema: {$ref: "#/components/schemas/RunStatus"}}
        - {name: limit, in: query, description: Values above 1000 are reduced to 1000, schema: {type: integer, minimum: 1, default: 100}}
        - {name: cursor, in: query, description: The next_cursor of the previous page, schema: {type: integer, minimum: 1}}
      responses:
        "200":
          description: A page
          content:
            application/json:
              schema:
                type: object
                required: [runs, next_cursor]
                properties:
                  runs: {type: array, items: {$ref: "#/components/schemas/Run"}}
                  next_cursor: {type: integer, nullable: true}
        default: *rejected
    post:
      operationId: openRun
      summary: Open a run for one task
      x-roles: [tenant]
      requestBody:
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              properties:
                key: {type: string, minLength: 1, maxLength: 512, description: A conversation whose labels and trusted destinations the run inherits}
                parent: {type: string, description: A run whose labels and trusted destinations the new run inherits}
                known:
                  type: object
                  description: Destinations to trust, by kind. Requires run_scope task. The status is 422 if a conversation would exceed 100,000.
                  additionalProperties: {type: array, items: {type: string}}
                prompt: &prompt
                  type: string
                  description: The user's message, at most 1 MiB of UTF-8. The run trusts the destinations that it names. Requires run_scope task. The text is not stored.
      responses:
        "200": &run {description: The run, content: {application/json: {schema: {$ref: "#/components/schemas/Run"}}}}
        "404": &noRun {description: The caller has no such run, content: *error}
        "429":
          description: Too many active runs, or the rate limit is exceeded
          headers: &retry {Retry-After: {description: Seconds to wait, schema: {type: integer}}}
          content: *error
        default: *rejected
  /runs/{id}:
    parameters: &id [{name: id, in: path, required: true, schema: {type: string}}]
    get:
      operationId: showRun
      summary: Get a running or retained run
      x-roles: *runReaders
      responses: {"200": *run, "404": *noRun, default: *rejected}
  /runs/{id}/prompts:
    parameters: *id
    post:
      operationId: addPrompt
      summary: Add a later message of the user to a task's run
      x-roles: [tenant]
      requestBody:
        required: true
        content:
          application/json:
            schema: {type: object, additionalProperties: false, required: [prompt], properties: {prompt: *prompt}}
      responses:
        "200":
          description: The prompt's grant
          content: {application/json: {schema: {type: object, required: [grant_id], properties: {grant_id: {type: string}}}}}
        "404": *noRun
        "409": {description: "The run has ended, or was not opened by POST /runs", content: *error}
        "422": {description: "The body is malformed, run_scope is not task, or the prompt or the run's prompts exceed a limit", content: *error}
        default: *rejected
  /runs/{id}/finish:
    parameters: *id
    post:
      operationId: finishRun
      summary: End a task's run. Idempotent, and exempt from the rate limit when it ends the run.
      x-roles: [tenant, anonymous, operator]
      requestBody:
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              properties:
                error: {type: string, description: Marks the run as failed. Truncated to one line of about 512 bytes.}
      responses:
        "200": *run
        "404": *noRun
        "409": {description: The run was not opened by POST /runs, content: *error}
        default: *rejected
  /runs/{id}/reset:
    parameters: *id
    post:
      operationId: resetRun
      summary: End a run and write an audit event. Returns the untainted replacement run or, for a task, the ended run.
      x-roles: &operator [operator]
      responses:
        "200": *run
        "404": *noRun
        "409": {description: The run has already ended, content: *error}
        default: *rejected
  /runs/{id}/replay:
    parameters: *id
    get:
      operationId: replayRun
      summary: List all of a run's spans in order
      x-roles: *runReaders
      responses:
        "200":
          description: The spans
          content:
            application/json:
              schema:
                type: object
                required: [trace_id, ordered]
                properties:
                  trace_id: {$ref: "#/components/schemas/TraceID"}
                  ordered: {type: array, items: {$ref: "#/components/schemas/Span"}}
        "404": *noRun
        default: *rejected
  /runs/{id}/audit:
    parameters: *id
    get:
      operationId: auditRun
      summary: List one alert for each of a run's spans
      x-roles: *runReaders
      parameters: [{name: format, in: query, schema: {type: string, enum: [json, jsonl], default: json}}]
      responses:
        "200":
          description: The alerts, in one object or one per line
          content:
            application/json:
              schema:
                type: object
                required: [trace_id, alerts]
                properties:
                  trace_id: {$ref: "#/components/schemas/TraceID"}
                  alerts: {type: array, items: {$ref: "#/components/schemas/Alert"}}
            application/x-ndjson: {schema: {type: string}}
        "404": *noRun
        default: *rejected

  /v1/authorize:
    post:
      operationId: authorizeCall
      summary: Decide a call of a function tool. Repeating the request polls its approval.
      x-roles: [tenant]
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              required: [run_id, tool]
              properties:
                run_id: {type: string, description: A run that POST /runs opened}
                tool: {type: string, pattern: "^[A-Za-z0-9_./:-]{1,128}$"}
                arguments: {type: object, additionalProperties: true, nullable: true}
                wait: {type: boolean, default: false, description: "On ASK, wait up to approval_wait_seconds while an approver is online"}
      responses:
        "200":
          description: The decision. Only ALLOW lets the call run.
          content:
            application/json:
              schema:
                type: object
                required: [decision, reason]
                properties:
                  decision: {type: string, enum: [ALLOW, DENY, ASK]}
                  decision_id: {type: string, description: "For /v1/report. Set on ALLOW, except for a declaration of intent."}
                  reason: {type: string, description: Safe to show to the model}
                  rule_id: {type: string}
                  approval_id: {type: string}
                  result: {type: string, description: The result of an allowed declaration of intent}
        "404": *noRun
        "409": {description: "The run has ended, or was not opened by POST /runs", content: *error}
        "422": {description: The body is malformed, content: *error}
        default: *rejected
  /v1/report:
    post:
      operationId: reportResult
      summary: Report the result of a call that /v1/authorize allowed, before the model sees it. Idempotent.
      x-roles: [tenant]
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              required: [decision_id]
              properties:
                decision_id: {type: string}
                result: {nullable: true, description: "The function's return value, of any type"}
                error: {nullable: true, description: "The function's error, of any type, in place of result"}
      responses:
        "200":
          description: The result's effect on the run
          content:
            application/json:
              schema:
                type: object
                required: [labels, run_labels, declassified]
                properties:
                  labels: {$ref: "#/components/schemas/Labels"}
                  run_labels: {$ref: "#/components/schemas/Labels"}
                  declassified: {type: boolean}
                  result: {nullable: true, description: What the model may receive. Absent for an error.}
        "404": {description: "/v1/authorize did not allow this decision for this caller, it has expired, or its run has ended", content: *error}
        "409": {description: A different result has been reported for the decision, content: *error}
        "422": {description: The body is malformed, content: *error}
        default: *rejected
  /events:
    get:
      operationId: listEvents
      summary: List a page of events in ascending id order
      x-roles: *runReaders
      parameters:
        - *tenant
        - *user
        - &since {name: since, in: query, description: Only events with a higher id. 0 starts at the oldest retained event., schema: {type: integer, minimum: 0, default: 0}}
        - &trace {name: trace_id, in: query, description: Only this run's events, schema: {type: string}}
        - {name: limit, in: query, description: Values above 1000 are reduced to 1000, schema: {type: integer, minimum: 1, default: 1000}}
      responses:
        "200":
          description: A page
          content:
            application/json:
              schema:
                type: object
                required: [events, next_since, truncated, last_event_id]
                properties:
                  events: {type: array, maxItems: 1000, items: {$ref: "#/components/schemas/Event"}}
                  next_since: {type: integer, description: The value of since for the next page}
                  truncated: {type: boolean, description: More events follow}
                  last_event_id: {type: integer, description: The newest event of any tenant}
        "409": &badCursor
          description: Events after the cursor have been deleted, or the cursor is above the newest event id
          content:
            application/json:
              schema:
                type: object
                required: [detail, oldest_event_id, last_event_id]
                properties: {detail: {type: string}, oldest_event_id: {type: integer}, last_event_id: {type: integer}}
        default: *rejected
  /events/stream:
    get:
      operationId: streamEvents
      summary: Stream the backlog and then new events, without gaps or duplicates
      x-roles: *runReaders
      parameters:
        - *tenant
        - *user
        - *since
        - *trace
        - {name: follow, in: query, description: False ends the stream after the backlog, schema: {type: boolean, default: true}}
        - {name: Last-Event-ID, in: header, description: Overrides since, schema: {type: integer, minimum: 0}}
      responses:
        "200": {description: "Server-sent events named span, each with its id and an Event as data", content: {text/event-stream: {schema: {type: string}}}}
        "409": *badCursor
        "503": {description: The tenant or user has reached its subscriber limit, headers: *retry, content: *error}
        default: *rejected

  /approvals:
    get:
      operationId: listApprovals
      summary: List the calls that are pending approval
      x-roles: &resolvers [operator, approver, user]
      parameters:
        - *tenant
        - *user
        - {name: watch, in: query, description: "Reports that an approver is online, so that calls wait for approval instead of being denied immediately", schema: {type: boolean}}
        - {name: have, in: query, description: "Comma-separated ids of approvals to omit from the response", schema: {type: string}}
      responses:
        "200":
          description: The approvals
          content:
            application/json:
              schema:
                type: object
                required: [open, approvals, wait_ms]
                properties:
                  open: {type: array, description: "The ids of all pending approvals, oldest first", items: {type: string}}
                  wait_ms: {type: object, description: "By approval id, the milliseconds for which its agent still waits. For any other approval, the agent must retry", additionalProperties: {type: integer}}
                  approvals: {type: array, description: The pending approvals whose ids are not in have, items: {$ref: "#/components/schemas/Approval"}}
        default: *rejected
  /approvals/{id}/approve:
    parameters: *id
    post:
      operationId: approve
      summary: Approve a call, and optionally grant similar calls
      x-roles: *resolvers
      requestBody:
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              properties:
                scope: {$ref: "#/components/schemas/GrantScope"}
                width:
                  type: string
                  enum: [values, directory, host, domain, tool]
                  description: What scope run or always covers. The approval's grant_options must offer it. The default is the first of them, but never tool if the call has untrusted destinations.
                remember: {type: boolean, description: Also trust the call's targets in all runs of the tenant or user. Excludes scope and width.}
                comment: &comment {type: string, maxLength: 500, description: One line of at most 500 bytes for the audit log}
      responses: &resolved
        "200": {description: The approval, content: {application/json: {schema: {$ref: "#/components/schemas/Approval"}}}}
        "403": {description: The caller may not give this resolution to this approval, content: *error}
        "404": {description: "The approval has expired or been used, or is not the requester's own", content: *error}
        "409": {description: "The approval is already resolved, or the limit on grants is reached", content: *error}
        "422": {description: "The body is malformed, or the approval does not offer that scope and width", content: *error}
        default: *rejected
  /approvals/{id}/deny:
    parameters: *id
    post:
      operationId: deny
      summary: Deny one call
      x-roles: *resolvers
      requestBody: {content: {application/json: {schema: {type: object, additionalProperties: false, properties: {comment: *comment}}}}}
      responses: *resolved
  /grants:
    get:
      operationId: listGrants
      summary: List the grants and unused approvals, newest first
      description: A user who is neither an admin nor an auditor gets only their own.
      x-roles: [operator, auditor, user]
      parameters:
        - *tenant
        - *user
        - {name: run, in: query, description: Only the grants that end with this run, schema: {type: string}}
        - {name: scope, in: query, schema: {type: string, enum: [once, run, always]}}
        - {name: search, in: query, description: "Only the grants whose id, run, tenant, user, approver, description or arguments contain this text, ignoring case", schema: {type: string, maxLength: 2048}}
        - {name: limit, in: query, description: Values above 1000 are reduced to 1000, schema: {type: integer, minimum: 1, default: 100}}
        - {name: cursor, in: query, description: The next_cursor of the previous page, schema: {type: string}}
      responses:
        "200":
          description: A page
          content:
            application/json:
              schema:
                type: object
                required: [grants, next_cursor]
                properties:
                  grants: &grants {type: array, items: {$ref: "#/components/schemas/Grant"}}
                  next_cursor: {type: string, nullable: true}
        default: *rejected
  /grants/{id}:
    parameters: *id
    delete:
      operationId: revokeGrant
      summary: Revoke a grant or an unused approval
      description: A user who is not an admin can revoke only their own.
      x-roles: [operator, user]
      responses: &revoked
        "204": {description: The grant was revoked}
        "404": {description: No such grant, content: *error}
        default: *rejected
  /remembered:
    get:
      operationId: listRemembered
      summary: List the grants that have scope always, oldest first
      x-roles: &auditors [operator, auditor]
      parameters: [*tenant, *user]
      responses:
        "200":
          description: The grants
          content: {application/json: {schema: {type: object, required: [remembered], properties: {remembered: *grants}}}}
        default: *rejected
  /remembered/{id}:
    parameters: *id
    delete: {operationId: revoke, summary: "Revoke a grant, like DELETE /grants/{id}", x-roles: *operator, responses: *revoked}

  /keys:
    get:
      operationId: listAPIKeys
      summary: List the API keys, newest first
      x-roles: *auditors
      parameters:
        - {name: tenant, in: query, description: Only the keys of this tenant, schema: {type: string}}
        - {name: search, in: query, description: "A substring of the id, tenant, plan or name", schema: {type: string}}
        - {name: include_revoked, in: query, schema: {type: boolean, default: false}}
        - &pageLimit {name: limit, in: query, description: Values above 1000 are reduced to 1000, schema: {type: integer, minimum: 1, default: 100}}
        - &pageCursor {name: cursor, in: query, description: The next_cursor of the previous page, schema: {type: string}}
      responses:
        "200":
          description: A page
          content:
            application/json:
              schema:
                type: object
                required: [keys, next_cursor]
                properties:
                  keys: {type: array, items: {$ref: "#/components/schemas/APIKey"}}
                  next_cursor: {type: string, nullable: true}
        default: *rejected
    post:
      operationId: createAPIKey
      summary: Create an API key. Only this response contains the key.
      x-roles: *operator
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [tenant]
              additionalProperties: false
              properties:
                tenant: {type: string}
                plan: {type: string}
                name: {type: string}
                expires_at: {type: string, format: date-time}
      responses:
        "201": {description: The key and its record, content: {application/json: {schema: {$ref: "#/components/schemas/APIKey"}}}}
        default: *rejected
  /keys/{id}:
    parameters: *id
    delete:
      operationId: revokeAPIKey
      summary: Revoke an API key
      x-roles: *operator
      responses:
        "204": {description: The key was revoked}
        "404": {description: "No such key, or it is already revoked", content: *error}
        default: *rejected
  /v1/limits:
    get:
      operationId: listOverrides
      summary: List the overrides of rate limits, by endpoint id and tenant
      x-roles: *auditors
      parameters:
        - {name: endpoint_id, in: query, schema: {type: string}}
        - {name: tenant, in: query, schema: {type: string}}
        - *pageLimit
        - *pageCursor
      responses:
        "200":
          description: A page
          content:
            application/json:
              schema:
                type: object
                required: [overrides, next_cursor]
                properties:
                  overrides: {type: array, items: {$ref: "#/components/schemas/Override"}}
                  next_cursor: {type: string, nullable: true}
        default: *rejected
  /v1/limits/{endpoint_id}/tenants/{tenant}:
    parameters:
      - {name: endpoint_id, in: path, required: true, schema: {type: string}}
      - {name: tenant, in: path, required: true, schema: {type: string}}
    put:
      operationId: setOverride
      summary: Override a tenant's limit under a rate limit policy
      x-roles: *operator
      requestBody: {required: true, content: {application/json: {schema: {$ref: "#/components/schemas/OverrideLimits"}}}}
      responses:
        "200": {description: The override, content: {application/json: {schema: {$ref: "#/components/schemas/Override"}}}}
        "404": {description: No such policy, content: *error}
        default: *rejected
    delete:
      operationId: deleteOverride
      summary: Delete a tenant's override
      x-roles: *operator
      responses:
        "204": {description: The override was deleted}
        "404": {description: No such override, content: *error}
        default: *rejected

  /downstream:
    get:
      operationId: showDownstream
      summary: List the tool servers and their tools under a tenant's policy. Only the operator sees withheld tools.
      x-roles: &readers [tenant, anonymous, operator, auditor]
      parameters: [*tenant]
      responses:
        "200": {description: The catalogue, content: {application/json: {schema: {$ref: "#/components/schemas/Downstream"}}}}
        default: *rejected
  /catalogue:
    get:
      operationId: listPending
      summary: List the definitions that await approval, with their diffs
      x-roles: *auditors
      responses:
        "200": &pending
          description: The pending definitions
          content:
            application/json:
              schema: {type: object, required: [pending], properties: {pending: {type: array, items: {$ref: "#/components/schemas/Pending"}}}}
        default: *rejected
  /catalogue/approve:
    post:
      operationId: approvePending
      summary: Approve a definition
      x-roles: *operator
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              required: [server, kind, fingerprint]
              properties: {server: &text {type: string}, kind: &kind {type: string, enum: [tool, prompt, template, instructions]}, name: *text, fingerprint: *text}
      responses:
        "200": *pending
        "409": {description: The server does not offer that fingerprint, content: *error}
        default: *rejected

  /tenants:
    get:
      operationId: listTenants
      summary: Get the caller's policy version and limits or, for the operator, every tenant's
      x-roles: *runReaders
      responses:
        "200":
          description: The tenants
          content:
            application/json:
              schema:
                type: object
                required: [tenants]
                properties:
                  tenants:
                    type: array
                    items:
                      type: object
                      required: [tenant, policy_version, limits]
                      properties: {tenant: *text, policy_version: &whole {type: integer}, limits: {$ref: "#/components/schemas/Limits"}}
        default: *rejected
  /tenants/{tenant}/policy:
    parameters: [{name: tenant, in: path, required: true, schema: *text}]
    post:
      operationId: replacePolicy
      summary: Apply a policy to a tenant from its next call on
      x-roles: *operator
      requestBody:
        required: true
        content:
          application/json:
            schema: {type: object, additionalProperties: false, required: [policy], properties: {policy: {type: string, description: The policy's YAML}}}
      responses:
        "200":
          description: The policy is active
          content: {application/json: {schema: {type: object, required: [tenant, policy_version], properties: {tenant: *text, policy_version: *whole}}}}
        "404": {description: No credential belongs to that tenant, content: *error}
        "409": {description: policy_version is not greater than that of the active policy, content: *error}
        default: *rejected
    delete:
      operationId: deletePolicy
      summary: Delete a tenant's posted policy, so that its policy file applies
      x-roles: *operator
      responses:
        "200":
          description: The policy file is active
          content: {application/json: {schema: {type: object, required: [tenant, policy_version], properties: {tenant: *text, policy_version: *whole}}}}
        "404": {description: The tenant has no posted policy, content: *error}
        default: *rejected
  /audit/report:
    get:
      operationId: showObserveReport
      summary: Summarise the calls that observe mode allowed, and suggest known entries
      x-roles: *auditors
      parameters:
        - *tenant
        - {name: since, in: query, description: "A duration such as 24h or 7d, a date, an RFC 3339 time or an event id", schema: {type: string}}
      responses:
        "200": {description: The report, content: {application/json: {schema: {$ref: "#/components/schemas/ObserveReport"}}}}
        default: *rejected
  /capabilities:
    get:
      operationId: showCapabilities
      summary: Get the version, the stores and the active limits
      x-roles: *runReaders
      parameters: [*tenant]
      responses:
        "200": {description: The server's capabilities, content: {application/json: {schema: {$ref: "#/components/schemas/Capabilities"}}}}
        default: *rejected
  /metrics:
    get:
      operationId: metrics
      summary: Get Prometheus metrics
      x-roles: *auditors
      responses:
        "200": {description: This process's metrics, content: {text/plain: {schema: *text}}}
        default: *rejected
  /openapi.json:
    get:
      operationId: describe
      summary: Get this OpenAPI description
      x-roles: *runReaders
      responses:
        "200": {description: OpenAPI 3.0, content: {application/json: {schema: {type: object, additionalProperties: true}}}}
        default: *rejected

  /v1/auth/{endpoint_id}:
    get:
      operationId: forwardAuth
      summary: Rate-limit a request for another proxy (forward auth). Accepts any method and any path suffix.
      security: [{bearer: []}, {}]
      parameters:
        - {name: endpoint_id, in: path, required: true, description: "One or more comma-separated policy ids", schema: {type: string}}
        - {name: deny_status, in: query, description: Sends every denial except 401 as 403, schema: {type: integer, enum: [403]}}
      responses:
        "200": {description: Allowed, headers: {X-Sentinel-Tenant: {description: The tenant or -, schema: {type: string}}}}
        "403": {description: "A blocked tenant, a denied address, or any denial while deny_status is set", headers: {X-Sentinel-Status: {schema: {type: integer, enum: [400, 403, 429, 503]}}}}
        default: {description: "400, an unusable key value; 401, no valid JWT or API key; 429, over the limit; 503, a failing store; 400, 404 or 500, a configuration error whose cause is logged", content: *error}
  /v1/check:
    post:
      operationId: check
      summary: Check rate limits for a tenant that the caller has authenticated. The bearer token is SENTINEL_SERVICE_TOKEN.
      requestBody: &checkBody
        required: true
        content:
          application/json:
            schema:
              oneOf:
                - &check
                  type: object
                  required: [endpoint_id, tenant]
                  additionalProperties: false
                  properties:
                    endpoint_id: {oneOf: [{type: string}, {type: array, items: {type: string}, minItems: 1, maxItems: 16}]}
                    tenant: {type: string}
                    cost: {type: integer, minimum: 1, default: 1, nullable: true}
                    plan: {type: string, nullable: true}
                - type: object
                  required: [checks]
                  additionalProperties: false
                  properties:
                    checks: {type: array, items: *check, minItems: 1, maxItems: 16}
      responses: &checkResponses
        "200":
          description: The decision, which may be a denial
          content:
            application/json:
              schema:
                type: object
                required: [allowed, reason, remaining, retry_after_seconds, headers]
                properties:
                  allowed: {type: boolean}
                  reason: {type: string}
                  remaining: {type: integer}
                  retry_after_seconds: &retryAfterSeconds {type: integer, nullable: true, description: Null if a retry cannot succeed}
                  headers: {type: object, additionalProperties: {type: string}}
                  detail: {type: string, description: Present only if the cost exceeds the bucket's capacity}
                  reservation: {type: string, description: Present only if /v1/reserve allows the request}
                  renew_after_ms: {type: integer, description: How often to call /v1/renew. Present only if the reservation has a lease}
                  results:
                    type: array
                    description: One item for each policy of each check. Present only if the request has checks
                    items:
                      type: object
                      required: [endpoint_id, tenant, allowed, reason, remaining, retry_after_seconds, limit, reset_seconds]
                      properties:
                        endpoint_id: {type: string}
                        tenant: {type: string}
                        allowed: {type: boolean}
                        reason: {type: string}
                        remaining: {type: integer}
                        retry_after_seconds: *retryAfterSeconds
                        limit: {type: integer}
                        reset_seconds: {type: integer}
        default: &checkError
          description: "401, invalid token; 413, body too large; 422, malformed body; 429, too many invalid tokens; 503, store failure in peek, settle or renew"
          content: *error
  /v1/peek:
    post:
      operationId: peek
      summary: Return the decision of /v1/check, and charge nothing.
      requestBody: *checkBody
      responses: *checkResponses
  /v1/reserve:
    post:
      operationId: reserve
      summary: Charge estimates as /v1/check does, and return a reservation to settle.
      requestBody: *checkBody
      responses: *checkResponses
  /v1/settle:
    post:
      operationId: settle
      summary: Correct the costs of a reservation, and release its leases.
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [reservation]
              additionalProperties: false
              properties:
                reservation: {type: string}
                cost: {type: integer, minimum: 0, maximum: 1000000000000000, nullable: true, description: The cost of the checks with the largest estimate}
                costs: {type: object, nullable: true, additionalProperties: {type: integer, minimum: 0, maximum: 1000000000000000}, description: Costs by endpoint ID}
      responses:
        "200":
          description: "`settled` is false if the reservation has been settled, has expired or was never issued"
          content: {application/json: {schema: {type: object, required: [settled], properties: {settled: {type: boolean}}}}}
        default: *checkError
  /v1/renew:
    post:
      operationId: renew
      summary: Restart the lifetime of a reservation and of its leases.
      requestBody:
        required: true
        content: {application/json: {schema: {type: object, required: [reservation], additionalProperties: false, properties: {reservation: {type: string}}}}}
      responses:
        "200":
          description: "`renewed` is false if the reservation has been settled, or if it or one of its leases has expired"
          content: {application/json: {schema: {type: object, required: [renewed], properties: {renewed: {type: boolean}}}}}
        default: *checkError

components:
  securitySchemes:
    bearer: {type: http, scheme: bearer, description: "A tenant's token or JWT, a run's token, or the operator's"}
  parameters:
    Tenant: {name: tenant, in: query, description: The tenant to query. Ignored unless the caller is the operator., schema: *text}
    User: {name: user, in: query, description: The user to query. Ignored if the caller has a user., schema: *text}
  responses:
    Rejected:
      description: >-
        401, no valid credential; 403, role or Origin not allowed; 408, body read timed out; 413, body too large;
        421, Host not allowed for an anonymous request; 422, malformed parameter or body; 429, rate or concurrency limit exceeded; 503, store failure.
      headers: *retry
      content: *error
  schemas:
    Error: {type: object, required: [detail], properties: {detail: *text}}
    Status: {type: object, required: [status], properties: {status: {type: string, enum: [ok, ready, degraded]}, detail: *text, reload: {type: string, description: Present if the last reload failed}}}
    Message: {type: object, description: JSON-RPC 2.0, required: [jsonrpc], properties: {jsonrpc: *text}, additionalProperties: true}
    ResourceMetadata:
      type: object
      required: [resource]
      properties: {resource: *text, resource_name: *text, bearer_methods_supported: &texts {type: array, items: *text}, authorization_servers: *texts}
    TraceID: {type: string, pattern: "^[0-9a-f]{32}$"}
    Labels: {type: array, items: {type: string, enum: [USER, AGENT, RETRIEVED_CONTENT, SYSTEM, PRIVATE]}}
    RunStatus: {type: string, enum: [running, completed, failed]}
    Run:
      type: object
      required: [run_id, trace_id, tenant, scenario, kind, key, status, error, labels, tainted_by, started_at, finished_at]
      properties:
        run_id: {$ref: "#/components/schemas/TraceID"}
        trace_id: {$ref: "#/components/schemas/TraceID"}
        tenant: *text
        user: {type: string, description: Absent unless app.user_claim named a user}
        scenario: {type: string, enum: [live-mcp, task]}
        kind: {type: string, enum: [standing, task, session, conversation]}
        client: {type: string, description: The coding agent of a conversation}
        workspace: {type: string, description: The directory in which a conversation began}
        key: &maybeText {type: string, nullable: true}
        status: {$ref: "#/components/schemas/RunStatus"}
        error: *maybeText
        labels: &labels {$ref: "#/components/schemas/Labels"}
        tainted_by: {type: integer, nullable: true, description: The id of the event that tainted the run}
        started_at: &time {type: string, format: date-time}
        finished_at: {type: string, format: date-time, nullable: true}
        token: {type: string, description: The bearer token for /mcp in this run. Only POST /runs returns it.}
    Event: {type: object, required: [event_id, span], properties: {event_id: *whole, span: {$ref: "#/components/schemas/Span"}}}
    Span:
      type: object
      required: [trace_id, span_id, parent_span_id, seq, timestamp, tenant, payload]
      properties: &span
        trace_id: {$ref: "#/components/schemas/TraceID"}
        span_id: {type: string, pattern: "^[0-9a-f]{16}$", description: The event's id in hex}
        parent_span_id: {type: string, nullable: true, description: The span of the decision that led to this event}
        seq: {type: integer, description: The event's sequence number within its run}
        timestamp: *time
        tenant: *text
        user: {type: string, description: Absent unless app.user_claim named a user}
        payload: {$ref: "#/components/schemas/Payload"}
    Alert:
      type: object
      required: [trace_id, span_id, parent_span_id, seq, timestamp, tenant, payload, event_id, alert_type, severity]
      properties:
        <<: *span
        event_id: *whole
        alert_type: {type: string, description: The payload's event_type}
        severity: {type: string, enum: [informational, low, medium, high]}
    Payload:
      oneOf:
        - $ref: "#/components/schemas/AuthorizationDecided"
        - $ref: "#/components/schemas/ToolBlocked"
        - $ref: "#/components/schemas/ToolExecuted"
        - $ref: "#/components/schemas/RunLabelled"
        - $ref: "#/components/schemas/ApprovalResolved"
        - $ref: "#/components/schemas/GrantCreated"
        - $ref: "#/components/schemas/PolicyChanged"
        - $ref: "#/components/schemas/PolicyDeleted"
        - $ref: "#/components/schemas/ConfigReloaded"
        - $ref: "#/components/schemas/CatalogueChanged"
        - $ref: "#/components/schemas/RunReset"
        - $ref: "#/components/schemas/LimitReset"
        - $ref: "#/components/schemas/TokenIssued"
        - $ref: "#/components/schemas/APIKeyChanged"
        - $ref: "#/components/schemas/ServerSignIn"
        - $ref: "#/components/schemas/LimitOverridden"
      discriminator: {propertyName: event_type}
    Summary:
      type: object
      nullable: true
      description: The redacted form of an argument or a result
      required: [type, length, fingerprint]
      properties: {type: {type: string, enum: ["null", boolean, number, string, array, object]}, length: *whole, fingerprint: *text}
    AuthorizationDecided:
      type: object
      required: [event_type, tool_name, arguments, decision, matched_rule_id, reason, policy_version, effective_provenance, is_tainted]
      properties:
        event_type: {type: string, enum: [AuthorizationDecided]}
        tool_name: *maybeText
        arguments: {type: object, additionalProperties: {$ref: "#/components/schemas/Summary"}}
        decision: {type: string, enum: [ALLOW, ASK, DENY]}
        matched_rule_id: *maybeText
        reason: *maybeText
        approval_id: *text
        grant_ids: {type: array, items: *text, description: The grants that allowed the call; at most 16 are listed}
        policy_version: *whole
        effective_provenance: *labels
        is_tainted: &flag {type: boolean}
        opens_approval: {type: boolean, description: Present on the decision that created the approval}
        observed_decision: {type: string, enum: [ASK], description: Present if observe mode allowed the call}
        argument_values: {type: object, additionalProperties: true, description: The arguments that the policy entry lists in audit_arguments}
        traceparent: {type: string, description: The W3C trace context of the decision's span. Present if tracing is on}
    ToolBlocked:
      type: object
      required: [event_type, tool_name, blocked_by, matched_rule_id, reason]
      properties:
        event_type: {type: string, enum: [ToolBlocked]}
        tool_name: *maybeText
        blocked_by: {type: string, enum: [authorization, approval, catalogue, rate_limit]}
        matched_rule_id: *maybeText
        reason: *maybeText
    ToolExecuted:
      type: object
      required: [event_type, tool_name, outcome, result_label, declassified_by, result, result_bytes, duration_ms]
      properties:
        event_type: {type: string, enum: [ToolExecuted]}
        tool_name: *maybeText
        outcome: {type: string, enum: [ok, error, timeout, withheld, cancelled, input_required]}
        result_label: *labels
        declassified_by: *maybeText
        result: {$ref: "#/components/schemas/Summary"}
        result_bytes: *whole
        duration_ms: {type: number}
    RunLabelled:
      type: object
      required: [event_type, tool_name, method, result_label]
      properties: {event_type: {type: string, enum: [RunLabelled]}, tool_name: *maybeText, method: *text, result_label: *labels}
    ApprovalResolved:
      type: object
      required: [event_type, approval_id, by, outcome]
      properties:
        event_type: {type: string, enum: [ApprovalResolved]}
        approval_id: {type: string, description: "The approval or, for the outcome revoked, the grant"}
        tool_name: *maybeText
        by: *text
        channel: &channel {type: string, enum: [terminal, token, api, console, client_form]}
        outcome: {type: string, description: "approved, denied, revoked, expired, cancelled if the run ended, or covered if a new grant made the approval unnecessary"}
        remembered: {type: integer, description: The number of values granted with scope always}
        scope: {$ref: "#/components/schemas/GrantScope"}
        width: *text
        grant_ids: &createdGrantIDs {type: array, items: *text, description: The grants that were created; at most 16 are listed}
        comment: {type: string, description: The approver's comment}
    GrantCreated:
      type: object
      required: [event_type, by, source, count, grant_ids]
      properties:
        event_type: {type: string, enum: [GrantCreated]}
        by: *text
        channel: *channel
        source: {type: string, enum: [prompt, intent]}
        count: {type: integer, description: The number of grants created}
        grant_ids: *createdGrantIDs
    PolicyChanged:
      type: object
      required: [event_type, by, previous_version, policy_version, sha256]
      properties: {event_type: {type: string, enum: [PolicyChanged]}, by: *text, channel: *channel, previous_version: *whole, policy_version: *whole, sha256: *text}
    PolicyDeleted:
      type: object
      required: [event_type, by, previous_version]
      properties: {event_type: {type: string, enum: [PolicyDeleted]}, by: *text, channel: *channel, previous_version: *whole}
    ConfigReloaded:
      type: object
      required: [event_type, trigger, outcome]
      properties:
        event_type: {type: string, enum: [ConfigReloaded]}
        trigger: {type: string, enum: [signal, file]}
        outcome: {type: string, enum: [applied, restart_required, failed]}
        changed_keys: {type: array, items: *text}
        restart_keys: {type: array, items: *text}
        policy_files:
          type: array
          items: {type: object, required: [path, policy_version, sha256], properties: {path: *text, policy_version: *whole, sha256: *text}}
    CatalogueChanged:
      type: object
      required: [event_type, by, server, outcome]
      properties:
        {event_type: {type: string, enum: [CatalogueChanged]}, by: *text, channel: *channel, server: *maybeText, kind: *text, tool_name: *maybeText, outcome: *text, fingerprint: *text}
    RunReset:
      type: object
      required: [event_type, by, effective_provenance]
      properties: {event_type: {type: string, enum: [RunReset]}, by: *text, channel: *channel, effective_provenance: *labels, next_run_id: *text}
    LimitReset:
      type: object
      required: [event_type, by, endpoint_id, subject, subject_tenant]
      properties:
        event_type: {type: string, enum: [LimitReset]}
        by: *text
        channel: *channel
        endpoint_id: *text
        subject: {type: string, enum: [tenant, address, cookie]}
        subject_tenant: *maybeText
    TokenIssued:
      type: object
      required: [event_type, by, channel, kind, subject_tenant]
      properties:
        event_type: {type: string, enum: [TokenIssued]}
        by: *text
        channel: *channel
        kind: {type: string, enum: [agent, admin, jwt]}
        subject_tenant: *maybeText
    APIKeyChanged:
      type: object
      required: [event_type, by, channel, outcome, key_id, subject_tenant, plan]
      properties:
        event_type: {type: string, enum: [APIKeyChanged]}
        by: *text
        channel: *channel
        outcome: {type: string, enum: [created, revoked]}
        key_id: *text
        subject_tenant: *text
        plan: *maybeText
    ServerSignIn:
      type: object
      required: [event_type, by, outcome, server]
      properties:
        event_type: {type: string, enum: [ServerSignIn]}
        by: *text
        channel: *channel
        outcome: {type: string, enum: [signed_in, signed_out, revoked, expired, rejected]}
        server: *text
        issuer: *text
        scopes: *text
    LimitOverridden:
      type: object
      required: [event_type, by, channel, outcome, endpoint_id, subject_tenant, limits]
      properties:
        event_type: {type: string, enum: [LimitOverridden]}
        by: *text
        channel: *channel
        outcome: {type: string, enum: [set, deleted]}
        endpoint_id: *text
        subject_tenant: *text
        limits: *maybeText
    APIKey:
      type: object
      required: [id, tenant, plan, name, created_at]
      properties:
        id: *text
        key: {type: string, description: Present only in the response that creates the key}
        tenant: *text
        plan: {type: string}
        name: {type: string}
        created_at: {type: string, format: date-time}
        expires_at: {type: string, format: date-time}
        revoked_at: {type: string, format: date-time}
    OverrideLimits:
      type: object
      description: The limit keys of the policy's algorithm, or one of unlimited and blocked
      additionalProperties: false
      properties:
        rate: {type: string}
        burst: {type: integer}
        capacity_micro: {type: integer}
        refill_rate_micro_per_sec: {type: integer}
        limit: {type: integer}
        window: {type: string}
        window_size_micro: {type: integer}
        period: {type: string}
        time_zone: {type: string}
        lease_seconds: {type: integer}
        unlimited: {type: boolean}
        blocked: {type: boolean}
    Override:
      type: object
      required: [endpoint_id, tenant, limits, updated_at, active]
      properties:
        endpoint_id: *text
        tenant: *text
        limits: {$ref: "#/components/schemas/OverrideLimits"}
        updated_at: {type: string, format: date-time}
        active: {type: boolean}
        problem: {type: string, description: Why the override is not active}
    Approval:
      type: object
      required: [id, tenant, run_id, status, created_at, expires_at, tool_name, arguments, reason]
      properties:
        id: *text
        tenant: *text
        user: {type: string, description: Absent unless app.user_claim named a user}
        run_id: {$ref: "#/components/schemas/TraceID"}
        status: {type: string, enum: [open, approved, denied]}
        agent_waiting: {type: boolean, description: "True in the response to a resolution if a call was waiting for it. Otherwise absent, and the agent must retry"}
        client: {type: string, description: "In a list, the coding agent of a conversation's run"}
        workspace: {type: string, description: "In a list, the directory of a conversation's run"}
        created_at: *time
        expires_at: *time
        tool_name: *text
        arguments: {type: object, nullable: true, additionalProperties: true, description: As the agent sent them}
        reason: *text
        unvouched: {type: array, items: {type: object, properties: {argument: *text, kind: *text, value: *text}}}
        targets: {type: array, description: The destinations that remember would trust, items: {type: object, properties: {kind: *text, value: *text}}}
        empty_vouches: *texts
        tainted_by: {type: object, nullable: true, properties: {event_id: *whole, tool_name: *text, timestamp: *time}}
        remedy: {type: string, description: A hint on how to let such calls run without approval}
        grant_options:
          type: array
          description: The widths that scope run or always can have, narrowest first. Empty if the call can only be approved once.
          items:
            type: object
            required: [width, description, covers]
            properties:
              width: {type: string, enum: [values, directory, host, domain, tool]}
              description: {type: string, description: What the option covers}
              covers: {type: array, items: {type: object, required: [width, kind, value], properties: {width: *text, kind: *text, value: *text, server: *text}}}
        only_approver: {type: string, enum: [operator, client, requester], description: Which of the operator and the client may resolve it; requester if neither may}
        allows_requester: {type: boolean, description: Its user may resolve it in the console}
        can_approve: {type: boolean, description: The caller may approve it. Present only in a list}
        can_deny: {type: boolean, description: The caller may deny it. Present only in a list}
        resolved_by: {type: string, description: Present once it is resolved}
        comment: {type: string}
    GrantScope: {type: string, enum: [once, run, always], description: "One call, until the run ends, or in all runs of the tenant or user"}
    Grant:
      type: object
      required: [id, tenant, source, granted_by, scope, width, kind, value, description, remaining_uses, created_at]
      properties:
        id: *text
        tenant: *text
        user: {type: string, description: Absent unless app.user_claim named a user}
        run_id: {type: string, description: Absent for scope always}
        source: {type: string, enum: [prompt, intent, approval]}
        granted_by: *text
        scope: {$ref: "#/components/schemas/GrantScope"}
        width: {type: string, enum: [values, directory, host, domain, tool, call, action, prompt]}
        kind: {type: string, description: "A destination kind, tool or prompt"}
        value: {type: string, description: "The destination, directory, host, mail domain or tool; for a prompt, its token count"}
        server: {type: string, description: The tool server that a grant of width tool is limited to}
        description: {type: string, description: One line that says what the grant covers}
        arguments: {type: object, additionalProperties: true, description: The argument patterns of a declared action}
        remaining_uses: {type: integer, nullable: true, description: Null if there is no limit}
        created_at: *time
    Downstream:
      type: object
      required: [servers, tools, findings]
      properties:
        servers:
          type: array
          items:
            type: object
            required: [name, transport, up]
            properties:
              name: *text
              transport: {type: string, enum: [http, stdio]}
              prefix: *text
              shared: *flag
              up: *flag
              era: {type: string, enum: [legacy, modern]}
              protocol_version: *text
              last_error: *text
              checked_at: {type: string, format: date-time, description: "The time of the latest health check, failure or recovery"}
              restarts: *whole
              sign_in_required: {type: boolean, description: The server cannot be listed until the tenant default signs in to it}
        tools:
          type: array
          items:
            type: object
            required: [name, server]
            properties:
              name: *text
              server: *text
              withheld: {type: string, description: The reason that the tool is withheld}
              effect: {type: string, enum: [read, write, commit]}
              trusted_output: *flag
              rate_limit: *text
              always_denied: *flag
              asks_once_tainted: *flag
        findings:
          type: array
          items: {type: object, properties: {server: *text, kind: *kind, name: *text, reason: *text, fingerprint: *text, rules: *texts}}
    Pending:
      type: object
      required: [server, kind, name, reason, fingerprint, findings, diff]
      properties:
        server: *text
        kind: *kind
        name: *text
        reason: {type: string, enum: [flagged, added, changed]}
        fingerprint: *text
        findings: {type: array, items: {type: object, properties: {rule: *text, path: *text, excerpt: *text}}}
        diff: *text
    Limits:
      type: object
      properties:
        max_body_bytes: *whole
        rate_limit_per_minute: {type: integer, description: 0 means unlimited}
        max_active_runs: *whole
        max_retained_runs: *whole
        max_sse_subscribers: *whole
        max_result_bytes: *whole
        downstream_timeout_seconds: *whole
    ObserveReport:
      type: object
      description: Each list has at most 1,000 rows, in descending order of calls
      required: [calls, tools, destinations, users, suggestions, policy_text, warning, truncated]
      properties:
        calls: *whole
        tools: {type: array, items: {type: object, properties: {tool_name: *text, rule_id: *text, calls: *whole}}}
        destinations: &destinationCounts {type: array, items: {type: object, properties: {kind: *text, value: *text, calls: *whole}}}
        users: {type: array, items: {type: object, properties: {tenant: *text, user: *text, calls: *whole}}}
        suggestions: *destinationCounts
        policy_text: {type: string, description: The suggestions as the known key of a YAML policy}
        warning: {type: string, description: Text to show with the suggestions}
        truncated: {type: boolean, description: "A list omits its least frequent rows, and its counts are lower bounds"}
    Capabilities:
      type: object
      required: [version, stores, limits]
      properties:
        version: *text
        protocol_versions: *texts
        stores: {type: object, properties: {record: *text, counters: *text}}
        run_scope: {type: string, enum: [credential, task, session]}
        limits: {$ref: "#/components/schemas/Limits"}
        max_sessions: *whole
        observe_mode: {type: boolean, description: "The tenant's policy has mode observe; without a tenant, any policy has"}
        max_events_page: *whole
        retention_days: *whole
