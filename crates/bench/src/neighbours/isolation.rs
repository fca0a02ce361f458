//! Whether a receiver or a name server that never answers delays other spaces.

use std::{
    net::{TcpListener, UdpSocket},
    sync::Arc,
    time::Duration,
};

use serde_json::json;

use crate::{
    Options,
    ledger::Ledger,
    load::{self, Until},
    system::System,
    workload::{LATENCY, STANDARD, Workload},
};

const BACKLOG: usize = 100_000;

pub async fn run(options: &Options) -> anyhow::Result<()> {
    let system = System::surehook(options).await?;
    // The system completes connections to it, and nothing ever reads them.
    let hung = TcpListener::bind("127.0.0.1:0")?;
    let url = format!("http://{}/", hung.local_addr()?);
    let space = system.add_space(&mut system.client().await?, "hung", &[url], "{}").await?;
    let (filling, ledger) =
        (Workload { batch: 100, publishers: 4, ..STANDARD }, Arc::new(Ledger::new(1)));
    load::publish(&system, &filling, vec![space], &ledger, Until::Events(BACKLOG)).await?;
    let waiting = ledger.tally().accepted;

    let measured = load::measure(&system, &LATENCY, Duration::from_secs(options.seconds)).await?;
    println!(
        "\nisolation: {}, while {waiting} wait for a receiver that never answers",
        LATENCY.summary
    );
    load::print(&[measured]);
    Ok(())
}

pub async fn silent_dns(options: &Options) -> anyhow::Result<()> {
    let silent = UdpSocket::bind("127.0.0.1:0")?;
    let flag = format!("--dns-servers={}", silent.local_addr()?);
    let system = System::surehook_with(options, &[&flag]).await?;
    let mut client = system.client().await?;
    for space in 0..10 {
        let urls: Vec<_> = (0..100).map(|it| format!("https://shop-{space}-{it}.test/")).collect();
        let space = system.add_space(&mut client, &format!("silent-{space}"), &urls, "{}").await?;
        let event = json!({"space": space, "name": "payment.completed", "data": 1});
        client.post("/api/v1/events/batch", json!({"events": vec![event; 10]})).await?;
    }
    let measured = load::measure(&system, &LATENCY, Duration::from_secs(options.seconds)).await?;
    println!("\nsilent-dns: {}, while 1,000 names get no answer", LATENCY.summary);
    load::print(&[measured]);
    Ok(())
}
