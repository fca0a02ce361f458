//! One attempt on the network: resolve, guard, connect, TLS, send, and say what went wrong.
//!
//! A failure's cause comes from a typed error and the phase it met, never from an error's text.

mod connect;
mod dns;
mod pool;
mod stopwatch;
mod tls;
mod wire;

use std::{io, net::SocketAddr, path::PathBuf, time::Duration};

use rustix::io::Errno;
use surehook_core::{
    address::AddressGuard,
    attempt::{Exchange, Response},
    diagnosis::Failure,
    target::Target,
};
use tokio::time::timeout_at;

use self::{
    connect::{Connection, Connector},
    pool::Pool,
    stopwatch::{Phase, Stopwatch},
    wire::{Head, WireError},
};

#[derive(Clone, Debug, Default)]
pub struct Config {
    pub guard: AddressGuard,
    /// Empty for the system's.
    pub dns_servers: Vec<SocketAddr>,
    /// Roots to trust beside the system's.
    pub ca_file: Option<PathBuf>,
    pub max_idle_connections: usize,
}

#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct SetupError(String);

/// This machine could not make the attempt. It says nothing about the receiver.
#[derive(Debug, thiserror::Error)]
#[error("this server is short of a resource: {0}")]
pub struct OwnFault(Errno);

impl OwnFault {
    fn of(error: &io::Error) -> Option<Self> {
        let shortages = [Errno::MFILE, Errno::NFILE, Errno::NOBUFS, Errno::NOMEM];
        Errno::from_io_error(error).filter(|errno| shortages.contains(errno)).map(Self)
    }
}

/// Why an attempt stopped short of a response.
#[derive(Debug)]
enum Stop {
    Receiver(Failure),
    Own(OwnFault),
}

impl From<Failure> for Stop {
    fn from(failure: Failure) -> Self {
        Self::Receiver(failure)
    }
}

pub struct Sender {
    connector: Connector,
    pool: Pool,
}

impl Sender {
    pub fn new(config: Config) -> Result<Self, SetupError> {
        Ok(Self {
            pool: Pool::new(config.max_idle_connections),
            connector: Connector::new(config)?,
        })
    }

    pub fn guard(&self) -> &AddressGuard {
        &self.connector.guard
    }

    /// Closes connections that have gone unused. Call it every few seconds.
    pub fn close_idle(&self) {
        self.pool.close_idle();
    }

    /// Posts `body`. Redirects are never followed.
    pub async fn send<'a>(
        &self,
        target: &Target,
        headers: impl Iterator<Item = (&'a str, &'a str)>,
        body: String,
        timeout: Duration,
    ) -> Result<Exchange, OwnFault> {
        let request = wire::encode(target, headers, &body);
        drop(body);
        let mut watch = Stopwatch::start(timeout);
        let answered =
            timeout_at(watch.deadline, self.exchange(target, &request, &mut watch)).await;
        let (duration, timings) = watch.stop();
        let result = match answered {
            Ok(Ok((head, connection))) => Ok(self.finish(target, head, connection).await),
            Ok(Err(Stop::Receiver(failure))) => Err(failure),
            Err(_) => Err(watch.timed_out(target)),
            Ok(Err(Stop::Own(fault))) => {
                self.pool.close_some();
                return Err(fault);
            }
        };
        Ok(Exchange { result, duration, timings })
    }

    async fn exchange(
        &self,
        target: &Target,
        request: &[u8],
        watch: &mut Stopwatch,
    ) -> Result<(Head, Connection), Stop> {
        let mut kept = self.pool.take(target);
        loop {
            let is_reused = kept.is_some();
            let mut connection = match kept.take() {
                Some(connection) => connection,
                // Boxed, as it is large and most attempts do without it.
                None => Box::pin(self.connector.connect(target, watch)).await?,
            };
            watch.enter(Phase::Wait);
            match wire::exchange(&mut connection.stream, request).await {
                Ok(head) => return Ok((head, connection)),
                // The receiver closed a kept connection just as we used it. That is no failure.
                Err(WireError::Closed { .. }) if is_reused => {}
                Err(error) => return Err(Failure::from(error).into()),
            }
        }
    }

    async fn finish(&self, target: &Target, head: Head, mut connection: Connection) -> Response {
        let (response, is_reusable) = head.read_body(&mut connection).await;
        if is_reusable {
            self.pool.put(target, connection);
        }
        response
    }
}
