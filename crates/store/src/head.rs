//! The one row from which every sequence number is taken.

use crate::{
    Result, clock,
    history::History,
    migrations::known_format,
    sql::{Db, values},
};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Head {
    pub version: i64,
    pub last_event: i64,
    pub last_delivery: i64,
    pub last_attempt: i64,
    pub last_other: i64,
    pub fan_outs: i64,
}

/// Takes the next number from one of the counters.
pub fn next(counter: &mut i64) -> i64 {
    *counter += 1;
    *counter
}

impl Head {
    pub fn read(db: &mut Db) -> Result<Self> {
        Self::read_with_drift(db).map(|(head, _)| head)
    }

    /// Also returns [`clock::drift`]. Every transaction starts here, so none writes to a store of
    /// a newer format, or by a time that is out of date.
    pub fn read_with_drift(db: &mut Db) -> Result<(Self, i64)> {
        let sql = format!(
            "SELECT format, {}, catalog_version, last_event, last_delivery, last_attempt,
                    last_other, fan_outs
             FROM head",
            db.clock_sql()
        );
        let asked_at = clock::now();
        db.one(&sql, &[], |row| {
            known_format(row.take()?)?;
            let drift = clock::drift(asked_at, row.take()?);
            let head = Self {
                version: row.take()?,
                last_event: row.take()?,
                last_delivery: row.take()?,
                last_attempt: row.take()?,
                last_other: row.take()?,
                fan_outs: row.take()?,
            };
            Ok((head, drift))
        })
    }

    pub fn write(&self, db: &mut Db, before: &Self) -> Result<()> {
        for history in History::ALL {
            history.close_slices(db, before.last_of(history), self.last_of(history))?;
        }
        db.execute(
            "UPDATE head SET catalog_version = ?1, last_event = ?2, last_delivery = ?3,
                             last_attempt = ?4, last_other = ?5, fan_outs = ?6",
            &values![
                self.version,
                self.last_event,
                self.last_delivery,
                self.last_attempt,
                self.last_other,
                self.fan_outs
            ],
        )
    }

    pub fn last_of(&self, history: History) -> i64 {
        match history {
            History::Events => self.last_event,
            History::Deliveries => self.last_delivery,
            History::Attempts => self.last_attempt,
        }
    }
}
