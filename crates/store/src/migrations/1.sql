-- Times are milliseconds since the Unix epoch. Every `seq` is handed out from `head`, so within a
-- table sequence order is commit order.
--
-- An index led by space or webhook would dirty a page for each row written. History indexes are
-- therefore led by a slice of 1,024 rows (`seq >> 10`), which keeps writes at the index's end.

CREATE TABLE head (
    format        INTEGER NOT NULL,
    -- A known text, sealed with the encryption key, so that a wrong key stops the start.
    key_check     BLOB    NOT NULL,
    -- Rises with each change to a space, webhook, key or event type. New ones take it as `seq`.
    version       INTEGER NOT NULL DEFAULT 0,
    last_event    INTEGER NOT NULL DEFAULT 0,
    last_delivery INTEGER NOT NULL DEFAULT 0,
    last_attempt  INTEGER NOT NULL DEFAULT 0,
    -- For replay requests, bulk jobs, mails and audit entries.
    last_other    INTEGER NOT NULL DEFAULT 0,
    -- The last attempt that the summaries include.
    summarised    INTEGER NOT NULL DEFAULT 0
);

CREATE TABLE spaces (
    seq      INTEGER PRIMARY KEY,
    version  INTEGER NOT NULL,
    id       TEXT    NOT NULL,
    -- The newest of its events that retention has removed, and how many steps have removed any.
    purged   INTEGER NOT NULL DEFAULT 0,
    purges   INTEGER NOT NULL DEFAULT 0,
    -- Set from its deletion until all its data is gone.
    clearing INTEGER,
    document BLOB
);
CREATE INDEX spaces_clearing ON spaces (seq) WHERE clearing IS NOT NULL;
CREATE INDEX spaces_by_version ON spaces (version);

-- A deleted webhook keeps its row, without a document, so that its log stays readable.
CREATE TABLE webhooks (
    seq      INTEGER PRIMARY KEY,
    version  INTEGER NOT NULL,
    id       TEXT    NOT NULL,
    space    INTEGER NOT NULL,
    -- Why its open deliveries are being ended, while some remain.
    closing  TEXT,
    health   BLOB    NOT NULL,
    -- Sealed with the encryption key.
    document BLOB
);
CREATE INDEX webhooks_by_version ON webhooks (version);
CREATE INDEX webhooks_by_id ON webhooks (id);
CREATE INDEX webhooks_by_space ON webhooks (space);
CREATE INDEX webhooks_closing ON webhooks (seq) WHERE closing IS NOT NULL;

CREATE TABLE api_keys (
    seq        INTEGER PRIMARY KEY,
    version    INTEGER NOT NULL,
    revoked    INTEGER NOT NULL,
    id         BLOB    NOT NULL,
    hash       BLOB    NOT NULL,
    role       TEXT    NOT NULL,
    space      INTEGER,
    name       TEXT,
    created_at INTEGER NOT NULL
);
CREATE INDEX api_keys_by_version ON api_keys (version);

-- A deleted one keeps its row, without a document, for other nodes to see.
CREATE TABLE event_types (
    seq      INTEGER PRIMARY KEY,
    version  INTEGER NOT NULL,
    document BLOB
);
CREATE INDEX event_types_by_version ON event_types (version);

CREATE TABLE events (
    seq         INTEGER PRIMARY KEY,
    id          BLOB    NOT NULL,
    given_id    TEXT,
    space       INTEGER NOT NULL,
    name        TEXT    NOT NULL,
    object_id   TEXT,
    object_type TEXT,
    api_version TEXT    NOT NULL,
    created_at  INTEGER NOT NULL,
    -- The head's version at the time. A webhook with a higher `seq` was created later.
    version     INTEGER NOT NULL,
    -- Zero once the data has been erased, here and in the deliveries.
    bytes       INTEGER NOT NULL,
    data        BLOB    NOT NULL
);
CREATE INDEX events_by_space ON events ((seq >> 10), space);
CREATE INDEX events_by_name ON events ((seq >> 10), lower(name), space);
CREATE INDEX events_by_object ON events ((seq >> 10), object_id, space) WHERE object_id IS NOT NULL;

-- Why an event got no delivery at a webhook that was subscribed to it.
CREATE TABLE skips (
    event   INTEGER NOT NULL,
    webhook INTEGER NOT NULL,
    reason  TEXT    NOT NULL,
    PRIMARY KEY (event, webhook)
);

-- Idempotency keys and callers' event ids. They stand apart because they may outlive the event.
CREATE TABLE event_keys (
    -- Twice the event's `seq`, plus one for an id.
    seq         INTEGER PRIMARY KEY,
    hash        INTEGER NOT NULL,
    space       INTEGER NOT NULL,
    text        TEXT    NOT NULL,
    fingerprint BLOB    NOT NULL,
    event_id    TEXT    NOT NULL,
    deliveries  INTEGER NOT NULL,
    created_at  INTEGER NOT NULL
);
CREATE INDEX event_keys_by_hash ON event_keys (hash);

CREATE TABLE deliveries (
    seq            INTEGER PRIMARY KEY,
    id             BLOB    NOT NULL,
    event          INTEGER NOT NULL,
    space          INTEGER NOT NULL,
    webhook        INTEGER NOT NULL,
    body           TEXT    NOT NULL,
    bytes          INTEGER NOT NULL,
    created_at     INTEGER NOT NULL,
    filter_error   TEXT,
    state          TEXT    NOT NULL,
    failure_reason TEXT,
    attempt_count  INTEGER NOT NULL,
    tries          INTEGER NOT NULL,
    generation     INTEGER NOT NULL,
    -- Set exactly while the delivery is open. The largest value waits for an earlier event.
    due_at         INTEGER,
    window_ends_at INTEGER NOT NULL,
    ended_at       INTEGER,
    error_label    TEXT,
    status_code    INTEGER,
    order_key      TEXT
);
CREATE INDEX deliveries_by_event ON deliveries (event);
CREATE INDEX deliveries_by_webhook ON deliveries ((seq >> 10), space, webhook);
CREATE INDEX deliveries_by_state ON deliveries ((seq >> 10), state, space, webhook)
    WHERE state <> 'success';
CREATE INDEX deliveries_by_label ON deliveries ((seq >> 10), error_label, space, webhook)
    WHERE error_label <> 'OK';
-- The queue. It holds open deliveries only, so it stays small whatever the history.
CREATE INDEX deliveries_due ON deliveries (webhook, due_at, seq) WHERE due_at IS NOT NULL;
CREATE INDEX deliveries_expiring ON deliveries (window_ends_at) WHERE due_at IS NOT NULL;
CREATE INDEX deliveries_in_order ON deliveries (webhook, order_key, seq)
    WHERE order_key IS NOT NULL AND due_at IS NOT NULL;

-- Bulk replays and recovers.
CREATE TABLE bulk_jobs (
    seq      INTEGER PRIMARY KEY,
    id       BLOB    NOT NULL,
    space    INTEGER NOT NULL,
    -- Retention spares the space's events up to this one while the job runs.
    last_event INTEGER NOT NULL,
    ended_at INTEGER,
    document BLOB    NOT NULL
);
CREATE UNIQUE INDEX bulk_jobs_by_id ON bulk_jobs (id);
CREATE INDEX bulk_jobs_by_space ON bulk_jobs (space, seq);
CREATE INDEX bulk_jobs_by_end ON bulk_jobs (ended_at);

-- Requests to replay one delivery. Each goes when its attempt is recorded.
CREATE TABLE replay_requests (
    seq      INTEGER PRIMARY KEY,
    webhook  INTEGER NOT NULL,
    delivery INTEGER NOT NULL
);
CREATE INDEX replay_requests_by_webhook ON replay_requests (webhook, seq);

CREATE TABLE attempts (
    seq              INTEGER PRIMARY KEY,
    id               BLOB    NOT NULL,
    -- A test has no delivery, and keeps its own payload.
    delivery         INTEGER,
    number           INTEGER NOT NULL,
    space            INTEGER NOT NULL,
    webhook          INTEGER NOT NULL,
    trigger          TEXT    NOT NULL,
    sent_at          INTEGER NOT NULL,
    duration_ms      INTEGER NOT NULL,
    error_label      TEXT    NOT NULL,
    status_code      INTEGER,
    url              TEXT    NOT NULL,
    request_headers  TEXT    NOT NULL,
    cause            TEXT,
    -- What a receiver has a hand in may hold NUL, so it is kept as bytes.
    response         BLOB,
    detail           BLOB,
    response_headers BLOB,
    timings          BLOB,
    test_payload     BLOB
);
CREATE INDEX attempts_by_delivery ON attempts (delivery);
CREATE INDEX attempts_by_webhook ON attempts ((seq >> 10), space, webhook);
CREATE INDEX attempts_by_label ON attempts ((seq >> 10), error_label, space, webhook)
    WHERE error_label <> 'OK';

-- The times that each full slice spans. This spares time filters an index of their own, and public
-- ids too, since each holds its row's time.
CREATE TABLE slices (
    history  TEXT    NOT NULL,
    slice    INTEGER NOT NULL,
    earliest INTEGER,
    latest   INTEGER,
    PRIMARY KEY (history, slice)
);

-- The spaces that have rows in each block of 64 slices, so that a quiet space's list skips the rest.
CREATE TABLE blocks (
    history TEXT    NOT NULL,
    block   INTEGER NOT NULL,
    space   INTEGER NOT NULL,
    PRIMARY KEY (history, block, space)
);

-- An hour's attempts at a webhook, in a space, or (scope 0) on the whole server. Led by the hour,
-- so that a roll-up writes to few pages.
CREATE TABLE summaries (
    hour    INTEGER NOT NULL,
    scope   INTEGER NOT NULL,
    summary BLOB    NOT NULL,
    PRIMARY KEY (hour, scope)
);

-- Alert e-mail that has not been sent yet.
CREATE TABLE mails (
    seq      INTEGER PRIMARY KEY,
    space    INTEGER NOT NULL,
    due_at   INTEGER NOT NULL,
    document BLOB    NOT NULL
);

CREATE TABLE audit (
    seq        INTEGER PRIMARY KEY,
    created_at INTEGER NOT NULL,
    space      TEXT,
    action     TEXT    NOT NULL,
    target     TEXT    NOT NULL,
    document   BLOB    NOT NULL
);
CREATE INDEX audit_by_time ON audit (created_at);
CREATE INDEX audit_by_space ON audit (space, seq);
CREATE INDEX audit_by_action ON audit (action, seq);
CREATE INDEX audit_by_target ON audit (target, seq);

-- Portal links, and dashboard sign-ins. Each lasts only as long as the key that it came from.
CREATE TABLE sessions (
    hash       BLOB    PRIMARY KEY,
    is_link    INTEGER NOT NULL,
    key_hash   BLOB    NOT NULL,
    role       TEXT    NOT NULL,
    space      INTEGER,
    actor      TEXT,
    expires_at INTEGER NOT NULL
);
CREATE INDEX sessions_by_space ON sessions (space);
CREATE INDEX sessions_by_expiry ON sessions (expires_at);
