//! The folder that holds the embedded store and generated keys, for its owner's eyes only.

use std::{
    fs::{self, DirBuilder, File, OpenOptions, Permissions, TryLockError},
    io,
    os::unix::fs::{DirBuilderExt, OpenOptionsExt, PermissionsExt},
    path::{Path, PathBuf},
};

use anyhow::{Context, bail, ensure};
use surehook_core::secret::{Secret, random_token};

pub const DATABASE: &str = "surehook.db";
pub const ENCRYPTION_KEY: &str = "encryption.key";
/// It is there only while the generated key is being changed.
pub const PREVIOUS_KEY: &str = "encryption.key.previous";

/// Its presence keeps a store that has been copied from sending what the copy sends too.
pub const MOVED: &str = "moved-to-postgresql";

pub struct DataDir {
    path: PathBuf,
}

fn open_private(path: &Path) -> io::Result<File> {
    OpenOptions::new().write(true).create(true).truncate(false).mode(0o600).open(path)
}

/// A new folder is sure to outlast a power cut only once its parent has been synced.
fn make_folder(path: &Path) -> io::Result<()> {
    let path = std::path::absolute(path)?;
    let missing = path.ancestors().take_while(|it| !it.exists()).count();
    DirBuilder::new().recursive(true).mode(0o700).create(&path)?;
    path.ancestors().skip(1).take(missing).try_for_each(|parent| File::open(parent)?.sync_all())
}

impl DataDir {
    pub fn create(path: &Path) -> anyhow::Result<Self> {
        make_folder(path)
            .with_context(|| format!("cannot make the data folder {}", path.display()))?;
        // A folder with other things in it, or someone else's, stays as it is. Each file is private
        // all the same.
        if fs::read_dir(path).is_ok_and(|mut entries| entries.next().is_none()) {
            let _ = fs::set_permissions(path, Permissions::from_mode(0o700));
        }
        Ok(Self { path: path.into() })
    }

    pub fn existing(path: &Path) -> anyhow::Result<Self> {
        let folder = Self { path: path.into() };
        let is_there = folder.file(DATABASE).try_exists();
        ensure!(
            is_there.with_context(|| format!("cannot read {}", path.display()))?,
            "{} holds no Surehook store",
            path.display()
        );
        Ok(folder)
    }

    pub fn file(&self, name: &str) -> PathBuf {
        self.path.join(name)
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

    /// Creates the file, since SQLite would make it readable by all.
    pub fn database(&self) -> io::Result<PathBuf> {
        open_private(&self.file(DATABASE))?;
        Ok(self.file(DATABASE))
    }

    /// The generated key. It is made only for a new store, which no other key can have sealed.
    pub fn encryption_key(&self) -> anyhow::Result<Secret> {
        let path = self.path.join(ENCRYPTION_KEY);
        if !path.exists() && !self.file(DATABASE).exists() {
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

    pub fn previous_encryption_key(&self) -> Option<Secret> {
        fs::read_to_string(self.file(PREVIOUS_KEY)).ok().map(Secret::from)
    }

    pub fn write_secret(&self, name: &str, secret: &Secret) -> anyhow::Result<PathBuf> {
        self.write(name, |path| Ok(fs::write(path, format!("{}\n", secret.expose()))?))
    }

    /// `fill` is given an empty private file. It gets its name only once it is on disk, whole.
    pub fn write(
        &self,
        name: &str,
        fill: impl FnOnce(&Path) -> anyhow::Result<()>,
    ) -> anyhow::Result<PathBuf> {
        let (path, partial) = (self.file(name), self.file(&format!("{name}.partial")));
        let write = || {
            let file = open_private(&partial)?;
            file.set_len(0)?;
            fill(&partial)?;
            file.sync_all()?;
            fs::rename(&partial, &path)?;
            anyhow::Ok(File::open(&self.path)?.sync_all()?)
        };
        let written = write().inspect_err(|_| drop(fs::remove_file(&partial)));
        written.with_context(|| format!("cannot write {}", path.display())).map(|()| path)
    }

    pub fn remove(&self, name: &str) -> io::Result<()> {
        if self.file(name).exists() { fs::remove_file(self.file(name)) } else { Ok(()) }
    }
}
