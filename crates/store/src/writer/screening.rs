//! The costly questions about an event: whether it fits its schema, and which filters want it.
//!
//! They are answered before the event queues for the writer, which all publishes wait for. If a
//! filter has changed meanwhile, the event is sent back, so that no tenant's code runs there.

use std::sync::Arc;

use surehook_core::{
    event::Event,
    event_type::EventType,
    filter::{self, Filter, Verdict},
    id::{SpaceSeq, WebhookSeq},
    invalid::Invalid,
};

use crate::Catalog;

#[derive(Default)]
pub struct Screening {
    event_type: Option<Arc<EventType>>,
    fault: Option<Invalid>,
    /// In order, each with its filter and then its verdict at the same index.
    webhooks: Vec<WebhookSeq>,
    filters: Vec<Filter>,
    verdicts: Vec<Verdict>,
    is_answered: bool,
}

impl Screening {
    /// The questions that the catalog asks of this event.
    pub fn new(catalog: &Catalog, space: SpaceSeq, event: &Event) -> Self {
        let filtered =
            catalog.webhooks(Some(space)).filter_map(|it| Some((it.filter.as_ref()?, it)));
        let subscribed = filtered.filter(|(_, it)| it.events.matches(&event.name));
        let (filters, webhooks) = subscribed.map(|(filter, it)| (filter.clone(), it.seq)).unzip();
        let event_type = catalog.event_type(&event.name).filter(|it| it.schema.is_some()).cloned();
        Self { event_type, webhooks, filters, ..Self::default() }
    }

    pub fn has_questions(&self) -> bool {
        !self.is_answered && (self.event_type.is_some() || !self.filters.is_empty())
    }

    pub fn answer(&mut self, event: &Event) {
        self.is_answered = true;
        self.fault = self.event_type.as_ref().and_then(|it| it.check(&event.data, "data").err());
        if !self.filters.is_empty() {
            self.verdicts = filter::judge(&self.filters, event);
        }
    }

    pub fn check(&self, catalog: &Catalog, event: &Event) -> Result<(), Invalid> {
        match (catalog.event_type(&event.name), &self.event_type) {
            (Some(now), Some(then)) if Arc::ptr_eq(now, then) => {
                self.fault.clone().map_or(Ok(()), Err)
            }
            (now, _) => now.map_or(Ok(()), |it| it.check(&event.data, "data")),
        }
    }

    /// `None` for a filter that was not asked.
    pub fn verdict(&self, webhook: WebhookSeq, filter: &Filter) -> Option<Verdict> {
        let place = self.webhooks.binary_search(&webhook).ok()?;
        (self.filters[place] == *filter).then(|| self.verdicts[place].clone())
    }
}
