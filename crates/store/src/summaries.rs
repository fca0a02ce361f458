//! Rolls the log up into hourly summaries, behind a watermark that moves in the same commit. The
//! reading and adding are done away from the writer, and away from the commit of results.

use std::{collections::BTreeMap, ops::RangeInclusive};

use foldhash::HashMap;
use surehook_core::{
    fair_share::Owner,
    id::{SpaceSeq, WebhookSeq},
    summary::{Hour, Summary},
};

use crate::{
    Error, Result, Store, Transaction,
    head::Head,
    sql::{Column, Db, Row, Value, values},
};

/// The most attempts in one step.
const CHUNK: i64 = 50_000;

#[derive(Clone, Copy, Debug)]
pub enum Scope {
    Server,
    Space(SpaceSeq),
    Webhook(WebhookSeq),
}

impl Scope {
    /// Spaces and webhooks are numbered from one counter, so their numbers never clash.
    fn number(self) -> i64 {
        match self {
            Self::Server => 0,
            Self::Space(SpaceSeq(seq)) | Self::Webhook(WebhookSeq(seq)) => seq,
        }
    }
}

/// The new value of each summary that the attempts in `covers` touch.
struct RollUp {
    covers: RangeInclusive<i64>,
    hours: BTreeMap<Hour, Vec<(i64, Vec<u8>)>>,
}

pub fn watermark(db: &mut Db) -> Result<i64> {
    db.one("SELECT summarised FROM head", &[], |row| row.take())
}

fn read_summary(row: &mut Row) -> Result<Summary> {
    postcard::from_bytes(&row.take::<Vec<u8>>()?).map_err(Error::fault)
}

fn prepare(db: &mut Db) -> Result<Option<RollUp>> {
    let done = watermark(db)?;
    let covers = done + 1..=Head::read(db)?.last_attempt.min(done + CHUNK);
    if covers.is_empty() {
        return Ok(None);
    }
    let mut added = HashMap::<(Hour, i64, i64), Summary>::default();
    let sql = "SELECT sent_at, space, webhook, error_label, duration_ms FROM attempts
               WHERE seq >= ?1 AND seq <= ?2 AND trigger <> 'test'";
    db.all(sql, &values![*covers.start(), *covers.end()], |row| {
        let key = (Hour::of(row.take()?), row.take()?, row.take()?);
        added.entry(key).or_default().add(row.take()?, row.take()?);
        Ok(())
    })?;
    let mut hours = BTreeMap::<Hour, BTreeMap<i64, Summary>>::new();
    for ((hour, space, webhook), summary) in added {
        for scope in [Scope::Server.number(), space, webhook] {
            hours.entry(hour).or_default().entry(scope).or_default().merge(&summary);
        }
    }
    let with_stored = |(hour, mut scopes): (Hour, BTreeMap<i64, Summary>)| {
        let sql = "SELECT scope, summary FROM summaries WHERE hour = ?1 AND scope IN rarray(?2)";
        db.all(sql, &[hour.into_value(), Value::list(scopes.keys().copied())], |row| {
            scopes.entry(row.take()?).or_default().merge(&read_summary(row)?);
            Ok(())
        })?;
        let encode =
            |(scope, summary)| Ok((scope, postcard::to_stdvec(&summary).map_err(Error::fault)?));
        Ok((hour, scopes.into_iter().map(encode).collect::<Result<_>>()?))
    };
    Ok(Some(RollUp { covers, hours: hours.into_iter().map(with_stored).collect::<Result<_>>()? }))
}

impl RollUp {
    fn store(self, tx: &mut Transaction) -> Result<()> {
        // Another node may have got there first.
        if watermark(tx.db)? + 1 != *self.covers.start() {
            return Ok(());
        }
        let rows = self.hours.into_iter().flat_map(|(hour, rows)| {
            rows.into_iter().map(move |(scope, it)| values![hour, scope, it])
        });
        let conflict = "ON CONFLICT (hour, scope) DO UPDATE SET summary = excluded.summary";
        tx.db.upsert("summaries", "hour, scope, summary", conflict, rows)?;
        tx.db.execute("UPDATE head SET summarised = ?1", &values![*self.covers.end()])
    }
}

impl Store {
    /// Takes one step, and returns whether more may be waiting.
    pub async fn roll_up(&self) -> Result<bool> {
        let Some(roll_up) = self.duty_reader.read(prepare).await? else { return Ok(false) };
        let is_full = roll_up.covers.end() - roll_up.covers.start() + 1 == CHUNK;
        self.transact(Owner::Server, |tx| roll_up.store(tx)).await.map(|()| is_full)
    }

    /// For each scope. Hours without attempts are left out.
    pub async fn summaries(
        &self,
        owner: Owner,
        scopes: Vec<Scope>,
        hours: Vec<i64>,
    ) -> Result<Vec<BTreeMap<Hour, Summary>>> {
        let read = move |db: &mut Db| {
            let sql = "SELECT hour, summary FROM summaries WHERE hour IN rarray(?1) AND scope = ?2";
            let params = scopes
                .iter()
                .map(|scope| [Value::List(hours.clone()), scope.number().into_value()]);
            db.all_for_each(sql, params, |row| Ok((row.take()?, read_summary(row)?)))
        };
        Ok(self.readers.read_for(owner, read).await?.into_iter().map(BTreeMap::from_iter).collect())
    }
}
