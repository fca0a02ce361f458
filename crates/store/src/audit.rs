//! The audit trail.

use surehook_core::{
    audit::{AuditAction, AuditEntry},
    fair_share::Owner,
    id::SpaceId,
    query::{Page, Paging},
    text::Line,
};

use crate::{
    Result, Store, Transaction,
    document::to_document,
    head::next,
    sql::{Db, values},
};

impl Transaction<'_> {
    pub fn add_audit_entry(&mut self, entry: &AuditEntry) -> Result<()> {
        let AuditEntry { created_at, space, action, target, .. } = entry;
        let row = values![
            next(&mut self.head.last_other),
            *created_at,
            space.as_ref(),
            *action,
            &**target,
            to_document(entry)?
        ];
        self.db.insert("audit", "seq, created_at, space, action, target, document", [row])
    }
}

impl Store {
    pub async fn audit(
        &self,
        space: Option<SpaceId>,
        action: Option<AuditAction>,
        target: Option<Line>,
        paging: Paging,
    ) -> Result<Page<AuditEntry>> {
        let read = move |db: &mut Db| {
            let given = [
                ("space = ?1", space.is_some()),
                ("action = ?2", action.is_some()),
                ("target = ?3", target.is_some()),
            ];
            let conditions: String =
                given.iter().filter(|it| it.1).map(|it| format!("{} AND ", it.0)).collect();
            let sql = format!(
                "SELECT seq, document FROM audit WHERE {conditions}seq < ?4 ORDER BY seq DESC \
                 LIMIT ?5"
            );
            let params = values![
                space.as_ref(),
                action,
                target.as_ref(),
                paging.before(),
                paging.limit() + 1
            ];
            Ok(Page::of(db.all(&sql, &params, |row| Ok((row.take()?, row.json()?)))?, paging))
        };
        self.readers.read_for(Owner::Platform, read).await
    }
}
