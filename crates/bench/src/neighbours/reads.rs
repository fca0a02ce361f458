//! Neighbours that keep the readers busy.

use serde_json::json;

use super::{
    caller::Call,
    events,
    scene::{NOISY, Scene},
};

/// Long-polls the feed of a space that has no events.
pub async fn polls(scene: &mut Scene, clients: usize) -> anyhow::Result<()> {
    scene.add_space(NOISY).await?;
    let reader = scene.add_key(NOISY, "read").await?;
    scene.noise.repeat_call(clients, reader, Call::get("events/feed?wait=60s"));
    Ok(())
}

/// Searches for the deliveries of an object that has 200,000 events.
pub async fn searches(scene: &mut Scene) -> anyhow::Result<()> {
    scene.add_noisy(1, json!({"status": "paused"})).await?;
    let event = json!({"data": 1, "object": {"id": "busy", "type": "order"}});
    scene.fill(200, &events::batch(vec![event; 1000])).await?;
    let reader = scene.add_key(NOISY, "read").await?;
    scene.noise.repeat_call(48, reader, Call::get("deliveries?object_id=busy"));
    Ok(())
}
