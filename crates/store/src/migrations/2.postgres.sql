-- A node of format 1 that was cut off during the upgrade must not lease slots when it is back.
DELETE FROM nodes;
ALTER TABLE nodes RENAME TO leases;
