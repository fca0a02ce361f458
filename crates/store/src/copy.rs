//! Copies an embedded store to PostgreSQL, row for row. Both have one schema, so every id, cursor
//! and due time keeps its meaning.

use std::path::Path;

use surehook_core::secret::Secret;

use crate::{
    Error, Result, migrations,
    sql::{
        Column, Db, Row, Value,
        postgres::{Endpoint, Postgres},
        sqlite::Sqlite,
        values,
    },
};

const CHUNK_BYTES: usize = 4 << 20;

/// It is one transaction, so a copy that is cut short leaves nothing. `progress` is told the rows
/// done and the rows in all, which is also returned. Blocks, so call it off the async runtime.
pub fn to_postgres(from: &Path, url: &Secret, mut progress: impl FnMut(u64, u64)) -> Result<u64> {
    let source: &mut Db = &mut Sqlite::open(from, false)?;
    let tables = Table::all(source)?;
    let (total, mut done) = (tables.iter().map(|table| table.rows).sum(), 0);

    let target: &mut Db = &mut Postgres::open(Endpoint::parse(url.expose())?.into())?;
    target.begin()?;
    if target.has_tables()? {
        let reason = "this database already holds a Surehook store; if nothing in it is needed, \
                      stop its nodes and run DROP SCHEMA surehook CASCADE";
        return Err(Error::Setting(reason.into()));
    }
    migrations::create(target)?;
    for table in tables {
        table.copy(source, target, |rows| {
            done += rows as u64;
            progress(done, total);
        })?;
    }
    target.commit().map(|()| total)
}

struct Table {
    name: String,
    rows: u64,
    /// Each one's name and type.
    columns: Vec<(String, String)>,
}

impl Table {
    fn all(db: &mut Db) -> Result<Vec<Self>> {
        // `filler` holds zeros, while a backfill overwrites free pages.
        let sql = "SELECT name FROM sqlite_schema
                   WHERE type = 'table' AND name NOT LIKE 'sqlite%' AND name <> 'filler'";
        let names: Vec<String> = db.column(sql, &[])?;
        let describe = |name: String| {
            let sql = "SELECT name, type FROM pragma_table_info(?1)";
            let columns = db.all(sql, &values![&*name], |row| Ok((row.take()?, row.take()?)))?;
            let rows: i64 =
                db.one(&format!("SELECT count(*) FROM {name}"), &[], |row| row.take())?;
            Ok(Self { name, rows: rows as u64, columns })
        };
        names.into_iter().map(describe).collect()
    }

    fn copy(&self, source: &mut Db, target: &mut Db, mut copied: impl FnMut(usize)) -> Result<()> {
        let columns = self.columns.iter().map(|(name, _)| &**name).collect::<Vec<_>>().join(", ");
        let mut send = |chunk: Vec<Vec<Cell>>| {
            target.insert(
                &self.name,
                &columns,
                chunk.iter().map(|it| it.iter().map(Cell::value)),
            )?;
            // An insert waits for the next query, and they would all pile up in memory.
            target.all("SELECT 1", &[], |_| Ok(())).map(|_| copied(chunk.len()))
        };
        let (mut chunk, mut bytes) = (Vec::new(), 0);
        source.all(&format!("SELECT {columns} FROM {}", self.name), &[], |row| {
            let cells = self.columns.iter().map(|(_, kind)| Cell::read(row, kind));
            let cells = cells.collect::<Result<Vec<_>>>()?;
            bytes += cells.iter().map(Cell::weight).sum::<usize>();
            chunk.push(cells);
            if bytes > CHUNK_BYTES {
                bytes = 0;
                send(std::mem::take(&mut chunk))?;
            }
            Ok(())
        })?;
        send(chunk)
    }
}

/// A value that outlives the row that it was read from.
enum Cell {
    Int(Option<i64>),
    Text(Option<String>),
    Blob(Option<Vec<u8>>),
}

impl Cell {
    fn read(row: &mut Row, kind: &str) -> Result<Self> {
        Ok(match kind {
            "INTEGER" => Self::Int(row.maybe()?),
            "TEXT" => Self::Text(row.maybe()?),
            _ => Self::Blob(row.maybe()?),
        })
    }

    fn value(&self) -> Value<'_> {
        match self {
            Self::Int(number) => Value::Int(*number),
            Self::Text(text) => text.as_deref().into_value(),
            Self::Blob(bytes) => bytes.as_deref().into_value(),
        }
    }

    fn weight(&self) -> usize {
        size_of::<Self>()
            + match self {
                Self::Text(Some(text)) => text.len(),
                Self::Blob(Some(bytes)) => bytes.len(),
                _ => 0,
            }
    }
}
