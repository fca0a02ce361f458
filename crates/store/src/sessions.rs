//! Portal links and sign-ins, stored by the hash of their token.

use surehook_core::{
    access::{KeyHash, Session},
    fair_share::Owner,
    id::SpaceSeq,
};

use crate::{
    Result, Store, Transaction, now,
    sql::{Db, values},
};

const COLUMNS: &str = "is_link, key_hash, role, space, actor, expires_at";

fn find(db: &mut Db, token: &KeyHash) -> Result<Option<Session>> {
    let sql = format!("SELECT {COLUMNS} FROM sessions WHERE hash = ?1 AND expires_at > ?2");
    let found = db.all(&sql, &values![token, now()], |row| {
        Ok(Session {
            is_link: row.take()?,
            key: row.take()?,
            role: row.take()?,
            space: row.maybe()?,
            actor: row.maybe()?,
            expires_at: row.take()?,
        })
    });
    Ok(found?.pop())
}

impl Store {
    pub async fn session(&self, owner: Owner, token: KeyHash) -> Result<Option<Session>> {
        self.readers.read_for(owner, move |db| find(db, &token)).await
    }
}

impl Transaction<'_> {
    pub fn session(&mut self, token: &KeyHash) -> Result<Option<Session>> {
        find(self.db, token)
    }

    /// Also clears out those that have expired.
    pub fn add_session(&mut self, token: &KeyHash, session: &Session) -> Result<()> {
        let Session { is_link, key, role, space, actor, expires_at } = session;
        self.db.execute("DELETE FROM sessions WHERE expires_at <= ?1", &values![self.now])?;
        let row = values![token, *is_link, key, *role, *space, actor.as_ref(), *expires_at];
        self.db.insert("sessions", &format!("hash, {COLUMNS}"), [row])
    }

    pub fn end_session(&mut self, token: &KeyHash) -> Result<()> {
        self.db.execute("DELETE FROM sessions WHERE hash = ?1", &values![token])
    }

    pub fn end_sessions_in(&mut self, space: SpaceSeq) -> Result<()> {
        self.db.execute("DELETE FROM sessions WHERE space = ?1", &values![space])
    }
}
