//! Asking for part of a list.

use std::{fmt, str::FromStr};

use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use crate::{
    delivery::DeliveryState,
    diagnosis::ErrorLabel,
    id::{EventId, SpaceId, WebhookId},
    text::Line,
    time::Timestamp,
};

/// Which deliveries a list or a bulk replay covers.
#[derive(Clone, Debug, Default, Serialize, Deserialize, IntoParams, ToSchema)]
#[into_params(parameter_in = Query)]
#[serde(deny_unknown_fields)]
pub struct DeliveryQuery {
    pub space: Option<SpaceId>,
    pub webhook: Option<WebhookId>,
    pub event: Option<EventId>,
    pub object_id: Option<Line>,
    pub state: Option<DeliveryState>,
    /// The label of the last attempt.
    pub error_label: Option<ErrorLabel>,
    /// Created at or after this time.
    pub from: Option<Timestamp>,
    /// Created at or before this time.
    pub to: Option<Timestamp>,
}

/// A place in a list: a sequence number, so that rows of one millisecond still have an order.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Cursor {
    pub seq: i64,
    /// In a feed, how often the space had been purged, if that had reached beyond `seq`. Only a
    /// later purge is then a gap.
    pub purges: Option<i64>,
}

impl Cursor {
    pub fn at(seq: i64) -> Self {
        Self { seq, purges: None }
    }
}

impl FromStr for Cursor {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let number = |hex| i64::from_str_radix(hex, 16).ok().filter(|number| *number >= 0);
        let read = |text| match str::split_once(text, '-') {
            Some((seq, purges)) => Some(Self { seq: number(seq)?, purges: Some(number(purges)?) }),
            None => number(text).map(Self::at),
        };
        text.trim()
            .strip_prefix('c')
            .and_then(read)
            .ok_or("must be the next_cursor of an earlier page")
    }
}

impl fmt::Display for Cursor {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "c{:012x}", self.seq)?;
        self.purges.map_or(Ok(()), |purges| write!(formatter, "-{purges:x}"))
    }
}

json_string!(Cursor);

/// Items a page, from 1 to 1000.
#[derive(Clone, Copy, Debug, Deserialize, ToSchema)]
#[serde(try_from = "usize")]
pub struct Limit(usize);

impl TryFrom<usize> for Limit {
    type Error = &'static str;

    fn try_from(limit: usize) -> Result<Self, Self::Error> {
        (1..=1000).contains(&limit).then_some(Self(limit)).ok_or("must be from 1 to 1000")
    }
}

#[derive(Clone, Copy, Debug, Default, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
#[serde(deny_unknown_fields)]
pub struct Paging {
    /// Items a page, from 1 to 1000. Defaults to 50.
    #[param(value_type = Option<u32>, minimum = 1, maximum = 1000)]
    pub limit: Option<Limit>,
    /// The `next_cursor` of the page before.
    #[param(value_type = Option<String>)]
    pub cursor: Option<Cursor>,
}

impl Paging {
    pub fn first(count: usize) -> Self {
        Self { limit: Some(Limit(count)), cursor: None }
    }

    pub fn limit(self) -> usize {
        self.limit.map_or(50, |limit| limit.0)
    }

    /// The page holds only sequence numbers below this.
    pub fn before(self) -> i64 {
        self.cursor.map_or(i64::MAX, |cursor| cursor.seq)
    }
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct Page<T> {
    pub items: Vec<T>,
    /// `null` on the last page.
    pub next_cursor: Option<Cursor>,
}

impl<T> Page<T> {
    /// Takes a page from numbered rows. One row more than fits tells that another page follows.
    pub fn of(rows: impl IntoIterator<Item = (i64, T)>, paging: Paging) -> Self {
        let mut rows = rows.into_iter();
        let (seqs, items): (Vec<_>, _) = rows.by_ref().take(paging.limit()).unzip();
        Self { items, next_cursor: rows.next().and(seqs.last().copied().map(Cursor::at)) }
    }

    pub fn map<U>(self, convert: impl FnMut(T) -> U) -> Page<U> {
        Page { items: self.items.into_iter().map(convert).collect(), next_cursor: self.next_cursor }
    }
}

/// Part of a list that runs oldest first, and has no end.
#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct Feed<T> {
    pub items: Vec<T>,
    /// Always there: where to carry on from.
    pub next_cursor: Cursor,
}

impl<T> Feed<T> {
    pub fn map<U>(self, convert: impl FnMut(T) -> U) -> Feed<U> {
        Feed { items: self.items.into_iter().map(convert).collect(), next_cursor: self.next_cursor }
    }
}
