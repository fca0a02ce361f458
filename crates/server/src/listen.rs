//! Accepts connections until told to stop, and sees that no client keeps one for nothing.

use std::{
    convert::Infallible,
    sync::{
        Arc, Weak,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::{Duration, Instant},
};

use axum::{
    Router,
    extract::Request,
    http::{HeaderValue, StatusCode, header},
    response::Response,
};
use hyper::{
    body::Incoming,
    rt::{Read, Write},
    server::conn::http1,
    service::{Service, service_fn},
};
use hyper_util::{
    rt::{TokioIo, TokioTimer},
    server::graceful::GracefulShutdown,
    service::TowerToHyperService,
};
use parking_lot::Mutex;
use surehook_core::fair_share::Owner;
use tokio::{
    net::{TcpListener, TcpStream},
    time::{sleep, timeout},
};
use tokio_io_timeout::TimeoutWriter;
use tokio_util::{io::InspectWriter, sync::CancellationToken};

use crate::admission::{Admission, Limits};

/// Also how long a connection may idle. It is longer than load balancers' usual 60 s, so that
/// they, and not we, close it.
const HEADER_TIME: Duration = Duration::from_secs(75);
/// How long it may idle while a new client waits for its place.
const CROWDED_IDLE_TIME: Duration = Duration::from_secs(2);
/// While a new client waits, a connection that has shown no key for this long is closed first.
const CROWDED_ANONYMOUS_TIME: Duration = Duration::from_millis(250);
/// How long a client may take nothing of its reply.
const WRITE_TIME: Duration = Duration::from_secs(30);
/// What a connection may hold before its key has been checked.
const HEADER_BYTES: usize = 64 << 10;
const STOP_PATIENCE: Duration = Duration::from_secs(10);

/// Returns once `stop` has come and the requests under way are answered. Connections beyond `most`
/// wait, so that clients cannot take the descriptors that deliveries need.
pub async fn serve(listener: TcpListener, router: Router, most: usize, stop: CancellationToken) {
    let (graceful, mut clients) = (GracefulShutdown::new(), Vec::new());
    let limits = Arc::new(Limits::new(most));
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
            let client = Arc::new(Client::new(Admission::new(limits.clone())));
            clients.push(Arc::downgrade(&client));
            let (stream, dismissed, router) =
                (client.stream(stream), client.dismissed.clone(), router.clone());
            let service = service_fn(move |request| client.clone().answer(router.clone(), request));
            let connection = graceful.watch(http.serve_connection(stream, service));
            tokio::spawn(dismissed.run_until_cancelled_owned(connection));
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
            let candidates =
                clients.iter().filter_map(Weak::upgrade).filter(|it| it.can_give_way());
            let (anonymous, known): (Vec<_>, Vec<_>) = candidates.partition(|it| it.is_anonymous());
            let giving_way = if anonymous.is_empty() { known } else { anonymous };
            giving_way.into_iter().for_each(|client| client.dismissed.cancel());
            sleep(Duration::from_millis(5)).await;
        }
    }
}

/// It lives as long as its connection.
struct Client {
    admission: Arc<Admission>,
    is_being_answered: AtomicBool,
    connected_at: Instant,
    /// When it connected, or last took part of a reply.
    served_at: Mutex<Instant>,
    dismissed: CancellationToken,
}

impl Client {
    fn new(admission: Admission) -> Self {
        Self {
            admission: admission.into(),
            is_being_answered: false.into(),
            connected_at: Instant::now(),
            served_at: Instant::now().into(),
            dismissed: CancellationToken::new(),
        }
    }

    fn stream(self: &Arc<Self>, stream: TcpStream) -> impl Read + Write + Unpin + use<> {
        let (client, _) = (self.clone(), stream.set_nodelay(true));
        let mut stream =
            TimeoutWriter::new(InspectWriter::new(stream, move |_: &_| client.served()));
        stream.set_timeout(Some(WRITE_TIME));
        TokioIo::new(Box::pin(stream))
    }

    async fn answer(
        self: Arc<Self>,
        router: Router,
        mut request: Request<Incoming>,
    ) -> Result<Response, Infallible> {
        request.extensions_mut().insert(self.admission.clone());
        self.is_being_answered.store(true, Relaxed);
        let response = TowerToHyperService::new(router).call(request).await?;
        let mut response = self.admission.charge(response);
        // It got no share of the connections, and must not keep this one.
        if response.status() == StatusCode::TOO_MANY_REQUESTS && self.is_anonymous() {
            response.headers_mut().insert(header::CONNECTION, HeaderValue::from_static("close"));
        }
        self.served();
        self.is_being_answered.store(false, Relaxed);
        Ok(response)
    }

    fn served(&self) {
        *self.served_at.lock() = Instant::now();
    }

    fn is_anonymous(&self) -> bool {
        self.admission.owner() == Owner::Anonymous
    }

    fn can_give_way(&self) -> bool {
        if self.is_anonymous() {
            return self.connected_at.elapsed() >= CROWDED_ANONYMOUS_TIME;
        }
        !self.is_being_answered.load(Relaxed)
            && self.served_at.lock().elapsed() >= CROWDED_IDLE_TIME
    }
}
