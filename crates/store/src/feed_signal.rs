//! Wakes the long-polls of a space when it has a new event, and leaves the others asleep.

use std::time::Duration;

use foldhash::HashMap;
use parking_lot::Mutex;
use surehook_core::id::SpaceSeq;
use tokio::sync::watch;

use crate::{
    Store,
    sql::{Db, values},
};

/// One query then serves all the commits of this time.
const REST: Duration = Duration::from_millis(10);
/// With more new events than this, waking everyone is cheaper than finding out whose they are.
const MOST_EVENTS: i64 = 50_000;

#[derive(Default)]
pub struct FeedSignals(Mutex<HashMap<SpaceSeq, watch::Sender<()>>>);

impl Store {
    /// Changes after each later event of the space. Subscribe first and read afterwards, so that
    /// no event falls in between.
    pub fn subscribe(&self, space: SpaceSeq) -> watch::Receiver<()> {
        self.feed_signals.0.lock().entry(space).or_default().subscribe()
    }

    /// Signals the subscribers, for as long as it is polled.
    pub async fn signal_feeds(&self) {
        let (signals, mut last_event) = (&self.feed_signals.0, self.shared.last_event.subscribe());
        let mut seen = 0;
        loop {
            let last = *last_event.borrow_and_update();
            signals.lock().retain(|_, signal| !signal.is_closed());
            if !signals.lock().is_empty() {
                let spaces = self.spaces_with_events(seen, last).await;
                let signals = signals.lock();
                match spaces {
                    Some(spaces) => spaces.iter().filter_map(|it| signals.get(it)).for_each(wake),
                    None => signals.values().for_each(wake),
                }
            }
            seen = last;
            tokio::time::sleep(REST).await;
            let _ = last_event.changed().await;
        }
    }

    /// `None` if that cannot be told.
    async fn spaces_with_events(&self, after: i64, last: i64) -> Option<Vec<SpaceSeq>> {
        (0..=MOST_EVENTS).contains(&(last - after)).then_some(())?;
        let sql = "SELECT DISTINCT space + 0 FROM events WHERE seq > ?1 AND seq <= ?2";
        self.readers.read(move |db: &mut Db| db.column(sql, &values![after, last])).await.ok()
    }
}

fn wake(signal: &watch::Sender<()>) {
    signal.send_replace(());
}
