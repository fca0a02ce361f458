//! Neighbours that keep the writer busy.

use std::{
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
    time::Duration,
};

use serde_json::json;

use super::{
    caller::Call,
    events,
    scene::{NOISY, Scene},
};

/// Each batch makes 100,000 deliveries.
pub async fn batches(scene: &mut Scene) -> anyhow::Result<()> {
    scene.add_noisy(100, json!({})).await?;
    scene.noise.repeat_call(4, scene.platform.clone(), events::tiny_batch(1000));
    Ok(())
}

/// Each event of a batch is about another object, whose line the writer must look at.
pub async fn ordered_batches(scene: &mut Scene) -> anyhow::Result<()> {
    scene.add_noisy(1, json!({"ordering": "object"})).await?;
    let event =
        |number: usize| json!({"data": 1, "object": {"id": number.to_string(), "type": "a"}});
    scene.noise.repeat_call(4, scene.platform.clone(), events::batch((0..1000).map(event)));
    Ok(())
}

/// Deletes a space with 200,000 open deliveries, early in the measurement.
pub async fn delete_space(scene: &mut Scene) -> anyhow::Result<()> {
    scene.add_noisy(100, json!({"status": "paused"})).await?;
    scene.fill(2, &events::tiny_batch(1000)).await?;
    let delete = Call::delete(&format!("spaces/{NOISY}"));
    scene.noise.call_after(Duration::from_millis(500), scene.platform.clone(), delete);
    Ok(())
}

/// Erases events one after another, on 16 connections.
pub async fn erasures(scene: &mut Scene) -> anyhow::Result<()> {
    const EVENTS: usize = 50_000;
    scene.add_noisy(1, json!({"status": "paused"})).await?;
    let event = |number| json!({"id": format!("e{number}"), "data": events::text(1024)});
    for first in (0..EVENTS).step_by(1000) {
        scene.fill(1, &events::batch((first..first + 1000).map(event))).await?;
    }
    let (manager, next) = (scene.add_key(NOISY, "manage").await?, Arc::new(AtomicUsize::new(0)));
    scene.noise.repeat(16, 0, move || {
        let number = next.fetch_add(1, Relaxed) % EVENTS;
        manager.clone().call(Call::delete(&format!("events/e{number}/data")))
    });
    Ok(())
}
