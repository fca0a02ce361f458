//! One server process.

use std::{net::SocketAddr, process::Stdio};

use anyhow::{Context, bail};
use tokio::{
    io::{AsyncBufReadExt, BufReader},
    process::{Child, Command},
};

pub struct Node {
    pub address: SocketAddr,
    pub command: Command,
    process: Child,
}

impl Node {
    pub async fn start(mut command: Command) -> anyhow::Result<Self> {
        let (process, address) = spawn(&mut command).await?;
        Ok(Self { address, command, process })
    }

    pub async fn kill(&mut self) -> anyhow::Result<()> {
        Ok(self.process.kill().await?)
    }

    pub async fn start_again(&mut self) -> anyhow::Result<()> {
        (self.process, self.address) = spawn(&mut self.command).await?;
        Ok(())
    }

    pub fn cpu_seconds(&self) -> Option<f64> {
        let threads =
            std::fs::read_dir(format!("/proc/{}/task", self.process.id()?)).ok()?.flatten();
        let times = threads.flat_map(|it| std::fs::read_to_string(it.path().join("schedstat")));
        Some(times.filter_map(|it| it.split(' ').next()?.parse::<f64>().ok()).sum::<f64>() / 1e9)
    }

    /// Unlike `cpu_seconds`, it includes threads that have ended, but counts in steps of 10 ms.
    pub fn total_cpu_seconds(&self) -> Option<f64> {
        let stat = std::fs::read_to_string(format!("/proc/{}/stat", self.process.id()?)).ok()?;
        let user_and_system = stat.rsplit_once(") ")?.1.split(' ').skip(11).take(2);
        Some(user_and_system.flat_map(str::parse::<f64>).sum::<f64>() / 100.0)
    }

    pub fn peak_megabytes(&self) -> Option<u64> {
        peak_megabytes(self.process.id()?)
    }
}

/// The most memory that a process has held, where the system tells.
pub fn peak_megabytes(process: u32) -> Option<u64> {
    let status = std::fs::read_to_string(format!("/proc/{process}/status")).ok()?;
    let kilobytes: u64 = status.split_once("VmHWM:")?.1.split_whitespace().next()?.parse().ok()?;
    Some(kilobytes * 1024 / 1_000_000)
}

/// Returns once it listens. What it logs after that is passed on.
async fn spawn(command: &mut Command) -> anyhow::Result<(Child, SocketAddr)> {
    let spawned = command.stderr(Stdio::piped()).kill_on_drop(true).spawn();
    let mut process = spawned.context("cannot start the server; run cargo build --release")?;
    let mut lines = BufReader::new(process.stderr.take().context("no stderr")?).lines();
    let mut log = String::new();
    while let Some(line) = lines.next_line().await? {
        if let Some((_, address)) = line.split_once("listening on http://") {
            tokio::spawn(async move {
                while let Ok(Some(line)) = lines.next_line().await {
                    if !line.contains(" INFO ") {
                        eprintln!("{line}");
                    }
                }
            });
            return Ok((process, address.parse()?));
        }
        log.extend([&line, "\n"]);
    }
    bail!("the server did not start: {log}")
}
