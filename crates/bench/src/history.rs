//! A store over time: reads when it is large, retention under load, and churn.

use std::time::{Duration, Instant, SystemTime};

use anyhow::{Context, ensure};
use serde_json::{Value, json};
use surehook_core::time::Timestamp;

use crate::{
    Options,
    client::Client,
    ledger::Tally,
    load::{self, Customers, Until},
    system::System,
    workload::{LATENCY, STANDARD, Workload},
};

const FILLING: Workload = Workload {
    spaces: 2500,
    webhooks_per_space: 4,
    event_bytes: 100,
    objects: u64::MAX,
    batch: 50,
    publishers: 2,
    ..STANDARD
};

pub async fn run(options: &Options) -> anyhow::Result<()> {
    let system = System::surehook(options).await?;
    let rare = add_rare_rows(&system).await?;
    let tally = fill(&system, &FILLING, options.attempts / 4).await?;
    ensure!(tally.missing == 0, "Surehook lost {} deliveries", tally.missing);
    println!(
        "\nhistory: {} attempts over 10,000 webhooks, in {} MB",
        tally.delivered,
        system.disk_megabytes()
    );
    let mut client = system.client().await?;
    let common = client.get("/api/v1/webhook-logs?limit=1").await?["items"][0].take();
    println!("{:>9}{:>9}  request", "first ms", "again ms");
    client.sign_in().await?;
    for path in [requests(&common)?, requests(&rare)?, pages(&common)?, pages(&rare)?].concat() {
        let (first, again) = (time(&mut client, &path).await?, time(&mut client, &path).await?);
        println!("{first:>9.1}{again:>9.1}  {path}");
    }
    println!("\nthe standard workload on that store");
    let on_top = Workload { name: "on-top", ..STANDARD };
    load::print(&[load::measure(&system, &on_top, Duration::from_secs(options.seconds)).await?]);
    Ok(())
}

/// Publishes in thousands, no faster than they are delivered.
async fn fill(system: &System, workload: &Workload, events: usize) -> anyhow::Result<Tally> {
    let customers = Customers::set_up(system, workload).await?;
    for _ in 0..events / 1000 {
        customers.publish(system, workload, Until::Events(1000)).await?;
        customers.ledger.catch_up(2000).await;
    }
    Ok(customers.ledger.settle().await)
}

/// The oldest rows of all, whose every value occurs once. Returns their attempt.
async fn add_rare_rows(system: &System) -> anyhow::Result<Value> {
    let mut client = system.client().await?;
    let closed = std::net::TcpListener::bind("127.0.0.1:0")?.local_addr()?;
    client
        .post("/api/v1/webhooks", json!({"url": format!("http://{closed}/"), "max_retries": 0}))
        .await?;
    client
        .post(
            "/api/v1/events",
            json!({"name": "rare", "data": 1, "object": {"id": "rare", "type": "t"}}),
        )
        .await?;
    tokio::time::sleep(Duration::from_millis(500)).await;
    Ok(client.get("/api/v1/webhook-logs").await?["items"][0].take())
}

/// Every list under each filter, with the values of `attempt`.
fn requests(attempt: &Value) -> anyhow::Result<Vec<String>> {
    let field = |name: &str| attempt[name].as_str().context("the attempt lacks a field");
    let by = |name: &str| anyhow::Ok(format!("{name}={}", field(name)?));
    let (space, webhook, event, object, label) =
        (by("space")?, by("webhook")?, by("event")?, by("object_id")?, by("error_label")?);
    let (state, time) =
        (format!("state={}", field("status")?), format!("from={0}&to={0}", field("sent_at")?));
    let (name, none) = (format!("name={}", field("event_name")?), String::new());
    let lists = [
        ("webhook-logs/stats", vec![&none, &space, &webhook]),
        ("events", vec![&none, &space, &name, &object, &time]),
        ("events/feed", vec![&space]),
        ("deliveries", vec![&none, &space, &webhook, &event, &object, &state, &label, &time]),
        ("webhook-logs", vec![&none, &space, &webhook, &event, &object, &label, &time]),
    ];
    let paths = lists
        .iter()
        .flat_map(|(list, filters)| filters.iter().map(move |filter| format!("{list}?{filter}")));
    Ok(paths
        .chain([
            format!("events?{space}&{name}"),
            format!("deliveries?{webhook}&{state}"),
            "deliveries?state=scheduled".into(),
            format!("webhook-logs?{space}&{}", by("status")?),
            format!("webhook-logs?{}", by("status")?),
            format!("webhook-logs?{}", by("delivery")?),
            format!("events/{}", field("event")?),
            format!("deliveries/{}", field("delivery")?),
            format!("webhook-logs/{}", field("id")?),
        ])
        .collect())
}

/// Every page of the dashboard, with the values of `attempt`.
fn pages(attempt: &Value) -> anyhow::Result<Vec<String>> {
    let pages = "/ /?space={space} /webhooks /webhooks/{webhook} /webhooks/{webhook}/edit \
        /webhooks/{webhook}/recover /deliveries?open={delivery} /deliveries?q={object_id} \
        /deliveries?webhook={webhook} /history?open={id} /history?space={space} \
        /replays?space={space} /statistics?days=90 /spaces /keys /audit";
    let fill = |pages: String, name: &str| {
        Some(pages.replace(&format!("{{{name}}}"), attempt[name].as_str()?))
    };
    let filled = ["space", "webhook", "delivery", "object_id", "id"]
        .into_iter()
        .try_fold(pages.into(), fill);
    Ok(filled.context("the attempt lacks a field")?.split(' ').map(String::from).collect())
}

pub async fn time(client: &mut Client, path: &str) -> anyhow::Result<f64> {
    let started = Instant::now();
    let path = if path.starts_with('/') { path.into() } else { format!("/api/v1/{path}") };
    let (status, _) = client.send(hyper::Method::GET, &path, None, String::new()).await?;
    ensure!(status.is_success(), "{path} answered {status}");
    Ok(started.elapsed().as_secs_f64() * 1e3)
}

pub async fn retention(options: &Options) -> anyhow::Result<()> {
    let system = System::surehook_with(options, &["--retention=5s"]).await?;
    let customers = Customers::set_up(&system, &STANDARD).await?;
    println!("\nretention: the standard workload, with a retention of 5 s");
    for round in 1..=6 {
        customers
            .publish(&system, &STANDARD, Until::Elapsed(Duration::from_secs(options.seconds)))
            .await?;
        println!(
            "after {} s: {} accepted, {} MB on disk, {} MB of memory at most",
            round * options.seconds,
            customers.ledger.tally().accepted,
            system.disk_megabytes(),
            system.peak_megabytes().unwrap_or_default()
        );
    }
    Ok(())
}

/// Latency while a million events that have all expired are removed.
pub async fn purge(options: &Options) -> anyhow::Result<()> {
    const EVENTS: usize = 1_000_000;
    let (mut system, filling) =
        (System::surehook(options).await?, Workload { batch: 50, publishers: 2, ..STANDARD });
    fill(&system, &filling, EVENTS).await?;
    let expired = format!("/api/v1/events?limit=1&to={}", Timestamp::from(SystemTime::now()));
    let time = Duration::from_secs(options.seconds);
    let before = load::measure(&system, &LATENCY, time).await?;

    system.kill().await?;
    system.add_flag("--retention=1s");
    system.start_again().await?;
    let (started, mut client) = (Instant::now(), system.client().await?);
    let during = load::measure(&system, &Workload { name: "during", ..LATENCY }, time).await?;
    let mut has_more = async || anyhow::Ok(client.get(&expired).await?["items"] != json!([]));
    ensure!(has_more().await?, "the removal ended before the run did; give fewer --seconds");
    while has_more().await? {
        tokio::time::sleep(Duration::from_millis(500)).await;
    }
    println!("\npurge: {}, before and while a million events are removed", LATENCY.summary);
    load::print(&[before, during]);
    println!("the removal took {:.0} s", started.elapsed().as_secs_f64());
    Ok(())
}

/// Memory while webhooks come and go.
pub async fn churn(options: &Options) -> anyhow::Result<()> {
    let system = System::surehook(options).await?;
    let mut client = system.client().await?;
    println!("\nchurn: webhooks are created and deleted");
    for count in 1..=100_000 {
        client
            .post(
                "/api/v1/webhooks",
                json!({"id": count.to_string(), "url": "http://127.0.0.1:9/"}),
            )
            .await?;
        let path = format!("/api/v1/webhooks/{count}");
        let (status, _) = client.send(hyper::Method::DELETE, &path, None, String::new()).await?;
        ensure!(status.is_success(), "{path} answered {status}");
        if count % 20_000 == 0 {
            println!("after {count}: {} MB at most", system.peak_megabytes().unwrap_or_default());
        }
    }
    Ok(())
}
