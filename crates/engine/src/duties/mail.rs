//! Sends stored mail, oldest first, and keeps trying.

use std::time::Duration;

use surehook_core::{alert::Alert, fair_share::Owner};
use surehook_mail::{LONGEST_SEND, Mailer, SendError};
use surehook_store::{Mail, Result, Transaction};
use url::Url;

use super::{SECOND, is_leader, report};
use crate::{Config, Engine};

const LONGEST_PAUSE: Duration = Duration::from_secs(30);
/// A refusal may be the operator's to fix, such as a wrong password, so it is tried again too.
const LONGEST_REFUSED_PAUSE: Duration = Duration::from_mins(5);
const REFUSED_PATIENCE: Duration = Duration::from_hours(7 * 24);
/// Each such try may arrive, so they are few and far apart: eight more, over four days.
const MOST_UNCONFIRMED: u32 = 8;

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
    let claim = |tx: &mut Transaction| tx.claim_mail(tx.now + LONGEST_SEND + 5 * SECOND);
    let Some(mail) = engine.store.change(Owner::Server, claim).await? else {
        return Ok(Round::Idle);
    };
    let id = format!("surehook-{}-{}", mail.created_at.0, mail.seq);
    let result = mailer.send(&id, &mail.to, &mail.alert, &link(&mail.alert, &engine.config)).await;
    if let Err(error) = &result {
        tracing::warn!(%error, webhook = %mail.alert.webhook, "could not send an alert e-mail");
    }
    engine.store.change(Owner::Server, move |tx| settle(tx, &mail, result.err())).await
}

fn settle(tx: &mut Transaction, mail: &Mail, error: Option<SendError>) -> Result<Round> {
    let age = tx.now.since(mail.created_at);
    match error {
        None => tx.mail_sent(mail)?,
        Some(SendError::Unreachable(_)) => {
            return tx.put_off_mail(mail, tx.now).map(|()| Round::ServerAway);
        }
        // One bad address must not keep the mail from the others.
        Some(SendError::Refused(_)) if mail.to.len() > 1 => {
            for address in &mail.to {
                tx.add_mail(&Mail { to: vec![address.clone()], ..mail.clone() })?;
            }
            tx.delete_mail(mail)?;
        }
        // Waiting as long as the mail has waited so far doubles the pause each time.
        Some(SendError::Refused(_)) if age < REFUSED_PATIENCE => {
            tx.put_off_mail(mail, tx.now + age.clamp(SECOND, LONGEST_REFUSED_PAUSE))?;
        }
        Some(SendError::Unconfirmed(_)) if mail.unconfirmed < MOST_UNCONFIRMED => {
            let until = tx.now + 15 * SECOND * 4_u32.pow(mail.unconfirmed);
            tx.put_off_mail(&Mail { unconfirmed: mail.unconfirmed + 1, ..mail.clone() }, until)?;
        }
        Some(_) => tx.delete_mail(mail)?,
    }
    Ok(Round::Done)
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
