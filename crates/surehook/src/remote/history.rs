//! `surehook events` and `surehook deliveries`.

use clap::{Args, Subcommand};
use serde::Serialize;
use serde_json::json;
use surehook_core::{
    delivery::DeliveryState,
    diagnosis::ErrorLabel,
    event::EventName,
    id::{DeliveryId, EventId, WebhookId},
    text::Line,
};

use super::{
    Client, InSpace, Period,
    client::with_query,
    output::{Limit, print_table},
};
use crate::terminal::say;

#[derive(Subcommand)]
pub enum Events {
    /// List events
    List {
        #[command(flatten)]
        filter: EventFilter,
        #[command(flatten)]
        limit: Limit,
    },
    /// Show an event, and what became of it at each webhook
    Get {
        /// The event's id
        id: EventId,
        #[command(flatten)]
        space: InSpace,
    },
}

#[derive(Args, Serialize)]
pub struct EventFilter {
    #[command(flatten)]
    #[serde(flatten)]
    space: InSpace,
    /// Only events of this name
    #[arg(long)]
    name: Option<EventName>,
    /// Only events about this object
    #[arg(long, value_name = "ID")]
    object_id: Option<Line>,
    #[command(flatten)]
    #[serde(flatten)]
    period: Period,
}

#[derive(Subcommand)]
pub enum Deliveries {
    /// List deliveries
    List {
        #[command(flatten)]
        filter: DeliveryFilter,
        #[command(flatten)]
        limit: Limit,
    },
    /// Try a delivery no more
    Cancel {
        /// The delivery's id
        id: DeliveryId,
    },
}

#[derive(Args, Serialize)]
pub struct DeliveryFilter {
    #[command(flatten)]
    #[serde(flatten)]
    space: InSpace,
    /// Only those to this webhook
    #[arg(long, value_name = "ID")]
    webhook: Option<WebhookId>,
    /// Only those of this event
    #[arg(long, value_name = "ID")]
    event: Option<EventId>,
    /// Only those about this object
    #[arg(long, value_name = "ID")]
    object_id: Option<Line>,
    /// Only those that are pending, scheduled, success or failed
    #[arg(long)]
    state: Option<DeliveryState>,
    /// Only those whose last attempt has this label, such as TIMEOUT
    #[arg(long, value_name = "LABEL")]
    error_label: Option<ErrorLabel>,
    #[command(flatten)]
    #[serde(flatten)]
    period: Period,
}

impl Events {
    pub async fn run(self, client: &Client) -> anyhow::Result<()> {
        match self {
            Self::List { filter, limit } => {
                let columns = ["id", "space", "name", "created_at", "object"];
                client.list(&with_query("events", filter)?, Some(limit), &columns).await
            }
            Self::Get { id, space } => {
                let event = client.get(&format!("events/{id}"), space).await?;
                if client.wants_json {
                    return client.show(&event);
                }
                event.print_fields(&["outcomes"])?;
                say!("")?;
                print_table(&["webhook", "state", "reason"], &event.field::<Vec<_>>("outcomes")?)
            }
        }
    }
}

impl Deliveries {
    pub async fn run(self, client: &Client) -> anyhow::Result<()> {
        match self {
            Self::List { filter, limit } => {
                let columns = [
                    "id",
                    "webhook",
                    "event_name",
                    "state",
                    "failure_reason",
                    "attempt_count",
                    "error_label",
                    "created_at",
                ];
                client.list(&with_query("deliveries", filter)?, Some(limit), &columns).await
            }
            Self::Cancel { id } => {
                client.show(&client.post(&format!("deliveries/{id}/cancel"), json!({})).await?)
            }
        }
    }
}
