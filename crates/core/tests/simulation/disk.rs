//! A model of the store: what survives a crash.

use std::collections::{BTreeMap, BTreeSet};

use fastrand::Rng;
use surehook_core::{
    attempt::Attempt,
    delivery::{Delivery, DeliveryState, FailureReason},
    health::{HealthState, Watch},
    id::{DeliverySeq, EventSeq, ReplaySeq, WebhookSeq},
    policy::Ordering,
    scheduler::{Backlog, Job, Refill},
    text::Line,
    time::Timestamp,
    webhook::{Webhook, WebhookStatus},
};

pub enum Write {
    Publish(WebhookSeq, usize),
    Replay,
    Cancel,
    Recover(WebhookSeq),
    SetStatus(WebhookSeq, WebhookStatus),
    Record(Job, Box<Attempt>),
    Refill(Refill),
    Sweep,
}

pub enum Notice {
    Queued(Job),
    Recorded(Job, Option<Timestamp>),
    Refilled(WebhookSeq, Backlog),
    Changed(WebhookSeq),
}

pub struct Disk {
    pub webhooks: Vec<Webhook>,
    /// A delivery's sequence number is its index.
    pub deliveries: Vec<Delivery>,
    pub replays: BTreeMap<ReplaySeq, DeliverySeq>,
    last_replay: i64,
    lines: BTreeMap<(WebhookSeq, Line), BTreeSet<DeliverySeq>>,
    watches: BTreeMap<WebhookSeq, Watch>,
    due: BTreeSet<(WebhookSeq, Timestamp, DeliverySeq)>,
}

impl Disk {
    pub fn new(webhooks: Vec<Webhook>) -> Self {
        let (deliveries, replays, due, watches, lines) = Default::default();
        Self { webhooks, deliveries, replays, last_replay: 0, lines, watches, due }
    }

    pub fn webhook(&self, seq: WebhookSeq) -> &Webhook {
        &self.webhooks[seq.0 as usize]
    }

    pub fn delivery(&self, seq: DeliverySeq) -> &Delivery {
        &self.deliveries[seq.0 as usize]
    }

    pub fn apply(&mut self, write: Write, now: Timestamp, rng: &mut Rng) -> Vec<Notice> {
        let mut notices = match write {
            Write::Publish(webhook, count) => {
                (0..count).filter_map(|_| self.publish(webhook, now, rng)).collect()
            }
            Write::Replay => self.request_replay(rng).into_iter().collect(),
            Write::Cancel => {
                let Some(&(webhook, _, seq)) = self.due.iter().nth(rng.usize(..10)) else {
                    return Vec::new();
                };
                self.fail(|it| it.seq == seq, FailureReason::Cancelled, now);
                vec![Notice::Changed(webhook)]
            }
            Write::Recover(webhook) => self.recover(webhook, now),
            Write::SetStatus(webhook, status) => vec![self.set_status(webhook, status, now)],
            Write::Record(job, attempt) => self.record(job, &attempt, now, rng),
            Write::Refill(refill) => {
                return vec![Notice::Refilled(refill.webhook, self.backlog(refill, now))];
            }
            Write::Sweep => {
                self.fail(
                    |it| it.progress.window_ends_at <= now,
                    FailureReason::WindowExpired,
                    now,
                );
                Vec::new()
            }
        };
        notices.extend(self.promote(now));
        notices
    }

    /// The open deliveries that are ahead of this one in its order.
    pub fn ahead_of(&self, delivery: &Delivery) -> impl Iterator<Item = DeliverySeq> {
        let key = delivery.progress.order_key.clone();
        let (line, seq) =
            (key.and_then(|key| self.lines.get(&(delivery.webhook, key))), delivery.seq);
        line.into_iter().flat_map(move |line| line.range(..seq).copied())
    }

    fn promote(&mut self, now: Timestamp) -> Vec<Notice> {
        let heads = self.lines.values().filter_map(|line| line.first().copied());
        let blocked: Vec<_> =
            heads.filter(|seq| self.delivery(*seq).progress.is_blocked()).collect();
        blocked.iter().for_each(|seq| self.change(*seq, |it| it.progress.unblock(now)));
        blocked.into_iter().map(|seq| Notice::Queued(self.delivery(seq).job(None))).collect()
    }

    fn publish(&mut self, webhook: WebhookSeq, now: Timestamp, rng: &mut Rng) -> Option<Notice> {
        let webhook =
            Some(self.webhook(webhook)).filter(|it| it.status != WebhookStatus::Disabled)?;
        let seq = DeliverySeq(self.deliveries.len() as i64);
        let mut delivery = Delivery::new(seq, EventSeq(seq.0), rng.u32(1..2000), webhook, now);
        // Its random bits would not follow from the seed.
        delivery.id.0 = Default::default();
        if webhook.policy.ordering == Ordering::Object {
            let key: Line = rng.u8(..12).to_string().parse().unwrap();
            let is_behind =
                self.lines.get(&(webhook.seq, key.clone())).is_some_and(|line| !line.is_empty());
            delivery.progress.order_key = Some(key);
            if is_behind {
                delivery.progress.block();
            }
        }
        let notice = (!delivery.progress.is_blocked()).then(|| Notice::Queued(delivery.job(None)));
        self.deliveries.push(delivery);
        self.change(seq, |_| ());
        notice
    }

    fn set_status(&mut self, webhook: WebhookSeq, status: WebhookStatus, now: Timestamp) -> Notice {
        self.webhooks[webhook.0 as usize] = self.webhook(webhook).clone().with_status(status, now);
        if status == WebhookStatus::Disabled {
            self.fail(|it| it.webhook == webhook, FailureReason::WebhookDisabled, now);
            self.replays.retain(|_, seq| self.deliveries[seq.0 as usize].webhook != webhook);
        }
        Notice::Changed(webhook)
    }

    fn recover(&mut self, webhook: WebhookSeq, now: Timestamp) -> Vec<Notice> {
        let notice = self.set_status(webhook, WebhookStatus::Active, now);
        let policy = self.webhook(webhook).policy.clone();
        let is_missing = |it: &Delivery| {
            matches!(it.progress.state, DeliveryState::Failed | DeliveryState::Scheduled)
        };
        self.change_each(
            |it| it.webhook == webhook && is_missing(it),
            |it| it.progress.reopen(&policy, now),
        );
        vec![notice]
    }

    fn record(
        &mut self,
        job: Job,
        attempt: &Attempt,
        now: Timestamp,
        rng: &mut Rng,
    ) -> Vec<Notice> {
        let webhook = self.webhook(job.webhook).clone();
        let mut watch = Watch::resume(self.watches.get(&job.webhook), webhook.health);
        self.change(job.delivery, |it| watch.record(&webhook, it, &job, attempt, rng.f64()));
        job.replay.map(|replay| self.replays.remove(&replay));
        let recorded = Notice::Recorded(job, self.delivery(job.delivery).progress.due_at);

        self.webhooks[job.webhook.0 as usize].health = watch.health;
        if watch.health.state == HealthState::Down && webhook.health.state != HealthState::Down {
            self.change_each(|it| it.webhook == job.webhook, |it| _ = it.progress.join_outage(now));
        }
        let changed = match watch.disable(&webhook, now).is_some() {
            true => Some(self.set_status(job.webhook, WebhookStatus::Disabled, now)),
            false => (watch.health != webhook.health).then_some(Notice::Changed(job.webhook)),
        };
        self.watches.insert(job.webhook, watch);
        changed.into_iter().chain([recorded]).collect()
    }

    /// Picks a recent delivery, whose own attempts may still be under way.
    fn request_replay(&mut self, rng: &mut Rng) -> Option<Notice> {
        let delivery = self.deliveries.iter().rev().nth(rng.usize(..20))?;
        let (seq, webhook) = (delivery.seq, delivery.webhook);
        (self.webhook(webhook).status != WebhookStatus::Disabled).then(|| {
            self.last_replay += 1;
            self.replays.insert(ReplaySeq(self.last_replay), seq);
            Notice::Changed(webhook)
        })
    }

    /// Keeps the indexes in step.
    fn change(&mut self, seq: DeliverySeq, change: impl FnOnce(&mut Delivery)) {
        let delivery = &mut self.deliveries[seq.0 as usize];
        delivery.progress.due_at.map(|due_at| self.due.remove(&(delivery.webhook, due_at, seq)));
        change(delivery);
        self.due.extend(delivery.progress.due_at.map(|due_at| (delivery.webhook, due_at, seq)));
        if let Some(key) = delivery.progress.order_key.clone() {
            let line = self.lines.entry((delivery.webhook, key)).or_default();
            if delivery.progress.is_open() {
                line.insert(seq)
            } else {
                line.remove(&seq)
            };
        }
    }

    fn change_each(&mut self, chosen: impl Fn(&Delivery) -> bool, change: impl Fn(&mut Delivery)) {
        let seqs: Vec<_> =
            self.deliveries.iter().filter(|it| chosen(it)).map(|it| it.seq).collect();
        seqs.into_iter().for_each(|seq| self.change(seq, &change));
    }

    fn fail(&mut self, chosen: impl Fn(&Delivery) -> bool, reason: FailureReason, now: Timestamp) {
        self.change_each(
            |it| it.progress.is_open() && chosen(it),
            |it| it.progress.fail(reason, now),
        );
    }

    fn backlog(&self, refill: Refill, now: Timestamp) -> Backlog {
        let Refill { webhook, limit, replays_only, newest, .. } = refill;
        let replays =
            self.replays.iter().map(|(replay, seq)| (self.delivery(*seq).job(Some(*replay)), now));
        let due = (self.due.range((webhook, Timestamp(0), DeliverySeq(0))..))
            .take_while(|it| it.0 == webhook && it.1 < Timestamp::NEVER && !replays_only)
            .map(|(_, due_at, seq)| (self.delivery(*seq).job(None), *due_at));
        let all_due =
            (webhook, Timestamp(0), DeliverySeq(0))..=(webhook, now, DeliverySeq(i64::MAX));
        let untried = (self.due.range(all_due).rev().map(|(.., seq)| self.delivery(*seq)))
            .filter(|it| it.progress.attempt_count == 0);
        Backlog {
            newest: untried.take(newest).map(|it| it.job(None)).collect(),
            ..Backlog::of(replays.filter(|(job, _)| job.webhook == webhook).chain(due), limit, now)
        }
    }
}
