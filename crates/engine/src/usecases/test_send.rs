//! Sends a made-up event to one webhook, now, and logs it.

use std::sync::Arc;

use serde::Deserialize;
use surehook_core::{
    attempt::Trigger,
    event::{Data, Event, EventName},
    fair_share::Resource,
    id::{EventUuid, WebhookId},
};
use tokio_util::task::TaskTracker;
use utoipa::ToSchema;

use super::{AttemptView, require_readable};
use crate::{Caller, Engine, Error, Result, now};

#[derive(Debug, Default, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct TestEvent {
    /// Defaults to `surehook.test`.
    pub name: Option<EventName>,
    /// Defaults to the example of the name's event type.
    pub data: Option<Data>,
}

/// Tests bypass the scheduler, so each space has a few turns of its own for them.
pub(crate) struct TestSends {
    turns: Resource,
    tasks: TaskTracker,
}

impl Default for TestSends {
    fn default() -> Self {
        Self { turns: Resource::new("test sends", 256).at_most(4), tasks: TaskTracker::new() }
    }
}

impl TestSends {
    /// Waits until the tests in flight are logged.
    pub async fn finish(&self) {
        self.tasks.close();
        self.tasks.wait().await;
    }
}

impl Engine {
    pub async fn send_test(
        self: &Arc<Self>,
        caller: &Caller,
        id: &WebhookId,
        test: TestEvent,
    ) -> Result<AttemptView> {
        let webhook = caller.managed_webhook(&self.store.catalog(), id)?.clone();
        require_readable(&webhook)?;
        if self.config.hold {
            return Err(Error::Conflict("the server is on hold, and sends nothing".into()));
        }
        let sample = || serde_json::from_str(r#"{"test":true}"#).expect("valid JSON");
        let example = test
            .name
            .as_ref()
            .and_then(|name| self.store.catalog().event_type(name)?.example.clone());
        let event = Event {
            id: EventUuid::generate(now()).into(),
            name: test.name.unwrap_or_else(|| "surehook.test".parse().expect("a valid name")),
            object: None,
            api_version: self.config.api_version.clone(),
            created_at: now(),
            data: test.data.or(example).unwrap_or_else(sample),
        };
        self.check_size(&event.data).map_err(Error::TooLarge)?;
        let busy =
            || Error::Unavailable("the server cannot send a test right now; try again".into());
        let owner = webhook.space.into();
        let turn = self.test_sends.turns.take(owner, 1).await;

        // In a task of its own, so that what was sent is logged even if the caller hangs up.
        let engine = self.clone();
        let logged = self.test_sends.tasks.spawn(async move {
            let (format, payload) = (webhook.policy.body, event.body(webhook.policy.body));
            let attempt = engine
                .attempt(&webhook, event.into(), format, Trigger::Test)
                .await
                .map_err(|fault| Error::Unavailable(fault.to_string()))?;
            drop(turn);
            let id = attempt.id;
            engine.store.change(owner, move |tx| tx.record_test(&attempt, &payload)).await?;
            Result::Ok(id)
        });
        self.logged_attempt(caller, logged.await.map_err(|_| busy())??).await
    }
}
