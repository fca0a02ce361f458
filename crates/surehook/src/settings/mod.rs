//! The server's settings. Each is a flag, a `SUREHOOK_*` variable and a key in the settings file,
//! all from the one declaration here.

pub mod file;
mod store;
pub mod values;

use std::{net::SocketAddr, path::PathBuf};

use anyhow::{Context, ensure};
use clap::{Args, ValueEnum, builder::BoolishValueParser};
use surehook_core::{
    address::AddressGuard, profile::Profiles, scheduler::Capacity, secret::Secret, text::Line,
    time::Span,
};
use surehook_mail::Mailer;
use surehook_server::{Brand, Logo};
use url::Url;

pub use self::store::{StoreSettings, check_encryption_key};
use self::values::{DnsServer, List, Network, Origin, colour, items, web_url};

#[derive(Debug, Args)]
pub struct Settings {
    /// The address to serve on
    #[arg(
        long,
        env = "SUREHOOK_LISTEN",
        value_name = "HOST:PORT",
        default_value = "127.0.0.1:8470"
    )]
    pub listen: Line,

    #[command(flatten)]
    pub store: StoreSettings,

    /// An admin key of your own, of 16 characters or more. Changing the value revokes the one
    /// before, for good. Without one, the first start generates one
    #[arg(long, env = "SUREHOOK_ADMIN_KEY", value_name = "KEY", hide_env_values = true)]
    pub admin_key: Option<Secret>,

    /// Accept events, but send nothing and remove nothing, as when checking a restore
    #[arg(long, env = "SUREHOOK_HOLD", value_name = "BOOL", default_value = "false")]
    #[arg(action = clap::ArgAction::Set, num_args = 0..=1, default_missing_value = "true")]
    #[arg(value_parser = BoolishValueParser::new())]
    pub hold: bool,

    /// Networks or addresses that deliveries may reach though they are not public
    #[arg(long, env = "SUREHOOK_ALLOW_NETWORKS", value_name = "CIDR,...")]
    pub allow_networks: Vec<List<Network>>,

    /// Allow plain http:// to public addresses, and not only to allowed networks
    #[arg(long, env = "SUREHOOK_ALLOW_HTTP", value_name = "BOOL", default_value = "false")]
    #[arg(action = clap::ArgAction::Set, num_args = 0..=1, default_missing_value = "true")]
    #[arg(value_parser = BoolishValueParser::new())]
    pub allow_http: bool,

    /// DNS servers to use in place of the system's. The port defaults to 53
    #[arg(long, env = "SUREHOOK_DNS_SERVERS", value_name = "IP:PORT,...")]
    pub dns_servers: Vec<List<DnsServer>>,

    /// A PEM file of root certificates to trust beside the system's, for receivers and SMTP
    #[arg(long, env = "SUREHOOK_CA_FILE", value_name = "FILE")]
    pub ca_file: Option<PathBuf>,

    /// Send everything but mail through this proxy: http://user:pass@host:port or socks5://...
    #[arg(long, env = "SUREHOOK_EGRESS_PROXY", value_name = "URL", hide_env_values = true)]
    pub egress_proxy: Option<Secret>,

    /// The addresses that deliveries come from, which fixes tell receivers to allow
    #[arg(long, env = "SUREHOOK_EGRESS_IPS", value_name = "IP,...")]
    pub egress_ips: Vec<List<Line>>,

    /// The Bot API server for Telegram webhooks
    #[arg(long, env = "SUREHOOK_TELEGRAM_API_URL", value_name = "URL", value_parser = web_url)]
    #[arg(default_value = "https://api.telegram.org")]
    pub telegram_api_url: Url,

    /// Where to send alert e-mail: smtps://user:pass@host, smtp://host (STARTTLS) or
    /// smtp://host?tls=none
    #[arg(long, env = "SUREHOOK_SMTP_URL", value_name = "URL", hide_env_values = true)]
    pub smtp_url: Option<Secret>,

    /// The sender of alert e-mail. Required with an SMTP URL
    #[arg(long, env = "SUREHOOK_MAIL_FROM", value_name = "ADDRESS")]
    pub mail_from: Option<Line>,

    /// How long a webhook fails before anyone is told
    #[arg(long, env = "SUREHOOK_ALERT_AFTER", value_name = "DURATION", default_value = "5m")]
    pub alert_after: Span,

    /// Where people reach this server, for links. Defaults to the address that it listens on
    #[arg(long, env = "SUREHOOK_PUBLIC_URL", value_name = "URL", value_parser = web_url)]
    pub public_url: Option<Url>,

    /// Your platform's own sign-in page, for alerts to link to with `space` and `webhook` in the query
    #[arg(long, env = "SUREHOOK_PORTAL_LOGIN_URL", value_name = "URL", value_parser = web_url)]
    pub portal_login_url: Option<Url>,

    /// The name that the dashboard shows
    #[arg(long, env = "SUREHOOK_PORTAL_NAME", value_name = "TEXT", default_value = "Surehook")]
    pub portal_name: Line,

    /// An SVG, PNG or JPEG file for the dashboard to show beside the name
    #[arg(long, env = "SUREHOOK_PORTAL_LOGO", value_name = "FILE")]
    pub portal_logo: Option<PathBuf>,

    /// The dashboard's accent colour
    #[arg(long, env = "SUREHOOK_PORTAL_COLOR", value_name = "#RRGGBB", default_value = "#4f46e5")]
    #[arg(value_parser = colour)]
    pub portal_color: u32,

    /// The origins that may show the portal in a frame
    #[arg(long, env = "SUREHOOK_PORTAL_FRAME_ORIGINS", value_name = "ORIGIN,...")]
    pub portal_frame_origins: Vec<List<Origin>>,

    /// How long an event is kept after its last delivery has ended
    #[arg(long, env = "SUREHOOK_RETENTION", value_name = "DURATION", default_value = "30d")]
    pub retention: Span,

    /// The embedded store refuses new events with less free disk than this
    #[arg(long, env = "SUREHOOK_MIN_FREE_DISK_MB", value_name = "MB", default_value_t = 200)]
    pub min_free_disk_mb: u32,

    /// The profile of webhooks that name none
    #[arg(long, env = "SUREHOOK_DEFAULT_PROFILE", value_name = "NAME", default_value = "standard")]
    pub default_profile: String,

    /// The envelope's apiVersion for events that give none
    #[arg(long, env = "SUREHOOK_API_VERSION", value_name = "TEXT", default_value = "1")]
    pub api_version: Line,

    /// The largest data that an event may have, up to 16 MiB
    #[arg(long, env = "SUREHOOK_MAX_EVENT_BYTES", value_name = "BYTES", default_value_t = 1 << 20)]
    #[arg(value_parser = clap::value_parser!(u32).range(1..=16 << 20))]
    pub max_event_bytes: u32,

    /// The most webhooks that a space may have
    #[arg(
        long,
        env = "SUREHOOK_MAX_WEBHOOKS_PER_SPACE",
        value_name = "COUNT",
        default_value_t = 100
    )]
    pub max_webhooks_per_space: usize,

    /// The least severe log lines to show: error, warn, info or debug
    #[arg(long, env = "SUREHOOK_LOG_LEVEL", value_name = "LEVEL", default_value = "info")]
    pub log_level: tracing::Level,

    /// How log lines are written
    #[arg(
        long,
        env = "SUREHOOK_LOG_FORMAT",
        value_name = "FORMAT",
        default_value = "text",
        ignore_case = true
    )]
    pub log_format: LogFormat,

    #[arg(skip)]
    pub profiles: file::Profiles,
}

#[derive(Clone, Copy, Debug, ValueEnum)]
pub enum LogFormat {
    Text,
    Json,
}

impl Settings {
    pub fn check(&self) -> anyhow::Result<()> {
        let fits_a_header = |key: &Secret| key.expose().bytes().all(|byte| byte.is_ascii_graphic());
        ensure!(
            self.admin_key
                .as_ref()
                .is_none_or(|key| key.expose().len() >= 16 && fits_a_header(key)),
            "SUREHOOK_ADMIN_KEY must be 16 or more ASCII characters, without spaces"
        );
        ensure!(!self.retention.duration().is_zero(), "SUREHOOK_RETENTION must be longer than 0s");
        Ok(())
    }

    pub fn brand(&self) -> anyhow::Result<Brand> {
        let logo = self
            .portal_logo
            .as_deref()
            .map(Logo::read)
            .transpose()
            .context("SUREHOOK_PORTAL_LOGO")?;
        let frame_origins =
            items(&self.portal_frame_origins).map(|origin| origin.0.clone()).collect();
        Ok(Brand {
            name: self.portal_name.to_string(),
            logo,
            colour: self.portal_color,
            frame_origins,
        })
    }

    pub fn mailer(&self) -> anyhow::Result<Option<Mailer>> {
        let Some(url) = &self.smtp_url else { return Ok(None) };
        let from = self
            .mail_from
            .as_ref()
            .context("SUREHOOK_MAIL_FROM is required with SUREHOOK_SMTP_URL")?;
        Ok(Some(Mailer::new(url, from.as_str(), self.ca_file.as_deref())?))
    }

    pub fn sender(&self, sockets: usize) -> anyhow::Result<surehook_sender::Config> {
        let proxy = self.egress_proxy.as_ref().map(|url| url.expose().parse()).transpose();
        let allowed_networks = items(&self.allow_networks).map(|network| network.0).collect();
        Ok(surehook_sender::Config {
            guard: AddressGuard { allowed_networks, allow_http: self.allow_http },
            dns_servers: items(&self.dns_servers).map(|server| server.0).collect(),
            ca_file: self.ca_file.clone(),
            max_idle_connections: sockets,
            proxy: proxy.map_err(anyhow::Error::msg).context("SUREHOOK_EGRESS_PROXY")?,
        })
    }

    pub fn engine(
        &self,
        sockets: usize,
        address: SocketAddr,
    ) -> anyhow::Result<surehook_engine::Config> {
        let public_url =
            self.public_url.as_ref().map_or(format!("http://{address}"), Url::to_string);
        Ok(surehook_engine::Config {
            profiles: Profiles::new(&self.profiles, &self.default_profile)?,
            retention: self.retention.duration(),
            hold: self.hold,
            telegram_api_url: self.telegram_api_url.clone(),
            alert_after: self.alert_after.duration(),
            public_url: format!("{}/", public_url.trim_end_matches('/')).parse()?,
            portal_login_url: self.portal_login_url.clone(),
            api_version: self.api_version.clone(),
            egress_ips: items(&self.egress_ips).map(Line::to_string).collect(),
            max_event_bytes: self.max_event_bytes as usize,
            max_webhooks_per_space: self.max_webhooks_per_space,
            capacity: Capacity { sockets, bytes: 128 << 20, unrecorded: sockets + 2048 },
        })
    }
}
