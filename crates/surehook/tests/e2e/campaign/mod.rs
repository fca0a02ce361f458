//! Every fault in turn under load, in an order drawn from a seed, with a ledger of each 202.
//!
//! The tests run one round on each store. `./campaign` runs many, against the release binary.

mod faults;

use std::{collections::HashSet, sync::Arc};

use fastrand::Rng;

use self::faults::Fault;
use crate::harness::*;

const MOST_MEGABYTES: u64 = 600;

#[tokio::test(flavor = "multi_thread")]
async fn nothing_is_lost_on_the_embedded_store() {
    for seed in seeds() {
        Round::start(seed, None).await.run(&[Fault::ANYWHERE, Fault::EMBEDDED].concat()).await;
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn nothing_is_lost_on_two_nodes_with_postgresql() {
    for seed in seeds() {
        let round = Round::start(seed, Some(Postgres::start())).await;
        round.run(&[Fault::ANYWHERE, Fault::POSTGRES].concat()).await;
    }
}

fn seeds() -> std::ops::RangeInclusive<u64> {
    1..=std::env::var("SUREHOOK_TEST_ROUNDS").map_or(1, |rounds| rounds.parse().unwrap())
}

/// The receiver's answer to one request in twenty is a 500, so that retries are always waiting.
fn is_taken(request: &Received) -> bool {
    !request.number.is_multiple_of(20)
}

struct Round {
    seed: u64,
    random: Rng,
    postgres: Option<Arc<Postgres>>,
    nodes: Vec<Server>,
    /// Each node's path to PostgreSQL.
    links: Vec<Link>,
    clock: Clock,
    receiver: Receiver,
    publishers: Publishers,
    /// What was accepted from others than the publishers.
    accepted: Vec<String>,
    kills: usize,
    key_changes: usize,
    /// When each fault began, to show if something is lost.
    diary: Vec<String>,
    peak_megabytes: u64,
}

impl Round {
    async fn start(seed: u64, postgres: Option<Arc<Postgres>>) -> Self {
        let setup = postgres.as_ref().map_or_else(Setup::embedded, Setup::on);
        // Retention is at work throughout, so every kill may fall within it.
        let (clock, setup) =
            Clock::of(setup.set("RETENTION", "2s").set("ENCRYPTION_KEY", faults::key(0)));
        let mut random = Rng::with_seed(seed);
        faults::kill_while_starting(&setup, &mut random).await;
        let (mut nodes, mut links) = (Vec::new(), Vec::new());
        match &postgres {
            Some(postgres) => {
                for _ in 0..2 {
                    let link = Link::to(postgres.address).await;
                    let url = format!("postgres://postgres@{}/postgres", link.address);
                    nodes.push(setup.clone().set("DATABASE_URL", url).start().await);
                    links.push(link);
                }
            }
            None => nodes.push(setup.start().await),
        }
        let receiver =
            Receiver::new(|request| Answer::status(if is_taken(request) { 200 } else { 500 }))
                .await;
        let retries = json!({"retry_schedule": ["500ms"], "max_retries": 50});
        let publishers =
            Publishers::start_with(&crate::cluster::apis(&nodes), &receiver, retries).await;
        let accepted = Vec::new();
        Self {
            seed,
            random,
            postgres,
            nodes,
            links,
            clock,
            receiver,
            publishers,
            accepted,
            kills: 1,
            key_changes: 0,
            diary: Vec::new(),
            peak_megabytes: 0,
        }
    }

    async fn run(mut self, faults: &[(Fault, usize)]) {
        let mut faults: Vec<_> =
            faults.iter().flat_map(|(fault, times)| vec![*fault; *times]).collect();
        self.random.shuffle(&mut faults);
        for fault in &faults {
            self.publishers.accept(self.random.usize(20..200)).await;
            self.diary.push(format!("{} {fault:?}", jiff::Timestamp::now()));
            self.inflict(*fault).await;
        }
        self.publishers.accept(100).await;

        let refusals = self.publishers.refusals();
        self.accepted.extend(self.publishers.stop().await);
        let node = &self.nodes[0];
        for job in node.list("replays").await {
            node.until(&format!("replays/{}", text(&job["id"])), json!({"state": "done"})).await;
        }
        node.list_until_empty("deliveries?state=pending").await;
        node.list_until_empty("deliveries?state=scheduled").await;
        let requests = self.receiver.requests();
        let taken: Vec<_> = requests.iter().filter(|it| is_taken(it)).map(Received::id).collect();
        let arrived: HashSet<_> = taken.iter().copied().collect();
        let mut missing: Vec<_> =
            self.accepted.iter().filter(|id| !arrived.contains(id.as_str())).collect();
        missing.sort();
        let lost = missing.len();
        let peak =
            self.nodes.iter().map(Server::peak_megabytes).fold(self.peak_megabytes, u64::max);
        println!(
            "{}, seed {}: {} faults, {} kills, {} accepted, {lost} lost, {} sent again, {peak} MB",
            if self.postgres.is_some() { "PostgreSQL" } else { "embedded" },
            self.seed,
            faults.len(),
            self.kills,
            self.accepted.len(),
            taken.len() - arrived.len(),
        );
        if let Some((first, last)) = missing.first().zip(missing.last()) {
            let event = node.get(&format!("events/{first}")).await.text;
            panic!("{first} to {last} never arrived: {event} {:#?}", self.diary);
        }
        assert!(refusals.is_subset(&[429, 503].into()), "{refusals:?}");
        assert!(peak < MOST_MEGABYTES);
        for node in &self.nodes {
            eventually("health", async || (node.get("/health").await.status == 200).then_some(()))
                .await;
        }
    }
}
