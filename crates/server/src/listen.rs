//! Accepts connections until told to stop, and sees that no client keeps one for nothing.

use std::{
    convert::Infallible,
    sync::{Arc, Weak},
    time::{Duration, Instant},
};

use axum::{Router, extract::Request, response::Response};
use http_body_util::BodyExt;
use hyper::{
    body::{Body, Bytes, Incoming},
    server::conn::http1,
    service::{Service, service_fn},
};
use hyper_util::{
    rt::{TokioIo, TokioTimer},
    server::graceful::GracefulShutdown,
    service::TowerToHyperService,
};
use parking_lot::Mutex;
use tokio::{
    net::TcpListener,
    time::{sleep, timeout},
};
use tokio_io_timeout::TimeoutWriter;
use tokio_util::sync::CancellationToken;

/// Also how long a connection may idle. It is longer than load balancers' usual 60 s, so that
/// they, and not we, close it.
const HEADER_TIME: Duration = Duration::from_secs(75);
/// How long it may idle while a new client waits for its place.
const CROWDED_IDLE_TIME: Duration = Duration::from_secs(2);
/// How long a client may take nothing of its reply.
const WRITE_TIME: Duration = Duration::from_secs(30);
/// What a connection may hold before its key has been checked.
const HEADER_BYTES: usize = 64 << 10;
const STOP_PATIENCE: Duration = Duration::from_secs(10);

/// Returns once `stop` has come and the requests under way are answered. Connections beyond `most`
/// wait, so that clients cannot take the descriptors that deliveries need.
pub async fn serve(listener: TcpListener, router: Router, most: usize, stop: CancellationToken) {
    let (graceful, mut clients) = (GracefulShutdown::new(), Vec::new());
    let mut http = http1::Builder::new();
    http.timer(TokioTimer::new()).header_read_timeout(HEADER_TIME).max_buf_size(HEADER_BYTES);
    let accept_forever = async {
        loop {
            let stream = match listener.accept().await {
                Ok((stream, _)) => stream,
                Err(error) => {
                    tracing::warn!(%error, "cannot accept a connection");
                    sleep(Duration::from_millis(100)).await;
                    continue;
                }
            };
            make_room(&mut clients, most).await;
            let _ = stream.set_nodelay(true);
            let mut stream = TimeoutWriter::new(stream);
            stream.set_timeout(Some(WRITE_TIME));

            let client = Arc::new(Client::new());
            clients.push(Arc::downgrade(&client));
            let (dismissed, routes) =
                (client.dismissed.clone(), TowerToHyperService::new(router.clone()));
            let service = service_fn(move |request: Request<Incoming>| {
                Busy::start(&client).during(routes.call(request))
            });
            let connection = http.serve_connection(TokioIo::new(Box::pin(stream)), service);
            tokio::spawn(dismissed.run_until_cancelled_owned(graceful.watch(connection)));
        }
    };
    stop.run_until_cancelled(accept_forever).await;
    drop(listener);
    let _ = timeout(STOP_PATIENCE, graceful.shutdown()).await;
}

async fn make_room(clients: &mut Vec<Weak<Client>>, most: usize) {
    while clients.len() >= most {
        clients.retain(|client| client.strong_count() > 0);
        if clients.len() >= most {
            clients.iter().filter_map(Weak::upgrade).for_each(|client| client.dismiss_if_idle());
            sleep(Duration::from_millis(5)).await;
        }
    }
}

/// It lives as long as its connection.
struct Client {
    /// `None` from the end of a request's headers to the end of its reply.
    idle_since: Mutex<Option<Instant>>,
    dismissed: CancellationToken,
}

impl Client {
    fn new() -> Self {
        Self { idle_since: Mutex::new(Some(Instant::now())), dismissed: CancellationToken::new() }
    }

    fn dismiss_if_idle(&self) {
        if self.idle_since.lock().is_some_and(|since| since.elapsed() >= CROWDED_IDLE_TIME) {
            self.dismissed.cancel();
        }
    }
}

/// A client is idle again when this is dropped.
struct Busy(Arc<Client>);

impl Busy {
    fn start(client: &Arc<Client>) -> Self {
        *client.idle_since.lock() = None;
        Self(client.clone())
    }

    /// Lives on in the reply's body, since an export is written long after its headers.
    async fn during(
        self,
        reply: impl Future<Output = Result<Response, Infallible>>,
    ) -> Result<Response<impl Body<Data = Bytes, Error = axum::Error>>, Infallible> {
        let keep_until_written = move |error| {
            let _busy = &self;
            error
        };
        Ok(reply.await?.map(|body| body.map_err(keep_until_written)))
    }
}

impl Drop for Busy {
    fn drop(&mut self) {
        *self.0.idle_since.lock() = Some(Instant::now());
    }
}
