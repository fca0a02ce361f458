//! Deleting in the background, in steps that keep up with traffic and hardly delay it.

use std::time::{Duration, Instant};

use surehook_core::fair_share::Owner;

use crate::{
    Result, Store, Transaction,
    sql::{Value, values},
    writer::Writer,
};

const FEWEST_ROWS: usize = 16;
/// Also how many to look up at once.
pub const MOST_ROWS: usize = 1024;
const ROWS_WHEN_QUIET: usize = 256;
const SHORTEST_REST: Duration = Duration::from_millis(2);
/// How long deleted data may stay in the log of the embedded store.
const SCRUB_TIME: Duration = Duration::from_secs(2);
const QUIET_TIME: Duration = Duration::from_secs(1);

/// A publish waits for the step in hand, so light traffic gets small steps. Heavy traffic needs
/// large ones, or it would add rows faster than they go, and with none few can wait.
pub struct StepSize {
    rows: usize,
    /// The events and deliveries ever written, and when they were last counted and last grew.
    written: i64,
    counted_at: Instant,
    grew_at: Instant,
}

impl StepSize {
    pub fn new(now: Instant) -> Self {
        Self { rows: FEWEST_ROWS, written: 0, counted_at: now, grew_at: now }
    }

    /// Aims at three times the rate of writing, given that a step and its rest take `cycle`.
    fn adjust(&mut self, written: i64, cycle: Duration, now: Instant) {
        let news = written.abs_diff(self.written) as f64;
        let rate = news / (now - self.counted_at).max(cycle).as_secs_f64();
        let grew_at = if news > 0.0 { now } else { self.grew_at };
        let rows = match now - grew_at < QUIET_TIME {
            true => ((3.0 * rate * cycle.as_secs_f64()) as usize).clamp(FEWEST_ROWS, MOST_ROWS),
            false => ROWS_WHEN_QUIET,
        };
        *self = Self { rows, written, counted_at: now, grew_at };
    }
}

impl Store {
    /// Commits `step`, and then rests a little longer than that took.
    pub(crate) async fn step(
        &self,
        step: impl FnOnce(&mut Transaction) -> Result<()> + Send + 'static,
    ) -> Result<()> {
        let counted = |tx: &mut Transaction| {
            tx.db.scrub_log(SCRUB_TIME);
            step(tx).map(|()| tx.head.last_event + tx.head.last_delivery)
        };
        let timed = |writer: &mut Writer| {
            let started = Instant::now();
            writer.transact(counted).map(|written| (written, started.elapsed()))
        };
        let asked_at = Instant::now();
        let (written, took) = self.on_writer(Owner::Server, timed).await??;
        tokio::time::sleep(took + SHORTEST_REST).await;
        self.step_size.lock().adjust(written, asked_at.elapsed(), Instant::now());
        Ok(())
    }

    pub(crate) async fn delete_where(
        &self,
        table: &str,
        condition: &str,
        value: i64,
    ) -> Result<()> {
        loop {
            let sql = format!("SELECT seq FROM {table} WHERE {condition} LIMIT {MOST_ROWS}");
            let seqs: Vec<i64> =
                self.duty_reader.read(move |db| db.column(&sql, &values![value])).await?;
            if seqs.is_empty() {
                return Ok(());
            }
            self.delete(table, "seq", &seqs).await?;
        }
    }

    pub(crate) async fn delete(&self, table: &str, column: &str, keys: &[i64]) -> Result<()> {
        let sql = format!("DELETE FROM {table} WHERE {column} IN rarray(?1)");
        let delete = move |tx: &mut Transaction, keys| tx.db.execute(&sql, &[Value::List(keys)]);
        self.in_steps(keys.iter().map(|key| (*key, 1)).collect(), delete).await
    }

    /// Hands keys to `delete` a step at a time. Each comes with the number of its rows.
    pub(crate) async fn in_steps(
        &self,
        keys: Vec<(i64, usize)>,
        delete: impl FnOnce(&mut Transaction, Vec<i64>) -> Result<()> + Clone + Send + 'static,
    ) -> Result<()> {
        let mut keys = keys.into_iter().peekable();
        while keys.peek().is_some() {
            let (mut some, mut room, delete) =
                (Vec::new(), self.step_size.lock().rows, delete.clone());
            while let Some((key, rows)) = keys.next_if(|_| room > 0) {
                some.push(key);
                room = room.saturating_sub(rows);
            }
            self.step(|tx| delete(tx, some)).await?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The size of a step after two seconds of them, and then after one more that follows a pause.
    fn rows_at(rate: u32) -> (usize, usize) {
        let (start, cycle) = (Instant::now(), Duration::from_millis(10));
        let mut step_size = StepSize::new(start);
        let mut step_at = |tick: u32| {
            step_size.adjust((rate * tick / 100).into(), cycle, start + cycle * tick);
            step_size.rows
        };
        ((1..=200).fold(0, |_, tick| step_at(tick)), step_at(700))
    }

    #[test]
    fn steps_follow_the_rate_of_writing_also_after_a_pause() {
        assert_eq!(rows_at(0), (ROWS_WHEN_QUIET, ROWS_WHEN_QUIET));
        assert_eq!(rows_at(100), (FEWEST_ROWS, FEWEST_ROWS));
        assert_eq!(rows_at(10_000), (300, 300));
        assert_eq!(rows_at(90_000), (MOST_ROWS, MOST_ROWS));
    }
}
