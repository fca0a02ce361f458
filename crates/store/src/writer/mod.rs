//! The one thread that writes. It commits whatever has gathered, so that many publishes and
//! results share an fsync, and no client can cancel a transaction by hanging up.
//!
//! It also reads the lanes' backlogs, so that the scheduler hears of commits and reads in the
//! order in which they happened.

mod backlog;
mod clock;
mod follow;
pub mod inbox;
pub mod publish;
pub mod record;
mod screening;
mod watch;

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use surehook_core::{
    event::Event,
    id::WebhookSeq,
    scheduler::{Backlog, Job, Refill},
};
use tokio::sync::mpsc;

use self::{
    clock::Jumps,
    follow::{POLL_INTERVAL, Position},
    publish::{Publish, Reply},
    record::{Outcome, Recorded, Stored},
    watch::Watches,
};
use crate::{
    Catalog, Error, Result, Shared, Transaction,
    clock::{is_jump, recent},
    error::catch_panic,
    head::Head,
    migrations, now,
    sql::Db,
};

/// How soon something that failed is tried again.
const RETRY_PAUSE: Duration = Duration::from_millis(200);

const GATHER_TIME: Duration = Duration::from_millis(20);
/// How often the store's format and clock are looked at.
const CHECK_INTERVAL: Duration = Duration::from_secs(1);
const DISK_INTERVAL: Duration = Duration::from_millis(100);

/// Runs on the writer's thread, between batches.
pub type Task = Box<dyn FnOnce(&mut Writer) + Send>;

/// What the store did, in order, for the scheduler.
#[derive(Debug)]
pub enum Notice {
    Committed {
        recorded: Vec<Recorded>,
        queued: Vec<Queued>,
    },
    /// A batch stored this many new events, and took this long.
    Measured {
        events: u64,
        took: Duration,
    },
    Refilled(WebhookSeq, Backlog),
    /// These webhooks, or their work on disk, have changed.
    Changed(Vec<WebhookSeq>),
    /// Everything after this notice was read after the scan of this version was asked for.
    Scanned(u64),
    /// The writer has stopped for good, and the process must end.
    Halted(Error),
}

/// A new delivery, with its event if that is at hand.
#[derive(Debug)]
pub struct Queued {
    pub job: Job,
    pub event: Option<Arc<Event>>,
}

pub struct Writer {
    db: Box<Db>,
    shared: Arc<Shared>,
    notices: mpsc::UnboundedSender<Notice>,
    /// Results that wait for a later batch, which after a failure is not before `retry_at`.
    unrecorded: Vec<Outcome>,
    recorded_at: Instant,
    retry_at: Instant,
    position: Position,
    jumps: Jumps,
    checked_at: Instant,
    log_needs_tending: bool,
    /// The receivers whose latest attempts have failed.
    watches: Watches,
    last_write_failed: bool,
    /// Whether the disk was nearly full, and when that was looked at.
    disk: Option<(bool, Instant)>,
}

impl Writer {
    pub fn new(
        mut db: Box<Db>,
        shared: Arc<Shared>,
        notices: mpsc::UnboundedSender<Notice>,
    ) -> Result<Self> {
        let head = Head::read(&mut *db)?;
        Catalog::catch_up(&shared.catalog, &mut *db, &shared.cipher, head.version, true)?;
        let (unrecorded, retry_at) = (Vec::new(), Instant::now());
        let (position, jumps) = (Position::at(head), Jumps::resume(&mut *db)?);
        let mut writer = Self {
            db,
            shared,
            notices,
            unrecorded,
            retry_at,
            recorded_at: retry_at,
            position,
            jumps,
            checked_at: retry_at,
            log_needs_tending: false,
            watches: Watches::default(),
            last_write_failed: false,
            disk: None,
        };
        writer.follow_clock().map(|()| writer)
    }

    pub fn run(mut self) {
        if let Err(error) = catch_panic(|| self.work()) {
            self.shared.inbox.abandon();
            self.db.rollback();
            self.notify(Notice::Halted(error));
        }
    }

    /// Returns once the inbox is closed and empty.
    fn work(&mut self) -> Result<()> {
        while let Some(mut round) = self.shared.inbox.take(self.idle_timeout()) {
            self.check_format_and_clock()?;
            if !round.publishes.is_empty() && self.is_disk_low() {
                round.publishes.drain(..).for_each(|it| drop(it.reply.send(Err(Error::DiskLow))));
            }
            self.unrecorded.append(&mut round.outcomes);
            let outcomes = self.due_outcomes(!round.publishes.is_empty());
            // A large request cannot be split, so the small ones commit first, without it.
            // It is the last of its owner's turn, so no owner's requests change their order.
            let (large, small) = round.publishes.into_iter().partition(inbox::is_large);
            self.commit_batch(outcomes, small);
            self.commit_batch(Vec::new(), large);
            round.tasks.into_iter().for_each(|task| task(self));
            self.follow();
            self.refill(&round.refills);
            self.log_needs_tending = self.db.tend_log();
        }
        Ok(())
    }

    /// Fails only if a newer version has upgraded the store. An outage passes by itself.
    fn check_format_and_clock(&mut self) -> Result<()> {
        if self.checked_at.elapsed() < CHECK_INTERVAL {
            return Ok(());
        }
        let checked = migrations::read_format(&mut *self.db).and_then(|_| self.follow_clock());
        self.checked_at = Instant::now();
        match checked {
            Err(error @ Error::NewerFormat { .. }) => Err(error),
            _ => Ok(()),
        }
    }

    /// On PostgreSQL results cost a round trip and three statements however few they are, so under
    /// load they ride with only some of the batches.
    fn due_outcomes(&mut self, has_publishes: bool) -> Vec<Outcome> {
        let may_wait =
            self.shared.has_peers && has_publishes && self.recorded_at.elapsed() < GATHER_TIME;
        if may_wait || self.unrecorded.is_empty() || Instant::now() < self.retry_at {
            return Vec::new();
        }
        self.recorded_at = Instant::now();
        std::mem::take(&mut self.unrecorded)
    }

    fn idle_timeout(&self) -> Duration {
        let has_leftovers =
            !self.unrecorded.is_empty() || self.position.is_behind || self.log_needs_tending;
        if has_leftovers || self.shared.has_peers { POLL_INTERVAL } else { CHECK_INTERVAL }
    }

    fn notify(&self, notice: Notice) {
        // The dispatcher stops first at shutdown. All that it misses is on disk.
        let _ = self.notices.send(notice);
    }

    /// Commits what `work` does, unless it fails. The catalog shows the change on return.
    pub fn transact<T, E: From<Error>>(
        &mut self,
        work: impl FnOnce(&mut Transaction) -> std::result::Result<T, E>,
    ) -> std::result::Result<T, E> {
        let result = (|| {
            let before = self.begin().inspect_err(|error| self.note_write(Some(error)))?;
            let (mut head, shared) = (before, self.shared.clone());
            let (value, queued) = catch_panic(|| {
                let mut tx = Transaction {
                    catalog: &shared.catalog.read(),
                    now: now(),
                    db: &mut *self.db,
                    head: &mut head,
                    cipher: &shared.cipher,
                    queued: Vec::new(),
                    healths: Default::default(),
                };
                work(&mut tx).map(|value| (value, tx.queued))
            })?;
            let committed = head.write(&mut *self.db, &before).and_then(|()| self.db.commit());
            self.note_write(committed.as_ref().err());
            committed?;
            self.position.last_delivery = head.last_delivery;
            // The change is stored whatever happens here, and catching up is tried again.
            let _ = self.catch_up(head);
            if !queued.is_empty() {
                self.notify(Notice::Committed { recorded: Vec::new(), queued });
            }
            Ok(value)
        })();
        result.inspect_err(|_| self.db.rollback())
    }

    fn begin(&mut self) -> Result<Head> {
        self.db.begin()?;
        let (head, drift) = Head::read_with_drift(&mut *self.db)?;
        if is_jump(drift) && !self.jumps.is_shifting {
            self.db.rollback();
            self.follow_clock()?;
            return self.begin();
        }
        self.catch_up(head).map(|()| head)
    }

    fn note_write(&mut self, error: Option<&Error>) {
        match (error, std::mem::replace(&mut self.last_write_failed, error.is_some())) {
            (Some(error), false) => tracing::error!(%error, "cannot write; publishes get 503"),
            (None, true) => tracing::info!("the store takes writes again"),
            _ => {}
        }
    }

    /// Publishes are then refused, which leaves room for results and retention to commit.
    fn is_disk_low(&mut self) -> bool {
        if let Some((is_low, _)) = self.disk.filter(|(_, at)| at.elapsed() < DISK_INTERVAL) {
            return is_low;
        }
        let is_low = self.db.free_bytes().is_some_and(|free| free < self.shared.min_free_bytes);
        if is_low && !matches!(self.disk, Some((true, _))) {
            tracing::error!("{}", Error::DiskLow);
        }
        self.disk.insert((is_low, Instant::now())).0
    }

    /// Proves that the store answers, and that it takes writes if the last one failed.
    pub fn check(&mut self) -> Result<()> {
        if self.is_disk_low() {
            return Err(Error::DiskLow);
        }
        match self.last_write_failed {
            true => self.transact(|tx| {
                tx.next_seq();
                Ok(())
            }),
            false => Head::read(&mut *self.db).map(drop),
        }
    }

    fn commit_batch(&mut self, mut outcomes: Vec<Outcome>, publishes: Vec<Publish>) {
        if outcomes.is_empty() && publishes.is_empty() {
            return;
        }
        let started = Instant::now();
        let watches = std::mem::take(&mut self.watches);
        let result: Result<_> = self.transact(|tx| {
            for Outcome { attempt, .. } in &mut outcomes {
                attempt.sent_at = recent(attempt.sent_at, Duration::MAX);
            }
            let before = tx.head.last_event;
            Ok((
                record::store(tx, &outcomes, &watches)?,
                publish::store(tx, &publishes)?,
                tx.head.last_event - before,
                // The lanes must hear of the results first, as one may end the wait of a delivery.
                std::mem::take(&mut tx.queued),
            ))
        });
        self.watches = watches;
        match result {
            Ok((Stored { recorded, watches }, answers, events, queued)) => {
                watch::keep(&mut self.watches, watches);
                self.notify(Notice::Committed { recorded, queued });
                self.notify(Notice::Measured { events: events as u64, took: started.elapsed() });
                for (publish, (answer, fan_out_until)) in publishes.into_iter().zip(answers) {
                    let Publish { publications, permit, reply, .. } = publish;
                    let _ = reply.send(Ok(Reply { answer, fan_out_until, publications, permit }));
                }
            }
            // One item may be at fault, and must fail alone.
            Err(Error::Fault(_)) if outcomes.len() + publishes.len() > 1 => {
                outcomes
                    .into_iter()
                    .for_each(|it| self.commit_batch(vec![mark_maybe_stored(it)], Vec::new()));
                publishes.into_iter().for_each(|it| self.commit_batch(Vec::new(), vec![it]));
            }
            Err(error) => {
                self.note_write(Some(&error));
                let outcomes = outcomes.into_iter().map(mark_maybe_stored).collect();
                if publishes.is_empty() {
                    self.unrecorded.extend::<Vec<_>>(outcomes);
                    self.retry_at = Instant::now() + RETRY_PAUSE;
                } else {
                    publishes.into_iter().for_each(|it| drop(it.reply.send(Err(error.clone()))));
                    // On a nearly full disk the results may fit by themselves.
                    self.commit_batch(outcomes, Vec::new());
                }
            }
        }
    }

    fn refill(&mut self, refills: &[Refill]) {
        if refills.is_empty() {
            return;
        }
        let backlogs = backlog::read(&mut *self.db, refills, now()).unwrap_or_else(|error| {
            tracing::debug!(%error, "cannot read the queue");
            let later = || Backlog { next_due: Some(now() + RETRY_PAUSE), ..Backlog::default() };
            refills.iter().map(|_| later()).collect()
        });
        for (refill, backlog) in refills.iter().zip(backlogs) {
            self.notify(Notice::Refilled(refill.webhook, backlog));
        }
    }
}

fn mark_maybe_stored(outcome: Outcome) -> Outcome {
    Outcome { maybe_stored: true, ..outcome }
}
