//! Neighbours that stop in the middle of a request or a reply.

use std::future::pending;

use bytes::Bytes;
use serde_json::json;

use super::{
    events, raw,
    scene::{NOISY, Scene},
};

pub async fn stalled_bodies(scene: &mut Scene) -> anyhow::Result<()> {
    scene.add_space(NOISY).await?;
    for role in ["read", "publish"] {
        let header = raw::authorization(&scene.add_key(NOISY, role).await?.key);
        stall(scene, 8, raw::unfinished_post("/api/v1/events/batch", &header, 16 << 20));
    }
    Ok(())
}

pub async fn stalled_sign_ins(scene: &mut Scene) -> anyhow::Result<()> {
    let header = "content-type: application/x-www-form-urlencoded\r\n";
    stall(scene, 7000, raw::unfinished_post("/login", header, 100));
    Ok(())
}

fn stall(scene: &mut Scene, clients: usize, request: Bytes) {
    let address = scene.system.address();
    scene.noise.repeat(clients, request.len(), move || raw::call(address, request.clone()));
}

/// Each client asks for a page of 8 MiB until it gets one, and never reads it.
pub async fn unread_replies(scene: &mut Scene, clients: usize) -> anyhow::Result<()> {
    scene.add_space(NOISY).await?;
    scene.fill(10, &events::batch((0..100).map(|_| json!({"data": events::text(9000)})))).await?;
    let header = raw::authorization(&scene.add_key(NOISY, "read").await?.key);
    let (address, request) =
        (scene.system.address(), raw::get("/api/v1/events?limit=1000", &header));
    scene.noise.repeat(clients, 0, move || {
        let reply = raw::send(address, request.clone());
        async {
            let (status, _open) = reply.await?;
            if status.is_success() { pending().await } else { Some(status) }
        }
    });
    Ok(())
}
