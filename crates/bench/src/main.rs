//! Drives real servers over HTTP on loopback, and counts what arrives.

mod client;
mod commands;
mod database;
mod history;
mod ledger;
mod load;
mod neighbours;
mod node;
mod outage;
mod overload;
mod receiver;
mod relay;
mod restart;
mod scale;
mod system;
mod workload;

use std::{path::PathBuf, time::Duration};

use clap::Parser;

use self::{
    neighbours::isolation,
    system::System,
    workload::{STANDARD, WORKLOADS, Workload},
};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Measures Surehook beside Svix if one is given
#[derive(Parser)]
struct Options {
    /// What to measure
    #[arg(default_value = "standard", value_parser = scenario_names())]
    scenarios: Vec<String>,
    /// The binary to measure. Defaults to the one beside this program
    #[arg(long)]
    binary: Option<PathBuf>,
    /// Where to put the data folders. It must be a real disk for fsync to count
    #[arg(long, default_value = "target")]
    scratch: PathBuf,
    /// Use PostgreSQL. Each run makes a database of its own on this server, with psql, and drops it
    #[arg(long, value_name = "URL")]
    postgres: Option<url::Url>,
    /// Nodes on that database. Publishers spread over them
    #[arg(long, default_value_t = 1, requires = "postgres")]
    nodes: usize,
    /// Adds this much to each round trip to the database
    #[arg(long, value_name = "MS", requires = "postgres")]
    database_delay: Option<f64>,
    /// A PostgreSQL server for the `commands` scenario to time `copy` against
    #[arg(long, value_name = "URL", conflicts_with = "postgres")]
    copy_to: Option<url::Url>,
    /// How long to publish in each run
    #[arg(long, default_value_t = 10)]
    seconds: u64,
    /// How many attempts to store before timing reads
    #[arg(long, default_value_t = 10_000_000)]
    attempts: usize,
    /// How many events the store holds before the `real` scenario is timed
    #[arg(long, default_value_t = 5_000_000)]
    stored: usize,
    /// Runs of each system. The one with the median rate is shown
    #[arg(long, default_value_t = 3, value_parser = clap::value_parser!(u32).range(1..))]
    runs: u32,
    /// A running Svix server that may deliver to 127.0.0.1, such as http://127.0.0.1:8071
    #[arg(long, requires = "svix_token")]
    svix_url: Option<url::Url>,
    #[arg(long, env = "SVIX_TOKEN", hide_env_values = true)]
    svix_token: Option<String>,
    /// Also measure a relay that stores nothing, as the ceiling
    #[arg(long)]
    with_relay: bool,
    /// Be the relay
    #[arg(long, hide = true)]
    relay: bool,
}

impl Options {
    fn binary(&self) -> std::io::Result<PathBuf> {
        Ok(self.binary.clone().unwrap_or(std::env::current_exe()?.with_file_name("surehook")))
    }
}

fn scenario_names() -> Vec<&'static str> {
    WORKLOADS
        .iter()
        .map(|workload| workload.name)
        .chain([
            "isolation",
            "silent-dns",
            "overload",
            "restart",
            "takeover",
            "outage",
            "blocked",
            "recover",
            "history",
            "retention",
            "purge",
            "churn",
            "commands",
            "real",
            "idle",
            "replay",
        ])
        .chain(neighbours::names())
        .collect()
}

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let options = Options::parse();
    rlimit::increase_nofile_limit(1 << 20)?;
    if options.relay {
        return relay::run().await;
    }
    for scenario in &options.scenarios {
        match scenario.as_str() {
            "isolation" => isolation::run(&options).await?,
            "silent-dns" => isolation::silent_dns(&options).await?,
            "overload" => overload::run(&options).await?,
            "restart" => restart::run(&options).await?,
            "takeover" => restart::takeover(&options).await?,
            "outage" => outage::run(&options).await?,
            "blocked" => outage::blocked(&options).await?,
            "history" => history::run(&options).await?,
            "retention" => history::retention(&options).await?,
            "purge" => history::purge(&options).await?,
            "churn" => history::churn(&options).await?,
            "commands" => commands::run(&options).await?,
            "real" => scale::real(&options).await?,
            "idle" => scale::idle(&options).await?,
            "replay" => outage::replay(&options).await?,
            "recover" => outage::recover(&options).await?,
            name if neighbours::names().any(|it| it == name) => {
                neighbours::run(&options, name).await
            }
            name => {
                compare(
                    &options,
                    WORKLOADS.iter().find(|it| it.name == name).expect("checked by clap"),
                )
                .await?
            }
        }
    }
    Ok(())
}

async fn compare(options: &Options, workload: &Workload) -> anyhow::Result<()> {
    let (mut relay, mut surehook, mut svix) = (Vec::new(), Vec::new(), Vec::new());
    let time = Duration::from_secs(options.seconds);
    let is_plain =
        workload.webhook == STANDARD.webhook && workload.schema.is_none() && workload.batch == 1;
    // Interleaved, so that a noisy stretch falls on every system alike.
    for _ in 0..options.runs {
        if options.with_relay && !workload.is_tls {
            relay.push(load::measure(&System::relay().await?, workload, time).await?);
        }
        surehook.push(load::measure(&System::surehook(options).await?, workload, time).await?);
        if let Some(system) = System::svix(options)?.filter(|_| is_plain) {
            svix.push(load::measure(&system, workload, time).await?);
        }
    }
    load::print_medians(workload, vec![svix, relay, surehook])
}
