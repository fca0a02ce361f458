//! `surehook tail`.

use clap::Args;
use serde::Serialize;
use surehook_core::{
    attempt::AttemptStatus,
    id::{SpaceId, WebhookId},
    time::Timestamp,
};

use super::{Client, client::with_query, follower::Follower, moment, output::Record};
use crate::terminal;

#[derive(Args, Default, Serialize)]
pub struct Tail {
    /// Only this space's
    #[arg(long, value_name = "ID")]
    space: Option<SpaceId>,
    /// Only this webhook's
    #[arg(long, value_name = "ID")]
    webhook: Option<WebhookId>,
    /// Only `success` or only `failed`
    #[arg(long)]
    status: Option<AttemptStatus>,
    /// Start this far back, such as 10m, or at this time
    #[arg(long, value_name = "TIME", value_parser = moment)]
    #[serde(skip)]
    since: Option<Timestamp>,
}

impl Tail {
    pub fn from_the_start() -> Self {
        Self { since: Some(Timestamp(0)), ..Self::default() }
    }

    pub async fn run(self, client: &Client) -> anyhow::Result<()> {
        // A mistyped id would otherwise look like silence.
        if let Some(id) = &self.webhook {
            client.get(&format!("webhooks/{id}"), [("space", &self.space)]).await?;
        }
        let path = with_query("webhook-logs/feed", &self)?;
        let mut log = Follower::start(client, path, self.since).await?;
        loop {
            print(client, &log.next(None).await?)?;
        }
    }
}

/// A line for each attempt, and under a failure its cause and fix.
pub fn print(client: &Client, attempts: &[Record]) -> anyhow::Result<()> {
    let describe = |it: &Record| {
        if client.wants_json {
            return it.json() + "\n";
        }
        let [time, label, status, millis] =
            ["sent_at", "error_label", "status_code", "duration_ms"].map(|name| it.text(name));
        let about =
            ["event_name", "event", "webhook", "trigger"].map(|name| it.text(name)).join("  ");
        let line = format!("{time}  {label:<10} {status:>3} {millis:>5} ms  {about}\n");
        match label.as_str() {
            "OK" => line,
            _ => format!("{line}    {}\n    Fix: {}\n", it.text("detail"), it.text("fix")),
        }
    };
    terminal::write(&attempts.iter().map(describe).collect::<String>())
}

/// Shows the attempt that a command has waited for, and fails if that did.
pub fn conclude(client: &Client, attempt: Record) -> anyhow::Result<()> {
    let label = attempt.text("error_label");
    let shown = print(client, &[attempt]);
    anyhow::ensure!(label == "OK", "the attempt failed with {label}");
    shown
}
