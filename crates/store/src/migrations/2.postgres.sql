-- A node of format 1 that was cut off during the upgrade must not lease slots when it is back.
DELETE FROM nodes;
ALTER TABLE nodes RENAME TO leases;

-- What time the node took it to be at its last renewal.
ALTER TABLE leases ADD COLUMN node_time BIGINT NOT NULL DEFAULT 0;
