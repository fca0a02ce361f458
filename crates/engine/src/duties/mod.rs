//! Background work. Each duty is safe to run on several nodes at once, and to cut off anywhere.

mod alerts;
mod bulk;
mod mail;

use std::{sync::Arc, time::Duration};

use surehook_core::id::SpaceSeq;
use surehook_store::{Error, Result};

use crate::Engine;

const SECOND: Duration = Duration::from_secs(1);

pub async fn run(engine: &Arc<Engine>) {
    if engine.config.hold {
        return;
    }
    let duties = async {
        tokio::join!(
            repeat("sweep", || sweep(engine)),
            repeat("write deliveries", || fan_out(engine)),
            repeat("finish an upgrade", || as_leader(engine, backfill(engine))),
            repeat("close idle connections", || close_idle(engine)),
            repeat("roll up statistics", || as_leader(engine, roll_up(engine))),
            repeat("apply retention", || as_leader(engine, purge(engine))),
            repeat("raise alerts", || alerts::raise_due(engine)),
            bulk::run(engine),
        )
    };
    tokio::join!(engine.stop.run_until_cancelled(duties), mail::run(engine));
}

/// `duty` returns how long to wait before its next round.
async fn repeat<F: Future<Output = Result<Duration>>>(what: &str, duty: impl Fn() -> F) {
    loop {
        let pause = duty().await.unwrap_or_else(|error| {
            report(what, &error);
            SECOND
        });
        tokio::time::sleep(pause).await;
    }
}

fn report(what: &str, error: &Error) {
    match error {
        // The writer reports an outage once.
        Error::Unavailable(_) | Error::Exhausted(_) => tracing::debug!(%error, "cannot {what}"),
        _ => tracing::error!(%error, "cannot {what}"),
    }
}

/// What is not about one space falls to the node that has the first slot.
fn is_leader(engine: &Engine) -> bool {
    engine.dispatcher.serves(SpaceSeq(0))
}

async fn as_leader(
    engine: &Engine,
    duty: impl Future<Output = Result<Duration>>,
) -> Result<Duration> {
    if is_leader(engine) { duty.await } else { Ok(SECOND / 2) }
}

async fn sweep(engine: &Engine) -> Result<Duration> {
    engine.store.sweep().await.map(|()| SECOND / 2)
}

async fn fan_out(engine: &Engine) -> Result<Duration> {
    Ok(if engine.store.resume_fan_outs().await? { Duration::ZERO } else { SECOND })
}

/// Only a start adds any, so once they are done there is nothing to look for.
async fn backfill(engine: &Engine) -> Result<Duration> {
    engine.store.run_backfills().await.map(|()| Duration::MAX)
}

async fn close_idle(engine: &Engine) -> Result<Duration> {
    engine.sender.close_idle();
    Ok(SECOND)
}

async fn roll_up(engine: &Engine) -> Result<Duration> {
    Ok(if engine.store.roll_up().await? { Duration::ZERO } else { 2 * SECOND })
}

/// Waits longer when many old events must stay, so that looking at them again costs little.
async fn purge(engine: &Engine) -> Result<Duration> {
    engine.store.clear_deleted_spaces().await?;
    Ok(SECOND.max(20 * engine.store.purge(engine.config.retention).await?))
}
