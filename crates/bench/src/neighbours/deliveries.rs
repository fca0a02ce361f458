//! Neighbours whose receivers make attempts costly.

use std::{future::pending, net::TcpListener, time::Duration};

use hyper::{HeaderMap, StatusCode, header::HeaderName};
use serde_json::{Value, json};
use tokio::time::sleep;

use super::{
    events,
    scene::{NOISY, Scene},
};

/// Each space has six events for a receiver that neither reads nor answers.
pub async fn hung(scene: &mut Scene, spaces: usize, event_bytes: usize) -> anyhow::Result<()> {
    let data = events::text(event_bytes);
    for space in (0..spaces).map(|it| format!("{NOISY}-{it}")) {
        let listener = TcpListener::bind("127.0.0.1:0")?;
        let url = format!("http://{}/", listener.local_addr()?);
        scene.noise.spawn(async move {
            let _open = listener;
            pending().await
        });
        scene.add_space(&space).await?;
        scene.add_webhook(&space, json!({"url": url})).await?;
        scene.fill(6, &events::one(&space, data.clone())).await?;
    }
    Ok(())
}

/// Every header of every failed attempt has to be searched for 32 long secrets.
pub async fn redaction(scene: &mut Scene) -> anyhow::Result<()> {
    // With `date` and `content-length`, these reach the limits of 256 headers and nearly 64 KiB.
    let mut headers = HeaderMap::new();
    for number in 0..254 {
        headers.insert(HeaderName::try_from(format!("x-{number}"))?, "x".repeat(240).parse()?);
    }
    let url = scene.add_receiver(StatusCode::INTERNAL_SERVER_ERROR, headers).await?;
    let secrets: Value = (0..32).map(|it| (format!("x-secret-{it}"), events::text(4096))).collect();
    scene.add_space(NOISY).await?;
    scene.add_webhook(NOISY, json!({"url": url, "headers": secrets})).await?;

    let publisher = scene.add_key(NOISY, "publish").await?;
    scene.noise.repeat(1, 0, move || {
        let publish = publisher.clone().call(events::one(NOISY, json!(1)));
        async { tokio::join!(publish, sleep(Duration::from_millis(20))).0 }
    });
    Ok(())
}
