//! Ends deliveries whose window has passed or whose webhook has gone, a chunk at a time.

use std::time::Duration;

use surehook_store::Result;

use crate::Engine;

pub async fn run(engine: &Engine) {
    loop {
        if let Err(error) = sweep(engine).await {
            tracing::debug!(%error, "could not sweep");
        }
        engine.sender.close_idle();
        tokio::time::sleep(Duration::from_millis(500)).await;
    }
}

async fn sweep(engine: &Engine) -> Result<()> {
    while engine.store.needs_sweep().await? {
        engine.store.change(|tx| tx.sweep()).await?;
    }
    Ok(())
}
