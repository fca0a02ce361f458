//! The quiet space. It publishes, lists and checks health at fixed rates, with keys of its own.

use std::{net::SocketAddr, time::Duration};

use tokio::{
    task::JoinSet,
    time::{Instant, sleep_until, timeout},
};

use super::{
    caller::{Call, Caller, Outcome, is_success},
    events, raw,
    scene::Scene,
};
use crate::{load::Customers, receiver::MARKER, workload::Workload};

const PUBLISHES_A_SECOND: u32 = 200;
const LISTS_A_SECOND: u32 = 20;
const HEALTH_CHECKS_A_SECOND: u32 = 10;
/// After this long, a call counts as refused and an event as missing.
const TIME_LIMIT: Duration = Duration::from_secs(5);

pub struct Quiet {
    customers: Customers,
    address: SocketAddr,
    publisher: Caller,
    reader: Caller,
    event_bytes: usize,
}

/// The times are 99th percentiles.
pub struct Service {
    pub refused: usize,
    pub missing: usize,
    /// From publish to receipt, of the events that arrived. Zero if none did.
    pub delivery: Duration,
    pub list: Duration,
    pub health: Duration,
}

impl Quiet {
    pub async fn set_up(scene: &Scene, workload: Workload) -> anyhow::Result<Self> {
        let customers = Customers::set_up(&scene.system, &workload).await?;
        Ok(Self {
            address: scene.system.address(),
            publisher: scene.add_key(&customers.spaces[0], "publish").await?,
            reader: scene.add_key(&customers.spaces[0], "read").await?,
            event_bytes: workload.event_bytes,
            customers,
        })
    }

    pub async fn measure(&self, time: Duration) -> Service {
        let (ledger, filler) = (&self.customers.ledger, events::text(self.event_bytes - 32));
        let publish = || {
            let (number, ledger) = (ledger.publishing(), ledger.clone());
            let data = format!(r#"{{{MARKER}{number}","filler":{filler}}}"#);
            let call = Call::post("events", format!(r#"{{"name":"quiet","data":{data}}}"#));
            let reply = self.publisher.clone().call(call);
            async move {
                reply.await.inspect(|it| {
                    if it.is_success() {
                        ledger.accepted(number)
                    }
                })
            }
        };
        let list = || self.reader.clone().call(Call::get("deliveries"));
        let check_health = || raw::call(self.address, raw::get("/health/live", ""));
        let (publishes, lists, checks) = tokio::join!(
            at_rate(PUBLISHES_A_SECOND, time, publish),
            at_rate(LISTS_A_SECOND, time, list),
            at_rate(HEALTH_CHECKS_A_SECOND, time, check_health),
        );
        let tally = timeout(TIME_LIMIT, ledger.settle()).await.unwrap_or_else(|_| ledger.tally());
        Service {
            refused: publishes.refused + lists.refused + checks.refused,
            missing: tally.missing,
            delivery: tally.p99,
            list: lists.p99,
            health: checks.p99,
        }
    }
}

struct Calls {
    refused: usize,
    p99: Duration,
}

/// Starts each call on time, whether or not the earlier ones have been answered.
async fn at_rate<F>(rate: u32, time: Duration, call: impl Fn() -> F) -> Calls
where
    F: Future<Output = Outcome> + Send + 'static,
{
    let (start, mut calls) = (Instant::now(), JoinSet::new());
    for offset in (0..).map(|it| Duration::from_secs(it) / rate).take_while(|it| *it < time) {
        sleep_until(start + offset).await;
        let (started, reply) = (Instant::now(), timeout(TIME_LIMIT, call()));
        calls.spawn(async move { (reply.await.is_ok_and(is_success), started.elapsed()) });
    }
    let mut calls = calls.join_all().await;
    calls.sort_unstable_by_key(|(_, time)| *time);
    Calls {
        refused: calls.iter().filter(|(succeeded, _)| !succeeded).count(),
        p99: calls.get(calls.len() * 99 / 100).map(|(_, time)| *time).unwrap_or_default(),
    }
}
