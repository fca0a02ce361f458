//! The real binary, driven over HTTP as its users drive it. Every peer is on loopback.
//!
//! With `SUREHOOK_TEST_STORE=postgres` the same stories run on PostgreSQL. Those that choose their
//! own store are left out by `./test`.

mod harness;

mod access;
mod alerts;
mod audit;
mod backup;
mod campaign;
mod cli;
mod clock;
mod cluster;
mod connections;
mod crashes;
mod dashboard;
mod delivery;
mod embedded;
mod event_types;
mod fair_shares;
mod filters;
mod importing;
mod input;
mod interruptions;
mod labels;
mod listening;
mod lists;
mod local;
mod mutual_tls;
mod oauth2;
mod openapi;
mod ordering;
mod outages;
mod portal;
mod postgres;
mod proxy;
mod publishing;
mod publishing_files;
mod reconciling;
mod recovering;
mod responses;
mod retention;
mod retries;
mod routes;
mod signatures;
mod starting;
mod statistics;
mod store;
mod telegram;
mod tls;
mod uids;
mod upgrades;
mod urls;
mod webhooks;
