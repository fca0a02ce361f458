//! `surehook replay` and `surehook recover`.

use std::time::Duration;

use anyhow::ensure;
use bytes::Bytes;
use clap::Args;
use reqwest::Method;
use serde_json::{Value, json};
use surehook_core::{id::DeliveryId, time::Timestamp};

use super::{Client, follower::Follower, history::DeliveryFilter, moment, tail, webhooks::One};
use crate::terminal::{progress_bar, say};

#[derive(Args)]
pub struct Replay {
    /// One delivery, in any state. Without it, all that match the filters: by default, the failed
    #[arg(conflicts_with_all = ["webhook", "event", "object_id", "state", "error_label", "from", "to", "include_cancelled", "dry_run"])]
    delivery: Option<DeliveryId>,
    #[command(flatten)]
    filter: DeliveryFilter,
    /// Also send the deliveries that someone has cancelled
    #[arg(long)]
    include_cancelled: bool,
    #[command(flatten)]
    job: Job,
}

#[derive(Args)]
pub struct Recover {
    #[command(flatten)]
    webhook: One,
    /// Start this far back, such as 2d, or at this time. Defaults to the start of the incident
    #[arg(long, value_name = "TIME", value_parser = moment)]
    since: Option<Timestamp>,
    #[command(flatten)]
    job: Job,
}

#[derive(Args)]
struct Job {
    /// Only count
    #[arg(long)]
    dry_run: bool,
    /// Return once the request is stored. It goes on in the server either way
    #[arg(long)]
    no_wait: bool,
}

impl Replay {
    pub async fn run(self, client: &Client) -> anyhow::Result<()> {
        let Some(id) = self.delivery else {
            let mut filter = json!(self.filter);
            filter["include_cancelled"] = self.include_cancelled.into();
            // A webhook implies its space.
            if let (Value::Null, Some(id)) = (&filter["space"], filter["webhook"].as_str()) {
                filter["space"] =
                    client.get(&format!("webhooks/{id}"), ()).await?.field("space")?;
            }
            return self.job.run(client, "replays", filter).await;
        };
        let mut log =
            Follower::start(client, format!("webhook-logs/feed?delivery={id}"), None).await?;
        let delivery = client.post(&format!("deliveries/{id}/replay"), json!({})).await?;
        if !self.job.waits(client).await? {
            return client.show(&delivery);
        }
        loop {
            let attempts = log.next(None).await?;
            if let Some(attempt) = attempts.into_iter().find(|it| it.text("trigger") == "replay") {
                return tail::conclude(client, attempt);
            }
        }
    }
}

impl Recover {
    pub async fn run(self, client: &Client) -> anyhow::Result<()> {
        let path = self.webhook.path("/recover")?;
        self.job.run(client, &path, json!({"since": self.since})).await
    }
}

impl Job {
    async fn waits(&self, client: &Client) -> anyhow::Result<bool> {
        let is_held = !self.dry_run && client.health().await?.field("on_hold")?;
        if is_held {
            eprintln!("The server is on hold, so this is sent only once it runs without.");
        }
        Ok(!self.no_wait && !is_held)
    }

    async fn run(self, client: &Client, path: &str, mut request: Value) -> anyhow::Result<()> {
        request["dry_run"] = self.dry_run.into();
        let (waits, mut job) = (self.waits(client).await?, client.post(path, request).await?);
        if let Some(older @ 1..) = job.field::<Option<u64>>("older")? {
            eprintln!(
                "{older} from before the latest incident are left out; --since takes them in."
            );
        }
        let (id, count) = (job.text("id"), job.field("count")?);
        let (path, bar) = (format!("replays/{id}"), progress_bar(Some(count)));
        while job.text("state") == "running" && waits {
            bar.set_position(job.field("reopened")?);
            bar.set_message(format!("of {count} deliveries"));
            tokio::time::sleep(Duration::from_millis(100)).await;
            job = client.insist(Method::GET, &path, Bytes::new(), Duration::MAX).await?;
        }
        drop(bar);
        match job.text("state").as_str() {
            _ if client.wants_json => client.show(&job),
            _ if self.dry_run => say!("{count} deliveries would be sent again, at most."),
            _ if count == 0 => say!("There is nothing to send again."),
            "running" => say!("Started {id}, which will send {count} deliveries again."),
            _ => say!(
                "Reopened {} of {count} deliveries; `surehook tail` shows how they fare.",
                job.text("reopened")
            ),
        }?;
        if job.text("state") == "done" && job.field::<u64>("reopened")? < count {
            eprintln!("The others have succeeded meanwhile, or do not pass the webhook's filter.");
        }
        ensure!(job.text("state") != "cancelled", "the job was cancelled");
        Ok(())
    }
}
