//! A PostgreSQL database for one run, and a slow path to it.

use std::{
    io::{self, Read, Write},
    net::{Shutdown, SocketAddr, TcpListener, TcpStream},
    process::Command,
    sync::mpsc,
    thread,
    time::{Duration, Instant},
};

use anyhow::{Context, bail, ensure};
use url::Url;

/// Is dropped with this value.
pub struct Database {
    pub url: Url,
    server: Url,
    name: String,
}

fn psql(url: &Url, statement: &str) -> anyhow::Result<String> {
    let output = Command::new("psql").args(["-XAtq", "-c", statement, url.as_str()]).output();
    let output = output.context("cannot run psql")?;
    ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    Ok(String::from_utf8(output.stdout)?.trim().into())
}

impl Database {
    pub fn create(server: &Url, delay_ms: Option<f64>) -> anyhow::Result<Self> {
        let (name, mut url) = (format!("surehook_bench_{}", fastrand::u32(..)), server.clone());
        psql(server, &format!("CREATE DATABASE {name}"))?;
        url.set_path(&name);
        if let Some(delay_ms) = delay_ms {
            let address = *server.socket_addrs(|| Some(5432))?.first().context("no address")?;
            let port = slow_path(address, Duration::from_secs_f64(delay_ms / 2000.0))?;
            url.set_host(Some("127.0.0.1"))?;
            url.set_port(Some(port)).ok().context("the URL has no host")?;
        }
        Ok(Self { url, server: server.clone(), name })
    }

    /// Waits until that many nodes have each taken their slots.
    pub async fn shared_by(&self, nodes: usize) -> anyhow::Result<()> {
        let owners =
            "SELECT count(DISTINCT owner) FROM surehook.slots HAVING count(owner) = count(*)";
        for _ in 0..100 {
            if psql(&self.url, owners)? == nodes.to_string() {
                return Ok(());
            }
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
        bail!("the nodes did not share the slots")
    }
}

impl Drop for Database {
    fn drop(&mut self) {
        if let Err(error) = psql(&self.server, &format!("DROP DATABASE {} WITH (FORCE)", self.name))
        {
            eprintln!("could not drop {}: {error}", self.name);
        }
    }
}

/// Returns a local port that leads to `address`. Threads sleep more exactly than async timers.
fn slow_path(address: SocketAddr, each_way: Duration) -> io::Result<u16> {
    let listener = TcpListener::bind("127.0.0.1:0")?;
    let port = listener.local_addr()?.port();
    thread::spawn(move || -> io::Result<()> {
        loop {
            let (node, database) = (listener.accept()?.0, TcpStream::connect(address)?);
            carry(node.try_clone()?, database.try_clone()?, each_way)?;
            carry(database, node, each_way)?;
        }
    });
    Ok(port)
}

fn carry(mut from: TcpStream, mut to: TcpStream, delay: Duration) -> io::Result<()> {
    to.set_nodelay(true)?;
    let (sender, chunks) = mpsc::channel();
    thread::spawn(move || {
        let mut buffer = vec![0; 1 << 18];
        while let Ok(length @ 1..) = from.read(&mut buffer) {
            let _ = sender.send((Instant::now() + delay, buffer[..length].to_vec()));
        }
    });
    thread::spawn(move || -> io::Result<()> {
        for (due, chunk) in chunks {
            thread::sleep(due.saturating_duration_since(Instant::now()));
            to.write_all(&chunk)?;
        }
        to.shutdown(Shutdown::Both)
    });
    Ok(())
}
