//! Sends a made-up event to one webhook, now, and logs it.

use std::sync::Arc;

use serde::Deserialize;
use surehook_core::{
    attempt::Trigger,
    event::{Data, Event, EventName},
    id::{EventUuid, WebhookId},
};
use utoipa::ToSchema;

use super::AttemptView;
use crate::{Caller, Engine, Error, Result, now};

#[derive(Debug, Default, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct TestEvent {
    /// Defaults to `surehook.test`.
    pub name: Option<EventName>,
    pub data: Option<Data>,
}

impl Engine {
    pub async fn send_test(
        self: &Arc<Self>,
        caller: &Caller,
        id: &WebhookId,
        test: TestEvent,
    ) -> Result<AttemptView> {
        let webhook = caller.managed_webhook(&self.store.catalog(), id)?.clone();
        let sample = || serde_json::from_str(r#"{"test":true}"#).expect("valid JSON");
        let event = Event {
            id: EventUuid::generate(now()).into(),
            name: test.name.unwrap_or_else(|| "surehook.test".parse().expect("a valid name")),
            object: None,
            api_version: self.config.api_version.clone(),
            created_at: now(),
            data: test.data.unwrap_or_else(sample),
        };
        self.check_size(&event.data).map_err(Error::TooLarge)?;
        let busy =
            || Error::Unavailable("the server cannot send a test right now; try again".into());
        let permit = self.test_sends.clone().try_acquire_owned().map_err(|_| busy())?;

        // In a task of its own, so that what was sent is logged even if the caller hangs up.
        let engine = self.clone();
        let logged = tokio::spawn(async move {
            let format = webhook.policy.body;
            let attempt = engine
                .attempt(&webhook, &event, format, Trigger::Test)
                .await
                .map_err(|_| busy())?;
            drop(permit);
            let id = attempt.id;
            engine.store.change(move |tx| tx.record_test(&attempt, &event.body(format))).await?;
            Result::Ok(id)
        });
        self.logged_attempt(caller, logged.await.map_err(|_| busy())??).await
    }
}
