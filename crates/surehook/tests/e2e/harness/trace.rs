//! strace on the product, to see its system calls, make them fail, or kill it at one.

use rustix::process::Signal;
use tempfile::NamedTempFile;
use tokio::process::Command;

use super::{Run, Server, Setup, command::binary, eventually};

pub struct Trace {
    strace: Run,
    calls: NamedTempFile,
}

impl Trace {
    pub async fn attach(server: &Server, options: &[&str]) -> Self {
        Self::attach_to(&server.pid().to_string(), options).await
    }

    /// `pids` has commas between them.
    pub async fn attach_to(pids: &str, options: &[&str]) -> Self {
        let (calls, mut command) = (NamedTempFile::new().unwrap(), Command::new("strace"));
        let strace =
            Run::start(command.args(["-f", "-p", pids, "-o"]).arg(calls.path()).args(options));
        strace.prints("attached").await;
        Self { strace, calls }
    }

    /// A line for each call, led by its thread.
    pub fn calls(&self) -> String {
        std::fs::read_to_string(self.calls.path()).unwrap()
    }

    pub async fn finish(mut self) -> String {
        if self.strace.process.try_wait().unwrap().is_none() {
            self.strace.signal(Signal::INT);
        }
        self.strace.process.wait().await.unwrap();
        self.calls()
    }
}

/// Just before some thread makes this system call for the `nth` time.
pub struct KillPoint {
    pub call: String,
    pub nth: usize,
}

impl Setup {
    /// Runs a command. Returns false if it finished, or began to serve, before it got to `point`.
    pub async fn kill_at(&self, KillPoint { call, nth }: KillPoint, arguments: &str) -> bool {
        let mut strace = Command::new("strace");
        strace.args([
            "-f",
            &format!("--trace={call}"),
            &format!("--inject={call}:signal=KILL:when={nth}"),
        ]);
        strace.args(["-o", "calls", &binary()]);
        let mut run = self.run_in(strace, arguments);
        eventually("the command's end", async || {
            if run.printed().contains("listening on") {
                // strace outlasts this, and ends once the server has.
                run.signal(Signal::TERM);
                run.process.wait().await.unwrap();
                return Some(false);
            }
            let status = run.process.try_wait().unwrap()?;
            assert!(status.success() || status.code().is_none(), "{status}");
            Some(!status.success())
        })
        .await
    }
}
