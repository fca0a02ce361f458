//! Finds the webhook that a line stands for, so that importing it again makes no second one. Its
//! receiver would then get every event twice.

use std::collections::{BTreeSet, HashMap};

use anyhow::ensure;
use serde_json::{Value, json};
use surehook_core::{
    id::{SpaceId, WebhookId},
    secret::sha256,
    target::Target,
};

use super::{Fields, field, unless_missing};
use crate::remote::{Client, output::Record};

/// Starts every name that was generated, by the server or from a line's content.
const GENERATED: &str = "wkh-";

#[derive(Default)]
pub struct Existing {
    /// Each space's webhooks, as a list shows them.
    by_space: HashMap<SpaceId, Vec<Record>>,
    /// The ids of those that earlier lines stand for.
    claimed: BTreeSet<String>,
}

impl Existing {
    /// `name` is the line's id or uid. It is looked for only within the space, since it could
    /// otherwise lead to another customer's webhook.
    pub async fn find(
        &mut self,
        client: &Client,
        line: &Fields,
        name: Option<&WebhookId>,
        space: &SpaceId,
    ) -> anyhow::Result<Option<Record>> {
        let get =
            async |name: &str| client.get(&format!("webhooks/{name}"), [("space", space)]).await;
        if let Some(name) = name
            && let Some(found) = unless_missing(get(name.as_str()).await)?
        {
            ensure!(self.claimed.insert(found.text("id")), "{name} is also on an earlier line");
            return Ok(Some(found));
        }
        if !self.by_space.contains_key(space) {
            self.by_space.insert(space.clone(), list(client, space).await?);
        }
        let unclaimed = |it: &&Record| name.is_none() || !self.claimed.contains(&it.text("id"));
        // The line may have been imported before it had a uid, and with or without its space.
        let earlier = [name_from_content(line, None)?, name_from_content(line, Some(space))?];
        let is_same =
            |it: &&Record| earlier.contains(&it.text("id")) || earlier.contains(&it.text("uid"));
        let same = self.by_space[space].iter().filter(unclaimed).find(is_same);
        if let Some(id) = same.filter(|_| !line.contains_key("id")).map(|it| it.text("id")) {
            self.claimed.insert(id.clone());
            return get(&id).await.map(Some);
        }
        // A bad `telegram` is left for the server to refuse, as our error would quote its token.
        let (url, chat) =
            (field::<Target>(line, "url")?, chat_of(field(line, "telegram").unwrap_or_default()));
        for other in &self.by_space[space] {
            let id = other.text("id");
            // Two webhooks that both have a name of someone's choosing may share a receiver.
            let is_rival = !self.claimed.contains(&id) && (name.is_none() || is_unnamed(other));
            let looks_alike = other.field::<Option<Target>>("url")?
                == url.as_ref().map(Target::masked)
                && chat_of(other.field("telegram")?) == chat;
            ensure!(
                !(is_rival
                    && looks_alike
                    && get(&id).await?.field::<Option<Target>>("url")? == url),
                "the webhook {id} has this receiver already; to update it, give the line that id as \
                 its \"id\", or to keep both, give each a uid"
            );
        }
        Ok(None)
    }

    pub fn add(&mut self, space: SpaceId, created: Record) {
        self.claimed.insert(created.text("id"));
        self.by_space.entry(space).or_default().push(created);
    }
}

/// Empty if the space does not exist yet.
async fn list(client: &Client, space: &SpaceId) -> anyhow::Result<Vec<Record>> {
    let (mut webhooks, mut cursor) = (Vec::new(), Some(String::new()));
    while let Some(after) = cursor.take() {
        let query = [("space", space.as_str()), ("cursor", &after)];
        if let Some(page) = unless_missing(client.get("webhooks?limit=1000", query).await)? {
            webhooks.extend(page.field::<Vec<Record>>("items")?);
            cursor = page.field("next_cursor")?;
        }
    }
    Ok(webhooks)
}

fn is_unnamed(webhook: &Record) -> bool {
    ["id", "uid"]
        .map(|name| webhook.text(name))
        .iter()
        .all(|it| it == "-" || it.starts_with(GENERATED))
}

fn chat_of(telegram: Option<Record>) -> Option<[String; 2]> {
    telegram.map(|it| ["chat_id", "message_thread_id"].map(|name| it.text(name)))
}

/// A second run then finds the webhook, however the line is laid out by then.
pub fn name_from_content(line: &Fields, space: Option<&SpaceId>) -> anyhow::Result<String> {
    let mut content: Value = serde_json::to_value(line)?;
    content.as_object_mut().map(|it| it.remove("uid"));
    content["space"] = json!(space);
    content.sort_all_objects();
    let digest = sha256(content.to_string().as_bytes());
    let number = u128::from_be_bytes(*digest.first_chunk().expect("SHA-256 has 32 bytes"));
    Ok(format!("{GENERATED}{number:032x}"))
}
