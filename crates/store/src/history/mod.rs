//! Reading what has happened: events, deliveries and attempts.
//!
//! A list first finds sequence numbers through the indexes, and then loads those rows.

pub mod attempts;
pub mod deliveries;
pub mod events;
mod reads;
pub mod search;

use std::{collections::BTreeSet, ops::Range};

use surehook_core::{
    attempt::AttemptStatus,
    delivery::DeliveryState,
    diagnosis::ErrorLabel,
    event::EventName,
    id::{DeliveryId, EventId, SpaceSeq, WebhookId, time_of},
    query::DeliveryQuery,
    text::Line,
    time::Timestamp,
};

use uuid::Uuid;

use crate::{
    Result,
    head::Head,
    sql::{Column, Db, Value, values},
};

/// Matches the `seq >> 10` of the schema's indexes.
pub const SLICE_BITS: u32 = 10;

pub const BLOCK_BITS: u32 = 6;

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

impl Filter {
    /// `space` is the query's own, or the caller's, as found in the catalog.
    pub fn of_deliveries(space: Option<SpaceSeq>, query: DeliveryQuery) -> Self {
        let DeliveryQuery { webhook, event, object_id, state, error_label, from, to, .. } = query;
        Self { space, webhook, event, object_id, state, error_label, from, to, ..Self::default() }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum History {
    Events,
    Deliveries,
    Attempts,
}

impl History {
    pub const ALL: [Self; 3] = [Self::Events, Self::Deliveries, Self::Attempts];

    pub fn table(self) -> &'static str {
        match self {
            Self::Events => "events",
            Self::Deliveries => "deliveries",
            Self::Attempts => "attempts",
        }
    }

    fn time_column(self) -> &'static str {
        if self == Self::Attempts { "sent_at" } else { "created_at" }
    }

    /// The slices that can hold rows of these numbers and times, oldest first. The one still being
    /// filled always can.
    pub fn slices(
        self,
        db: &mut Db,
        range: Range<i64>,
        from: Option<Timestamp>,
        to: Option<Timestamp>,
    ) -> Result<Vec<i64>> {
        let newest = Head::read(db)?.last_of(self).min(range.end) >> SLICE_BITS;
        let (from, to) = (from.map_or(i64::MIN, |it| it.0), to.unwrap_or(Timestamp::NEVER));
        let mut slices = db.column(
            "SELECT slice FROM slices
             WHERE history = ?1 AND slice >= ?2 AND slice < ?3 AND latest >= ?4 AND earliest <= ?5
             ORDER BY slice",
            &values![self.table(), range.start >> SLICE_BITS, newest, from, to],
        )?;
        slices.push(newest);
        Ok(slices)
    }

    /// The row with this public id. It is in a slice that spans the id's time.
    pub fn find(self, db: &mut Db, id: &Uuid) -> Result<Option<i64>> {
        let (table, time) = (self.table(), Some(time_of(id)));
        let sql = format!("SELECT seq FROM {table} WHERE seq >= ?1 AND seq < ?2 AND id = ?3");
        let params = (self.slices(db, 0..i64::MAX, time, time)?.into_iter()).map(|slice| {
            values![slice << SLICE_BITS, (slice + 1) << SLICE_BITS, &id.as_bytes()[..]]
        });
        Ok(db.all_for_each(&sql, params, |row| row.take())?.concat().pop())
    }

    /// No row from this time on has a lower number.
    pub fn first_from(self, db: &mut Db, from: Option<Timestamp>) -> Result<i64> {
        Ok(self.slices(db, 0..i64::MAX, from, None)?[0] << SLICE_BITS)
    }

    /// Notes the times and spaces in each slice that the rows up to `last` have left behind.
    pub fn close_slices(self, db: &mut Db, previous_last: i64, last: i64) -> Result<()> {
        let (table, time) = (self.table(), self.time_column());
        for slice in previous_last >> SLICE_BITS..last >> SLICE_BITS {
            let rows = format!("FROM {table} WHERE seq >= ?3 AND seq < ?4");
            let params = values![table, slice, slice << SLICE_BITS, (slice + 1) << SLICE_BITS];
            let times =
                format!("INSERT INTO slices SELECT ?1, ?2, min({time}), max({time}) {rows}");
            let spaces = format!(
                "INSERT INTO blocks SELECT DISTINCT ?1, ?2 >> {BLOCK_BITS}, space {rows}
                 ON CONFLICT DO NOTHING"
            );
            [times, spaces].iter().try_for_each(|sql| db.execute(sql, &params))?;
        }
        Ok(())
    }

    /// Drops the slices whose block has nothing of `space`. The last may not be closed, and stays.
    pub fn keep_slices_of(self, db: &mut Db, space: SpaceSeq, slices: &mut Vec<i64>) -> Result<()> {
        let (last, all) = (slices.last().copied(), slices.iter().map(|slice| slice >> BLOCK_BITS));
        let sql =
            "SELECT block FROM blocks WHERE history = ?1 AND space = ?2 AND block IN rarray(?3)";
        let params = [
            self.table().into_value(),
            space.into_value(),
            Value::list(all.collect::<BTreeSet<_>>()),
        ];
        let blocks = BTreeSet::from_iter(db.column::<i64>(sql, &params)?);
        slices.retain(|slice| Some(*slice) == last || blocks.contains(&(slice >> BLOCK_BITS)));
        Ok(())
    }
}
