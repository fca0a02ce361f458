//! Removes what belonged to deleted spaces, in the same small steps as retention.

use surehook_core::id::SpaceSeq;

use crate::{
    Filter, Result, Store, Transaction,
    history::{
        History,
        search::{Direction, Search},
    },
    retention::{EVENT_ROWS, delete_events},
    sql::{Db, Value, values},
    steps::MOST_ROWS,
};

impl Store {
    /// Removes the data of deleted spaces, once the statistics have counted their last attempts.
    pub async fn clear_deleted_spaces(&self) -> Result<()> {
        let sql = "SELECT seq FROM spaces WHERE clearing IS NOT NULL";
        for space in self.duty_reader.read(|db| db.column::<SpaceSeq>(sql, &[])).await? {
            while self.roll_up().await? {}
            self.clear_events(space).await?;
            for (table, condition) in [
                ("attempts", "delivery IS NULL AND space + 0 = ?1"),
                ("bulk_jobs", "space = ?1"),
                ("mails", "space = ?1"),
            ] {
                self.delete_where(table, condition, space.0).await?;
            }
            let sql = "SELECT min(hour), max(hour) FROM (SELECT min(hour) AS hour FROM summaries
                       UNION ALL SELECT max(hour) FROM summaries) AS ends";
            let hours = self
                .duty_reader
                .read(|db| db.one(sql, &[], |row| Ok(row.maybe::<i64>()?.zip(row.maybe::<i64>()?))))
                .await?;
            let hours: Vec<_> = hours.into_iter().flat_map(|(first, last)| first..=last).collect();
            let scope = format!(
                "scope IN (SELECT seq FROM webhooks WHERE space = {0} UNION SELECT {0})
                 AND hour",
                space.0
            );
            for day in hours.chunks(24) {
                self.delete("summaries", &scope, day).await?;
            }
            self.step(move |tx| tx.db.update("spaces", "clearing", [values![space, None::<i64>]]))
                .await?;
        }
        Ok(())
    }

    async fn clear_events(&self, space: SpaceSeq) -> Result<()> {
        let mut after = 0;
        loop {
            let events = self.duty_reader.read(move |db| next_events(db, space, after)).await?;
            let Some((last, _)) = events.last() else { return Ok(()) };
            after = *last;
            self.in_steps(events, clear).await?;
        }
    }
}

/// Each with the number of its rows.
fn next_events(db: &mut Db, space: SpaceSeq, after: i64) -> Result<Vec<(i64, usize)>> {
    let filter = Filter { space: Some(space), ..Filter::default() };
    let search = Search::new(db, History::Events, &filter)?;
    let events = search.run(db, after + 1..i64::MAX, Direction::OldestFirst, MOST_ROWS)?;
    let sql =
        format!("SELECT seq, {EVENT_ROWS} FROM events e WHERE seq IN rarray(?1) ORDER BY seq");
    db.all(&sql, &[Value::List(events)], |row| Ok((row.take()?, row.take()?)))
}

fn clear(tx: &mut Transaction, events: Vec<i64>) -> Result<()> {
    let keys = Value::list(events.iter().flat_map(|seq| [seq * 2, seq * 2 + 1]));
    tx.db.execute("DELETE FROM event_keys WHERE seq IN rarray(?1)", &[keys])?;
    delete_events(tx.db, events)
}
