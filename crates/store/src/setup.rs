//! Makes a database ready for this version and this encryption key.

use std::time::Duration;

use crate::{
    Config, Error, Location, Result,
    cipher::Cipher,
    migrations,
    sql::{Db, values},
};

/// The row number that the key check is sealed for. No webhook has it.
const KEY_CHECK_ROW: i64 = 0;

pub fn prepare(db: &mut Db, cipher: &Cipher, config: &Config) -> Result<()> {
    let key_check = || cipher.seal(KEY_CHECK_ROW, b"surehook".into());
    db.begin()?;
    if !db.has_tables()? {
        if !config.may_create {
            return Err(Error::Setting("this database holds no Surehook store".into()));
        }
        migrations::create(db)?;
        db.insert("head", "format, key_check", [values![migrations::FORMAT, key_check()]])?;
    }
    migrations::upgrade(db, matches!(config.location, Location::Postgres(_)))?;
    if !is_current(db, cipher)? {
        let previous = Cipher::new(config.previous_encryption_key.as_ref().ok_or(Error::WrongKey)?);
        if !is_current(db, &previous)? {
            return Err(Error::WrongKey);
        }
        // The old key may have leaked, so nothing that it opens may stay behind.
        db.scrub_log(Duration::ZERO);
        reseal_webhooks(db, &previous, cipher)?;
        db.execute("UPDATE head SET key_check = ?1", &values![key_check()])?;
    }
    db.commit()
}

/// Whether the store is sealed with this cipher's key.
pub fn is_current(db: &mut Db, cipher: &Cipher) -> Result<bool> {
    let key_check = db.one("SELECT key_check FROM head", &[], |row| row.take())?;
    Ok(cipher.open(KEY_CHECK_ROW, key_check).is_ok())
}

fn reseal_webhooks(db: &mut Db, from: &Cipher, to: &Cipher) -> Result<()> {
    let sql = "SELECT seq, document FROM webhooks WHERE document IS NOT NULL";
    let rows = db.all(sql, &[], |row| {
        let seq: i64 = row.take()?;
        // One that is damaged stays as it is, and must not keep the key from being changed.
        Ok(from.open(seq, row.take()?).ok().map(|document| values![seq, to.seal(seq, document)]))
    })?;
    db.update("webhooks", "document", rows.into_iter().flatten())
}
