//! What happens to a world from outside.

use std::time::Duration;

use fastrand::Rng;
use surehook_core::{
    id::{SpaceSeq, WebhookSeq},
    profile::Profiles,
    scheduler::Capacity,
    time::Timestamp,
    webhook::{Webhook, WebhookStatus},
};

use crate::receiver::Receiver;

#[derive(Clone, Copy, Debug)]
pub enum Input {
    Publish {
        webhook: WebhookSeq,
        count: usize,
    },
    /// Of a delivery chosen at random.
    Replay,
    Cancel,
    Recover(WebhookSeq),
    SetStatus(WebhookSeq, WebhookStatus),
    Crash,
}

pub struct Scenario {
    pub rng: Rng,
    pub capacity: Capacity,
    /// A webhook's sequence number is its index.
    pub webhooks: Vec<Webhook>,
    pub receivers: Vec<Receiver>,
    pub inputs: Vec<(Duration, Input)>,
    /// The share of attempts that a fault of our own stops.
    pub own_faults: f64,
}

impl Scenario {
    pub fn new(capacity: Capacity) -> Self {
        let (webhooks, receivers, inputs) = Default::default();
        Self { rng: Rng::with_seed(0), capacity, webhooks, receivers, inputs, own_faults: 0.0 }
    }

    pub fn add_webhook(&mut self, space: i64, policy: &str, receiver: Receiver) -> WebhookSeq {
        let seq = WebhookSeq(self.webhooks.len() as i64);
        let fields =
            serde_json::from_str(&format!(r#"{{"url": "https://shop.test/", {policy}}}"#)).unwrap();
        let profiles = Profiles::new(&Default::default(), "standard").unwrap();
        self.webhooks
            .push(Webhook::create(seq, SpaceSeq(space), fields, &profiles, Timestamp(0)).unwrap());
        self.receivers.push(receiver);
        seq
    }

    pub fn at(&mut self, time: Duration, input: Input) {
        self.inputs.push((time, input));
    }

    pub fn random(seed: u64) -> Self {
        let mut rng = Rng::with_seed(seed);
        let capacity = Capacity {
            sockets: rng.usize(4..64),
            bytes: rng.usize(5..200) * 1000,
            unrecorded: rng.usize(4..128),
        };
        let mut scenario = Self { rng: rng.fork(), own_faults: 0.02, ..Self::new(capacity) };
        let webhooks = rng.i64(2..7);
        for _ in 0..webhooks {
            let policy = [
                pick(
                    &mut rng,
                    &[
                        r#""profile": "standard""#,
                        r#""profile": "monime""#,
                        r#""retry_schedule": ["0s", "1s"]"#,
                    ],
                ),
                pick(
                    &mut rng,
                    &[
                        r#""retry_window": "72h""#,
                        r#""retry_window": "2h""#,
                        r#""retry_window": "20s""#,
                    ],
                ),
                pick(
                    &mut rng,
                    &[
                        r#""max_concurrency": 1"#,
                        r#""max_concurrency": 5"#,
                        r#""max_concurrency": 64"#,
                    ],
                ),
                pick(
                    &mut rng,
                    &[r#""rate_limit": null"#, r#""rate_limit": 0.5"#, r#""rate_limit": 40"#],
                ),
                pick(&mut rng, &[r#""ordering": "none""#, r#""ordering": "object""#]),
                pick(&mut rng, &[r#""disable_after": "5d""#, r#""disable_after": "3h""#]),
            ];
            scenario.add_webhook(rng.i64(0..3), &policy.join(","), Receiver::random(&mut rng));
        }
        let crashes = rng.bool();
        // Inputs come in clusters, so that they meet each other's work half done.
        for _ in 0..12 {
            let start = Duration::from_secs(rng.u64(..3 * 86_400));
            for _ in 0..12 {
                let spread = 1 << rng.u32(4..16);
                let time = start + Duration::from_millis(rng.u64(..spread));
                let webhook = WebhookSeq(rng.i64(0..webhooks));
                let input = match rng.u8(..20) {
                    0 if crashes => Input::Crash,
                    1 => {
                        let back_at = time + Duration::from_millis(rng.u64(..100_000));
                        scenario.at(back_at, Input::SetStatus(webhook, WebhookStatus::Active));
                        Input::SetStatus(
                            webhook,
                            pick(&mut rng, &[WebhookStatus::Paused, WebhookStatus::Disabled]),
                        )
                    }
                    2 => Input::Cancel,
                    3 if rng.u8(..4) == 0 => Input::Recover(webhook),
                    4..8 => Input::Replay,
                    _ => Input::Publish { webhook, count: pick(&mut rng, &[1, 1, 1, 4, 4, 60]) },
                };
                scenario.at(time, input);
            }
        }
        scenario
    }
}

pub fn pick<T: Copy>(rng: &mut Rng, choices: &[T]) -> T {
    choices[rng.usize(..choices.len())]
}
