//! The folder that holds the embedded store and generated keys, for its owner's eyes only.

use std::{
    fs::{self, DirBuilder, File, OpenOptions, Permissions, TryLockError},
    io::{self, Write},
    os::unix::fs::{DirBuilderExt, OpenOptionsExt, PermissionsExt},
    path::{Path, PathBuf},
};

use anyhow::{Context, bail};
use surehook_core::secret::{Secret, random_token};

const ENCRYPTION_KEY: &str = "encryption.key";

pub struct DataDir {
    path: PathBuf,
}

fn open_private(path: &Path) -> io::Result<File> {
    OpenOptions::new().write(true).create(true).truncate(false).mode(0o600).open(path)
}

impl DataDir {
    pub fn create(path: &Path) -> anyhow::Result<Self> {
        let created = DirBuilder::new().recursive(true).mode(0o700).create(path);
        created.with_context(|| format!("cannot make the data folder {}", path.display()))?;
        // A mounted volume may belong to someone else. Each file is private all the same.
        let _ = fs::set_permissions(path, Permissions::from_mode(0o700));
        Ok(Self { path: path.into() })
    }

    /// The system releases it however the process ends.
    pub fn lock(&self) -> anyhow::Result<File> {
        let lock = || {
            let file = open_private(&self.path.join("lock"))?;
            match file.try_lock() {
                Err(TryLockError::WouldBlock) => bail!("another Surehook server is using it"),
                locked => Ok(locked.map(|()| file)?),
            }
        };
        lock().with_context(|| format!("data folder {}", self.path.display()))
    }

    fn database_path(&self) -> PathBuf {
        self.path.join("surehook.db")
    }

    /// Creates the file, since SQLite would make it readable by all.
    pub fn database(&self) -> io::Result<PathBuf> {
        open_private(&self.database_path())?;
        Ok(self.database_path())
    }

    /// The generated key. It is made only for a new store, which no other key can have sealed.
    pub fn encryption_key(&self) -> anyhow::Result<Secret> {
        let path = self.path.join(ENCRYPTION_KEY);
        if !path.exists() && !self.database_path().exists() {
            self.write_secret(ENCRYPTION_KEY, &random_token(""))?;
        }
        let key = fs::read_to_string(&path).with_context(|| {
            format!(
                "the store needs its encryption key: set SUREHOOK_ENCRYPTION_KEY or restore {}",
                path.display()
            )
        })?;
        Ok(key.into())
    }

    /// The file is on disk, whole, before anything comes to depend on it.
    pub fn write_secret(&self, name: &str, secret: &Secret) -> anyhow::Result<PathBuf> {
        let (path, partial) = (self.path.join(name), self.path.join(format!("{name}.partial")));
        let write = || {
            let mut file = open_private(&partial)?;
            file.set_len(0)?;
            writeln!(file, "{}", secret.expose())?;
            file.sync_all()?;
            fs::rename(&partial, &path)?;
            File::open(&self.path)?.sync_all()
        };
        write().with_context(|| format!("cannot write {}", path.display()))?;
        Ok(path)
    }
}
