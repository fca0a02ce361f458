//! The mail that waits to be sent.

use serde::{Deserialize, Serialize};
use surehook_core::{
    alert::{Alert, AlertKind},
    id::SpaceSeq,
    text::Email,
    time::Timestamp,
};

use crate::{
    Result, Store, Transaction,
    document::to_document,
    head::next,
    sql::{Db, Value, values},
};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Mail {
    #[serde(skip)]
    pub seq: i64,
    #[serde(skip)]
    pub space: SpaceSeq,
    pub to: Vec<Email>,
    pub alert: Alert,
    pub created_at: Timestamp,
    /// How often it was handed over without an answer.
    pub unconfirmed: u32,
}

impl Store {
    pub async fn has_due_mail(&self) -> Result<bool> {
        self.duty_reader.read(|db| first_due(db, crate::now())).await.map(|mail| mail.is_some())
    }
}

fn select_mails(db: &mut Db, clause: &str, params: &[Value]) -> Result<Vec<Mail>> {
    let sql = format!("SELECT seq, space, document FROM mails WHERE {clause}");
    let mails = db.all(&sql, params, |row| {
        let (seq, space) = (row.take()?, row.take()?);
        // Not logged, as the same row is met twice a second.
        Ok(row.json().ok().map(|mail| Mail { seq, space, ..mail }))
    })?;
    Ok(mails.into_iter().flatten().collect())
}

fn first_due(db: &mut Db, now: Timestamp) -> Result<Option<Mail>> {
    // More than one, so that a damaged row does not hold up the rest.
    Ok(select_mails(db, "due_at <= ?1 ORDER BY seq LIMIT 16", &values![now])?.into_iter().next())
}

impl Transaction<'_> {
    pub fn add_mail(&mut self, mail: &Mail) -> Result<()> {
        let row =
            values![next(&mut self.head.last_other), mail.space, self.now, to_document(mail)?];
        self.db.insert("mails", "seq, space, due_at, document", [row])
    }

    /// The oldest mail that is due. No node takes it again before `until`.
    pub fn claim_mail(&mut self, until: Timestamp) -> Result<Option<Mail>> {
        let mail = first_due(self.db, self.now)?;
        mail.iter().try_for_each(|mail| self.put_off_mail(mail, until)).map(|()| mail)
    }

    pub fn put_off_mail(&mut self, mail: &Mail, until: Timestamp) -> Result<()> {
        self.db.update("mails", "due_at, document", [values![mail.seq, until, to_document(mail)?]])
    }

    /// Also drops older news of the webhook that these addresses refused, which would now mislead.
    /// A digest names failures that later mail does not, so it stays.
    pub fn mail_sent(&mut self, sent: &Mail) -> Result<()> {
        let waiting = select_mails(self.db, "space = ?1", &values![sent.space])?;
        let is_outdated = |it: &&Mail| {
            it.alert.webhook == sent.alert.webhook
                && it.created_at <= sent.created_at
                && (it.alert.kind != AlertKind::DeliveriesFailed || it.seq == sent.seq)
                && it.to.iter().all(|address| sent.to.contains(address))
        };
        waiting.iter().filter(is_outdated).try_for_each(|mail| self.delete_mail(mail))
    }

    pub fn delete_mail(&mut self, mail: &Mail) -> Result<()> {
        self.db.execute("DELETE FROM mails WHERE seq = ?1", &values![mail.seq])
    }
}
