//! Reading the log.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use surehook_core::{
    access::Permission,
    attempt::{AttemptStatus, HeaderLines, Timings, Trigger},
    diagnosis::{Cause, ErrorLabel},
    event::{Data, EventName},
    id::{AttemptId, DeliveryId, EventId, SpaceId, WebhookId},
    query::{Feed, Page, Paging},
    text::Line,
    time::Timestamp,
};
use surehook_store::{AttemptRecord, Filter};
use utoipa::{IntoParams, ToSchema};

use crate::{Caller, Engine, Error, Result};

#[derive(Debug, Default, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
#[serde(deny_unknown_fields)]
pub struct AttemptQuery {
    pub space: Option<SpaceId>,
    pub webhook: Option<WebhookId>,
    pub delivery: Option<DeliveryId>,
    pub event: Option<EventId>,
    pub object_id: Option<Line>,
    pub status: Option<AttemptStatus>,
    pub error_label: Option<ErrorLabel>,
    /// Sent at or after this time.
    pub from: Option<Timestamp>,
    /// Sent at or before this time.
    pub to: Option<Timestamp>,
}

#[derive(Debug, Serialize, ToSchema)]
#[schema(as = Attempt)]
pub struct AttemptView {
    pub id: AttemptId,
    pub space: SpaceId,
    pub webhook: WebhookId,
    /// `null` for a test, as is `event`.
    pub delivery: Option<DeliveryId>,
    pub event: Option<EventId>,
    pub event_name: Option<EventName>,
    pub object_id: Option<Line>,
    pub number: u32,
    pub trigger: Trigger,
    pub sent_at: Timestamp,
    /// With its password, its query values and any secret in its path masked.
    pub url: String,
    pub status: AttemptStatus,
    pub status_code: Option<u16>,
    pub duration_ms: u32,
    pub error_label: ErrorLabel,
    /// The first 512 bytes of the response's body.
    pub response: Option<String>,
    pub cause: Option<Cause>,
    pub detail: Option<String>,
    pub fix: Option<String>,
    /// On failure.
    pub timings: Option<Timings>,
    /// This and the fields below are shown for a single attempt only.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub payload: Option<Data>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub request_headers: Option<BTreeMap<String, String>>,
    /// On failure.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub response_headers: Option<BTreeMap<String, String>>,
}

fn header_map(lines: &HeaderLines) -> BTreeMap<String, String> {
    let mut map = BTreeMap::<String, String>::new();
    for (name, value) in lines.iter() {
        map.entry(name.into())
            .and_modify(|earlier| earlier.extend([", ", value]))
            .or_insert(value.into());
    }
    map
}

impl Engine {
    pub async fn attempts(
        &self,
        caller: &Caller,
        query: AttemptQuery,
        paging: Paging,
    ) -> Result<Page<AttemptView>> {
        let page = self.store.attempts(self.attempt_filter(caller, query)?, paging).await?;
        Ok(page.map(|record| self.attempt_row(record)))
    }

    pub async fn attempt_feed(
        &self,
        caller: &Caller,
        query: AttemptQuery,
        paging: Paging,
    ) -> Result<Feed<AttemptView>> {
        let feed = self.store.attempt_feed(self.attempt_filter(caller, query)?, paging).await?;
        Ok(feed.map(|record| self.attempt_row(record)))
    }

    fn attempt_filter(&self, caller: &Caller, query: AttemptQuery) -> Result<Filter> {
        let AttemptQuery {
            space,
            webhook,
            delivery,
            event,
            object_id,
            status,
            error_label,
            from,
            to,
        } = query;
        let readable = self.readable(caller, space.as_ref())?;
        Ok(Filter {
            webhook,
            delivery,
            event,
            object_id,
            status,
            error_label,
            from,
            to,
            ..readable
        })
    }

    pub async fn logged_attempt(&self, caller: &Caller, id: AttemptId) -> Result<AttemptView> {
        caller.require(Permission::Read)?;
        let found = self
            .store
            .attempt(caller.owner(), id)
            .await?
            .filter(|(it, _)| caller.sees(it.attempt.space));
        let (record, payload) = found.ok_or_else(|| Error::unknown_or_purged("attempt", id))?;
        let diagnosis = record.attempt.failure.as_deref();
        Ok(AttemptView {
            payload: payload.and_then(|json| RawValue::from_string(json).ok()).map(Data),
            request_headers: Some(header_map(&record.attempt.request_headers)),
            response_headers: diagnosis.map(|it| header_map(&it.response_headers)),
            ..self.attempt_row(record)
        })
    }

    fn attempt_row(&self, record: AttemptRecord) -> AttemptView {
        let AttemptRecord { attempt, number, space, webhook, delivery, event } = record;
        let failure = attempt.failure.as_ref().map(|diagnosis| &diagnosis.failure);
        AttemptView {
            id: attempt.id,
            space,
            webhook,
            delivery,
            event: event.as_ref().map(|event| event.id.clone()),
            event_name: event.as_ref().map(|event| event.name.clone()),
            object_id: event.and_then(|event| event.object_id),
            number,
            trigger: attempt.trigger,
            sent_at: attempt.sent_at,
            status: if attempt.succeeded() {
                AttemptStatus::Success
            } else {
                AttemptStatus::Failed
            },
            status_code: attempt.status_code,
            duration_ms: attempt.duration_ms,
            error_label: attempt.label(),
            cause: failure.map(|it| it.cause),
            detail: failure.map(|it| it.detail.clone()),
            fix: failure.map(|it| it.cause.fix(&self.config.egress_ips)),
            timings: attempt.failure.map(|it| it.timings),
            url: attempt.url,
            response: attempt.response,
            payload: None,
            request_headers: None,
            response_headers: None,
        }
    }
}
