//! Where the database is, from its URL.

use std::time::Duration;

use tokio_postgres::{
    Client, Config,
    config::{SslMode, TargetSessionAttrs},
};
use tokio_postgres_rustls::MakeRustlsConnect;

use super::tls::{self, Check};
use crate::{Error, Result};

const CONNECT_TIME: Duration = Duration::from_secs(4);

pub struct Endpoint {
    config: Config,
    tls: MakeRustlsConnect,
}

impl Endpoint {
    /// `sslmode` and `sslrootcert` mean what they mean to libpq. The driver knows the rest.
    pub fn parse(url: &str) -> Result<Self> {
        let bad = |reason: String| Error::Setting(format!("SUREHOOK_DATABASE_URL: {reason}"));
        if !url.starts_with("postgres://") && !url.starts_with("postgresql://") {
            return Err(bad(
                "must start with postgres://; leave it unset for the embedded store".into()
            ));
        }
        let (base, query) = url.split_once('?').unwrap_or((url, ""));
        let option = |wanted| {
            let mut options = form_urlencoded::parse(query.as_bytes());
            options.find(|(name, _)| name == wanted).map(|(_, value)| value)
        };
        let is_ours =
            |pair: &&str| pair.starts_with("sslmode=") || pair.starts_with("sslrootcert=");
        let others: Vec<_> =
            query.split('&').filter(|pair| !is_ours(pair) && !pair.is_empty()).collect();
        let mut config: Config =
            format!("{base}?{}", others.join("&")).parse().map_err(|error| {
                bad(std::error::Error::source(&error)
                    .map_or("is not valid".into(), ToString::to_string))
            })?;

        let roots = option("sslrootcert");
        let mode = option("sslmode").map(|it| it.to_lowercase());
        let (mode, check) =
            security(mode.as_deref(), roots.as_deref()).map_err(|why| bad(why.into()))?;
        config.ssl_mode(mode);
        // Without these, the driver never gets past a host that is silent or a standby.
        if config.get_hosts().len() > 1 {
            config
                .connect_timeout(CONNECT_TIME / 2)
                .target_session_attrs(TargetSessionAttrs::ReadWrite);
        }
        if config.get_application_name().is_none() {
            config.application_name("surehook");
        }
        let tls = tls::config(check, roots.as_deref())
            .map_err(|error| bad(format!("sslrootcert: {error}")))?;
        Ok(Self { config, tls: MakeRustlsConnect::new(tls) })
    }

    pub(super) fn connect_time(&self) -> Duration {
        CONNECT_TIME * self.config.get_hosts().len().max(1) as u32
    }

    pub(super) async fn connect(&self) -> Result<Client> {
        let (client, connection) = self.config.connect(self.tls.clone()).await?;
        tokio::spawn(connection);
        Ok(client)
    }
}

fn security(
    mode: Option<&str>,
    roots: Option<&str>,
) -> std::result::Result<(SslMode, Check), &'static str> {
    Ok(match (mode, roots) {
        (Some("verify-full"), _) | (None, Some("system")) => {
            (SslMode::Require, Check::IssuerAndName)
        }
        // Anyone can get a certificate from a public authority, so the issuer alone proves nothing.
        (Some("verify-ca"), None) | (Some(_), Some("system")) => {
            return Err(
                "the system's roots need sslmode=verify-full; or name a file in sslrootcert",
            );
        }
        (None | Some("require" | "verify-ca"), Some(_)) => (SslMode::Require, Check::Issuer),
        (Some("require"), None) => (SslMode::Require, Check::Nothing),
        (None | Some("allow" | "prefer"), _) => (SslMode::Prefer, Check::Nothing),
        (Some("disable"), _) => (SslMode::Disable, Check::Nothing),
        _ => return Err("sslmode must be disable, prefer, require, verify-ca or verify-full"),
    })
}
