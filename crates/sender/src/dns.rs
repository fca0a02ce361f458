//! Name lookups. They are asynchronous, so names that never resolve tie up no threads.

use std::net::{IpAddr, SocketAddr};

use hickory_resolver::{
    TokioResolver,
    config::{NameServerConfig, ResolverConfig},
    net::{NetError, runtime::TokioRuntimeProvider},
    proto::rr::{Name, RecordType},
};
use surehook_core::diagnosis::{Cause, Failure};

use crate::{OwnFault, SetupError, Stop};

pub struct Dns(TokioResolver);

#[derive(Clone, Copy)]
pub enum Family {
    V4,
    V6,
}

fn name_server(address: &SocketAddr) -> NameServerConfig {
    let mut server = NameServerConfig::udp_and_tcp(address.ip());
    server.connections.iter_mut().for_each(|connection| connection.port = address.port());
    server
}

impl Dns {
    pub fn new(servers: &[SocketAddr]) -> Result<Self, SetupError> {
        let builder = match servers {
            [] => TokioResolver::builder_tokio(),
            _ => Ok(TokioResolver::builder_with_config(
                ResolverConfig::from_name_servers(servers.iter().map(name_server).collect()),
                TokioRuntimeProvider::default(),
            )),
        };
        let resolver = builder.and_then(|mut builder| {
            // Someone who has just added a missing record should see the next retry work.
            builder.options_mut().negative_max_ttl = Some(std::time::Duration::from_secs(5));
            builder.build()
        });
        resolver.map(Self).map_err(|error| {
            SetupError(format!(
                "cannot use the system's DNS settings ({error}); set SUREHOOK_DNS_SERVERS"
            ))
        })
    }

    /// Empty if the name has no address of this family.
    pub async fn lookup(&self, host: &str, family: Family) -> Result<Vec<IpAddr>, Stop> {
        let record_type = match family {
            Family::V4 => RecordType::A,
            Family::V6 => RecordType::AAAA,
        };
        // `from_ascii` takes the underscores that stricter parsers refuse.
        let Ok(name) = Name::from_ascii(host) else { return Ok(Vec::new()) };
        // The resolver reports only its last search domain's error, and a wildcard there would
        // capture a customer's name. So the name is first tried as it stands.
        let mut exact = name.clone();
        exact.set_fqdn(host.contains('.'));
        let found = match self.0.lookup(exact, record_type).await {
            Err(error) if error.is_nx_domain() => self.0.lookup(name, record_type).await,
            found => found,
        };
        match found {
            Ok(found) => {
                Ok(found.answers().iter().filter_map(|record| record.data.ip_addr()).collect())
            }
            Err(error) if error.is_no_records_found() => Ok(Vec::new()),
            Err(NetError::Io(error)) if let Some(fault) = OwnFault::of(&error) => {
                Err(Stop::Own(fault))
            }
            Err(error) => {
                let timed_out = matches!(error, NetError::Timeout);
                let cause = if timed_out { Cause::ResolverTimeout } else { Cause::ResolverFailed };
                Err(Failure::new(cause, format!("The DNS lookup of {host} failed: {error}."))
                    .into())
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use hickory_resolver::proto::{
        op::{Message, ResponseCode},
        rr::{RData, Record},
    };
    use tokio::net::UdpSocket;

    use super::*;

    /// Every name under `corp.` is 127.0.0.2.
    async fn answer(socket: UdpSocket) {
        let mut packet = [0; 1500];
        while let Ok((length, client)) = socket.recv_from(&mut packet).await {
            let mut reply = Message::from_vec(&packet[..length]).unwrap().into_response();
            let name = reply.queries[0].name().clone();
            let record = |last| {
                Record::from_rdata(
                    name.clone(),
                    60,
                    RData::A(std::net::Ipv4Addr::new(127, 0, 0, last).into()),
                )
            };
            match name.to_ascii().as_str() {
                "shop.test." => reply.answers.push(record(1)),
                "broken.test." => reply.metadata.response_code = ResponseCode::ServFail,
                name if name.ends_with(".corp.") => reply.answers.push(record(2)),
                _ => reply.metadata.response_code = ResponseCode::NXDomain,
            }
            socket.send_to(&reply.to_vec().unwrap(), client).await.unwrap();
        }
    }

    #[tokio::test]
    async fn a_search_domain_serves_only_names_that_do_not_exist() {
        let socket = UdpSocket::bind("127.0.0.1:0").await.unwrap();
        let (servers, search) = (
            vec![name_server(&socket.local_addr().unwrap())],
            vec![Name::from_ascii("corp.").unwrap()],
        );
        let config = ResolverConfig::from_parts(None, search, servers);
        let mut builder =
            TokioResolver::builder_with_config(config, TokioRuntimeProvider::default());
        builder.options_mut().ndots = 5;
        let dns = Dns(builder.build().unwrap());
        tokio::spawn(answer(socket));

        for (host, last) in [("shop.test", 1), ("billing.internal", 2)] {
            assert_eq!(
                dns.lookup(host, Family::V4).await.unwrap(),
                [IpAddr::from([127, 0, 0, last])]
            );
        }
        assert!(dns.lookup("broken.test", Family::V4).await.is_err());
    }
}
