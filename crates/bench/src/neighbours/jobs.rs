//! A neighbour with many background jobs that cannot advance.

use std::time::{Duration, Instant};

use anyhow::Context;
use serde_json::json;
use tokio::time::{sleep, timeout};

use super::{
    caller::Call,
    events,
    scene::{NOISY, Scene},
};
use crate::{
    load::{Customers, Until},
    workload::{STANDARD, Workload},
};

const MISSED_EVENTS: usize = 20_000;
const RECOVER_TIME: Duration = Duration::from_secs(60);

/// Starts 500 bulk replays on paused webhooks, and times another space's recover before and after.
pub async fn replays(scene: &mut Scene) -> anyhow::Result<()> {
    scene.add_noisy(20, json!({"status": "paused"})).await?;
    scene.fill(1, &events::tiny_batch(500)).await?;
    note_costs(scene, "without").await?;
    let manager = scene.add_key(NOISY, "manage").await?;
    let replay = Call::post("replays", json!({"state": "pending"}));
    for _ in 0..500 {
        scene.noise.call(&manager, &replay).await;
    }
    note_costs(scene, "with").await
}

async fn note_costs(scene: &mut Scene, name: &'static str) -> anyhow::Result<()> {
    let ((), cores) = scene.system.cores_during(sleep(Duration::from_secs(2))).await;
    let (recovered, time) = recover(scene, name).await?;
    scene.notes.push(format!(
        "{name} the replays, idling took {:.2} cores, and a recover sent {recovered} of \
         {MISSED_EVENTS} events in {time:.1?}",
        cores.unwrap_or(f64::NAN)
    ));
    Ok(())
}

/// Recovers a new space's disabled webhook. Returns how many events arrived, and in what time.
async fn recover(scene: &Scene, name: &'static str) -> anyhow::Result<(usize, Duration)> {
    let webhook = r#"{"status": "disabled"}"#;
    let workload = Workload { name, webhook, spaces: 1, batch: 100, publishers: 1, ..STANDARD };
    let customers = Customers::set_up(&scene.system, &workload).await?;
    customers.publish(&scene.system, &workload, Until::Events(MISSED_EVENTS)).await?;
    let list = Call::get(&format!("webhooks?space={}", customers.spaces[0]));
    let list = scene.platform.insist(&list).await?;
    let id = list["items"][0]["id"].as_str().context("the webhook is not listed")?;

    let started = Instant::now();
    scene.platform.insist(&Call::post(&format!("webhooks/{id}/recover"), "{}")).await?;
    let _ = timeout(RECOVER_TIME, customers.ledger.catch_up(0)).await;
    Ok((customers.ledger.tally().delivered, started.elapsed()))
}
