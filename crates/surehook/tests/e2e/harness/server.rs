//! Starts, stops and restarts the binary.

use std::{
    collections::BTreeMap,
    ops::Deref,
    path::PathBuf,
    process::{ExitStatus, Stdio},
    sync::Arc,
};

use rustix::process::{Pid, Resource, Rlimit, Signal, getrlimit, kill_process, prlimit};
use tempfile::TempDir;
use tokio::process::{Child, Command};

use super::{Api, Postgres, Run, closed_port, eventually};

pub const ADMIN_KEY: &str = "admin-key-for-tests";

/// How to start a server. A clone starts one on the same data.
#[derive(Clone)]
pub struct Setup {
    folder: Arc<TempDir>,
    pub(super) postgres: Option<Arc<Postgres>>,
    settings: BTreeMap<String, String>,
    shell_setup: String,
}

impl Setup {
    /// On the store that this run of the suite is for.
    pub fn new() -> Self {
        match std::env::var("SUREHOOK_TEST_STORE").as_deref() {
            Ok("postgres") => Self::on(&Postgres::start()),
            _ => Self::embedded(),
        }
    }

    pub fn on(postgres: &Arc<Postgres>) -> Self {
        Self { postgres: Some(postgres.clone()), ..Self::embedded() }
            .set("DATABASE_URL", postgres.url())
            .set("ENCRYPTION_KEY", "the encryption key that the tests use")
    }

    pub fn embedded() -> Self {
        let folder = Arc::new(TempDir::new().unwrap());
        Self { folder, postgres: None, settings: BTreeMap::new(), shell_setup: String::new() }
            .set("LISTEN", "127.0.0.1:0")
            .set("ADMIN_KEY", ADMIN_KEY)
            .set("ALLOW_NETWORKS", "127.0.0.0/8, ::1")
            // No lookup may leave the machine.
            .set("DNS_SERVERS", closed_port())
    }

    pub fn set(mut self, setting: &str, value: impl ToString) -> Self {
        self.settings.insert(format!("SUREHOOK_{setting}"), value.to_string());
        self
    }

    pub fn unset(mut self, setting: &str) -> Self {
        self.settings.remove(&format!("SUREHOOK_{setting}"));
        self
    }

    pub fn variable(mut self, name: &str, value: impl ToString) -> Self {
        self.settings.insert(name.into(), value.to_string());
        self
    }

    /// Writes a file, and names it in a setting.
    pub fn file(self, setting: &str, content: &str) -> Self {
        let path = self.save(setting, content);
        self.set(setting, path)
    }

    /// Shell commands to run first, such as `ulimit`.
    pub fn after(self, shell_setup: &str) -> Self {
        Self { shell_setup: format!("{shell_setup};"), ..self }
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    /// Writes a file, and returns its path.
    pub fn save(&self, name: &str, content: impl AsRef<[u8]>) -> String {
        std::fs::write(self.path(name), content).unwrap();
        self.path(name).display().to_string()
    }

    /// A command in the server's folder, with its settings.
    pub fn run(&self, arguments: &str) -> Run {
        self.run_in(Run::surehook(), arguments)
    }

    pub(super) fn run_in(&self, mut command: Command, arguments: &str) -> Run {
        Run::start(
            command.current_dir(self.folder.path()).envs(&self.settings).args(arguments.split(' ')),
        )
    }

    /// Runs a statement on the store, behind the server's back.
    pub fn sql(&self, statement: &str) {
        match &self.postgres {
            Some(postgres) => drop(postgres.sql(statement)),
            None => self.sqlite().execute_batch(statement).unwrap(),
        }
    }

    pub fn count_rows(&self, table: &str) -> u64 {
        self.number(&format!("SELECT count(*) FROM {table}"))
    }

    pub fn number(&self, sql: &str) -> u64 {
        match &self.postgres {
            Some(postgres) => postgres.sql(sql).parse().unwrap(),
            None => self.sqlite().query_row(sql, [], |row| row.get::<_, i64>(0)).unwrap() as u64,
        }
    }

    pub fn tables(&self) -> Vec<String> {
        if let Some(postgres) = &self.postgres {
            let sql = "SELECT tablename FROM pg_tables WHERE schemaname = 'surehook'";
            return postgres.sql(sql).lines().map(Into::into).collect();
        }
        let sqlite = self.sqlite();
        let mut names =
            sqlite.prepare("SELECT name FROM sqlite_schema WHERE type = 'table'").unwrap();
        names.query_map([], |row| row.get(0)).unwrap().map(Result::unwrap).collect()
    }

    pub async fn until_no_transaction_is_open(&self) {
        let sql = match self.postgres {
            Some(_) => "SELECT count(*) FROM pg_stat_activity WHERE state LIKE 'idle in trans%'",
            // Any reader or writer blocks this.
            None => "PRAGMA wal_checkpoint(TRUNCATE)",
        };
        eventually("no open transaction", async || (self.number(sql) == 0).then_some(())).await;
    }

    fn sqlite(&self) -> rusqlite::Connection {
        rusqlite::Connection::open(self.path("surehook-data/surehook.db")).unwrap()
    }

    /// Everything that the store holds, as text.
    pub fn stored_text(&self) -> String {
        let folder = match &self.postgres {
            Some(postgres) => postgres.log_folder(),
            None => self.path("surehook-data"),
        };
        let files =
            std::fs::read_dir(folder).unwrap().flat_map(|it| std::fs::read(it.unwrap().path()));
        String::from_utf8_lossy(&files.collect::<Vec<_>>().concat()).into()
    }

    pub async fn until_the_files_lack(&self, words: &str) {
        let is_gone = async || (!self.stored_text().contains(words)).then_some(());
        eventually(&format!("{words} to leave the store's files"), is_gone).await;
    }

    pub async fn start(&self) -> Server {
        self.try_start().await.unwrap_or_else(|log| panic!("the server did not start: {log}"))
    }

    /// What a server that must not start has to say.
    pub async fn refusal(&self) -> String {
        self.try_start().await.err().expect("the server started")
    }

    pub async fn try_start(&self) -> Result<Server, String> {
        let log_path = self.path(&format!("{}.log", fastrand::u64(..)));
        let log = std::fs::File::create(&log_path).unwrap();
        let mut process = Command::new("sh")
            .args([
                "-c",
                &format!("{} exec \"$0\" serve", self.shell_setup),
                &super::command::binary(),
            ])
            .current_dir(self.folder.path())
            .env_clear()
            .envs(&self.settings)
            .stdin(Stdio::null())
            .stdout(log.try_clone().unwrap())
            .stderr(log)
            .kill_on_drop(true)
            .spawn()
            .unwrap();
        let url = eventually("the server to listen", async || {
            let exited = process.try_wait().unwrap();
            let log = std::fs::read_to_string(&log_path).unwrap();
            if let Some(status) = exited {
                assert!(!status.success());
                return Some(Err(log));
            }
            Some(Ok(log.split_once("listening on ")?.1.split_once(['\n', '"'])?.0.to_owned()))
        });
        let api = Api::new(url.await?, ADMIN_KEY);
        Ok(Server { api, setup: self.clone(), process, log_path })
    }
}

/// A running server. It stands for its API, called with the admin key.
pub struct Server {
    api: Api,
    pub setup: Setup,
    process: Child,
    log_path: PathBuf,
}

impl Server {
    pub async fn start() -> Self {
        Setup::new().start().await
    }

    pub fn log(&self) -> String {
        std::fs::read_to_string(&self.log_path).unwrap()
    }

    pub async fn logged(&self, words: &str) {
        eventually(words, async || self.log().contains(words).then_some(())).await;
    }

    pub fn pid(&self) -> Pid {
        Pid::from_raw(self.process.id().unwrap() as i32).unwrap()
    }

    /// The most memory that it has held.
    pub fn peak_megabytes(&self) -> u64 {
        let status =
            std::fs::read_to_string(format!("/proc/{}/status", self.pid().as_raw_pid())).unwrap();
        let kilobytes = status.split_once("VmHWM:").unwrap().1.split_whitespace().next().unwrap();
        kilobytes.parse::<u64>().unwrap() * 1024 / 1_000_000
    }

    /// Sets a soft limit, and returns the one before.
    pub fn limit(&self, resource: Resource, current: Option<u64>) -> Option<u64> {
        let limit = Rlimit { current, maximum: getrlimit(resource).maximum };
        prlimit(Some(self.pid()), resource, limit).unwrap().current
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(self.pid(), signal).unwrap();
    }

    pub fn is_running(&mut self) -> bool {
        self.process.try_wait().unwrap().is_none()
    }

    pub async fn exit_status(&mut self) -> ExitStatus {
        self.process.wait().await.unwrap()
    }

    /// Sends SIGTERM, and returns the means to start again.
    pub async fn stop(mut self) -> Setup {
        self.signal(Signal::TERM);
        assert!(self.exit_status().await.success(), "{}", self.log());
        self.setup.clone()
    }

    pub async fn kill(mut self) -> Setup {
        if self.is_running() {
            self.process.kill().await.unwrap();
        }
        self.setup.clone()
    }
}

impl Deref for Server {
    type Target = Api;

    fn deref(&self) -> &Api {
        &self.api
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("server log:\n{}", self.log());
        }
    }
}
