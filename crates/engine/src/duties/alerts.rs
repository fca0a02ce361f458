//! Raises the alerts that are due for this node's webhooks.

use std::{sync::Arc, time::Duration};

use serde_json::value::to_raw_value;
use surehook_core::{
    alert::{Alert, AlertKind},
    event::{Data, EventObject, NewEvent},
    fair_share::Owner,
    health::HealthState,
    id::SpaceId,
    space::Space,
    time::Timestamp,
    webhook::Webhook,
};
use surehook_store::{Mail, Publication, Result, Transaction};

use crate::{Config, Engine, now};

const FILTER_FIX: &str = "Correct the webhook's filter.";

pub async fn raise_due(engine: &Engine) -> Result<Duration> {
    let due: Vec<_> = {
        let catalog = engine.store.catalog();
        let here = catalog.troubled_webhooks().filter(|it| engine.dispatcher.serves(it.space));
        let due = here.filter_map(|it| {
            Some((it.clone(), catalog.space(it.space)?.clone(), due(it, &engine.config, now())?))
        });
        // An alert about alerts' own webhooks would feed itself.
        due.filter(|(_, space, _)| space.id != SpaceId::system()).collect()
    };
    for (webhook, space, (kind, since)) in due {
        // One webhook's fault must not hold up the alerts of the others.
        if let Err(error) = raise(engine, webhook, space, kind, since).await {
            super::report("raise an alert", &error);
        }
    }
    Ok(Duration::from_millis(500))
}

fn due(webhook: &Webhook, config: &Config, now: Timestamp) -> Option<(AlertKind, Timestamp)> {
    let due = webhook.health.alerts.due(webhook.health.failing_since(), config.alert_after, now);
    // One that someone has switched off is no longer failing.
    due.filter(|(kind, _)| *kind != AlertKind::Failing || webhook.is_enabled())
}

async fn raise(
    engine: &Engine,
    webhook: Arc<Webhook>,
    space: Arc<Space>,
    kind: AlertKind,
    since: Timestamp,
) -> Result<()> {
    let (as_of, config) = (now(), engine.config.clone());
    let trouble =
        engine.store.trouble(webhook.clone(), webhook.health.alerts.reported_until, as_of).await?;
    let given_up = trouble.next_due.iter().map(|it| match webhook.health.state {
        HealthState::Down => it.progress.window_ends_at,
        _ => it.progress.given_up_at(&webhook.policy),
    });
    // No attempt is made when a filter fails, so the last one that failed says nothing about it.
    let filter_error = trouble.filter_error.filter(|_| kind == AlertKind::DeliveriesFailed);
    let failure = trouble.last_failure.filter(|_| filter_error.is_none());
    let cause = failure.as_ref().map(|failure| failure.cause);
    let (detail, fix) = match filter_error {
        Some(why) => (Some(format!("The filter failed: {why}.")), Some(FILTER_FIX.into())),
        None => (failure.map(|it| it.detail), cause.map(|it| it.fix(&config.egress_ips))),
    };
    let alert = Alert {
        kind,
        space: space.id.clone(),
        webhook: webhook.id.clone(),
        webhook_name: webhook.name.clone(),
        url: webhook.destination.place(),
        since,
        error_label: cause.map(|cause| cause.label()),
        cause,
        fix,
        waiting: trouble.waiting,
        first_given_up_at: given_up.min().filter(|_| kind != AlertKind::Recovered),
        detail,
        failed: trouble.failed,
        struggling: trouble.struggling,
        object_ids: trouble.object_ids,
    };
    let mut to = [&webhook.alert_emails.0[..], &space.alert_emails.0].concat();
    to.sort_by_key(|address| address.as_str().to_lowercase());
    to.dedup_by_key(|address| address.as_str().to_lowercase());
    let (has_readers, can_mail) = (!to.is_empty(), engine.mailer.is_some());
    let mail = Mail { seq: 0, space: space.seq, to, alert, created_at: as_of, unconfirmed: 0 };

    let seq = webhook.seq;
    let store = move |tx: &mut Transaction| {
        let is_still_due =
            |it: &&Arc<Webhook>| due(it, &config, tx.now).is_some_and(|(due, _)| due == kind);
        let Some(webhook) = tx.catalog.webhook(seq).filter(is_still_due) else { return Ok(false) };
        let mut health = webhook.health;
        health.alerts.raised(&mail.alert, as_of);
        tx.save_health(seq, &health)?;
        if mail.alert.is_empty() {
            return Ok(false);
        }
        if has_readers && can_mail {
            tx.add_mail(&mail)?;
        }
        announce(tx, &mail.alert, &config).map(|()| true)
    };
    if engine.store.change(Owner::Server, store).await? {
        tracing::warn!(space = %space.id, webhook = %webhook.id, cause = cause.map(|it| it.as_str()), "{kind}");
        if has_readers && !can_mail {
            tracing::warn!(webhook = %webhook.id, "no alert e-mail was sent, as SUREHOOK_SMTP_URL is not set");
        }
    }
    Ok(())
}

/// Publishes the alert in the `system` space.
fn announce(tx: &mut Transaction, alert: &Alert, config: &Config) -> Result<()> {
    const VALID: &str = "ids and fixed words are valid text";
    let Some(system) = tx.catalog.space_by_id(&SpaceId::system()) else { return Ok(()) };
    let event = NewEvent {
        space: None,
        name: alert.kind.as_str().parse().expect(VALID),
        data: Data(to_raw_value(alert).expect("strings and numbers serialise")),
        object: Some(EventObject {
            id: alert.webhook.as_str().parse().expect(VALID),
            kind: "webhook".parse().expect(VALID),
        }),
        api_version: None,
        idempotency_key: None,
        id: None,
        webhooks: None,
    };
    tx.publish(Publication::new(system.seq, event, &config.api_version, tx.now))
}
