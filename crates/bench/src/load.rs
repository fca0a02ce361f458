//! Publishes a workload, and reports what came of it.

use std::{
    sync::Arc,
    time::{Duration, SystemTime},
};

use hyper::Method;
use tokio::{task::JoinSet, time::Instant};

use crate::{
    client::Client,
    ledger::{Ledger, Tally},
    receiver::{MARKER, Receiver},
    system::{Kind, System},
    workload::Workload,
};

pub struct Measured {
    kind: Kind,
    /// Deliveries a second.
    pub rate: f64,
    pub tally: Tally,
    logged: Option<usize>,
    pub megabytes: Option<u64>,
}

#[derive(Clone, Copy)]
pub enum Until {
    Elapsed(Duration),
    Events(usize),
}

/// A workload's spaces, whose webhooks lead to a receiver of ours.
pub struct Customers {
    pub ledger: Arc<Ledger>,
    pub spaces: Vec<String>,
    _receiver: Receiver,
}

impl Customers {
    pub async fn set_up(system: &System, workload: &Workload) -> anyhow::Result<Self> {
        let ledger = Arc::new(Ledger::new(workload.webhooks_per_space));
        let receiver = Receiver::start(&ledger, workload)?;
        let (mut client, mut spaces) = (system.client().await?, Vec::new());
        for (number, origin) in (0..workload.spaces).zip(receiver.origins.iter().cycle()) {
            let urls: Vec<_> =
                (0..workload.webhooks_per_space).map(|it| format!("{origin}/{it}")).collect();
            let name = format!("{}-{number}", workload.name);
            spaces.push(system.add_space(&mut client, &name, &urls, workload.webhook).await?);
        }
        if let Some(schema) = workload.schema.filter(|_| system.kind == Kind::Surehook) {
            let event_type = format!(r#"{{"name": "payment.completed", "schema": {schema}}}"#);
            client.json(Method::POST, "/api/v1/event-types", event_type).await?;
        }
        Ok(Self { ledger, spaces, _receiver: receiver })
    }

    pub async fn publish(
        &self,
        system: &System,
        workload: &Workload,
        until: Until,
    ) -> anyhow::Result<()> {
        publish(system, workload, self.spaces.clone(), &self.ledger, until).await
    }
}

pub async fn measure(
    system: &System,
    workload: &Workload,
    time: Duration,
) -> anyhow::Result<Measured> {
    let customers = Customers::set_up(system, workload).await?;
    let since = SystemTime::now().into();
    customers.publish(system, workload, Until::Elapsed(time)).await?;
    let tally = customers.ledger.settle().await;
    // Both systems retry first after about 5 s. The retries show as duplicates.
    let retry_time = Duration::from_secs(if workload.fails_one_in.is_some() { 7 } else { 0 });
    tokio::time::sleep(workload.receiver_delay + retry_time).await;
    let tally = Tally { duplicates: customers.ledger.tally().duplicates, ..tally };
    Ok(Measured {
        kind: system.kind,
        rate: tally.delivered as f64 / tally.elapsed.as_secs_f64(),
        megabytes: system.peak_megabytes(),
        logged: system.logged_attempts(since).await?,
        tally,
    })
}

pub async fn publish(
    system: &System,
    workload: &Workload,
    spaces: Vec<String>,
    ledger: &Arc<Ledger>,
    until: Until,
) -> anyhow::Result<()> {
    let (spaces, mut publishers) = (Arc::<[String]>::from(spaces), JoinSet::new());
    let start = Instant::now();
    for place in 0..workload.publishers {
        let publisher = Publisher {
            client: system.nth_client(place).await?,
            kind: system.kind,
            workload: *workload,
            spaces: spaces.clone(),
            ledger: ledger.clone(),
            filler: std::iter::repeat_with(fastrand::alphanumeric)
                .take(workload.event_bytes - 64)
                .collect(),
        };
        publishers.spawn(publisher.run(place, start, until));
    }
    publishers.join_all().await.into_iter().collect()
}

struct Publisher {
    client: Client,
    kind: Kind,
    workload: Workload,
    spaces: Arc<[String]>,
    ledger: Arc<Ledger>,
    filler: String,
}

impl Publisher {
    async fn run(mut self, place: usize, start: Instant, until: Until) -> anyhow::Result<()> {
        let Workload { publishers, batch, rate, .. } = self.workload;
        for request in (place..).step_by(publishers) {
            if let Some(rate) = rate {
                tokio::time::sleep_until(
                    start + Duration::from_secs((request * batch) as u64) / rate,
                )
                .await;
            }
            match until {
                Until::Elapsed(time) if start.elapsed() >= time => break,
                Until::Events(count) if request * batch >= count => break,
                _ => self.publish().await?,
            }
        }
        Ok(())
    }

    async fn publish(&mut self) -> anyhow::Result<()> {
        let numbers: Vec<_> = (0..self.workload.batch).map(|_| self.ledger.publishing()).collect();
        let space = || &self.spaces[fastrand::usize(..self.spaces.len())];
        let (path, body) = match (self.kind, &numbers[..]) {
            (Kind::Svix, _) => (
                format!("/api/v1/app/{}/msg", space()),
                format!(
                    r#"{{"eventType":"payment.completed","payload":{}}}"#,
                    self.data(numbers[0])
                ),
            ),
            (_, [number]) => ("/api/v1/events".into(), self.event(space(), *number)),
            _ => {
                let events: Vec<_> =
                    numbers.iter().map(|number| self.event(space(), *number)).collect();
                ("/api/v1/events/batch".into(), format!(r#"{{"events":[{}]}}"#, events.join(",")))
            }
        };
        let key = (self.workload.keyed && numbers.len() == 1).then(random_key);
        let (status, _) = self.client.send(Method::POST, &path, key.as_deref(), body).await?;
        if status.is_success() {
            numbers.into_iter().for_each(|number| self.ledger.accepted(number));
        }
        Ok(())
    }

    fn data(&self, number: usize) -> String {
        format!(
            r#"{{{MARKER}{number}","amount":1200,"currency":"EUR","filler":"{}"}}"#,
            self.filler
        )
    }

    fn event(&self, space: &str, number: usize) -> String {
        let object = match self.workload.objects {
            0 => String::new(),
            count => {
                format!(
                    r#""object":{{"id":"pay-{:016x}","type":"payment"}},"#,
                    fastrand::u64(..count)
                )
            }
        };
        let key = (self.workload.keyed && self.workload.batch > 1)
            .then(|| format!(r#""idempotency_key":"{}","#, random_key()));
        format!(
            r#"{{"space":"{space}","name":"payment.completed",{object}{}"data":{}}}"#,
            key.unwrap_or_default(),
            self.data(number)
        )
    }
}

fn random_key() -> String {
    format!("{:032x}", fastrand::u128(..))
}

/// The median run of each system by rate, unless Surehook lost something in any.
pub fn print_medians(workload: &Workload, runs: Vec<Vec<Measured>>) -> anyhow::Result<()> {
    let ours = runs.iter().flatten().filter(|run| run.kind == Kind::Surehook);
    let lost: usize = ours.map(|run| run.tally.missing).sum();
    println!("\n{}: {}", workload.name, workload.summary);
    let medians = runs.into_iter().filter(|runs| !runs.is_empty()).map(|mut runs| {
        // At a fixed rate, it is the latency that differs.
        let figure =
            |run: &Measured| workload.rate.map_or(run.rate, |_| run.tally.p99.as_secs_f64() * 1e6);
        runs.sort_by(|a, b| figure(a).total_cmp(&figure(b)));
        let all: Vec<_> = runs.iter().map(|run| format!("{:.0}", figure(run))).collect();
        println!("{:?}'s runs: {}", runs[0].kind, all.join(", "));
        runs.swap_remove(runs.len() / 2)
    });
    print(&medians.collect::<Vec<_>>());
    anyhow::ensure!(lost == 0, "Surehook lost {lost} deliveries");
    Ok(())
}

/// The first row is what the others are compared with.
pub fn print(rows: &[Measured]) {
    let known = |value: Option<String>| value.unwrap_or("-".into());
    let line =
        |cells: [String; 12]| println!("{}", cells.map(|cell| format!("{cell:>11}")).concat());
    line(
        [
            "system",
            "per second",
            "of first",
            "accepted",
            "refused",
            "delivered",
            "missing",
            "duplicate",
            "logged",
            "p50 ms",
            "p99 ms",
            "peak MB",
        ]
        .map(String::from),
    );
    for Measured { kind, rate, tally, logged, megabytes } in rows {
        line([
            format!("{kind:?}"),
            format!("{rate:.0}"),
            format!("{:.1} %", 100.0 * rate / rows[0].rate),
            tally.accepted.to_string(),
            tally.refused.to_string(),
            tally.delivered.to_string(),
            tally.missing.to_string(),
            tally.duplicates.to_string(),
            known(logged.map(|it| it.to_string())),
            format!("{:.2}", tally.p50.as_secs_f64() * 1e3),
            format!("{:.2}", tally.p99.as_secs_f64() * 1e3),
            known(megabytes.map(|it| it.to_string())),
        ]);
    }
}
