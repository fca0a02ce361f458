//! `surehook webhooks import`.

mod existing;

use std::path::PathBuf;

use anyhow::{Context, bail, ensure};
use clap::Args;
use indexmap::IndexMap;
use serde_json::{
    json,
    value::{RawValue, to_raw_value},
};
use surehook_core::id::{SpaceId, WebhookId};

use self::existing::{Existing, name_from_content};
use super::{
    Client, InSpace, Unavailable,
    client::Refused,
    lines::{self, Lines},
    output::Record,
};
use crate::terminal::{printable, say};

#[derive(Args)]
pub struct Import {
    /// A webhook on each line, as POST /webhooks takes it, or - for standard input
    file: PathBuf,
    /// Also create the spaces that do not exist
    #[arg(long)]
    create_spaces: bool,
    #[command(flatten)]
    space: InSpace,
}

type Fields = IndexMap<String, Box<RawValue>>;

enum Imported {
    /// What may be shown of it.
    Created(Record),
    /// With what may be shown of it, if it has been given a new key.
    Updated(WebhookId, Option<Record>),
    Unchanged,
}

fn has_status(error: &anyhow::Error, status: u16) -> bool {
    error.downcast_ref::<Refused>().is_some_and(|it| it.status == status)
}

fn unless_missing<T>(reply: anyhow::Result<T>) -> anyhow::Result<Option<T>> {
    reply.map(Some).or_else(|error| if has_status(&error, 404) { Ok(None) } else { Err(error) })
}

fn field<T: serde::de::DeserializeOwned>(fields: &Fields, name: &str) -> anyhow::Result<Option<T>> {
    let value = fields.get(name).map(|it| serde_json::from_str::<Option<T>>(it.get()));
    Ok(value.transpose().with_context(|| name.to_owned())?.flatten())
}

impl Import {
    pub async fn run(self, client: &Client) -> anyhow::Result<()> {
        let mut lines = Lines::open(&self.file)?;
        let (implied_space, existing) = (implied_space(client).await?, Existing::default());
        let mut run = Run { options: &self, client, implied_space, existing };
        let show = |webhook: Record| {
            let cells = ["id", "space", "secret"].map(|name| webhook.text(name));
            say!("{}", if client.wants_json { webhook.json() } else { cells.join("  ") })
        };
        let (mut created, mut updated, mut unchanged, mut faulty) = (0, 0, 0, 0);
        loop {
            let place = |lines: &Lines| format!("{} line {}", self.file.display(), lines.number);
            let outcome = match lines.next() {
                Ok(Some(line)) => run.import(line).await,
                Ok(None) => break,
                Err(error) if error.is::<std::io::Error>() => return Err(error),
                Err(error) => Err(error),
            };
            let stopped = |error| anyhow::anyhow!("stopped at {}: {error}", place(&lines));
            match outcome.with_context(|| place(&lines)) {
                Ok(Imported::Created(webhook)) => {
                    show(webhook).map_err(stopped)?;
                    created += 1;
                }
                Ok(Imported::Updated(name, with_new_key)) => {
                    eprintln!("{}: updated {name}", printable(&place(&lines)));
                    with_new_key.map_or(Ok(()), show).map_err(stopped)?;
                    updated += 1;
                }
                Ok(Imported::Unchanged) => unchanged += 1,
                Err(error)
                    if error.is::<Unavailable>()
                        || has_status(&error, 401)
                        || has_status(&error, 403) =>
                {
                    return Err(error.context(format!("stopped after creating {created}")));
                }
                Err(error) => {
                    eprintln!("{}", printable(&format!("{error:#}")));
                    faulty += 1;
                }
            }
        }
        eprintln!("Webhooks created: {created}. Updated: {updated}. Unchanged: {unchanged}");
        ensure!(faulty == 0, "lines refused: {faulty}; mend them and import the file again");
        Ok(())
    }
}

struct Run<'a> {
    options: &'a Import,
    client: &'a Client,
    implied_space: Option<SpaceId>,
    existing: Existing,
}

impl Run<'_> {
    async fn import(&mut self, line: &str) -> anyhow::Result<Imported> {
        let mut fields: Fields = lines::parse(line)?;
        let space = self.options.space.or_own(field(&fields, "space")?)?;
        fields.retain(|name, value| value.get() != "null" || !matches!(&**name, "id" | "uid"));
        fields.insert("space".into(), to_raw_value(&space)?);
        let given: Option<WebhookId> = field(&fields, "id")?.or(field(&fields, "uid")?);
        let home = space.clone().or(self.implied_space.clone());
        let home = home.context("space: is required once a space has been created")?;
        let Some(old) = self.existing.find(self.client, &fields, given.as_ref(), &home).await?
        else {
            if given.is_none() {
                fields
                    .insert("uid".into(), to_raw_value(&name_from_content(&fields, Some(&home))?)?);
            }
            let created = self.create(&fields, &space).await?;
            let shown = shown(&created, &fields)?;
            self.existing.add(home, created);
            return Ok(Imported::Created(shown));
        };
        let Some(name) = given else { return Ok(Imported::Unchanged) };
        let new = self.client.patch(&format!("webhooks/{}", old.text("id")), &fields).await?;
        let is_same = new.text("updated_at") == old.text("updated_at");
        let has_new_key =
            new.text("public_key") != old.text("public_key") || new.text("secret") != "-";
        let shown = has_new_key.then(|| shown(&new, &fields)).transpose()?;
        Ok(if is_same { Imported::Unchanged } else { Imported::Updated(name, shown) })
    }

    async fn create(&self, fields: &Fields, space: &Option<SpaceId>) -> anyhow::Result<Record> {
        let mut created = self.client.post("webhooks", fields).await;
        if self.options.create_spaces && created.as_ref().is_err_and(|it| has_status(it, 404)) {
            self.client.post("spaces", json!({"id": space})).await?;
            created = self.client.post("webhooks", fields).await;
        }
        match (created, field::<WebhookId>(fields, "id")?) {
            (Err(error), Some(id)) if has_status(&error, 409) && !fields.contains_key("uid") => {
                bail!("id: {id} belongs to another space")
            }
            (created, _) => created,
        }
    }
}

/// Where a line without a space goes: to the key's own, or to `default` while there is no other.
async fn implied_space(client: &Client) -> anyhow::Result<Option<SpaceId>> {
    let spaces: Vec<Record> = client.get("spaces?limit=3", ()).await?.field("items")?;
    Ok(match &spaces[..] {
        [own] => Some(own.field("id")?),
        // Only the built-in `default` and `system` exist.
        [_, _] => Some(SpaceId::default()),
        _ => None,
    })
}

/// A generated secret is shown, as it would otherwise take a request each. The reply's URL and
/// headers may hold secrets from the file.
fn shown(webhook: &Record, line: &Fields) -> anyhow::Result<Record> {
    let is_generated = field::<Box<RawValue>>(line, "secret")?.is_none();
    let names =
        ["id", "uid", "space", "public_key"].into_iter().chain(is_generated.then_some("secret"));
    let fields = names.map(|name| Ok((name, webhook.field::<Option<String>>(name)?)));
    let fields: IndexMap<_, _> = fields.collect::<anyhow::Result<_>>()?;
    Ok(serde_json::from_str(&serde_json::to_string(&fields)?)?)
}
