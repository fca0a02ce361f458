//! Works through the bulk replays and recovers of this node's spaces.

use std::time::Duration;

use surehook_store::Result;
use tokio::time::timeout;

use crate::Engine;

const SHORTEST_PAUSE: Duration = Duration::from_millis(2);
/// Also how soon a job that was made through another node is noticed.
const LONGEST_PAUSE: Duration = Duration::from_millis(500);

pub async fn run(engine: &Engine) {
    let mut pause = SHORTEST_PAUSE;
    loop {
        let advanced = advance(engine).await.inspect_err(|error| super::report("replay", error));
        if advanced.unwrap_or(false) || timeout(pause, engine.new_bulk_job.notified()).await.is_ok()
        {
            pause = SHORTEST_PAUSE;
        } else {
            pause = (pause * 2).min(LONGEST_PAUSE);
        }
    }
}

async fn advance(engine: &Engine) -> Result<bool> {
    let mut advanced = false;
    for job in engine.store.running_bulk_jobs().await? {
        for part in job.parts.iter().filter(|_| engine.dispatcher.serves(job.space)) {
            advanced |= engine.store.advance_bulk_job(&job, *part).await?;
        }
    }
    Ok(advanced)
}
