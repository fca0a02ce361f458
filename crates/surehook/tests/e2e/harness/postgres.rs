//! A throwaway PostgreSQL cluster for one test, and PgBouncer in front of it.

use std::{
    fs,
    net::{SocketAddr, TcpStream},
    os::unix::{fs::PermissionsExt, process::CommandExt},
    path::{Path, PathBuf},
    process::{Child, Command, Stdio},
    sync::{Arc, LazyLock},
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use rustix::process::{Pid, Signal, geteuid, kill_process};
use tempfile::TempDir;

/// Neither program runs as root.
const NOBODY: u32 = 65534;

/// Copying a cluster is several times quicker than making one.
static TEMPLATE: LazyLock<PathBuf> = LazyLock::new(|| {
    let (scratch, template) = (folder(), Path::new(env!("CARGO_TARGET_TMPDIR")).join("postgres"));
    let options =
        ["--auth=trust", "--username=postgres", "--encoding=UTF8", "--locale=C", "--no-sync"];
    run(unprivileged("initdb")
        .args(options)
        .arg("--wal-segsize=4")
        .arg(scratch.path().join("data")));
    let _ = fs::remove_dir_all(&template);
    run(Command::new("cp").arg("-R").arg(scratch.path().join("data")).arg(&template));
    template
});

fn folder() -> TempDir {
    let folder = TempDir::new().unwrap();
    hand_over(folder.path());
    folder
}

fn hand_over(path: &Path) {
    if geteuid().is_root() {
        run(Command::new("chown").args(["-R", &NOBODY.to_string()]).arg(path));
    }
}

fn unprivileged(program: &str) -> Command {
    let mut command = Command::new(program);
    if geteuid().is_root() {
        command.uid(NOBODY).gid(NOBODY).current_dir("/");
    }
    command
}

fn run(command: &mut Command) -> String {
    let output =
        command.output().unwrap_or_else(|error| panic!("{command:?}: {error}; use ./test"));
    assert!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap().trim().into()
}

fn wait_until(mut is_ready: impl FnMut() -> bool) {
    let started = Instant::now();
    while !is_ready() {
        assert!(started.elapsed().as_secs() < 60, "the database did not start");
        std::thread::sleep(Duration::from_millis(10));
    }
}

pub struct Postgres {
    pub address: SocketAddr,
    folder: TempDir,
    server: Mutex<Option<Child>>,
    pooler: Mutex<Option<Child>>,
    variables: Mutex<Vec<(&'static str, String)>>,
}

impl Postgres {
    pub fn start() -> Arc<Self> {
        let (server, pooler, variables) = Default::default();
        let postgres =
            Self { address: super::free_address(), folder: folder(), server, pooler, variables };
        run(Command::new("cp").arg("-R").arg(&*TEMPLATE).arg(postgres.folder.path().join("data")));
        postgres.write("pg_hba.conf", "host all all 127.0.0.0/8 trust");
        postgres.start_again(&[]);
        postgres.into()
    }

    pub fn url(&self) -> String {
        format!("postgres://postgres@{}/postgres", self.address)
    }

    /// Writes a file in the cluster's folder.
    pub fn write(&self, name: &str, content: &str) -> PathBuf {
        let path = self.folder.path().join("data").join(name);
        fs::write(&path, content).unwrap();
        fs::set_permissions(&path, fs::Permissions::from_mode(0o600)).unwrap();
        hand_over(self.folder.path());
        path
    }

    pub fn log_folder(&self) -> PathBuf {
        self.folder.path().join("data/pg_wal")
    }

    pub fn start_again(&self, options: &[&str]) {
        let (host, port) = (self.address.ip().to_string(), self.address.port().to_string());
        let mut command = unprivileged("postgres");
        command
            .envs(self.variables.lock().clone())
            .arg("-D")
            .arg(self.folder.path().join("data"))
            .args(["-h", &host, "-p", &port, "-k", ""]);
        *self.server.lock() = Some(command.args(options).stderr(Stdio::null()).spawn().unwrap());
        wait_until(|| {
            Command::new("pg_isready").args(["-q", "-d", &self.url()]).status().unwrap().success()
        });
    }

    /// Later starts get these environment variables too.
    pub(super) fn restart_with(&self, variables: Vec<(&'static str, String)>) {
        end(&self.server, Signal::INT);
        *self.variables.lock() = variables;
        self.start_again(&[]);
    }

    /// Stops it as a crash would: without a checkpoint, and with connections cut.
    pub fn crash(&self) {
        end(&self.server, Signal::QUIT);
    }

    /// Copies the stopped cluster aside, or puts that copy back, as a failover to a lagging replica does.
    pub fn copy(&self, from: &str, to: &str) {
        let (from, to) = (self.folder.path().join(from), self.folder.path().join(to));
        self.crash();
        let _ = fs::remove_dir_all(&to);
        run(Command::new("cp").arg("-Rp").args([from, to]));
        self.start_again(&[]);
    }

    pub fn sql(&self, statement: &str) -> String {
        let mut psql = Command::new("psql");
        run(psql.env("PGOPTIONS", "-c search_path=surehook").args([
            "-XAtq",
            "-c",
            statement,
            &self.url(),
        ]))
    }

    /// Returns the URL of a pooler with fewer connections than one node opens.
    pub fn behind_pgbouncer(&self) -> String {
        let (host, port) = (self.address.ip(), self.address.port());
        let users = self.write("users.txt", r#""postgres" """#);
        let settings = format!(
            "[databases]\npostgres = host={host} port={port}\n[pgbouncer]\nlisten_addr = {host}\n\
             listen_port = 16432\nunix_socket_dir =\nauth_type = trust\nauth_file = {}\n\
             pool_mode = transaction\ndefault_pool_size = 5\n",
            users.display()
        );
        let settings = self.write("pgbouncer.ini", &settings);
        *self.pooler.lock() =
            Some(unprivileged("pgbouncer").arg("-q").arg(settings).spawn().unwrap());
        wait_until(|| TcpStream::connect((host, 16432)).is_ok());
        format!("postgres://postgres@{host}:16432/postgres")
    }
}

fn end(process: &Mutex<Option<Child>>, signal: Signal) {
    if let Some(mut process) = process.lock().take() {
        kill_process(Pid::from_child(&process), signal).unwrap();
        process.wait().unwrap();
    }
}

impl Drop for Postgres {
    fn drop(&mut self) {
        end(&self.pooler, Signal::KILL);
        self.crash();
    }
}
