//! The real binary, driven over HTTP as its users drive it. Every peer is on loopback.
//!
//! With `SUREHOOK_TEST_STORE=postgres` the same stories run on PostgreSQL. Those in `cluster`,
//! `postgres` and `embedded` choose their own store.

mod harness;

mod access;
mod alerts;
mod audit;
mod cluster;
mod connections;
mod crashes;
mod dashboard;
mod delivery;
mod embedded;
mod input;
mod labels;
mod lists;
mod ordering;
mod outages;
mod portal;
mod postgres;
mod publishing;
mod reconciling;
mod recovering;
mod responses;
mod retention;
mod retries;
mod signatures;
mod starting;
mod statistics;
mod store;
mod tls;
mod urls;
mod webhooks;
