//! Stores that each released format left behind must open whole, and finish their work.
//!
//! A format's folder in `tests/stores` is written once, by the ignored test here, and never changed.
//! The newest format has none until it is released.

use std::{
    fs,
    path::{Path, PathBuf},
    sync::Arc,
};

use reqwest::Method;
use tokio::process::Command;

use crate::{alerts::mailing, harness::*, ordering::about, urls::SLACK};

const KEY: &str = "the encryption key of the kept stores";
const VIEWS: [&str; 11] = [
    "spaces",
    "keys",
    "webhooks",
    "event-types",
    "audit",
    "replays",
    "events?space=shop",
    "deliveries?space=shop",
    "webhook-logs?space=shop",
    "events/skipped",
    "webhooks/open/secret",
];

#[derive(Clone)]
pub struct Kind {
    name: &'static str,
    postgres: Option<Arc<Postgres>>,
    /// The stored webhooks lead here.
    receiver: &'static str,
}

impl Kind {
    pub fn embedded() -> Self {
        Self { name: "embedded", postgres: None, receiver: "127.0.77.1:17701" }
    }

    pub fn postgres() -> Self {
        Self { name: "postgres", postgres: Some(Postgres::start()), receiver: "127.0.77.1:17702" }
    }

    fn both() -> [Self; 2] {
        [Self::embedded(), Self::postgres()]
    }

    fn setup(&self) -> Setup {
        self.postgres.as_ref().map_or_else(Setup::embedded, Setup::on).set("ENCRYPTION_KEY", KEY)
    }

    /// Replaces whatever store `setup` has.
    async fn load(&self, setup: &Setup, folder: &Path) {
        if let Some(postgres) = &self.postgres {
            postgres.sql("DROP SCHEMA IF EXISTS surehook CASCADE");
            let mut psql = Command::new("psql");
            psql.args(["-Xq", "-vON_ERROR_STOP=1", &postgres.url(), "-f"])
                .arg(folder.join("postgres.sql"));
            Run::start(&mut psql).succeeds().await;
        } else {
            let _ = fs::remove_dir_all(setup.path("surehook-data"));
            fs::create_dir(setup.path("surehook-data")).unwrap();
            fs::copy(folder.join("embedded.db"), setup.path("surehook-data/surehook.db")).unwrap();
        }
    }

    async fn save(&self, setup: &Setup, folder: &Path) {
        if let Some(postgres) = &self.postgres {
            let mut dump = Command::new("pg_dump");
            dump.args(["--schema=surehook", "--no-owner", &postgres.url()]);
            let dump = Run::start(&mut dump).succeeds().await;
            // Comments and psql's own commands tie a dump to one version of it.
            let lines = dump
                .lines()
                .filter(|it| !(it.starts_with("--") || it.contains("restrict ") || it.is_empty()));
            fs::write(
                folder.join("postgres.sql"),
                lines.flat_map(|it| [it, "\n"]).collect::<String>(),
            )
            .unwrap();
        } else {
            setup.sql(&format!("VACUUM INTO '{}'", folder.join("embedded.db").display()));
        }
    }
}

fn stores() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/stores")
}

pub fn released_formats() -> std::ops::RangeInclusive<u64> {
    1..=fs::read_dir(stores()).unwrap().count() as u64
}

fn format_of(setup: &Setup) -> u64 {
    setup.number("SELECT format FROM head")
}

/// A copy of a kept store, with the clock set to just after it was written.
pub struct Kept {
    /// Its servers are on hold.
    pub setup: Setup,
    kind: Kind,
    format: u64,
    /// What the version that wrote it showed.
    shown: Value,
    clock: Clock,
    smtp: Smtp,
}

impl Kept {
    pub async fn copy(kind: Kind, format: u64) -> Self {
        let shown = stores().join(format!("{format}/{}.json", kind.name));
        let shown = fs::read_to_string(shown).unwrap().parse().unwrap();
        let smtp = Smtp::start(None).await;
        let (clock, setup) = Clock::of(mailing(kind.setup(), &smtp).set("HOLD", true));
        let kept = Self { setup, kind, format, shown, clock, smtp };
        // By then the lease of the node that wrote it has run out.
        kept.set_age(10);
        kept.copy_again().await;
        kept
    }

    pub async fn copy_again(&self) {
        self.kind.load(&self.setup, &stores().join(self.format.to_string())).await;
    }

    fn set_age(&self, seconds: i64) {
        let then = timestamp(&self.shown["at"]).as_second() - jiff::Timestamp::now().as_second();
        self.clock.set_ahead(then + seconds);
    }

    /// Not on hold, but unable to reach the stored webhooks' address, where another test listens.
    async fn start_without_hold(&self) -> Server {
        self.setup.clone().unset("HOLD").unset("ALLOW_NETWORKS").start().await
    }

    pub async fn assert_whole(&self, server: &Server) {
        let shown = &self.shown;
        for view in VIEWS {
            assert_kept(&server.get(view).await.expect(200), &shown[view], view);
        }
        server.with_key(text(&shown["reader"])).get("webhooks/open").await.expect(200);
        let page = server.with_key("none").request(Method::GET, "/webhooks");
        assert_eq!(Reply::to(page.header("cookie", text(&shown["cookie"]))).await.status, 200);
        assert_eq!(server.list("events?space=busy").await.len(), 1030);
        let repeat =
            merged(json!({"name": "payment.completed", "data": {"amount": 1200}}), keyed_event());
        assert!(server.post("events", repeat).await.text.contains(text(&shown["keyed"])));
    }
}

/// Later versions may show more fields, but each that was shown must keep its value.
fn assert_kept(now: &Value, then: &Value, place: &str) {
    match (now, then) {
        (Value::Object(_), Value::Object(fields)) => {
            fields
                .iter()
                .for_each(|(name, then)| assert_kept(&now[name], then, &format!("{place}.{name}")));
        }
        (Value::Array(now), Value::Array(then)) if now.len() == then.len() => {
            now.iter().zip(then).for_each(|(now, then)| assert_kept(now, then, place));
        }
        _ => assert_eq!(now, then, "{place}"),
    }
}

fn keyed_event() -> Value {
    merged(
        about("pay-1"),
        json!({"space": "shop", "idempotency_key": "once", "webhooks": ["open"]}),
    )
}

#[tokio::test]
async fn a_store_of_each_released_format_opens_whole_and_finishes_its_deliveries() {
    let newest = format_of(&Server::start().await.setup);
    assert!(released_formats().end() + 1 >= newest, "each released format needs its folder");
    for format in released_formats() {
        for kind in Kind::both() {
            let kept = Kept::copy(kind, format).await;
            let server = kept.setup.start().await;
            kept.assert_whole(&server).await;
            assert_eq!(format_of(&server.stop().await), newest);

            kept.set_age(2 * 3600);
            let receiver = Receiver::on(kept.kind.receiver, None, |_| Answer::status(200)).await;
            let server = kept.setup.clone().unset("HOLD").start().await;
            server.patch("webhooks/paused", json!({"status": "active"})).await.expect(200);
            server.list_of(9, "deliveries?space=shop&state=success").await;
            let requests = receiver.requests();
            assert!(requests.iter().any(|it| it.header("X-Key") == Some("header-secret")));
            let ordered = requests.iter().filter(|it| it.path.ends_with("ordered"));
            assert_eq!(ordered.map(Received::id).collect::<Vec<_>>(), ["first", "second"]);
            kept.smtp.received(1).await;
        }
    }
}

#[tokio::test]
async fn a_backup_and_a_restore_leave_an_older_format_as_it_is_and_a_start_migrates_it() {
    let kept = Kept::copy(Kind::embedded(), 1).await;
    let format_in = |folder: &str| -> i64 {
        let store = rusqlite::Connection::open(kept.setup.path(folder).join("surehook.db"));
        store.unwrap().query_row("SELECT format FROM head", [], |row| row.get(0)).unwrap()
    };
    kept.setup.run("backup copy").succeeds().await;
    let restored = kept.setup.clone().set("DATA_DIR", "restored");
    restored.run("restore copy").succeeds().await;
    assert_eq!(["surehook-data", "copy", "restored"].map(format_in), [1, 1, 1]);

    kept.assert_whole(&restored.start().await).await;
    assert!(format_in("restored") > 1, "the start did not migrate it");
}

#[tokio::test]
async fn postgresql_is_not_migrated_while_a_node_of_format_1_holds_a_lease() {
    let kept = Kept::copy(Kind::postgres(), 1).await;
    kept.setup.sql("INSERT INTO nodes (expires_at) VALUES (now() + interval '1 hour')");
    let refusal = kept.setup.refusal().await;
    assert!(refusal.contains("still running"), "{refusal}");
    assert_eq!(format_of(&kept.setup), 1);

    kept.setup.sql("DELETE FROM nodes WHERE expires_at > now()");
    kept.assert_whole(&kept.setup.start().await).await;
    assert!(format_of(&kept.setup) > 1);
}

#[tokio::test]
async fn a_secret_in_a_path_that_format_1_logged_is_masked_after_the_upgrade() {
    for kind in Kind::both() {
        let kept = Kept::copy(kind, 1).await;
        let is_embedded = kept.kind.postgres.is_none();
        let (path, token) = SLACK;
        // As format 1 wrote its pages.
        let settings = if is_embedded { "PRAGMA secure_delete = FAST;" } else { "" };
        kept.setup.sql(&format!(
            "{settings} UPDATE attempts SET url = 'https://chat.test{path}', \
             response = CAST('no hook at {path}' AS {}) WHERE status_code = 500",
            if is_embedded { "BLOB" } else { "BYTEA" }
        ));

        let server = kept.start_without_hold().await;
        let is_masked = async || {
            let attempts = server.list("webhook-logs?space=shop&error_label=HTTP_5XX").await;
            (!json!(attempts).to_string().contains(token)).then_some(attempts)
        };
        let attempt = eventually("the log to be masked", is_masked).await.remove(0);
        for (field, start) in [("url", "https://chat.test/services/"), ("response", "no hook at")] {
            let shown = text(&attempt[field]);
            assert!(shown.starts_with(start) && shown.contains("***"), "{shown}");
        }
        let in_clear = format!("attempts WHERE url LIKE '%{token}%'");
        let is_rewritten = async || (kept.setup.count_rows(&in_clear) == 0).then_some(());
        eventually("the rows to be rewritten", is_rewritten).await;
        if is_embedded {
            kept.setup.until_the_files_lack(token).await;
        }
    }
}

#[tokio::test]
async fn payloads_that_format_1_left_in_free_pages_are_gone_after_the_upgrade() {
    let kept = Kept::copy(Kind::embedded(), 1).await;
    kept.setup.sql(&format!(
        "PRAGMA secure_delete = OFF;
         INSERT INTO events (seq, id, space, name, api_version, created_at, version, bytes, data)
         SELECT seq + 100000, id, space, name, api_version, created_at, version, 3000, '{}'
         FROM events LIMIT 200;
         DELETE FROM events WHERE seq > 100000",
        "forget-me-".repeat(300)
    ));
    assert!(kept.setup.stored_text().contains("forget-me-"));

    let server = kept.start_without_hold().await;
    kept.setup.until_the_files_lack("forget-me-").await;
    assert_eq!(server.list("events?space=busy").await.len(), 1030);
}

#[tokio::test]
#[ignore = "writes the stores of a new format"]
async fn keep_the_present_format() {
    for kind in Kind::both() {
        let smtp = Smtp::start(None).await;
        smtp.set(Mood::Busy);
        let receiver =
            Receiver::on(kind.receiver, None, |request| match request.path.rsplit('/').next() {
                Some("taken") => Answer::status(200),
                Some("paused") => Answer::Never,
                _ => Answer::with(500, "X-Trace: 1\r\n", b"not now"),
            })
            .await;
        let server = mailing(kind.setup(), &smtp).start().await;
        let folder = stores().join(format_of(&server.setup).to_string());
        let mut kept = fill(&server, &receiver).await;
        smtp.connected(1).await;
        let is_summarised = "SELECT count(*) FROM head WHERE summarised = last_attempt";
        eventually("statistics", async || (server.setup.number(is_summarised) == 1).then_some(()))
            .await;

        let server = server.kill().await.set("HOLD", true).start().await;
        for view in VIEWS {
            kept[view] = server.get(view).await.expect(200);
        }
        // Reading the secret has just added to it.
        kept["audit"] = server.get("audit").await.expect(200);
        let setup = server.stop().await;
        for table in setup.tables() {
            assert!(setup.count_rows(&table) > 0, "{table} has no row to keep");
        }
        kept["at"] = json!(jiff::Timestamp::now().to_string());
        fs::create_dir_all(&folder).unwrap();
        kind.save(&setup, &folder).await;
        fs::write(folder.join(format!("{}.json", kind.name)), format!("{kept}\n")).unwrap();
    }
}

/// Makes every sort of row, and returns what a later version is asked for.
async fn fill(server: &Server, receiver: &Receiver) -> Value {
    for space in ["shop", "busy", "gone"] {
        server.add_space(space).await;
    }
    server.delete("spaces/gone").await.expect(204);
    server.publish_many(1030, |_| json!({"space": "busy", "name": "a"})).await;
    let schema = json!({"name": "payment.completed", "schema": {"type": "object"}, "example": {}});
    server.post("event-types", schema).await.expect(201);
    let telegram = json!({"space": "busy", "telegram": {"bot_token": "1:abcdefghijklmnopqrstuvwxyz012345678", "chat_id": 5}});
    server.post("webhooks", telegram).await.expect(201);
    let oauth2 =
        json!({"token_url": "https://shop.test/token", "client_id": "a", "client_secret": "b"});
    server.add_webhook("https://shop.test/?t=1", json!({"space": "busy", "oauth2": oauth2})).await;
    for (id, fields) in [
        ("taken", json!({"signature": "standard-ed25519"})),
        ("open", json!({"headers": {"X-Key": "header-secret"}, "alert_emails": ["dev@shop.test"]})),
        ("ordered", json!({"ordering": "object", "filter": "data.amount > 5"})),
        ("paused", json!({"status": "paused", "profile": "monime", "timeout": "60s"})),
        ("failed", json!({"max_retries": 0})),
        ("deleted", json!({"signature": "monime-ecdsa"})),
    ] {
        let common =
            json!({"id": id, "space": "shop", "retry_schedule": ["1h"], "retry_window": "72h"});
        server.add_webhook(&format!("{}/{id}", receiver.url), merged(common, fields)).await;
    }
    let to = async |webhook, id, state| {
        let fields = json!({"space": "shop", "id": id, "webhooks": [webhook]});
        server.delivery(&server.publish(merged(about("pay-1"), fields)).await, state).await
    };
    to("taken", "erased", "success").await;
    server.delete("events/erased/data").await.expect(204);
    to("taken", "skipped", "success").await;
    to("failed", "given-up", "failed").await;
    to("deleted", "orphaned", "scheduled").await;
    server.delete("webhooks/deleted").await.expect(204);
    to("ordered", "first", "scheduled").await;
    to("ordered", "second", "pending").await;
    to("open", "retried", "scheduled").await;
    to("open", "retried-too", "scheduled").await;
    let keyed = server.publish(keyed_event()).await;
    server.delivery(&keyed, "scheduled").await;
    server.post("webhooks/open/secret/rotate", "").await.expect(200);
    server.post("webhooks/taken/test", "").await.expect(200);
    server.run_job("replays", json!({"space": "busy"})).await;
    to("paused", "waiting", "pending").await;
    server.replay(&to("paused", "replayed", "pending").await).await.expect(202);

    let reader = server.post("keys", json!({"role": "read", "space": "shop"})).await.expect(201);
    let visitor =
        Visitor::by_link(server, &crate::portal::link(server, "shop", json!({})).await).await;
    json!({"reader": reader["key"], "cookie": visitor.cookie, "keyed": keyed})
}
