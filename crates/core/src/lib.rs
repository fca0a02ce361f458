//! Surehook's model and decisions. Nothing here does I/O or reads a clock: callers hand in the
//! time, so that days of retries can be tested in a millisecond.

#[macro_use]
mod macros;

pub mod access;
pub mod address;
pub mod alert;
pub mod attempt;
pub mod audit;
pub mod bulk;
pub mod delivery;
pub mod destination;
pub mod diagnosis;
pub mod event;
pub mod event_type;
pub mod fair_share;
pub mod filter;
pub mod findings;
pub mod headers;
pub mod health;
pub mod id;
pub mod invalid;
pub mod oauth;
pub mod ownership;
pub mod policy;
pub mod profile;
pub mod query;
pub mod request;
pub mod routing;
pub mod scheduler;
pub mod secret;
pub mod signature;
pub mod space;
pub mod subscription;
pub mod summary;
pub mod target;
pub mod telegram;
pub mod text;
pub mod time;
pub mod tls;
pub mod webhook;
