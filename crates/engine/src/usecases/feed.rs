//! The reconciliation feed: a space's events, oldest first, with none skipped.

use std::time::Duration;

use serde::Deserialize;
use surehook_core::{
    access::Permission,
    id::SpaceId,
    invalid::require,
    query::{Feed, Paging},
    time::{Span, Timestamp},
};
use surehook_store::Filter;
use tokio::time::{Instant, sleep, timeout_at};
use utoipa::IntoParams;

use super::EventView;
use crate::{Caller, Engine, Error, Result};

/// Events from before `from` wake a reader too. This keeps it from reading after each of them.
const REST: Duration = Duration::from_millis(100);

#[derive(Debug, Default, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
#[serde(deny_unknown_fields)]
pub struct FeedQuery {
    pub space: Option<SpaceId>,
    /// Leaves out events from before this time.
    pub from: Option<Timestamp>,
    /// How long to wait for an event if there is none yet. At most 60s.
    pub wait: Option<Span>,
}

impl Engine {
    pub async fn feed(
        &self,
        caller: &Caller,
        query: FeedQuery,
        mut paging: Paging,
    ) -> Result<Feed<EventView>> {
        caller.require(Permission::Read)?;
        let wait = query.wait.map(Span::duration).unwrap_or_default();
        require(wait <= Duration::from_secs(60), "wait", "is over the limit of 60s")?;
        let space = caller.destination(&self.store.catalog(), query.space.as_ref())?;
        let filter = Filter { space: Some(space), from: query.from, ..Filter::default() };
        let (deadline, mut rest) = (Instant::now() + wait, Duration::ZERO);
        let mut signal = self.store.subscribe(space);
        loop {
            signal.mark_unchanged();
            let feed = self.store.feed(filter.clone(), paging).await?.ok_or_else(gap)?;
            let next_cursor = feed.next_cursor;
            let news = async {
                sleep(std::mem::replace(&mut rest, REST)).await;
                let _ = signal.changed().await;
            };
            let waited = self.stop.run_until_cancelled(timeout_at(deadline, news));
            if !feed.items.is_empty()
                || Instant::now() >= deadline
                || !matches!(waited.await, Some(Ok(())))
            {
                return Ok(feed.map(EventView::from));
            }
            paging.cursor = Some(next_cursor);
        }
    }
}

fn gap() -> Error {
    let detail = "cursor: events after it have been purged, or it is from another store; start \
                  again without one, and with `from` to get ahead of retention";
    Error::Gone(detail.into())
}
