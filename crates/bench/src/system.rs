//! The servers that can be measured, and the little in which their APIs differ.

use std::{env, net::SocketAddr, time::Instant};

use anyhow::Context;
use serde_json::{Value, json};
use surehook_core::time::Timestamp;
use tempfile::TempDir;
use tokio::process::Command;

use crate::{Options, client::Client, database::Database, node::Node, receiver::IDENTITY};

pub const KEY: &str = "a-key-for-the-benchmark-and-nothing-else";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    Relay,
    Surehook,
    Svix,
}

pub struct System {
    pub kind: Kind,
    key: String,
    /// Publishers spread over these.
    addresses: Vec<SocketAddr>,
    nodes: Vec<Node>,
    data: Option<TempDir>,
    _database: Option<Database>,
}

impl System {
    pub async fn relay() -> anyhow::Result<Self> {
        let mut command = Command::new(env::current_exe()?);
        command.arg("--relay");
        Ok(Self::of(Kind::Relay, vec![Node::start(command).await?], None))
    }

    /// With default settings, but for the key, the port, and leave to reach and trust our receivers.
    pub async fn surehook(options: &Options) -> anyhow::Result<Self> {
        Self::surehook_with(options, &[]).await
    }

    pub async fn surehook_with(options: &Options, flags: &[&str]) -> anyhow::Result<Self> {
        let binary = options.binary()?;
        let data = TempDir::new_in(&options.scratch)?;
        let database = options
            .postgres
            .as_ref()
            .map(|url| Database::create(url, options.database_delay))
            .transpose()?;
        let authority = data.path().join("authority.pem");
        std::fs::write(&authority, IDENTITY.cert.pem())?;
        let mut nodes = Vec::new();
        for _ in 0..options.nodes {
            let mut command = Command::new(&binary);
            command.args([
                "serve",
                "--listen=127.0.0.1:0",
                "--allow-networks=127.0.0.0/8",
                "--admin-key",
                KEY,
            ]);
            match &database {
                Some(database) => {
                    command.args(["--database-url", database.url.as_str(), "--encryption-key", KEY])
                }
                None => command.arg("--data-dir").arg(data.path()),
            };
            command.arg("--ca-file").arg(&authority).args(flags);
            nodes.push(Node::start(command).await?);
        }
        if let Some(database) = &database {
            database.shared_by(nodes.len()).await?;
        }
        Ok(Self { _database: database, ..Self::of(Kind::Surehook, nodes, Some(data)) })
    }

    pub fn svix(options: &Options) -> anyhow::Result<Option<Self>> {
        let (Some(url), Some(key)) = (&options.svix_url, options.svix_token.clone()) else {
            return Ok(None);
        };
        let address = *url.socket_addrs(|| None)?.first().context("Svix's URL has no address")?;
        Ok(Some(Self { key, addresses: vec![address], ..Self::of(Kind::Svix, Vec::new(), None) }))
    }

    fn of(kind: Kind, nodes: Vec<Node>, data: Option<TempDir>) -> Self {
        let addresses = nodes.iter().map(|node| node.address).collect();
        Self { kind, key: KEY.into(), addresses, nodes, data, _database: None }
    }

    /// The first node's.
    pub fn address(&self) -> SocketAddr {
        self.addresses[0]
    }

    pub async fn client(&self) -> anyhow::Result<Client> {
        self.nth_client(0).await
    }

    pub async fn nth_client(&self, number: usize) -> anyhow::Result<Client> {
        Client::connect(self.addresses[number % self.addresses.len()], &self.key).await
    }

    /// One of the binary's commands, aimed at this server and its store.
    pub fn command(&self, options: &Options, arguments: &[&str]) -> anyhow::Result<Command> {
        let mut command = Command::new(options.binary()?);
        let url = format!("http://{}", self.nodes[0].address);
        command.args(arguments).env("SUREHOOK_URL", url).env("SUREHOOK_KEY", &self.key);
        command.envs(self.data.iter().map(|data| ("SUREHOOK_DATA_DIR", data.path())));
        Ok(command)
    }

    /// `kill -9` of the first node.
    pub async fn kill(&mut self) -> anyhow::Result<()> {
        self.addresses.remove(0);
        self.nodes[0].kill().await
    }

    /// For the next start of the first node.
    pub fn add_flag(&mut self, flag: &str) {
        self.nodes[0].command.arg(flag);
    }

    pub async fn start_again(&mut self) -> anyhow::Result<()> {
        self.nodes[0].start_again().await?;
        self.addresses.insert(0, self.nodes[0].address);
        Ok(())
    }

    /// Returns the id to publish to.
    pub async fn add_space(
        &self,
        client: &mut Client,
        name: &str,
        urls: &[String],
        more_fields: &str,
    ) -> anyhow::Result<String> {
        let space = match self.kind {
            Kind::Svix => client.post("/api/v1/app", json!({"name": name})).await?,
            _ => client.post("/api/v1/spaces", json!({"id": name})).await?,
        };
        let id = space["id"].as_str().context("the new space has no id")?;
        let mut webhook: Value = more_fields.parse()?;
        for url in urls {
            (webhook["space"], webhook["url"]) = (json!(id), json!(url));
            match self.kind {
                Kind::Svix => {
                    client.post(&format!("/api/v1/app/{id}/endpoint"), json!({"url": url})).await?
                }
                _ => client.post("/api/v1/webhooks", webhook.clone()).await?,
            };
        }
        Ok(id.into())
    }

    /// Without the write-ahead log, whose size is fixed.
    pub fn database_bytes(&self) -> u64 {
        self.data
            .iter()
            .flat_map(|data| data.path().join("surehook.db").metadata())
            .map(|it| it.len())
            .sum()
    }

    /// The size of the embedded store's folder.
    pub fn disk_megabytes(&self) -> u64 {
        let files =
            self.data.iter().flat_map(|data| std::fs::read_dir(data.path())).flatten().flatten();
        files.flat_map(|file| file.metadata()).map(|it| it.len()).sum::<u64>() / 1_000_000
    }

    /// The processor time that the first node has used, where the system tells.
    pub fn cpu_seconds(&self) -> Option<f64> {
        self.nodes.first()?.cpu_seconds()
    }

    /// Waits for `work`, and also returns how many cores the first node used meanwhile.
    pub async fn cores_during<T>(&self, work: impl Future<Output = T>) -> (T, Option<f64>) {
        let used = || self.nodes.first()?.total_cpu_seconds();
        let (started, before) = (Instant::now(), used());
        let output = work.await;
        let seconds = used().zip(before).map(|(after, before)| after - before);
        (output, seconds.map(|it| it / started.elapsed().as_secs_f64()))
    }

    /// Of all nodes together.
    pub fn peak_megabytes(&self) -> Option<u64> {
        self.nodes.first().and(self.nodes.iter().map(Node::peak_megabytes).sum())
    }

    pub async fn logged_attempts(&self, since: Timestamp) -> anyhow::Result<Option<usize>> {
        if self.kind != Kind::Surehook {
            return Ok(None);
        }
        self.count(&format!("webhook-logs?from={since}"), |_| true).await.map(Some)
    }

    /// Counts the items of a list that are `chosen`, by paging through it.
    pub async fn count(&self, list: &str, chosen: fn(&Value) -> bool) -> anyhow::Result<usize> {
        let (mut client, mut cursor, mut count) = (self.client().await?, String::new(), 0);
        loop {
            let page = client.get(&format!("/api/v1/{list}&limit=1000&cursor={cursor}")).await?;
            count +=
                page["items"].as_array().into_iter().flatten().filter(|item| chosen(item)).count();
            match page["next_cursor"].as_str() {
                Some(next) => cursor = next.into(),
                None => return Ok(count),
            }
        }
    }
}
