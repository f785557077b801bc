-- Times are microseconds since 1970. Writers take turns, so numbers that must be
-- consecutive are computed rather than drawn from a sequence.
--
-- This is SQLite's dialect; postgresTypes translates it.

CREATE TABLE sentinel_format (format BIGINT NOT NULL);
INSERT INTO sentinel_format VALUES (0);

-- One row: the ends of the hash chain, and what else is true of the whole store.
CREATE TABLE state (
  id              INTEGER PRIMARY KEY CHECK (id = 1),
  key_check       BLOB   NOT NULL,
  checkpoint_id   BIGINT NOT NULL,
  checkpoint_hash BLOB   NOT NULL,
  head_id         BIGINT NOT NULL,
  head_hash       BLOB   NOT NULL,
  seal            BLOB   NOT NULL,
  runs_started    BIGINT NOT NULL DEFAULT 0,
  runs_ended      BIGINT NOT NULL DEFAULT 0,
  -- Rises with each change to pins or policies.
  settings_version BIGINT NOT NULL DEFAULT 0,
  probes          BIGINT NOT NULL DEFAULT 0,
  watched_until   BIGINT NOT NULL DEFAULT 0
);

CREATE TABLE events (
  id      INTEGER PRIMARY KEY,
  tenant  TEXT   NOT NULL,
  run_id  TEXT   NOT NULL,
  seq     BIGINT NOT NULL,
  parent  BIGINT NOT NULL,
  at      BIGINT NOT NULL,
  payload TEXT   NOT NULL,
  hash    BLOB   NOT NULL
);
CREATE INDEX events_of_tenant ON events (tenant, id);
CREATE INDEX events_of_run ON events (run_id, id);

-- On SQLite, the newest events wait here until enough have gathered to index at once.
CREATE TABLE recent_events (
  id      INTEGER PRIMARY KEY,
  tenant  TEXT   NOT NULL,
  run_id  TEXT   NOT NULL,
  seq     BIGINT NOT NULL,
  parent  BIGINT NOT NULL,
  at      BIGINT NOT NULL,
  payload TEXT   NOT NULL,
  hash    BLOB   NOT NULL
);
CREATE VIEW all_events AS SELECT * FROM events UNION ALL SELECT * FROM recent_events;

CREATE TABLE runs (
  number      INTEGER PRIMARY KEY,
  id          TEXT   NOT NULL UNIQUE,
  tenant      TEXT   NOT NULL,
  kind        TEXT   NOT NULL,
  key         TEXT   NOT NULL,
  status      TEXT   NOT NULL,
  error       TEXT   NOT NULL DEFAULT '',
  labels      BIGINT NOT NULL,
  tainted_by  BIGINT NOT NULL,
  -- The runs of a conversation share the set that has the number of its first.
  value_set   BIGINT NOT NULL,
  -- seq and used_at leave out the run's recent_events.
  seq         BIGINT NOT NULL DEFAULT 0,
  started_at  BIGINT NOT NULL,
  used_at     BIGINT NOT NULL,
  finished_at BIGINT NOT NULL DEFAULT 0,
  -- Its place in the order of ending; the largest integer while it runs.
  end_number  BIGINT NOT NULL DEFAULT 9223372036854775807
);
CREATE INDEX runs_by_key ON runs (tenant, kind, key, number);
CREATE INDEX runs_by_labels ON runs (tenant, kind, key, labels, number);
CREATE INDEX runs_by_end ON runs (end_number, kind, tenant, key);

-- The sets of vouched values that are not empty. A set only grows.
CREATE TABLE value_sets (
  number   INTEGER PRIMARY KEY,
  size     BIGINT NOT NULL,
  -- 1 once its run has been removed. It stays while it has heirs.
  orphaned BIGINT NOT NULL DEFAULT 0
);
CREATE INDEX orphaned_sets ON value_sets (number) WHERE orphaned = 1;

CREATE TABLE vouched (
  value_set BIGINT NOT NULL,
  hash      BLOB   NOT NULL,
  -- The size of the set before this value, and those that came with it, were added.
  place     BIGINT NOT NULL,
  PRIMARY KEY (value_set, hash)
) WITHOUT ROWID;

-- A set also holds what each of its sources did at the given size.
CREATE TABLE inherited (
  heir   BIGINT NOT NULL,
  source BIGINT NOT NULL,
  size   BIGINT NOT NULL,
  PRIMARY KEY (heir, source)
) WITHOUT ROWID;
CREATE INDEX heirs ON inherited (source);

CREATE TABLE empty_vouches (
  run  BIGINT NOT NULL,
  path TEXT   NOT NULL,
  PRIMARY KEY (run, path)
) WITHOUT ROWID;

CREATE TABLE remembered (
  id         TEXT   NOT NULL PRIMARY KEY,
  tenant     TEXT   NOT NULL,
  hash       BLOB   NOT NULL,
  created_at BIGINT NOT NULL,
  sealed     BLOB   NOT NULL,
  UNIQUE (tenant, hash)
);

CREATE TABLE approvals (
  id         TEXT   NOT NULL PRIMARY KEY,
  tenant     TEXT   NOT NULL,
  run_id     TEXT   NOT NULL,
  digest     BLOB   NOT NULL,
  answer     TEXT   NOT NULL,
  created_at BIGINT NOT NULL,
  expires_at BIGINT NOT NULL,
  sealed     BLOB   NOT NULL,
  UNIQUE (run_id, digest)
);
CREATE INDEX approvals_of_tenant ON approvals (tenant);

-- The states that clients have handed back, so that none is honoured twice.
CREATE TABLE spent_tickets (
  id         TEXT   NOT NULL PRIMARY KEY,
  expires_at BIGINT NOT NULL
);
CREATE INDEX spent_tickets_by_expiry ON spent_tickets (expires_at);

CREATE TABLE policies (
  tenant  TEXT   NOT NULL PRIMARY KEY,
  version BIGINT NOT NULL,
  text    BLOB   NOT NULL
);

-- Definitions as canonical JSON: the one that is trusted, and one that awaits approval.
CREATE TABLE pins (
  server   TEXT NOT NULL,
  id       BLOB NOT NULL,
  kind     TEXT NOT NULL,
  name     BLOB NOT NULL,
  pinned   TEXT NOT NULL,
  offered  TEXT NOT NULL,
  PRIMARY KEY (server, id)
);

CREATE TABLE sessions (
  id      TEXT   NOT NULL PRIMARY KEY,
  tenant  TEXT   NOT NULL,
  owner   TEXT   NOT NULL,
  used_at BIGINT NOT NULL,
  sealed  BLOB   NOT NULL
);
CREATE INDEX sessions_of_owner ON sessions (owner);
CREATE INDEX sessions_of_tenant ON sessions (tenant);
CREATE INDEX sessions_by_use ON sessions (used_at);

CREATE TABLE subscribers (
  id         TEXT   NOT NULL PRIMARY KEY,
  tenant     TEXT   NOT NULL,
  expires_at BIGINT NOT NULL
);

-- Browsers that are signed in to the console.
CREATE TABLE sign_ins (
  id         BLOB   NOT NULL PRIMARY KEY,
  tenant     TEXT   NOT NULL,
  expires_at BIGINT NOT NULL,
  sealed     BLOB   NOT NULL
);
CREATE INDEX sign_ins_of_tenant ON sign_ins (tenant, expires_at);
CREATE INDEX sign_ins_by_expiry ON sign_ins (expires_at);
