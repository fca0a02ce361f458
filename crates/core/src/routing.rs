//! Which webhooks an event goes to.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use crate::{
    event::EventName,
    filter::{Filter, Verdict},
    id::{WebhookId, WebhookSeq},
    text::Line,
    webhook::{Skip, Webhook},
};

/// What becomes of an event at one webhook.
#[derive(Clone, Debug, PartialEq)]
pub enum Route {
    Deliver,
    Skip(Skip),
    /// It is not known whether the webhook wants the event. The delivery is created as failed, so
    /// that nothing is sent and nothing is lost.
    FilterError(Line),
}

impl Route {
    /// `chosen` are the only webhooks that the publisher wants the event sent to, by id or uid.
    /// `judge` is asked about the filter, if it comes to that.
    pub fn of(
        webhook: &Webhook,
        name: &EventName,
        chosen: Option<&BTreeSet<WebhookId>>,
        judge: impl FnOnce(&Filter) -> Verdict,
    ) -> Self {
        if !webhook.events.matches(name) {
            return Self::Skip(Skip::NotSubscribed);
        }
        if chosen.is_some_and(|names| !webhook.names().any(|it| names.contains(it))) {
            return Self::Skip(Skip::NotChosen);
        }
        if webhook.is_unreadable {
            return Self::FilterError(Webhook::UNREADABLE.parse().expect("a short line"));
        }
        match webhook.filter.as_ref().map_or(Ok(true), judge) {
            Ok(false) => Self::Skip(Skip::Filtered),
            // A recover runs the filter again.
            _ if !webhook.is_enabled() => Self::Skip(Skip::Disabled),
            Ok(true) => Self::Deliver,
            Err(reason) => Self::FilterError(reason),
        }
    }
}

/// An event's routes to the webhooks of its space. It is stored while a large fan-out is written.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Routes {
    pub deliveries: Vec<WebhookSeq>,
    pub skips: Vec<(WebhookSeq, Skip)>,
    pub filter_errors: Vec<(WebhookSeq, Line)>,
}

impl Routes {
    pub fn only(webhook: WebhookSeq, route: Route) -> Self {
        let mut routes = Self::default();
        routes.add(webhook, route);
        routes
    }

    pub fn add(&mut self, webhook: WebhookSeq, route: Route) {
        match route {
            Route::Deliver => self.deliveries.push(webhook),
            // Not stored, to save a row per webhook. Readers take a missing row for this reason.
            Route::Skip(Skip::NotSubscribed) => {}
            Route::Skip(reason) => self.skips.push((webhook, reason)),
            Route::FilterError(reason) => self.filter_errors.push((webhook, reason)),
        }
    }

    /// How many rows it takes to write them.
    pub fn rows(&self) -> usize {
        self.deliveries.len() + self.skips.len() + self.filter_errors.len()
    }
}
