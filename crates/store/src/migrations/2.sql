-- Also keeps out a node of format 1, which checks the format only as it starts.
ALTER TABLE head RENAME COLUMN version TO catalog_version;

-- The name is also in the document. The column keeps a deleted webhook's log readable under it.
ALTER TABLE webhooks ADD COLUMN uid TEXT;

-- Where events go whose deliveries are too many for one commit, until those are written.
CREATE TABLE fan_outs (
    -- That of its first event.
    seq       INTEGER PRIMARY KEY,
    space     INTEGER NOT NULL,
    row_count INTEGER NOT NULL,
    document  BLOB    NOT NULL
);
CREATE INDEX fan_outs_by_space ON fan_outs (space, seq);
-- How many rows that table has, which spares most publishes a look at it.
ALTER TABLE head ADD COLUMN fan_outs INTEGER NOT NULL DEFAULT 0;

-- Whether an outage has spared it a try. If so, the next outage gives it none back.
ALTER TABLE deliveries ADD COLUMN was_spared INTEGER NOT NULL DEFAULT 0;

-- A recover gives old events new deliveries, so an object's order is that of its events.
DROP INDEX deliveries_in_order;
CREATE INDEX deliveries_in_order ON deliveries (webhook, order_key, event)
    WHERE order_key IS NOT NULL AND due_at IS NOT NULL;

CREATE INDEX bulk_jobs_running ON bulk_jobs (space, last_event) WHERE ended_at IS NULL;

-- Ordered webhooks to which nothing is sent until a bulk job has reopened all its deliveries.
CREATE TABLE bulk_holds (
    webhook INTEGER NOT NULL,
    job     INTEGER NOT NULL,
    PRIMARY KEY (webhook, job)
);
CREATE INDEX bulk_holds_by_job ON bulk_holds (job);

-- Work on old rows that would take too long for a migration. A row goes when its work is done.
CREATE TABLE backfills (
    name     TEXT    PRIMARY KEY,
    position INTEGER NOT NULL
);
-- `head` is still empty in a new store, which needs neither.
INSERT INTO backfills SELECT 'mask_url_paths', last_attempt FROM head;
INSERT INTO backfills SELECT 'overwrite_free_pages', 0 FROM head;
