//! `surehook webhooks`.

use anyhow::Context;
use clap::{Args, Subcommand};
use serde::Serialize;
use serde_json::json;
use surehook_core::{
    event::EventName,
    id::WebhookId,
    secret::Secret,
    subscription::EventPattern,
    text::{Email, Line},
    time::Span,
};

use super::{
    Client, InSpace,
    client::with_query,
    fields::{Assignments, as_object, header},
    import::Import,
    output::print_table,
    tail,
};

#[derive(Subcommand)]
pub enum Command {
    /// List webhooks
    List(InSpace),
    /// Show a webhook
    Get(One),
    /// Create a webhook, and show its secret
    Create {
        /// Where events are posted. For a chat, set telegram.bot_token and telegram.chat_id in its place
        #[arg(value_name = "URL")]
        to: Option<String>,
        /// An id that is unique on the server. It needs a key that covers all spaces
        #[arg(long)]
        id: Option<WebhookId>,
        #[command(flatten)]
        space: InSpace,
        #[command(flatten)]
        flags: Flags,
        #[command(flatten)]
        assignments: Assignments,
    },
    /// Change a webhook
    Update {
        #[command(flatten)]
        webhook: One,
        /// Its new URL
        #[arg(long, value_name = "URL")]
        to: Option<String>,
        #[command(flatten)]
        flags: Flags,
        #[command(flatten)]
        assignments: Assignments,
    },
    /// Let a webhook's deliveries wait
    Pause(One),
    /// Make a webhook active. What it missed while disabled needs a recover
    Resume(One),
    /// Delete a webhook, and end its open deliveries
    Delete(One),
    /// Send a test now. Fails if the attempt does
    Test {
        #[command(flatten)]
        webhook: One,
        /// The event's name. Defaults to surehook.test
        #[arg(long)]
        name: Option<EventName>,
        #[command(flatten)]
        assignments: Assignments,
    },
    /// Show a webhook's secret or public key
    Secret(One),
    /// Give a webhook a new secret or private key
    Rotate {
        #[command(flatten)]
        webhook: One,
        /// How long the old one signs too, where the scheme allows. Defaults to 24h there
        #[arg(long, value_name = "DURATION")]
        overlap: Option<Span>,
        #[command(flatten)]
        assignments: Assignments,
    },
    /// Show which recent events a filter would let through
    TryFilter {
        /// The expression
        #[arg(value_name = "CEL")]
        filter: String,
        /// Only events with these names
        #[arg(long, value_name = "NAME,...", value_delimiter = ',')]
        events: Option<Vec<EventPattern>>,
        #[command(flatten)]
        space: InSpace,
    },
    /// Create webhooks from a JSON Lines file, and show their secrets. Run again, it updates
    /// those whose lines have changed
    Import(Import),
}

#[derive(Args)]
pub struct One {
    /// The webhook's id, or its uid in the space
    #[arg(value_name = "ID")]
    webhook: WebhookId,
    #[command(flatten)]
    space: InSpace,
}

impl One {
    pub fn path(&self, rest: &str) -> anyhow::Result<String> {
        with_query(&format!("webhooks/{}{rest}", self.webhook), &self.space)
    }
}

#[derive(Args, Serialize)]
pub struct Flags {
    /// Your own id for it, unique in its space
    #[arg(long)]
    uid: Option<WebhookId>,
    /// A name for people
    #[arg(long)]
    name: Option<Line>,
    /// Event names, or families such as payment.*
    #[arg(long, value_name = "NAME,...", value_delimiter = ',')]
    events: Option<Vec<EventPattern>>,
    /// A CEL expression that events must satisfy, such as 'data.amount >= 100000'
    #[arg(long, value_name = "CEL")]
    filter: Option<String>,
    /// The defaults for its signature, retries and limits
    #[arg(long, value_name = "NAME")]
    profile: Option<Line>,
    /// A secret of your own
    #[arg(long)]
    secret: Option<Secret>,
    /// A header to send. Can be repeated, and replaces all earlier ones
    #[arg(long = "header", value_name = "NAME: VALUE", value_parser = header)]
    #[serde(serialize_with = "as_object")]
    headers: Option<Vec<(String, String)>>,
    /// Who is told when it fails
    #[arg(long, value_name = "ADDRESS,...", value_delimiter = ',')]
    alert_emails: Option<Vec<Email>>,
}

impl Command {
    pub async fn run(self, client: &Client) -> anyhow::Result<()> {
        // A webhook's URL is easily given as `--url`, which would send the key to its receiver.
        if matches!(self, Self::Create { .. } | Self::Update { .. }) {
            let hint = "--url must be a working Surehook server; a webhook's new URL goes in --to";
            client.health().await.context(hint)?;
        }
        let reply = match self {
            Self::List(space) => {
                let columns =
                    ["id", "uid", "space", "status", "health", "events", "url", "telegram"];
                return client.list(&with_query("webhooks", space)?, None, &columns).await;
            }
            Self::Delete(it) => return client.delete(&it.path("")?).await,
            Self::Import(import) => return import.run(client).await,
            Self::Test { webhook, name, assignments } => {
                let test = assignments.over(json!({"name": name}))?;
                return tail::conclude(client, client.post(&webhook.path("/test")?, test).await?);
            }
            Self::TryFilter { filter, events, space } => {
                let trial = json!({"filter": filter, "events": events, "space": space.space});
                let results = client.post("filters/try", trial).await?;
                if !client.wants_json {
                    let columns = ["event", "name", "object_id", "delivered", "filter_error"];
                    return print_table(&columns, &results.field::<Vec<_>>("items")?);
                }
                Ok(results)
            }
            Self::Get(it) => client.get(&it.path("")?, ()).await,
            Self::Secret(it) => client.get(&it.path("/secret")?, ()).await,
            Self::Pause(it) => client.patch(&it.path("")?, json!({"status": "paused"})).await,
            Self::Resume(it) => client.patch(&it.path("")?, json!({"status": "active"})).await,
            Self::Create { to, id, space, flags, assignments } => {
                let mut fields = json!(flags);
                (fields["url"], fields["id"]) = (json!(to), json!(id));
                client.post(&with_query("webhooks", space)?, assignments.over(fields)?).await
            }
            Self::Update { webhook, to, flags, assignments } => {
                let mut fields = json!(flags);
                fields["url"] = json!(to);
                client.patch(&webhook.path("")?, assignments.over(fields)?).await
            }
            Self::Rotate { webhook, overlap, assignments } => {
                let rotation = assignments.over(json!({"overlap": overlap}))?;
                client.post(&webhook.path("/secret/rotate")?, rotation).await
            }
        };
        client.show(&reply?)
    }
}
