//! Starts the server, and stops it gracefully.

use std::{fs::File, io::IsTerminal, net::SocketAddr, sync::Arc};

use anyhow::Context;
use axum::Router;
use surehook_engine::Engine;
use surehook_sender::Sender;
use surehook_store::{Notices, Store};
use tokio::{
    net::TcpListener,
    signal::unix::{SignalKind, signal},
};
use tokio_util::sync::CancellationToken;
use tracing_subscriber::{filter::Targets, prelude::*};

use crate::{
    settings::{LogFormat, Settings},
    welcome,
};

pub async fn run(settings: &Settings) -> anyhow::Result<()> {
    settings.store.require_clear_choice()?;
    Server::open(settings).await?.run().await
}

/// Its engine is ready for use. Connections wait until it runs.
pub struct Server {
    pub engine: Arc<Engine>,
    pub address: SocketAddr,
    pub stop: CancellationToken,
    listener: TcpListener,
    most_clients: usize,
    router: Router,
    notices: Notices,
    _lock: Option<File>,
}

impl Server {
    pub async fn open(settings: &Settings) -> anyhow::Result<Self> {
        settings.check()?;
        start_logging(settings);
        let stop = stop_on_signal()?;
        let sockets = socket_budget()?;
        let (sender, mailer) = (Sender::new(settings.sender(sockets)?)?, settings.mailer()?);

        let brand = settings.brand()?;
        let (mut store_config, _lock) = settings.store.claim(true)?;
        store_config.min_free_bytes = u64::from(settings.min_free_disk_mb) * 1_000_000;
        let listener = TcpListener::bind(settings.listen.as_str()).await;
        let listener = listener.with_context(|| format!("cannot listen on {}", settings.listen))?;
        // The usual queue of 128 drops part of a burst of connections, which then take a second.
        rustix::net::listen(&listener, 4096)?;
        let address = listener.local_addr()?;
        if address.ip().is_unspecified() && settings.public_url.is_none() {
            tracing::warn!(
                "set SUREHOOK_PUBLIC_URL, or portal links and links in mail lead nowhere"
            );
        }
        let config = settings.engine(sockets, address)?;
        let (store, notices) = Store::open(store_config).await?;
        let engine = Engine::new(store, sender, mailer, config, stop.clone());
        engine.prepare().await?;
        welcome::ensure_admin_key(&engine, settings, address).await?;
        let router = surehook_server::router(engine.clone(), brand);
        Ok(Self { engine, address, stop, listener, most_clients: sockets, router, notices, _lock })
    }

    pub async fn run(self) -> anyhow::Result<()> {
        if self.engine.config().hold {
            tracing::warn!("on hold: events are accepted, and nothing is sent");
        }
        tracing::info!("listening on http://{}", self.address);
        let ((), ran) = tokio::try_join!(
            tokio::spawn(surehook_server::serve(
                self.listener,
                self.router,
                self.most_clients,
                self.stop
            )),
            tokio::spawn(self.engine.run(self.notices)),
        )?;
        ran.context("stopped, as the store can no longer be used")?;
        tracing::info!("stopped");
        Ok(())
    }
}

fn start_logging(settings: &Settings) {
    let lines = tracing_subscriber::fmt::layer().with_writer(std::io::stderr).with_target(false);
    let lines = match settings.log_format {
        LogFormat::Text => lines.with_ansi(std::io::stderr().is_terminal()).boxed(),
        LogFormat::Json => lines.json().flatten_event(true).boxed(),
    };
    // Libraries' lines are left out, as they may quote URLs and headers.
    let ours = Targets::new().with_target("surehook", settings.log_level);
    tracing_subscriber::registry().with(lines).with(ours).init();
}

/// The first signal asks for a graceful stop, and a second one ends the process at once.
fn stop_on_signal() -> std::io::Result<CancellationToken> {
    let (mut terminate, mut interrupt) =
        (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    let stop = CancellationToken::new();
    let stopping = stop.clone();
    tokio::spawn(async move {
        loop {
            tokio::select! {
                _ = terminate.recv() => {}
                _ = interrupt.recv() => {}
            }
            if stopping.is_cancelled() {
                std::process::exit(1);
            }
            tracing::info!("stopping once the attempts in flight are recorded");
            stopping.cancel();
        }
    });
    Ok(stop)
}

/// A third of the descriptors each for attempts, idle connections, and the API.
fn socket_budget() -> std::io::Result<usize> {
    const FOR_FILES: u64 = 64;
    let descriptors = rlimit::increase_nofile_limit(1 << 20)?;
    Ok((descriptors.saturating_sub(FOR_FILES) / 3).clamp(8, 8192) as usize)
}
