//! How things stand now: the backlog, and the webhooks that most need looking at.

use std::{cmp::Reverse, time::Duration};

use foldhash::HashMap;
use surehook_core::{
    id::{SpaceId, WebhookId, WebhookSeq},
    summary::{Hour, Summary},
    webhook::WebhookStatus,
};
use surehook_store::{Queue, Scope};

use super::{Figures, WebhookView};
use crate::{Caller, Engine, Result, now};

const WEBHOOKS_SHOWN: usize = 8;
/// How many are looked at more closely to choose those.
const CANDIDATES: usize = 100;

pub struct Overview {
    pub backlog: u64,
    /// How long the oldest due delivery to an active webhook has waited.
    pub oldest_due: Option<Duration>,
    /// The worst first.
    pub webhooks: Vec<Standing>,
}

pub struct Standing {
    pub webhook: WebhookView,
    pub waiting: u64,
    pub last_day: Figures,
}

impl Engine {
    pub async fn overview(
        &self,
        caller: &Caller,
        space: Option<&SpaceId>,
        only: Option<&WebhookId>,
    ) -> Result<Overview> {
        let space = self.readable(caller, space)?.space;
        let webhooks: Vec<_> = match (self.store.catalog(), only) {
            (catalog, Some(id)) => vec![caller.webhook(&catalog, id)?.clone()],
            (catalog, None) => catalog.webhooks(space).cloned().collect(),
        };
        let chosen =
            (space.is_some() || only.is_some()).then(|| webhooks.iter().map(|it| it.seq).collect());
        let queues: HashMap<WebhookSeq, Queue> = self
            .store
            .queues(space.into(), chosen)
            .await?
            .into_iter()
            .map(|it| (it.webhook, it))
            .collect();
        let active = webhooks.iter().filter(|it| it.status == WebhookStatus::Active);
        let first_due = active.filter_map(|it| Some(queues.get(&it.seq)?.first_due_at)).min();
        let waiting = |seq| queues.get(&seq).map_or(0, |queue| queue.length);

        let mut candidates = webhooks;
        candidates.sort_by_cached_key(|it| Reverse((it.health.state, waiting(it.seq), it.seq)));
        candidates.truncate(CANDIDATES);
        let (Hour(present), mut standings) = (Hour::of(now()), Vec::new());
        let scopes = candidates.iter().map(|it| Scope::Webhook(it.seq)).collect();
        let summaries =
            self.store.summaries(space.into(), scopes, (present - 24..=present).collect()).await?;
        for (webhook, hours) in candidates.iter().zip(summaries) {
            let last_day = Figures::from(&hours.values().sum::<Summary>());
            if let Ok(view) = self.masked_webhook(caller, &webhook.id) {
                standings.push(Standing { webhook: view, waiting: waiting(webhook.seq), last_day });
            }
        }
        let failure_share =
            |it: &Standing| (it.last_day.failed * 1000).checked_div(it.last_day.total);
        standings.sort_by_key(|it| Reverse((it.webhook.health, failure_share(it), it.waiting)));
        standings.truncate(WEBHOOKS_SHOWN);
        Ok(Overview {
            backlog: queues.values().map(|queue| queue.length).sum(),
            oldest_due: first_due.filter(|at| *at <= now()).map(|at| now().since(at)),
            webhooks: standings,
        })
    }
}
