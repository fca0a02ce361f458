//! Stores changes of health, and what follows from them, in the commit of the attempts that caused
//! them.

use foldhash::HashMap;
use surehook_core::{
    attempt::OVERLOAD_STATUSES,
    health::{HealthState, Watch},
    id::WebhookSeq,
    time::Timestamp,
};

use crate::{
    Result, Transaction, delivery,
    sql::{Column, Value},
};

pub type Watches = HashMap<WebhookSeq, Watch>;

pub fn keep(watches: &mut Watches, latest: Watches) {
    for (webhook, watch) in latest {
        match watch.is_blank() {
            true => watches.remove(&webhook),
            false => watches.insert(webhook, watch),
        };
    }
}

pub fn act(tx: &mut Transaction, watches: &Watches) -> Result<()> {
    for (seq, watch) in watches {
        let Some(webhook) = tx.catalog.webhook(*seq) else { continue };
        let health = watch.health;
        if let Some(disabled) = watch.disable(webhook, tx.now) {
            tx.save_webhook(&disabled)?;
        } else if health != webhook.health {
            tx.save_health(*seq, &health)?;
            if health.state == HealthState::Down && health.since != webhook.health.since {
                gather_backlog(tx, *seq)?;
            }
        }
    }
    Ok(())
}

/// Done as the outage begins, when few are delayed, so that its end has nothing to rewrite.
fn gather_backlog(tx: &mut Transaction, webhook: WebhookSeq) -> Result<()> {
    let clause = "webhook = ?1 AND due_at > ?2 AND due_at < ?3 AND was_spared = 0
                  AND (status_code IS NULL OR status_code IN rarray(?4)) LIMIT 2000";
    let statuses = Value::list(OVERLOAD_STATUSES.map(i64::from));
    let params =
        [webhook.into_value(), tx.now.into_value(), Timestamp::NEVER.into_value(), statuses];
    let mut delayed = delivery::select(tx.db, clause, &params)?;
    delayed.retain_mut(|it| it.progress.join_outage(tx.now));
    delivery::save_progress(tx.db, delayed.iter())
}
