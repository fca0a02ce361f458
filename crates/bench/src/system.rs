//! The servers that can be measured, and the little in which their APIs differ.

use std::{env, net::SocketAddr, process::Stdio};

use anyhow::{Context, bail};
use serde_json::json;
use tempfile::TempDir;
use tokio::{
    io::{AsyncBufReadExt, BufReader},
    process::{Child, Command},
};

use crate::{Options, client::Client};

const KEY: &str = "benchmark-admin-key";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    Relay,
    Surehook,
    Svix,
}

pub struct System {
    pub kind: Kind,
    address: SocketAddr,
    key: String,
    process: Option<Child>,
    _data: Option<TempDir>,
}

impl System {
    pub async fn relay() -> anyhow::Result<Self> {
        Self::spawn(Kind::Relay, Command::new(env::current_exe()?).arg("--relay"), None).await
    }

    /// With default settings, but for the key, the port and leave to reach loopback.
    pub async fn surehook(options: &Options) -> anyhow::Result<Self> {
        let binary =
            options.binary.clone().unwrap_or(env::current_exe()?.with_file_name("surehook"));
        let data = TempDir::new_in(&options.scratch)?;
        let mut command = Command::new(binary);
        command.args([
            "serve",
            "--listen=127.0.0.1:0",
            "--allow-networks=127.0.0.0/8",
            "--admin-key",
            KEY,
        ]);
        Self::spawn(Kind::Surehook, command.arg("--data-dir").arg(data.path()), Some(data)).await
    }

    pub fn svix(options: &Options) -> anyhow::Result<Option<Self>> {
        let (Some(url), Some(key)) = (&options.svix_url, options.svix_token.clone()) else {
            return Ok(None);
        };
        let address = *url.socket_addrs(|| None)?.first().context("Svix's URL has no address")?;
        Ok(Some(Self { kind: Kind::Svix, address, key, process: None, _data: None }))
    }

    async fn spawn(
        kind: Kind,
        command: &mut Command,
        data: Option<TempDir>,
    ) -> anyhow::Result<Self> {
        let spawned = command.stderr(Stdio::piped()).kill_on_drop(true).spawn();
        let mut process = spawned.context("cannot start the server; run cargo build --release")?;
        let mut lines = BufReader::new(process.stderr.take().context("no stderr")?).lines();
        let mut log = String::new();
        while let Some(line) = lines.next_line().await? {
            if let Some((_, address)) = line.split_once("listening on http://") {
                tokio::spawn(async move {
                    while let Ok(Some(line)) = lines.next_line().await {
                        eprintln!("{line}");
                    }
                });
                let (address, key) = (address.parse()?, KEY.into());
                return Ok(Self { kind, address, key, process: Some(process), _data: data });
            }
            log.extend([&line, "\n"]);
        }
        bail!("{kind:?} did not start: {log}")
    }

    pub async fn client(&self) -> anyhow::Result<Client> {
        Client::connect(self.address, &self.key).await
    }

    /// Returns the id to publish to.
    pub async fn add_space(
        &self,
        client: &mut Client,
        name: &str,
        urls: &[String],
    ) -> anyhow::Result<String> {
        let space = match self.kind {
            Kind::Svix => client.post("/api/v1/app", json!({"name": name})).await?,
            _ => client.post("/api/v1/spaces", json!({"id": name})).await?,
        };
        let id = space["id"].as_str().context("the new space has no id")?;
        for url in urls {
            match self.kind {
                Kind::Svix => {
                    client.post(&format!("/api/v1/app/{id}/endpoint"), json!({"url": url})).await?
                }
                _ => client.post("/api/v1/webhooks", json!({"space": id, "url": url})).await?,
            };
        }
        Ok(id.into())
    }

    /// The most memory that the process has held, where the system tells.
    pub fn peak_megabytes(&self) -> Option<u64> {
        let status =
            std::fs::read_to_string(format!("/proc/{}/status", self.process.as_ref()?.id()?))
                .ok()?;
        let kilobytes: u64 =
            status.split_once("VmHWM:")?.1.split_whitespace().next()?.parse().ok()?;
        Some(kilobytes * 1024 / 1_000_000)
    }

    /// Counts the rows of Surehook's log by paging through it.
    pub async fn logged_attempts(&self) -> anyhow::Result<Option<usize>> {
        if self.kind != Kind::Surehook {
            return Ok(None);
        }
        let (mut client, mut cursor, mut count) = (self.client().await?, String::new(), 0);
        loop {
            let page =
                client.get(&format!("/api/v1/webhook-logs?limit=1000&cursor={cursor}")).await?;
            count += page["items"].as_array().map_or(0, Vec::len);
            match page["next_cursor"].as_str() {
                Some(next) => cursor = next.into(),
                None => return Ok(Some(count)),
            }
        }
    }
}
