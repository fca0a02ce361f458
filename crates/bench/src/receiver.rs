//! The customers' end: answers 200 and notes each arrival.

use std::{net::SocketAddr, sync::Arc, time::Duration};

use anyhow::Context;
use bytes::Bytes;
use http_body_util::{BodyExt, Empty};
use hyper::{
    Request, Response, StatusCode, body::Incoming, server::conn::http1, service::service_fn,
};
use hyper_util::rt::TokioIo;
use tokio::{net::TcpSocket, task::JoinSet};

use crate::ledger::Ledger;

/// Stands before the event's number in its data.
pub const MARKER: &str = r#""bench":""#;

/// Stops when dropped. A webhook's path is its number within its space.
pub struct Receiver {
    pub address: SocketAddr,
    _task: JoinSet<()>,
}

impl Receiver {
    pub fn start(ledger: Arc<Ledger>, delay: Duration) -> anyhow::Result<Self> {
        let socket = TcpSocket::new_v4()?;
        socket.bind(([127, 0, 0, 1], 0).into())?;
        let (address, listener) = (socket.local_addr()?, socket.listen(4096)?);
        let mut task = JoinSet::new();
        task.spawn(async move {
            let mut connections = JoinSet::new();
            while let Ok((stream, _)) = listener.accept().await {
                let ledger = ledger.clone();
                let service = service_fn(move |request| receive(request, ledger.clone(), delay));
                connections
                    .spawn(http1::Builder::new().serve_connection(TokioIo::new(stream), service));
            }
        });
        Ok(Self { address, _task: task })
    }
}

async fn receive(
    request: Request<Incoming>,
    ledger: Arc<Ledger>,
    delay: Duration,
) -> anyhow::Result<Response<Empty<Bytes>>> {
    let webhook = request.uri().path()[1..].parse()?;
    let body = request.into_body().collect().await?.to_bytes();
    let start = str::from_utf8(&body[..body.len().min(512)])?;
    let (_, rest) = start.split_once(MARKER).context("no marker")?;
    if ledger.turn_away() {
        let mut response = Response::new(Empty::new());
        *response.status_mut() = StatusCode::SERVICE_UNAVAILABLE;
        return Ok(response);
    }
    ledger.arrived(rest.split('"').next().unwrap_or_default().parse()?, webhook);
    if !delay.is_zero() {
        tokio::time::sleep(delay).await;
    }
    Ok(Response::new(Empty::new()))
}
