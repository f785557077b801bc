-- Format 2 in SQLite's dialect. postgres/002_upgrade.sql defines the same tables, columns and indexes.

-- A format-1 process checks the format only at startup, but reads this column in every write
-- transaction. The rename makes its writes fail, so that it denies calls and reports not ready.
ALTER TABLE state RENAME COLUMN seal TO bounds_mac;

-- PostgreSQL's timeline id at the last event, or 0. A change means that a standby was promoted.
ALTER TABLE state ADD COLUMN timeline BIGINT NOT NULL DEFAULT 0;

-- The concatenated hashes of an approved call's targets. NULL until it is answered, or if format 1 answered it.
ALTER TABLE approvals ADD COLUMN target_hashes BLOB;

-- A keyed hash of the admin token in hex, with which commands authenticate. Empty until a process registers one.
ALTER TABLE state ADD COLUMN admin_token_hash TEXT NOT NULL DEFAULT '';

-- The space-separated fingerprints of earlier pinned definitions, which stay trusted.
ALTER TABLE pins ADD COLUMN superseded TEXT NOT NULL DEFAULT '';

-- Who resolved the approval. Empty until it is resolved, or if format 1 resolved it.
ALTER TABLE approvals ADD COLUMN resolved_by TEXT NOT NULL DEFAULT '';

-- The authorization server that each OAuth client first discovered. Both values are keyed hashes.
CREATE TABLE oauth_issuers (
  client_hash BLOB NOT NULL PRIMARY KEY,
  issuer_hash BLOB NOT NULL
);

-- What prompts, declared intents and approvers allow a tainted run to do.
CREATE TABLE grants (
  id             TEXT NOT NULL PRIMARY KEY,
  tenant         TEXT NOT NULL,
  -- Empty for a grant that applies in all of the tenant's runs.
  run_id         TEXT NOT NULL,
  width          TEXT NOT NULL,
  -- A keyed hash of what it covers.
  hash           BLOB NOT NULL,
  granted_by     TEXT NOT NULL,
  -- -1 if there is no limit.
  remaining_uses BIGINT NOT NULL,
  created_at     BIGINT NOT NULL,
  sealed         BLOB NOT NULL,
  -- The sorted keyed hashes of a prompt's tokens, concatenated. Empty for other grants.
  token_hashes   BLOB NOT NULL
);
CREATE INDEX grants_by_hash ON grants (tenant, run_id, hash);

INSERT INTO grants (id, tenant, run_id, width, hash, granted_by, remaining_uses, created_at, sealed, token_hashes)
  SELECT id, tenant, '', 'values', hash, 'operator', -1, created_at, sealed, x'' FROM remembered;
DROP TABLE remembered;

-- The coding agent and the directory of a conversation's run. Both are empty for other runs.
ALTER TABLE runs ADD COLUMN client TEXT NOT NULL DEFAULT '';
ALTER TABLE runs ADD COLUMN workspace TEXT NOT NULL DEFAULT '';
-- The number of the run's detached decisions that are unreported, and whose results may taint it.
ALTER TABLE runs ADD COLUMN pending_results BIGINT NOT NULL DEFAULT 0;

-- Coding agents' conversations. id is a keyed hash of the tenant, the client and its conversation id.
CREATE TABLE conversations (
  id      TEXT NOT NULL PRIMARY KEY,
  -- The value of runs.key. A fork or subagent has its parent's.
  run_key TEXT NOT NULL,
  sealed  BLOB NOT NULL
);
CREATE INDEX conversations_by_run_key ON conversations (run_key);

-- Decisions whose results any process may report.
CREATE TABLE detached_decisions (
  id          TEXT NOT NULL PRIMARY KEY,
  run_id      TEXT NOT NULL,
  -- The sequence number of the decision's event in its run.
  seq         BIGINT NOT NULL,
  event_id    BIGINT NOT NULL,
  -- A keyed hash of the client's call id.
  call_hash   BLOB NOT NULL,
  -- 1 if the decision counts in runs.pending_results until it is reported.
  is_pending  BIGINT NOT NULL,
  -- A keyed hash of the result. Empty until it is reported.
  result_hash BLOB NOT NULL,
  expires_at  BIGINT NOT NULL,
  sealed      BLOB NOT NULL
);
CREATE INDEX detached_decisions_of_run ON detached_decisions (run_id, seq);
CREATE INDEX detached_decisions_by_call ON detached_decisions (call_hash, seq);
CREATE INDEX detached_decisions_by_expiry ON detached_decisions (expires_at);

-- The calls that a hook has left to `sentinel stdio`. id is a keyed hash of the tenant and the call id.
CREATE TABLE delegated_calls (
  id         TEXT NOT NULL PRIMARY KEY,
  run_id     TEXT NOT NULL,
  expires_at BIGINT NOT NULL
);
CREATE INDEX delegated_calls_by_expiry ON delegated_calls (expires_at);

-- Incremented by each change of api_keys or limit_overrides. Their version columns hold its value at
-- the row's last change, so that a process reads only the rows that changed.
ALTER TABLE state ADD COLUMN limiter_version BIGINT NOT NULL DEFAULT 0;

CREATE TABLE api_keys (
  id         TEXT NOT NULL PRIMARY KEY,
  -- The version at creation, which orders the listing.
  number     BIGINT NOT NULL,
  version    BIGINT NOT NULL,
  -- The SHA-256 of the key.
  hash       BLOB NOT NULL,
  tenant     TEXT NOT NULL,
  plan       TEXT NOT NULL,
  name       TEXT NOT NULL,
  created_at BIGINT NOT NULL,
  -- 0 if the key does not expire.
  expires_at BIGINT NOT NULL,
  -- 0 until the key is revoked.
  revoked_at BIGINT NOT NULL
);
CREATE INDEX api_keys_by_number ON api_keys (number);
CREATE INDEX api_keys_by_tenant ON api_keys (tenant, number);
CREATE INDEX api_keys_by_hash ON api_keys (hash);
CREATE INDEX api_keys_by_version ON api_keys (version);

-- The operator's limits for one tenant under one rate limit policy.
CREATE TABLE limit_overrides (
  endpoint_id TEXT NOT NULL,
  tenant      TEXT NOT NULL,
  version     BIGINT NOT NULL,
  -- The policy's algorithm when the override was set.
  algorithm   TEXT NOT NULL,
  -- A JSON object. Empty once the override is deleted.
  limits      TEXT NOT NULL,
  updated_at  BIGINT NOT NULL,
  PRIMARY KEY (endpoint_id, tenant)
);
CREATE INDEX limit_overrides_of_tenant ON limit_overrides (tenant, endpoint_id);
CREATE INDEX limit_overrides_by_version ON limit_overrides (version);

-- Committed events that have no id yet. It stays empty on SQLite. A negative parent is -1 - the parent's seq.
CREATE TABLE pending_events (
  epoch   BIGINT NOT NULL,
  tenant  TEXT NOT NULL,
  run_id  TEXT NOT NULL,
  seq     BIGINT NOT NULL,
  parent  BIGINT NOT NULL,
  at      BIGINT NOT NULL,
  payload TEXT NOT NULL,
  hash    BLOB NOT NULL,
  PRIMARY KEY (epoch, run_id, seq)
);
ALTER TABLE state ADD COLUMN pending_epoch BIGINT NOT NULL DEFAULT 0;

-- The user to whom a row belongs. Empty for the tenant's own account, and in every row of format 1.
ALTER TABLE runs ADD COLUMN user_name TEXT NOT NULL DEFAULT '';
ALTER TABLE approvals ADD COLUMN user_name TEXT NOT NULL DEFAULT '';
ALTER TABLE grants ADD COLUMN user_name TEXT NOT NULL DEFAULT '';
ALTER TABLE sessions ADD COLUMN user_name TEXT NOT NULL DEFAULT '';
ALTER TABLE subscribers ADD COLUMN user_name TEXT NOT NULL DEFAULT '';
ALTER TABLE sign_ins ADD COLUMN user_name TEXT NOT NULL DEFAULT '';
ALTER TABLE events ADD COLUMN user_name TEXT NOT NULL DEFAULT '';
ALTER TABLE recent_events ADD COLUMN user_name TEXT NOT NULL DEFAULT '';
ALTER TABLE pending_events ADD COLUMN user_name TEXT NOT NULL DEFAULT '';
DROP VIEW all_events;
CREATE VIEW all_events AS SELECT * FROM events UNION ALL SELECT * FROM recent_events;
CREATE INDEX events_of_user ON events (user_name, id) WHERE user_name <> '';
DROP INDEX runs_by_key;
CREATE INDEX runs_by_key ON runs (tenant, user_name, kind, key, number);
DROP INDEX runs_by_labels;
CREATE INDEX runs_by_labels ON runs (tenant, user_name, kind, key, labels, number);
DROP INDEX runs_by_end;
CREATE INDEX runs_by_end ON runs (end_number, kind, tenant, user_name, key);
DROP INDEX sessions_of_tenant;
CREATE INDEX sessions_of_tenant ON sessions (tenant, user_name);

-- The encrypted groups and claims of the caller that opened an active task run. NULL if it had no JWT.
ALTER TABLE runs ADD COLUMN opener BLOB;

-- How far each notification receiver has read the audit log. id is a keyed hash of its URL and format.
CREATE TABLE notification_cursors (
  id         TEXT NOT NULL PRIMARY KEY,
  event_id   BIGINT NOT NULL,
  -- The process that may deliver to the receiver until expires_at.
  holder     TEXT NOT NULL,
  expires_at BIGINT NOT NULL
);

-- The calls that observe mode allowed, with their destinations. run_id and seq identify the decision.
CREATE TABLE observations (
  at        BIGINT NOT NULL,
  run_id    TEXT NOT NULL,
  seq       BIGINT NOT NULL,
  tenant    TEXT NOT NULL,
  user_name TEXT NOT NULL,
  sealed    BLOB NOT NULL,
  PRIMARY KEY (at, run_id, seq)
);
CREATE INDEX observations_of_tenant ON observations (tenant, at, run_id, seq);

-- The counts of the observations in [start_at, end_at). tenant is empty for those of all tenants.
CREATE TABLE observation_summaries (
  tenant   TEXT NOT NULL,
  level    BIGINT NOT NULL,
  start_at BIGINT NOT NULL,
  end_at   BIGINT NOT NULL,
  sealed   BLOB NOT NULL,
  PRIMARY KEY (tenant, level, end_at)
);
CREATE INDEX observation_summaries_by_start ON observation_summaries (tenant, start_at, end_at DESC);
CREATE INDEX observation_summaries_by_end ON observation_summaries (end_at);

-- Each account's sign-in to a tool server. sealed contains the tokens.
CREATE TABLE oauth_grants (
  id               TEXT NOT NULL PRIMARY KEY,
  -- A keyed hash of the server's name and URL.
  server_hash      BLOB NOT NULL,
  tenant           TEXT NOT NULL,
  user_name        TEXT NOT NULL,
  -- Incremented by each refresh.
  version          BIGINT NOT NULL,
  signed_in_at     BIGINT NOT NULL,
  -- The space-separated scopes that the server has demanded since the sign-in.
  required_scopes  TEXT NOT NULL,
  -- Until this time, one process has the exclusive right to refresh the tokens.
  lease_expires_at BIGINT NOT NULL,
  sealed           BLOB NOT NULL
);
CREATE UNIQUE INDEX oauth_grants_by_owner ON oauth_grants (server_hash, tenant, user_name);

-- Sign-ins to tool servers that await their authorization response.
CREATE TABLE oauth_flows (
  -- A keyed hash of the state parameter.
  state_hash  BLOB NOT NULL PRIMARY KEY,
  server_hash BLOB NOT NULL,
  tenant      TEXT NOT NULL,
  user_name   TEXT NOT NULL,
  expires_at  BIGINT NOT NULL,
  sealed      BLOB NOT NULL
);

-- The users who are online in the console, where they resolve their own approvals.
CREATE TABLE requester_heartbeats (
  tenant        TEXT NOT NULL,
  user_name     TEXT NOT NULL,
  watched_until BIGINT NOT NULL,
  PRIMARY KEY (tenant, user_name)
);

-- A keyed hash of the settings that verify operators' JWTs. Empty if there are none.
ALTER TABLE state ADD COLUMN operator_settings_hash TEXT NOT NULL DEFAULT '';

-- The calls that are blocked on an approval, so that every process can tell approvers whether an agent waits.
CREATE TABLE approval_waits (
  id          TEXT NOT NULL PRIMARY KEY,
  approval_id TEXT NOT NULL,
  -- When the call times out.
  deadline    BIGINT NOT NULL,
  -- The end of a lease that the call renews.
  expires_at  BIGINT NOT NULL
);

-- 1 if a reset ended the run.
ALTER TABLE runs ADD COLUMN was_reset BIGINT NOT NULL DEFAULT 0;
UPDATE runs SET was_reset = 1 WHERE id IN (SELECT run_id FROM all_events WHERE payload LIKE '{"event_type":"RunReset"%');

-- The orders of the console's lists. The conditions keep the queries of a call from choosing these indexes.
CREATE INDEX runs_by_recency ON runs (end_number, number) WHERE started_at > 0;
CREATE INDEX runs_of_tenant ON runs (tenant, end_number, number) WHERE started_at > 0;
CREATE INDEX runs_of_user ON runs (user_name, tenant, end_number, number) WHERE user_name <> '';
CREATE INDEX failed_runs ON runs (end_number, number) WHERE status = 'failed';
CREATE INDEX reset_runs ON runs (end_number, number) WHERE was_reset = 1;
CREATE INDEX tainted_runs ON runs (end_number, number) WHERE (labels & 4) <> 0;
CREATE INDEX permanent_grants ON grants (created_at, id) WHERE remaining_uses <> 0 AND run_id = '';
CREATE INDEX grants_by_recency ON grants (created_at, id) WHERE remaining_uses <> 0;
CREATE INDEX grants_of_tenant ON grants (tenant, created_at, id) WHERE remaining_uses <> 0;
CREATE INDEX grants_of_user ON grants (user_name, tenant, created_at, id) WHERE remaining_uses <> 0 AND user_name <> '';
