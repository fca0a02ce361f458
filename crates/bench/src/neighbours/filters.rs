//! Neighbours whose filters take time or memory.

use std::time::Instant;

use serde_json::json;

use super::{
    events,
    scene::{NOISY, Scene},
};

/// The filter compares the whole of the data with itself 8,400 times, on each of 100 webhooks.
pub async fn costly(scene: &mut Scene) -> anyhow::Result<()> {
    let filter = format!("[{}].all(x,{})", ["data"; 100].join(","), ["x==x"; 84].join("&&"));
    scene.add_noisy(100, json!({"filter": filter})).await?;
    let (publish, started) = (events::one(NOISY, events::order(449_000)), Instant::now());
    scene.noise.call(&scene.platform, &publish).await;
    scene.notes.push(format!("one publish to that filter took {:.1?}", started.elapsed()));
    scene.noise.repeat_call(2, scene.platform.clone(), publish);
    Ok(())
}

/// The filter reads one field of events of 1 MB.
pub async fn trivial(scene: &mut Scene, publishers: usize) -> anyhow::Result<()> {
    scene.add_noisy(1, json!({"filter": "data.amount >= 1000"})).await?;
    let publish = events::one(NOISY, events::order(1_000_000));
    scene.noise.repeat_call(publishers, scene.platform.clone(), publish);
    Ok(())
}
