//! The real binary, driven over HTTP as its users drive it. Every peer is a mock on loopback.

mod harness;

mod access;
mod connections;
mod crashes;
mod delivery;
mod input;
mod labels;
mod lists;
mod publishing;
mod responses;
mod retries;
mod signatures;
mod starting;
mod tls;
mod urls;
mod webhooks;
