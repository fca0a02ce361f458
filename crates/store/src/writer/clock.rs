//! Follows the store's clock, and keeps a jump of it from stalling, expiring or purging anything.

use std::time::{Duration, Instant};

use surehook_core::{fair_share::Owner, time::Timestamp};

use super::{Writer, backlog};
use crate::{
    Result, Store, Transaction,
    clock::{self, now},
    head::Head,
    lease,
    sql::{Column, Db, Value},
};

/// Deliveries in one statement, which must not reach PostgreSQL's time limit.
const CHUNK: usize = 10_000;

pub struct Jumps {
    /// How far the clock has jumped forwards and not back.
    lead: Duration,
    last_at: Instant,
    /// The transactions that deal with a jump must not see it as another.
    pub is_shifting: bool,
}

impl Jumps {
    /// Takes the store's time. If its last rows are from the future, the clock went back while the
    /// server was stopped: it then takes their time, so that the difference is seen as a jump.
    pub fn resume(db: &mut Db) -> Result<Self> {
        let sql = "SELECT created_at FROM deliveries WHERE seq = (SELECT max(seq) FROM deliveries)
             UNION ALL SELECT sent_at FROM attempts WHERE seq = (SELECT max(seq) FROM attempts)";
        let stored = db.column::<Timestamp>(sql, &[])?.into_iter().min().unwrap_or_default();
        clock::correct(Head::read_with_drift(db)?.1);
        clock::correct(stored.since(now()).as_millis() as i64);
        Ok(Self { lead: Duration::ZERO, last_at: Instant::now(), is_shifting: false })
    }
}

impl Writer {
    /// Call it between transactions.
    pub(super) fn follow_clock(&mut self) -> Result<()> {
        let (_, drift) = Head::read_with_drift(&mut *self.db)?;
        if clock::is_jump(drift) {
            self.absorb_jump(drift)?;
        }
        clock::correct(drift);
        Ok(())
    }

    fn absorb_jump(&mut self, drift: i64) -> Result<()> {
        let (size, is_forwards) = (Duration::from_millis(drift.unsigned_abs()), drift > 0);
        // If another node has the new time, it has moved the deliveries already, or there was no
        // jump and this node has only been suspended.
        let is_settled =
            is_forwards && self.shared.has_peers && lease::any_node_is_in_time(&mut *self.db)?;
        if !is_settled {
            self.jumps.is_shifting = true;
            let shifted = self.shift_open_deliveries(drift);
            self.jumps.is_shifting = false;
            shifted?;
        }
        tracing::warn!(?size, is_forwards, "the clock has jumped");
        let Jumps { lead, last_at, .. } = &mut self.jumps;
        *lead = if is_forwards { *lead + size } else { lead.saturating_sub(size) };
        *last_at = Instant::now();
        // The lanes' timers were set by the old time.
        self.position.needs_backlogs = true;
        Ok(())
    }

    /// Retries only ever come sooner and windows end later, so it is safe to do twice, as after a
    /// failure, or on several nodes.
    fn shift_open_deliveries(&mut self, millis: i64) -> Result<()> {
        let change = match millis > 0 {
            true => "window_ends_at = window_ends_at + ?1 WHERE".into(),
            false => format!(
                "due_at = due_at + ?1 WHERE due_at + 0 > {} AND due_at + 0 < {} AND",
                now().0 + millis,
                Timestamp::NEVER.0
            ),
        };
        let sql = format!("UPDATE deliveries SET {change} seq IN rarray(?2)");
        let open = self.db.column("SELECT seq FROM deliveries WHERE due_at IS NOT NULL", &[])?;
        for chunk in open.chunks(CHUNK) {
            self.transact(|tx| {
                tx.db.execute(&sql, &[millis.into_value(), Value::List(chunk.into())])
            })?;
        }
        self.transact(|tx: &mut Transaction| {
            backlog::webhooks_with_work(tx.db)?.into_iter().try_for_each(|it| tx.touch(it))
        })
    }
}

impl Store {
    /// The time to end things by, unless the clock has jumped forwards and may yet be put right.
    /// That doubt lasts as long as the jump, or `longest`.
    pub(crate) async fn trusted_now(&self, longest: Duration) -> Result<Option<Timestamp>> {
        let trusted = move |Writer { jumps, .. }: &mut Writer| {
            (jumps.last_at.elapsed() >= jumps.lead.min(longest)).then(now)
        };
        self.on_writer(Owner::Server, trusted).await
    }
}
