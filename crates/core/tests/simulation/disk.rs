//! A model of the store: what survives a crash.

use std::collections::{BTreeMap, BTreeSet};

use fastrand::Rng;
use surehook_core::{
    attempt::Attempt,
    delivery::{Delivery, FailureReason, Progress},
    id::{DeliveryId, DeliverySeq, EventSeq, ReplaySeq, WebhookSeq},
    scheduler::{Backlog, Job, Refill},
    time::Timestamp,
    webhook::{Webhook, WebhookStatus},
};

pub enum Write {
    Publish(WebhookSeq, usize),
    Replay,
    SetStatus(WebhookSeq, WebhookStatus),
    Record(Job, Attempt),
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
    due: BTreeSet<(WebhookSeq, Timestamp, DeliverySeq)>,
}

impl Disk {
    pub fn new(webhooks: Vec<Webhook>) -> Self {
        let (deliveries, replays, due) = Default::default();
        Self { webhooks, deliveries, replays, last_replay: 0, due }
    }

    pub fn webhook(&self, seq: WebhookSeq) -> &Webhook {
        &self.webhooks[seq.0 as usize]
    }

    pub fn delivery(&self, seq: DeliverySeq) -> &Delivery {
        &self.deliveries[seq.0 as usize]
    }

    pub fn apply(&mut self, write: Write, now: Timestamp, rng: &mut Rng) -> Vec<Notice> {
        match write {
            Write::Publish(webhook, count) => {
                (0..count).filter_map(|_| self.publish(webhook, now, rng)).collect()
            }
            Write::Replay => self.request_replay(rng).into_iter().collect(),
            Write::SetStatus(webhook, status) => {
                self.webhooks[webhook.0 as usize].status = status;
                if status == WebhookStatus::Disabled {
                    self.fail(|it| it.webhook == webhook, FailureReason::WebhookDisabled, now);
                    self.replays
                        .retain(|_, seq| self.deliveries[seq.0 as usize].webhook != webhook);
                }
                vec![Notice::Changed(webhook)]
            }
            Write::Record(job, attempt) => {
                let (webhook, jitter) = (self.webhook(job.webhook).clone(), rng.f64());
                self.change(job.delivery, |it| {
                    it.record(&attempt, job.generation, Some(&webhook), jitter)
                });
                job.replay.map(|replay| self.replays.remove(&replay));
                vec![Notice::Recorded(job, self.delivery(job.delivery).progress.due_at)]
            }
            Write::Refill(refill) => {
                vec![Notice::Refilled(refill.webhook, self.backlog(refill, now))]
            }
            Write::Sweep => {
                self.fail(
                    |it| it.progress.window_ends_at <= now,
                    FailureReason::WindowExpired,
                    now,
                );
                Vec::new()
            }
        }
    }

    fn publish(&mut self, webhook: WebhookSeq, now: Timestamp, rng: &mut Rng) -> Option<Notice> {
        let webhook =
            Some(self.webhook(webhook)).filter(|it| it.status != WebhookStatus::Disabled)?;
        let seq = DeliverySeq(self.deliveries.len() as i64);
        let delivery = Delivery {
            seq,
            id: DeliveryId(Default::default()),
            event: EventSeq(seq.0),
            space: webhook.space,
            webhook: webhook.seq,
            body: webhook.policy.body,
            bytes: rng.u32(1..2000),
            created_at: now,
            progress: Progress::new(&webhook.policy, now),
        };
        self.due.insert((delivery.webhook, now, seq));
        self.deliveries.push(delivery);
        Some(Notice::Queued(self.delivery(seq).job(None)))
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

    fn change(&mut self, seq: DeliverySeq, change: impl FnOnce(&mut Progress)) {
        let delivery = &mut self.deliveries[seq.0 as usize];
        delivery.progress.due_at.map(|due_at| self.due.remove(&(delivery.webhook, due_at, seq)));
        change(&mut delivery.progress);
        self.due.extend(delivery.progress.due_at.map(|due_at| (delivery.webhook, due_at, seq)));
    }

    fn fail(&mut self, chosen: impl Fn(&Delivery) -> bool, reason: FailureReason, now: Timestamp) {
        let seqs: Vec<_> =
            self.due.iter().map(|it| it.2).filter(|seq| chosen(self.delivery(*seq))).collect();
        seqs.into_iter().for_each(|seq| self.change(seq, |progress| progress.fail(reason, now)));
    }

    fn backlog(&self, Refill { webhook, limit, replays_only }: Refill, now: Timestamp) -> Backlog {
        let replays =
            self.replays.iter().map(|(replay, seq)| (self.delivery(*seq).job(Some(*replay)), now));
        let due = (self.due.range((webhook, Timestamp(0), DeliverySeq(0))..))
            .take_while(|it| it.0 == webhook && !replays_only)
            .map(|(_, due_at, seq)| (self.delivery(*seq).job(None), *due_at));
        Backlog::of(replays.filter(|(job, _)| job.webhook == webhook).chain(due), limit, now)
    }
}
