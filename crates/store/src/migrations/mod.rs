//! Brings a store to this version's format. A new store takes the same steps from nothing.
//!
//! All steps run in the caller's one transaction, so a kill leaves the store as it was. Work that
//! grows with the history belongs in [`backfill`], which runs while the server does.

mod backfill;

use surehook_core::ownership::LEASE;

use crate::{
    Error, Result,
    sql::{Db, Script, values},
};

/// The script at index `n` turns format `n` into the next. A released one never changes.
const MIGRATIONS: [Script; 2] = [
    Script { common: include_str!("1.sql"), postgres: include_str!("1.postgres.sql") },
    Script { common: include_str!("2.sql"), postgres: include_str!("2.postgres.sql") },
];

pub const FORMAT: i64 = MIGRATIONS.len() as i64;

/// Makes the tables, all empty.
pub fn create(db: &mut Db) -> Result<()> {
    MIGRATIONS.iter().try_for_each(|script| db.run_script(script))
}

/// `has_peers` is whether other nodes may be using the store.
pub fn upgrade(db: &mut Db, has_peers: bool) -> Result<()> {
    let found = read_format(db)?;
    if found == FORMAT {
        return Ok(());
    }
    if found == 1 && has_peers {
        require_no_leases(db)?;
    }
    tracing::info!("upgrading the store from format {found} to format {FORMAT}");
    MIGRATIONS.iter().skip(found as usize).try_for_each(|script| db.run_script(script))?;
    db.execute("UPDATE head SET format = ?1", &values![FORMAT])
}

/// Fails on a format that is newer than this version.
pub fn read_format(db: &mut Db) -> Result<i64> {
    known_format(db.one("SELECT format FROM head", &[], |row| row.take())?)
}

pub fn known_format(found: i64) -> Result<i64> {
    if found > FORMAT { Err(Error::NewerFormat { found, known: FORMAT }) } else { Ok(found) }
}

/// Nodes of later formats stop by themselves when the format changes. Those of format 1 do not.
fn require_no_leases(db: &mut Db) -> Result<()> {
    let sql = "SELECT count(*) FROM nodes WHERE expires_at > clock_timestamp()";
    match db.one(sql, &[], |row| row.take::<i64>())? {
        0 => Ok(()),
        running => Err(Error::Setting(format!(
            "the store cannot be upgraded from format 1 while an older node holds a lease \
             ({running} still running); stop them all, and start this one again. The lease of a \
             node that was killed ends within {LEASE:?}"
        ))),
    }
}
