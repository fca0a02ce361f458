//! Keeps up with what has been committed, by this node or another, and tells the scheduler.

use std::{
    ops::Range,
    time::{Duration, Instant},
};

use surehook_core::ownership::{SCATTER, SLOTS};

use super::{Notice, Queued, Writer, backlog};
use crate::{
    Catalog, Result, Shared, delivery,
    head::Head,
    sql::{Column, Value},
};

/// How often a node looks for other nodes' work. Polling needs no session, unlike `LISTEN`.
pub const POLL_INTERVAL: Duration = Duration::from_millis(20);
/// With more new deliveries than this, it is cheaper to have every lane read its own.
const MAX_UNSEEN: i64 = 20_000;

#[derive(Default)]
pub struct Position {
    pub last_delivery: i64,
    read_at: Option<Instant>,
    /// A read failed, and the catalog or the scheduler is still owed something.
    pub is_behind: bool,
    /// Deliveries that this writer did not hand over itself.
    unseen: Vec<Range<i64>>,
    /// The slots whose new deliveries the scheduler wants.
    slots: Vec<i64>,
    /// The version of the last scan asked for, until it is done.
    scan: Option<u64>,
    /// What was read before cannot be trusted, and all of it is to be read again.
    needs_catalog: bool,
    pub needs_backlogs: bool,
}

impl Position {
    pub fn at(head: Head) -> Self {
        Self { last_delivery: head.last_delivery, ..Self::default() }
    }
}

impl Writer {
    /// Brings the catalog up to `head`, and notes the deliveries that others have added.
    pub(super) fn catch_up(&mut self, head: Head) -> Result<()> {
        self.shared
            .last_event
            .send_if_modified(|last| std::mem::replace(last, head.last_event) != head.last_event);
        let position = &mut self.position;
        // A commit whose answer was lost may have gone through, and a failover may have undone some.
        if self.db.has_reconnected() {
            (position.needs_backlogs, position.needs_catalog) = (true, true);
        }
        if head.last_delivery > position.last_delivery {
            position.unseen.push(position.last_delivery + 1..head.last_delivery + 1);
        }
        (position.last_delivery, position.read_at) = (head.last_delivery, Some(Instant::now()));
        let Shared { catalog, cipher, .. } = &*self.shared;
        let changed =
            Catalog::catch_up(catalog, &mut *self.db, cipher, head.version, position.needs_catalog);
        position.needs_catalog &= changed.is_err();
        position.is_behind |= changed.is_err();
        changed.map(|changed| {
            if !changed.is_empty() {
                self.notify(Notice::Changed(changed));
            }
        })
    }

    pub fn refresh(&mut self) -> Result<()> {
        let head = Head::read(&mut *self.db)?;
        self.catch_up(head)
    }

    /// From now on the scheduler wants the work of `slots`, starting with what is waiting.
    pub fn scan(&mut self, slots: Vec<i64>, version: u64) {
        (self.position.slots, self.position.scan) = (slots, Some(version));
    }

    pub(super) fn follow(&mut self) {
        let interval = if self.position.is_behind { super::RETRY_PAUSE } else { POLL_INTERVAL };
        let is_time = self.position.read_at.is_none_or(|at| at.elapsed() >= interval);
        if is_time && (self.shared.has_peers || self.position.is_behind) {
            self.position.read_at = Some(Instant::now());
            self.position.is_behind = self.refresh().is_err();
        }
        if !self.position.is_behind {
            self.position.is_behind = self.report_work().is_err();
        }
    }

    fn report_work(&mut self) -> Result<()> {
        let Position { unseen, slots, scan, needs_backlogs, .. } = &self.position;
        if scan.is_some()
            || *needs_backlogs
            || unseen.iter().map(|it| it.end - it.start).sum::<i64>() > MAX_UNSEEN
        {
            let (covered, webhooks) = (unseen.len(), backlog::webhooks_with_work(&mut *self.db)?);
            // Any of them may be newer than the catalog.
            self.refresh()?;
            if let Some(version) = self.position.scan.take() {
                self.notify(Notice::Scanned(version));
            }
            self.notify(Notice::Changed(webhooks));
            self.position.unseen.drain(..covered);
            self.position.needs_backlogs = false;
        } else if !unseen.is_empty() {
            let clause = format!(
                "seq IN rarray(?1) AND space * {SCATTER} % {SLOTS} IN rarray(?2) AND state = ?3 \
                 ORDER BY seq"
            );
            let params = [
                Value::list(unseen.iter().cloned().flatten()),
                Value::List(slots.clone()),
                "pending".into_value(),
            ];
            let deliveries = delivery::select(&mut *self.db, &clause, &params)?;
            let queued = deliveries
                .iter()
                .filter(|it| !it.progress.is_blocked())
                .map(|it| Queued { job: it.job(None), event: None })
                .collect();
            self.notify(Notice::Committed { recorded: Vec::new(), queued });
            self.position.unseen.clear();
        }
        Ok(())
    }
}
