//! Reading the audit trail, and saying what an update changed.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use surehook_core::{
    access::Permission,
    audit::{AuditAction, AuditEntry},
    id::SpaceId,
    query::{Page, Paging},
    text::Line,
};
use utoipa::IntoParams;

use crate::{Caller, Engine, Result};

#[derive(Debug, Default, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
#[serde(deny_unknown_fields)]
pub struct AuditQuery {
    /// It may have been deleted.
    pub space: Option<SpaceId>,
    pub action: Option<AuditAction>,
    /// The id of what was acted on.
    pub target: Option<Line>,
}

impl Engine {
    pub async fn audit(
        &self,
        caller: &Caller,
        query: AuditQuery,
        paging: Paging,
    ) -> Result<Page<AuditEntry>> {
        caller.require(Permission::Administer)?;
        Ok(self.store.audit(query.space, query.action, query.target, paging).await?)
    }
}

/// The names of the fields in which two views differ.
pub(super) fn changed_fields<T: Serialize>(old: &T, new: &T) -> Vec<String> {
    let fields = |view| -> BTreeMap<String, Box<RawValue>> {
        serde_json::to_string(view).and_then(|json| serde_json::from_str(&json)).unwrap_or_default()
    };
    let old = fields(old);
    let differs = |(name, value): &(String, Box<RawValue>)| {
        old.get(name).is_none_or(|it| it.get() != value.get())
    };
    fields(new)
        .into_iter()
        .filter(differs)
        .map(|(name, _)| name)
        .filter(|name| name != "updated_at")
        .collect()
}
