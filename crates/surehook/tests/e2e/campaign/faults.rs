//! What goes wrong. A sleep here is how long a fault lasts, and never a wait for a result.

use std::time::Duration;

use fastrand::Rng;
use futures_util::future::{join_all, select_all};

use rustix::process::{Resource, Signal};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
    time::sleep,
};

use super::Round;
use crate::{cluster::apis, harness::*};

const SECOND: Duration = Duration::from_secs(1);
const PAST_THE_LEASE: Duration = Duration::from_secs(7);
const DAY: i64 = 24 * 3600;

#[derive(Clone, Copy, Debug)]
pub enum Fault {
    Kill,
    KillDuringReplay,
    KillDuringBackup,
    KillDuringKeyChange,
    FullDisk,
    FailingWrites,
    DatabaseCrash,
    DatabaseDiskFull,
    Partition,
    Freeze,
    ClockJump,
    FewDescriptors,
    SlowClients,
    Flood,
}

/// The faults of a round, and how often each comes.
impl Fault {
    pub const ANYWHERE: &[(Self, usize)] = &[
        (Self::Kill, 14),
        (Self::KillDuringReplay, 3),
        (Self::Freeze, 1),
        (Self::ClockJump, 1),
        (Self::FewDescriptors, 1),
        (Self::SlowClients, 1),
        (Self::Flood, 1),
    ];
    pub const EMBEDDED: &[(Self, usize)] = &[
        (Self::KillDuringBackup, 3),
        (Self::KillDuringKeyChange, 2),
        (Self::FullDisk, 1),
        (Self::FailingWrites, 1),
    ];
    pub const POSTGRES: &[(Self, usize)] =
        &[(Self::DatabaseCrash, 2), (Self::DatabaseDiskFull, 1), (Self::Partition, 1)];
}

pub fn key(number: usize) -> String {
    format!("encryption key number {number} of this campaign")
}

/// A start is when the schema is made, and when secrets move to a new key.
pub async fn kill_while_starting(setup: &Setup, random: &mut Rng) {
    let mut server = setup.run("serve");
    sleep(Duration::from_millis(random.u64(10..150))).await;
    server.process.kill().await.unwrap();
}

impl Round {
    pub async fn inflict(&mut self, fault: Fault) {
        let place = self.random.usize(..self.nodes.len());
        let (node, moment) = (&self.nodes[place], Duration::from_millis(self.random.u64(..50)));
        match fault {
            Fault::Kill => {
                let setup = self.kill(place).await;
                self.restart(place, setup).await;
            }
            Fault::KillDuringReplay => {
                let replay = json!({"space": "shop-1", "state": "success"});
                eventually("a replay", async || {
                    (node.post("replays", &replay).await.status == 202).then_some(())
                })
                .await;
                sleep(moment).await;
                let setup = self.kill(place).await;
                self.restart(place, setup).await;
            }
            Fault::KillDuringBackup => {
                let folder = format!("backup-{}", self.kills);
                let backup = node.setup.run(&format!("backup {folder}"));
                eventually("the backup", async || node.setup.path(&folder).exists().then_some(()))
                    .await;
                sleep(moment / 10).await;
                let setup = self.kill(place).await;
                drop(backup);
                self.restart(place, setup).await;
            }
            Fault::KillDuringKeyChange => {
                let setup = (self.kill(place).await)
                    .set("ENCRYPTION_KEY_PREVIOUS", key(self.key_changes))
                    .set("ENCRYPTION_KEY", key(self.key_changes + 1));
                kill_while_starting(&setup, &mut self.random).await;
                (self.kills, self.key_changes) = (self.kills + 1, self.key_changes + 1);
                self.restart(place, setup).await;
            }
            Fault::FullDisk => fail_writes(node.pid(), "pwrite64:error=ENOSPC").await,
            Fault::FailingWrites => {
                fail_writes(node.pid(), "pwrite64:error=EIO:when=40+97").await;
                self.publishers.accept(100).await;
                fail_writes(node.pid(), "fsync,fdatasync:error=EIO:when=3+5").await;
                // It stops on purpose if a checkpoint's fsync was among them.
                let setup = self.kill(place).await;
                self.restart(place, setup).await;
            }
            Fault::DatabaseCrash => {
                let postgres = self.postgres.clone().unwrap();
                let crash = move || {
                    postgres.crash();
                    postgres.start_again(&[]);
                };
                tokio::task::spawn_blocking(crash).await.unwrap();
            }
            Fault::DatabaseDiskFull => {
                let sql = "SELECT string_agg(pid::text, ',') FROM pg_stat_activity WHERE application_name = 'surehook'";
                let backends = self.postgres.as_ref().unwrap().sql(sql);
                fail_writes(&backends, "pwrite64,pwritev:error=ENOSPC").await;
            }
            Fault::Partition => {
                self.links[place].set_cut(true);
                sleep(PAST_THE_LEASE).await;
                self.links[place].set_cut(false);
            }
            Fault::Freeze => {
                node.signal(Signal::STOP);
                sleep(if self.postgres.is_some() { PAST_THE_LEASE } else { SECOND }).await;
                node.signal(Signal::CONT);
            }
            // Past every retry window, and back again.
            Fault::ClockJump => {
                let jumps = |node: &Server| node.log().matches("the clock has jumped").count();
                for ahead in [5 * DAY, 0] {
                    let before: Vec<_> = self.nodes.iter().map(jumps).collect();
                    self.clock.set_ahead(ahead);
                    for (node, before) in self.nodes.iter().zip(before) {
                        eventually("the jump", async || (jumps(node) > before).then_some(())).await;
                    }
                    self.publishers.accept(200).await;
                }
            }
            Fault::FewDescriptors => {
                let usual = node.limit(Resource::Nofile, Some(16));
                let _client = node.connect().await;
                node.logged("cannot accept").await;
                sleep(SECOND).await;
                node.limit(Resource::Nofile, usual);
            }
            Fault::SlowClients => {
                let request = request("");
                let mut clients =
                    join_all((0..200).map(|length| send_part(node, &request, length))).await;
                // These hang up, and the rest stay silent.
                clients.retain(|_| self.random.bool());
                self.publishers.accept(200).await;
            }
            Fault::Flood => self.accepted.extend(flood(node).await),
        }
    }

    async fn kill(&mut self, place: usize) -> Setup {
        let mut node = self.nodes.remove(place);
        if node.is_running() {
            self.peak_megabytes = self.peak_megabytes.max(node.peak_megabytes());
            self.kills += 1;
        } else {
            assert!(node.log().contains("failed an fsync"), "the server has crashed");
        }
        node.kill().await
    }

    /// As a supervisor would, again and again: the database may still be on its way back.
    async fn restart(&mut self, place: usize, setup: Setup) {
        self.nodes
            .insert(place, eventually("a start", async || setup.try_start().await.ok()).await);
        self.publishers.aim_at(&apis(&self.nodes));
    }
}

async fn fail_writes(pids: impl ToString, how: &str) {
    let calls = format!("--trace={}", how.split(':').next().unwrap());
    let trace = Trace::attach_to(&pids.to_string(), &[&calls, &format!("--inject={how}")]).await;
    let has_failed = async || trace.calls().contains("INJECTED").then_some(());
    eventually("a write to fail", has_failed).await;
    sleep(SECOND / 2).await;
    trace.finish().await;
}

fn request(data: &str) -> String {
    let body = json!({"space": "shop-2", "name": "a", "data": data}).to_string();
    format!(
        "POST /api/v1/events HTTP/1.1\r\nHost: x\r\nAuthorization: Bearer {ADMIN_KEY}\r\n\
         Connection: close\r\nContent-Length: {}\r\n\r\n{body}",
        body.len()
    )
}

async fn send_part(node: &Api, request: &str, length: usize) -> TcpStream {
    let mut client = node.connect().await;
    let _ = client.write_all(&request.as_bytes()[..length.min(request.len())]).await;
    client
}

/// Offers at once twice the 128 MiB that requests may hold, and returns the ids accepted. Each
/// request's last byte is kept back until one has been refused.
async fn flood(node: &Api) -> Vec<String> {
    let request = request(&"x".repeat((1 << 20) - 2));
    let clients = join_all((0..256).map(|_| send_part(node, &request, request.len() - 1))).await;
    select_all(clients.iter().map(|client| Box::pin(client.readable()))).await.0.unwrap();
    let finish = async |mut client: TcpStream| {
        let mut reply = Vec::new();
        let _ = (client.write_all(b"}").await, client.read_to_end(&mut reply).await);
        String::from_utf8(reply).unwrap()
    };
    let replies = join_all(clients.into_iter().map(finish)).await;
    assert!(replies.iter().any(|reply| matches!(reply.split(' ').nth(1), Some("429" | "503"))));
    let accepted = replies.iter().filter(|reply| reply.starts_with("HTTP/1.1 202"));
    let bodies =
        accepted.map(|reply| reply.split_once("\r\n\r\n").unwrap().1.parse::<Value>().unwrap());
    bodies.map(|body| text(&body["id"]).into()).collect()
}
