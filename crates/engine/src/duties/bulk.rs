//! Works through the bulk replays and recovers of this node's spaces.

use std::{
    collections::BTreeMap,
    time::{Duration, Instant},
};

use surehook_store::Result;
use tokio::time::timeout;

use crate::Engine;

const SHORTEST_PAUSE: Duration = Duration::from_millis(2);
/// Also how soon a job that was made through another node is noticed.
const LONGEST_PAUSE: Duration = Duration::from_millis(500);

/// For each job and webhook, the size of the last chunk and when it was reopened.
type LastChunks = BTreeMap<(i64, i64), (usize, Instant)>;

pub async fn run(engine: &Engine) {
    let (mut pause, mut last) = (SHORTEST_PAUSE, LastChunks::new());
    loop {
        let advanced =
            advance(engine, &mut last).await.inspect_err(|error| super::report("replay", error));
        if advanced.unwrap_or(false) || timeout(pause, engine.new_bulk_job.notified()).await.is_ok()
        {
            pause = SHORTEST_PAUSE;
        } else {
            pause = (pause * 2).min(LONGEST_PAUSE);
        }
    }
}

async fn advance(engine: &Engine, last: &mut LastChunks) -> Result<bool> {
    let (jobs, mut advanced) = (engine.store.running_bulk_jobs().await?, false);
    last.retain(|(seq, _), _| jobs.iter().any(|job| job.seq == *seq));
    for job in jobs.iter().filter(|job| engine.dispatcher.serves(job.space)) {
        for part in &job.parts {
            let before = last.get(&(job.seq, part.webhook)).map(|(size, at)| (*size, at.elapsed()));
            match engine.store.advance_bulk_job(job, *part, before).await {
                Ok(Some(size)) => {
                    last.insert((job.seq, part.webhook), (size, Instant::now()));
                    advanced = true;
                }
                Ok(None) => {}
                // One job's fault must not hold up the others.
                Err(error) => super::report("replay", &error),
            }
        }
    }
    Ok(advanced)
}
