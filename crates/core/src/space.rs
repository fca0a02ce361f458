//! A tenant of the platform.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{
    id::{SpaceId, SpaceSeq},
    text::{AlertEmails, Line, Metadata, nullable},
    time::Timestamp,
};

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Space {
    #[serde(skip)]
    pub seq: SpaceSeq,
    pub id: SpaceId,
    pub name: Option<Line>,
    pub alert_emails: AlertEmails,
    pub metadata: Metadata,
    pub created_at: Timestamp,
}

/// What a caller may set on a space. A patch leaves out what stays.
#[derive(Debug, Default, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct SpaceFields {
    /// Your own id for the customer. Required on create, and fixed from then on.
    pub id: Option<SpaceId>,
    #[serde(deserialize_with = "nullable")]
    pub name: Option<Option<Line>>,
    #[serde(deserialize_with = "nullable")]
    pub alert_emails: Option<Option<AlertEmails>>,
    #[serde(deserialize_with = "nullable")]
    pub metadata: Option<Option<Metadata>>,
}

impl Space {
    pub fn new(seq: SpaceSeq, id: SpaceId, created_at: Timestamp) -> Self {
        let (alert_emails, metadata) = Default::default();
        Self { seq, id, name: None, alert_emails, metadata, created_at }
    }

    pub fn with(self, fields: SpaceFields) -> Self {
        Self {
            name: fields.name.unwrap_or(self.name),
            alert_emails: fields.alert_emails.map_or(self.alert_emails, Option::unwrap_or_default),
            metadata: fields.metadata.map_or(self.metadata, Option::unwrap_or_default),
            ..self
        }
    }
}
