-- What only PostgreSQL needs, after the common schema.

-- A row is one epoch of a node. It is deleted when the node leaves or its lease runs out.
CREATE TABLE nodes (
    epoch      BIGINT      GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    expires_at TIMESTAMPTZ NOT NULL,
    leaving    BOOLEAN     NOT NULL DEFAULT false,
    -- Webhooks that it still has attempts under way for, in slots that it has given up.
    holdovers  BIGINT[]    NOT NULL DEFAULT '{}'
);

CREATE TABLE slots (
    slot  BIGINT PRIMARY KEY,
    owner BIGINT REFERENCES nodes ON DELETE SET NULL
);
INSERT INTO slots (slot) SELECT generate_series(0, 250);

-- Compressing large payloads would happen under the write lock.
ALTER TABLE events ALTER data SET STORAGE EXTERNAL;
-- Each finished delivery leaves dead entries in the queue's indexes, however large the table is.
ALTER TABLE deliveries SET (autovacuum_vacuum_scale_factor = 0.02, vacuum_index_cleanup = on);
