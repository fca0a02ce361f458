//! What `kill -9` under load loses, and how soon delivery resumes.

use std::time::Duration;

use anyhow::ensure;
use tokio::time::{sleep, timeout};

use crate::{
    Options,
    load::{Customers, Until},
    system::System,
    workload::{LATENCY, STANDARD, Workload},
};

const KILLS: usize = 20;

pub async fn run(options: &Options) -> anyhow::Result<()> {
    // These receivers fall behind the publishers, so every kill leaves work to resume.
    let workload = Workload { spaces: 10, receiver_delay: Duration::from_millis(100), ..STANDARD };
    let mut system = System::surehook(options).await?;
    let customers = Customers::set_up(&system, &workload).await?;
    let mut slowest = Duration::ZERO;
    for _ in 0..KILLS {
        let publishing = customers.publish(&system, &workload, Until::Events(1_000_000));
        timeout(Duration::from_millis(fastrand::u64(300..800)), publishing)
            .await
            .unwrap_or(Ok(()))?;
        system.kill().await?;
        // Lets the receiver read what the dead process had already sent.
        sleep(Duration::from_millis(50)).await;

        let (waited, ()) =
            tokio::try_join!(biased; customers.ledger.next_arrival(), system.start_again())?;
        slowest = slowest.max(waited);
    }
    let tally = customers.ledger.settle().await;
    println!(
        "\nrestart: {KILLS} kills, {} accepted, {} missing, {} duplicates; a new event arrived at \
         most {slowest:.0?} after a restart began",
        tally.accepted, tally.missing, tally.duplicates
    );
    ensure!(tally.missing == 0, "Surehook lost {} deliveries", tally.missing);
    Ok(())
}

/// How long the work of a node that was killed, and stays dead, waits for the others.
pub async fn takeover(options: &Options) -> anyhow::Result<()> {
    ensure!(options.nodes > 1, "a takeover needs --postgres and --nodes 2 or more");
    let mut system = System::surehook(options).await?;
    let customers = Customers::set_up(&system, &LATENCY).await?;
    let publishing = customers.publish(&system, &LATENCY, Until::Events(1_000_000));
    timeout(Duration::from_secs(2), publishing).await.unwrap_or(Ok(()))?;
    system.kill().await?;
    customers.publish(&system, &LATENCY, Until::Elapsed(Duration::from_secs(10))).await?;
    let tally = customers.ledger.settle().await;
    println!(
        "\ntakeover: {} accepted, {} missing, {} duplicates; the slowest arrived after {:.1?}",
        tally.accepted, tally.missing, tally.duplicates, tally.slowest
    );
    ensure!(tally.missing == 0, "Surehook lost {} deliveries", tally.missing);
    Ok(())
}
