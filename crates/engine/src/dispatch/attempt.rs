//! The one path that first attempts, retries, replays and tests all take.

use std::sync::Arc;

use surehook_core::{
    attempt::{Attempt, Trigger},
    event::{BodyFormat, Event},
    request::Request,
    webhook::Webhook,
};
use surehook_sender::OwnFault;

use crate::{Engine, now};

impl Engine {
    pub(crate) async fn attempt(
        &self,
        webhook: &Webhook,
        event: Arc<Event>,
        body: BodyFormat,
        trigger: Trigger,
    ) -> Result<Attempt, OwnFault> {
        let sent_at = now();
        let (mut request, body) = Request::new(webhook, &event, body, sent_at);
        // A hung receiver then holds one copy of the payload, which is what the budget counts.
        drop(event);
        if trigger == Trigger::Test {
            request.mark_as_test();
        }
        let timeout = webhook.policy.timeout.duration();
        let exchange = self.sender.send(&webhook.url, request.headers(), body, timeout).await?;
        Ok(Attempt::new(webhook, &request, trigger, sent_at, exchange))
    }
}
