//! Changes the encryption key, in steps after each of which the store still opens.

use clap::Args;
use surehook_core::secret::{Secret, random_token};
use surehook_store::{Config, Store};

use crate::{
    data_dir::{ENCRYPTION_KEY, PREVIOUS_KEY},
    settings::{StoreSettings, check_encryption_key},
    terminal::say,
};

#[derive(Args)]
pub struct Rekey {
    /// The new key. Required unless the present one is generated, and a new one should be too
    #[arg(long, env = "SUREHOOK_NEW_ENCRYPTION_KEY", value_name = "KEY", hide_env_values = true)]
    new_key: Option<Secret>,
    #[command(flatten)]
    store: StoreSettings,
}

impl Rekey {
    pub async fn run(self) -> anyhow::Result<()> {
        self.new_key.iter().try_for_each(|key| check_encryption_key(key, "the new key"))?;
        let (config, _lock) = self.store.claim(false)?;
        // This proves the present key, and finishes a change that was cut short.
        let running = Store::open(config.clone()).await?.0.running_nodes().await?;
        anyhow::ensure!(running == 0, "stop every node first; {running} still running");
        let old = config.encryption_key.clone();
        anyhow::ensure!(self.new_key.as_ref() != Some(&old), "the new key is the present one");
        // Backups may depend on a generated key that nobody else has a copy of.
        let mut kept = String::new();
        if self.store.encryption_key.is_none() {
            let name = format!("{ENCRYPTION_KEY}.retired-{}", surehook_engine::now().0);
            kept = format!(
                ", which is in {}",
                self.store.folder()?.write_secret(&name, &old)?.display()
            );
        }
        let change_to = async |encryption_key| {
            let previous_encryption_key = Some(old.clone());
            Store::open(Config { encryption_key, previous_encryption_key, ..config })
                .await
                .map(drop)
        };
        let next = match self.new_key {
            Some(key) => {
                change_to(key).await?;
                if let Ok(folder) = self.store.folder() {
                    [ENCRYPTION_KEY, PREVIOUS_KEY].iter().try_for_each(|it| folder.remove(it))?;
                }
                "Set SUREHOOK_ENCRYPTION_KEY to the new key before the next start".into()
            }
            None => {
                let is_generated = self.store.encryption_key.is_none();
                anyhow::ensure!(is_generated, "the key is a setting, so give --new-key");
                let (folder, key) = (self.store.folder()?, random_token(""));
                folder.write_secret(PREVIOUS_KEY, &old)?;
                let path = folder.write_secret(ENCRYPTION_KEY, &key)?;
                change_to(key).await?;
                folder.remove(PREVIOUS_KEY)?;
                format!("The new key is in {}", path.display())
            }
        };
        say!("Changed the encryption key. {next}. Earlier backups still need the old one{kept}.")
    }
}
