//! Reading what has happened: events, deliveries and attempts.
//!
//! A list first finds sequence numbers through the indexes, and then loads those rows.

pub mod attempts;
pub mod deliveries;
pub mod events;
mod search;

use surehook_core::{
    attempt::AttemptStatus,
    delivery::DeliveryState,
    diagnosis::ErrorLabel,
    event::EventName,
    id::{DeliveryId, EventId, SpaceSeq, WebhookId},
    text::Line,
    time::Timestamp,
};

use crate::{
    Result,
    sql::{Db, values},
};

/// Matches the `seq >> 10` of the schema's indexes.
const SLICE_BITS: u32 = 10;

/// What a list is narrowed to. Each list uses the fields that apply to it.
#[derive(Clone, Debug, Default)]
pub struct Filter {
    pub space: Option<SpaceSeq>,
    pub webhook: Option<WebhookId>,
    pub event: Option<EventId>,
    pub delivery: Option<DeliveryId>,
    pub name: Option<EventName>,
    pub object_id: Option<Line>,
    pub state: Option<DeliveryState>,
    pub status: Option<AttemptStatus>,
    pub error_label: Option<ErrorLabel>,
    /// Both ends are included.
    pub from: Option<Timestamp>,
    pub to: Option<Timestamp>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum History {
    Events,
    Deliveries,
    Attempts,
}

impl History {
    pub const ALL: [Self; 3] = [Self::Events, Self::Deliveries, Self::Attempts];

    fn table(self) -> &'static str {
        match self {
            Self::Events => "events",
            Self::Deliveries => "deliveries",
            Self::Attempts => "attempts",
        }
    }

    fn time_column(self) -> &'static str {
        if self == Self::Attempts { "sent_at" } else { "created_at" }
    }

    /// Notes the times spanned by each slice that the rows up to `last` have left behind.
    pub fn close_slices(self, db: &mut Db, previous_last: i64, last: i64) -> Result<()> {
        let (table, time) = (self.table(), self.time_column());
        for slice in previous_last >> SLICE_BITS..last >> SLICE_BITS {
            let sql = format!(
                "INSERT INTO slices (history, slice, earliest, latest)
                 SELECT ?1, ?2, min({time}), max({time}) FROM {table} WHERE seq >= ?3 AND seq < ?4"
            );
            db.execute(
                &sql,
                &values![table, slice, slice << SLICE_BITS, (slice + 1) << SLICE_BITS],
            )?;
        }
        Ok(())
    }
}
