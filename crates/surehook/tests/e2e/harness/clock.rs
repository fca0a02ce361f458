//! A wall clock that a test can move, through libfaketime.

use std::{
    fs,
    os::unix::fs::PermissionsExt,
    path::Path,
    thread::sleep,
    time::{Duration, SystemTime},
};

use tempfile::TempDir;

use super::Setup;

/// The folder holds the file from which libfaketime reads the offset.
pub struct Clock(TempDir);

impl Clock {
    /// The clock that a store takes its time from: PostgreSQL's, which is restarted for this, or
    /// else the server's own. Also returns the setup to start servers with.
    pub fn of(setup: Setup) -> (Self, Setup) {
        let Some(postgres) = &setup.postgres else { return Self::of_servers(setup) };
        let clock = Self::new();
        // The library for threads takes a lock, which PostgreSQL's signal handlers could wait for.
        postgres.restart_with(clock.variables("libfaketime.so.1"));
        (clock, setup)
    }

    /// The servers' own clock. PostgreSQL keeps the real time.
    pub fn of_servers(setup: Setup) -> (Self, Setup) {
        let clock = Self::new();
        let setup = clock.give_to_servers(setup);
        (clock, setup)
    }

    pub fn give_to_servers(&self, setup: Setup) -> Setup {
        let variables = self.variables("libfaketimeMT.so.1");
        variables.into_iter().fold(setup, |setup, (name, value)| setup.variable(name, value))
    }

    /// Every process reads the new time once this returns. A server may take two seconds to notice.
    pub fn set_ahead(&self, seconds: i64) {
        // Each process reads the file once in each second. Changing it just before a second ends
        // keeps PostgreSQL's processes from disagreeing about the time.
        sleep(rest_of_this_second().saturating_sub(Duration::from_millis(50)));
        self.write(seconds);
        sleep(rest_of_this_second() + Duration::from_millis(10));
    }

    fn new() -> Self {
        let clock = Self(TempDir::new().unwrap());
        open_to_all(clock.0.path());
        clock.write(0);
        clock
    }

    fn write(&self, seconds: i64) {
        let draft = self.0.path().join("draft");
        fs::write(&draft, format!("{seconds:+}")).unwrap();
        open_to_all(&draft);
        fs::rename(draft, self.0.path().join("offset")).unwrap();
    }

    fn variables(&self, library: &str) -> Vec<(&'static str, String)> {
        let folders = fs::read_dir("/usr/lib").unwrap().map(|entry| entry.unwrap().path());
        let mut libraries =
            folders.chain(["/usr/lib".into()]).map(|it| it.join("faketime").join(library));
        let library = libraries.find(|it| it.exists()).expect("libfaketime is not installed");
        vec![
            ("LD_PRELOAD", library.display().to_string()),
            ("FAKETIME_TIMESTAMP_FILE", self.0.path().join("offset").display().to_string()),
            ("FAKETIME_CACHE_DURATION", "0".into()),
            ("FAKETIME_DONT_FAKE_MONOTONIC", "1".into()),
        ]
    }
}

/// PostgreSQL may run as another user.
fn open_to_all(path: &Path) {
    fs::set_permissions(path, fs::Permissions::from_mode(0o755)).unwrap();
}

fn rest_of_this_second() -> Duration {
    let elapsed = SystemTime::UNIX_EPOCH.elapsed().unwrap().subsec_nanos();
    Duration::from_secs(1) - Duration::from_nanos(elapsed.into())
}

impl Drop for Clock {
    /// libfaketime leaves two files for each process that is killed.
    fn drop(&mut self) {
        for entry in fs::read_dir("/dev/shm").into_iter().flatten().flatten() {
            let name = entry.file_name().into_string().unwrap_or_default();
            let owner =
                name.strip_prefix("faketime_shm_").or(name.strip_prefix("sem.faketime_sem_"));
            if owner.is_some_and(|pid| !Path::new("/proc").join(pid).exists()) {
                let _ = fs::remove_file(entry.path());
            }
        }
    }
}
