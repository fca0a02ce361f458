//! The slow parts of migrations. Each goes in steps, and stores its position with each step.

use surehook_core::target::Target;

use crate::{
    Error, Result, Store, Transaction,
    sql::{Db, Value, values},
};

const ATTEMPTS_A_STEP: i64 = 500;
const PAGES_A_STEP: i64 = 256;

impl Store {
    /// Returns once none is left.
    pub async fn run_backfills(&self) -> Result<()> {
        let next = |db: &mut Db| {
            let sql = "SELECT name, position FROM backfills ORDER BY name LIMIT 1";
            Ok(db.all(sql, &[], |row| Ok((row.take::<String>()?, row.take()?)))?.pop())
        };
        while let Some((name, position)) = self.duty_reader.read(next).await? {
            let is_embedded = !self.has_peers();
            self.step(move |tx| {
                let next = match name.as_str() {
                    "mask_url_paths" => mask_url_paths(tx, position)?,
                    "overwrite_free_pages" if is_embedded => overwrite_free_pages(tx, position)?,
                    _ => None,
                };
                let sql = match next {
                    Some(_) => "UPDATE backfills SET position = ?2 WHERE name = ?1",
                    None => "DELETE FROM backfills WHERE name = ?1 AND ?2 IS NULL",
                };
                tx.db.execute(sql, &values![&*name, next])
            })
            .await?;
        }
        Ok(())
    }
}

/// Format 1 logged the secrets in a URL's path. Goes from the newest attempt to the oldest.
fn mask_url_paths(tx: &mut Transaction, last: i64) -> Result<Option<i64>> {
    let sql = "SELECT seq, url, response, detail, response_headers FROM attempts
               WHERE seq <= ?1 ORDER BY seq DESC LIMIT ?2";
    let attempts = tx.db.all(sql, &values![last, ATTEMPTS_A_STEP], |row| {
        let (seq, url): (i64, String) = (row.take()?, row.take()?);
        Ok((seq, url, [row.maybe_text_bytes()?, row.maybe_text_bytes()?, row.maybe_text_bytes()?]))
    })?;
    let masked = |(seq, url, texts): &(i64, String, [Option<String>; 3])| {
        let target: Target = url.parse().ok()?;
        let masked = Some(target.masked().to_string()).filter(|masked| masked != url)?;
        let redact = |text: &Option<String>| text.as_ref().map(|it| target.redact(it).into_bytes());
        Some((*seq, masked, texts.each_ref().map(redact)))
    };
    let changed: Vec<_> = attempts.iter().filter_map(masked).collect();
    let rows = changed.iter().map(|(seq, url, texts)| {
        let texts = texts.iter().map(|it| Value::Blob(it.as_deref().map(Into::into)));
        values![*seq, url.as_str()].into_iter().chain(texts)
    });
    tx.db.update("attempts", "url, response, detail, response_headers", rows)?;
    Ok(attempts.last().map(|(seq, ..)| seq - 1))
}

/// Format 1 left deleted data in SQLite's free pages. Position 0 fills them with zeros, and
/// position 1 frees them again. Unlike `VACUUM`, this needs no second copy of the file.
fn overwrite_free_pages(tx: &mut Transaction, position: i64) -> Result<Option<i64>> {
    let db = &mut *tx.db;
    db.execute("CREATE TABLE IF NOT EXISTS filler (zeros BLOB)", &[])?;
    match position {
        0 => {
            let free: i64 = db.one("PRAGMA freelist_count", &[], |row| row.take())?;
            let sql = "INSERT INTO filler SELECT zeroblob(?1 * page_size) FROM pragma_page_size";
            db.execute(sql, &values![free.min(PAGES_A_STEP)])?;
            Ok(Some((free <= PAGES_A_STEP).into()))
        }
        1 => {
            let sql =
                "DELETE FROM filler WHERE rowid = (SELECT max(rowid) FROM filler) RETURNING 1";
            match db.column::<i64>(sql, &[])?.is_empty() {
                true => db.execute("DROP TABLE filler", &[]).map(|()| None),
                false => Ok(Some(1)),
            }
        }
        _ => Err(Error::fault("a backfill is at an unknown position")),
    }
}
