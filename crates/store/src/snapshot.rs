//! Backups of the embedded store: taking one while it runs, and making one fit to run again.

use std::path::Path;

use surehook_core::secret::Secret;

use crate::{
    Error, Result,
    cipher::Cipher,
    history::{History, SLICE_BITS},
    migrations, now, setup,
    sql::{Db, sqlite::Sqlite, values},
};

/// More events than any server stores in a millisecond.
const EVENTS_A_MILLISECOND: i64 = 256;

/// Writes the store as it stands to the empty file `to`, without free space.
pub fn take(from: &Path, to: &Path) -> Result<()> {
    let to = to.to_str().ok_or_else(|| Error::Setting("the path is not UTF-8".into()))?;
    // SQLite counts this as a write, though it only reads the store.
    open_plainly(from)?.execute("VACUUM INTO ?1", &values![to])
}

/// It may write, but starts no write-ahead log, which would not follow the file's renaming.
fn open_plainly(path: &Path) -> Result<Box<Db>> {
    let mut db: Box<Db> = Box::new(Sqlite::open(path, false)?);
    db.execute("PRAGMA query_only = OFF", &[]).map(|()| db)
}

/// Whether the store at `path` is sealed with this key.
pub fn opens_with(path: &Path, key: &Secret) -> Result<bool> {
    let db: &mut Db = &mut Sqlite::open(path, false)?;
    migrations::read_format(db)?;
    setup::is_current(db, &Cipher::new(key))
}

/// Checks a copy of a backup, and numbers its next events above any that the lost store reached.
/// A feed cursor from there would otherwise skip them. It keeps its format, so that the version
/// that made it can still run on it.
pub fn revive(path: &Path) -> Result<()> {
    let db = &mut *open_plainly(path)?;
    let verdict: Vec<String> = db.column("PRAGMA quick_check(1)", &[])?;
    if verdict != ["ok"] {
        return Err(Error::fault(format!("the backup is damaged: {}", verdict.concat())));
    }
    db.begin()?;
    let last: i64 = db.one("SELECT last_event FROM head", &[], |row| row.take())?;
    let next_slice = last + (1 << SLICE_BITS);
    History::Events.close_slices(db, last, next_slice)?;
    let first_free = next_slice.max(now().0 * EVENTS_A_MILLISECOND);
    db.execute("UPDATE head SET last_event = ?1", &values![first_free])?;
    db.commit()
}
