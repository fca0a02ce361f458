//! Sends stored mail, oldest first, and keeps trying.

use std::time::Duration;

use surehook_core::alert::Alert;
use surehook_mail::{Mailer, SEND_TIME, SendError};
use surehook_store::{Mail, Result, Transaction};
use url::Url;

use super::{SECOND, is_leader, report};
use crate::{Config, Engine};

const LONGEST_PAUSE: Duration = Duration::from_secs(30);
/// A refusal may be the operator's to fix, such as a wrong password, so it is tried again too.
const LONGEST_REFUSED_PAUSE: Duration = Duration::from_mins(5);
const REFUSED_PATIENCE: Duration = Duration::from_hours(7 * 24);

/// A stop waits for the mail in hand, which would otherwise be sent twice.
pub async fn run(engine: &Engine) {
    let Some(mailer) = &engine.mailer else { return };
    let mut pause = Duration::ZERO;
    while engine.stop.run_until_cancelled(tokio::time::sleep(pause)).await.is_some() {
        pause = match send_next(engine, mailer).await {
            Ok(Round::Done) => Duration::ZERO,
            Ok(Round::Idle) => SECOND / 2,
            Ok(Round::ServerAway) => (pause * 2).clamp(SECOND, LONGEST_PAUSE),
            Err(error) => {
                report("send mail", &error);
                SECOND
            }
        };
    }
}

enum Round {
    Done,
    Idle,
    ServerAway,
}

async fn send_next(engine: &Engine, mailer: &Mailer) -> Result<Round> {
    if !is_leader(engine) || !engine.store.has_due_mail().await? {
        return Ok(Round::Idle);
    }
    let claim = |tx: &mut Transaction| tx.claim_mail(tx.now + SEND_TIME + 5 * SECOND);
    let Some(mail) = engine.store.change(claim).await? else { return Ok(Round::Idle) };
    let id = format!("surehook-{}-{}", mail.created_at.0, mail.seq);
    let result = mailer.send(&id, &mail.to, &mail.alert, &link(&mail.alert, &engine.config)).await;
    if let Err(error) = &result {
        tracing::warn!(%error, webhook = %mail.alert.webhook, "could not send an alert e-mail");
    }
    let settle = move |tx: &mut Transaction| {
        match result {
            Err(SendError::Unreachable(_)) => {
                return tx.put_off_mail(&mail, tx.now).map(|()| Round::ServerAway);
            }
            // One bad address must not keep the mail from the others.
            Err(SendError::Refused(_)) if mail.to.len() > 1 => {
                mail.to.iter().try_for_each(|one| {
                    tx.add_mail(&Mail { to: vec![one.clone()], ..mail.clone() })
                })?;
                tx.delete_mail(&mail)?;
            }
            Err(SendError::Refused(_)) if tx.now < mail.created_at + REFUSED_PATIENCE => {
                tx.put_off_mail(
                    &mail,
                    tx.now + tx.now.since(mail.created_at).clamp(SECOND, LONGEST_REFUSED_PAUSE),
                )?;
            }
            Err(SendError::Refused(_)) => tx.delete_mail(&mail)?,
            Ok(()) => tx.mail_sent(&mail)?,
        }
        Ok(Round::Done)
    };
    engine.store.change(settle).await
}

fn link(alert: &Alert, config: &Config) -> Url {
    let (space, webhook) = (alert.space.as_str(), alert.webhook.as_str());
    match config.portal_login_url.clone() {
        Some(mut url) => {
            url.query_pairs_mut().append_pair("space", space).append_pair("webhook", webhook);
            url
        }
        None => config
            .public_url
            .join(&format!("./webhooks/{webhook}"))
            .expect("ids are safe in a path"),
    }
}
