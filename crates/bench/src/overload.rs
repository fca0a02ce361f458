//! Publishing at twice the rate that the server can take.

use std::time::Duration;

use crate::{
    Options, load,
    system::System,
    workload::{STANDARD, Workload},
};

/// The budgets for bodies, the writer and payloads, and the buffers of 4,096 connections.
const MOST_MEGABYTES: u64 = 750;

pub async fn run(options: &Options) -> anyhow::Result<()> {
    let time = Duration::from_secs(options.seconds);
    // So many publishers of the larger events can hold twice the budget for requests.
    for event_bytes in [1 << 10, 64 << 10] {
        let usual = Workload { event_bytes, ..STANDARD };
        let top = load::measure(&System::surehook(options).await?, &usual, time).await?;
        let rate = 2 * top.rate as u32;
        let twice = Workload { rate: Some(rate), publishers: 4096, ..usual };
        let overloaded = load::measure(&System::surehook(options).await?, &twice, time).await?;
        println!(
            "\noverload: events of {event_bytes} bytes at the top rate, and offered at {rate} a second"
        );
        let (lost, megabytes) = (overloaded.tally.missing, overloaded.megabytes);
        load::print(&[top, overloaded]);
        anyhow::ensure!(lost == 0, "Surehook lost {lost} deliveries");
        anyhow::ensure!(megabytes < Some(MOST_MEGABYTES), "Surehook took over {MOST_MEGABYTES} MB");
    }
    Ok(())
}
