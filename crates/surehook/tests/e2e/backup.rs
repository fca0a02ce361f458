//! Backups, moving to PostgreSQL, and the commands for lost or leaked keys.

use std::{fs, os::unix::fs::PermissionsExt};

use crate::harness::*;

const KEY: &str = "an encryption key of 32 characters or more";

#[tokio::test]
async fn a_backup_taken_under_load_restores_all_that_was_accepted_before_it() {
    let (server, receiver) = (Setup::embedded().start().await, Receiver::ok().await);
    let (webhook, path) = server.add_webhook(&receiver.url, json!({"status": "paused"})).await;
    let waiting = server.publish(json!({})).await;
    let busy = Receiver::ok().await;
    let publishers = Publishers::start(&[&server], &busy).await;
    publishers.accept(200).await;
    let before = server.list("events").await;
    assert!(
        server.setup.run("backup copy").succeeds().await.contains("It holds the encryption key")
    );
    server.setup.run("backup copy").fails(1, "is not empty").await;
    assert_eq!(
        fs::metadata(server.setup.path("copy/surehook.db")).unwrap().permissions().mode() & 0o077,
        0
    );
    assert_eq!(publishers.refusals(), [].into());
    drop(publishers);
    server.publish_many(1100, |_| json!({"space": "shop-0"})).await;
    let lost_cursor =
        server.get("events/feed?space=default").await.expect(200)["next_cursor"].take();

    let lost = server.kill().await;
    lost.run("restore copy").fails(1, "is not empty").await;
    let restored = lost.set("DATA_DIR", "restored");
    restored.run("restore copy").succeeds().await;
    let server = restored.start().await;
    assert_eq!(server.list("events").await[..before.len()], before);
    assert_eq!(
        server.get(&format!("{path}/secret")).await.expect(200)["secret"],
        webhook["secret"]
    );
    server.patch(&path, json!({"status": "active"})).await.expect(200);
    assert_eq!(receiver.received(1).await[0].id(), waiting);

    let fresh = server.publish(json!({"space": "default"})).await;
    server.delivery(&fresh, "success").await;
    server.get(&format!("events/{waiting}")).await.expect(200);
    let feed = server
        .get(&format!("events/feed?space=default&cursor={}", text(&lost_cursor)))
        .await
        .expect(200);
    assert_eq!(feed["items"][0]["id"], fresh);
}

#[tokio::test]
async fn a_restore_refuses_a_backup_that_is_damaged_or_lacks_its_key() {
    let server = Setup::embedded().set("ENCRYPTION_KEY", KEY).start().await;
    server.publish_many(500, |_| json!({})).await;
    assert!(
        server
            .setup
            .run("backup copy")
            .succeeds()
            .await
            .contains("does not hold the encryption key")
    );
    let target = server.stop().await.set("DATA_DIR", "restored");
    target.run("backup other").fails(1, "holds no Surehook store").await;
    target
        .clone()
        .unset("ENCRYPTION_KEY")
        .run("restore copy")
        .fails(1, "needs its encryption key")
        .await;
    target
        .clone()
        .set("ENCRYPTION_KEY", KEY.to_uppercase())
        .run("restore copy")
        .fails(1, "not the one")
        .await;

    let whole = fs::read(target.path("copy/surehook.db")).unwrap();
    target.save("copy/surehook.db", &whole[..whole.len() - 8192]);
    target.run("restore copy").fails(1, "nothing was restored").await;
    target.save("copy/surehook.db", whole);
    target.run("restore copy").succeeds().await;
}

#[tokio::test]
async fn a_server_on_hold_accepts_events_and_neither_sends_nor_ends_them() {
    let (server, receiver) = (Setup::new().set("HOLD", "true").start().await, Receiver::ok().await);
    let (_, path) = server.add_webhook(&receiver.url, json!({})).await;
    server.add_webhook(&receiver.url, json!({"retry_window": "1500ms", "events": ["brief"]})).await;
    server.publish(json!({"name": "brief"})).await;
    server.post(&format!("{path}/test"), "").await.expect_problem(409, "on hold");
    until_past(&server.list("deliveries").await[1]["retry_window_ends_at"]).await;
    assert_eq!(each(&server.list("deliveries").await, "waiting_for"), json!(["paused", "paused"]));
    assert_eq!(server.get("/health").await.expect(200)["on_hold"], true);
    let waiting = server.list("deliveries").await.remove(0);
    assert!(server.cli("replay", &[text(&waiting["id"])]).succeeds().await.contains("on hold"));
    let setup = server.stop().await;
    assert_eq!(receiver.count(), 0);
    setup.unset("HOLD").start().await.list_of(1, "deliveries?state=success").await;
}

#[tokio::test]
async fn a_copy_to_postgresql_keeps_ids_secrets_keys_cursors_and_open_retries() {
    let (server, (receiver, status)) =
        (Setup::embedded().start().await, Receiver::switchable(200).await);
    let (webhook, path) = server
        .add_webhook(&receiver.url, json!({"retry_schedule": ["300ms"], "max_retries": 50}))
        .await;
    server
        .publish_many(1500, |number| json!({"data": ["\0".repeat(number % 2), "x".repeat(4000)]}))
        .await;
    server.list_until_empty("deliveries?state=pending").await;
    let cursor = server.get("events/feed?from=2999-01-01").await.expect(200)["next_cursor"].take();
    status.set(500);
    let open = server.publish(json!({"idempotency_key": "once"})).await;
    server.delivery(&open, "scheduled").await;

    let postgres = Postgres::start();
    let copy = format!("copy --to {}", postgres.url());
    server.setup.run(&copy).fails(1, "another Surehook server is using it").await;
    let held = server.stop().await.set("HOLD", "true").start().await;
    let everything = async |server: &Api| {
        let lists = ["events", "deliveries", "webhook-logs", "webhooks", "spaces", "keys", "audit"];
        futures_util::future::join_all(lists.map(|list| server.list(list))).await
    };
    let (before, embedded) = (everything(&held).await, held.stop().await);
    assert!(embedded.run(&copy).succeeds().await.contains("encryption.key"));
    embedded.run(&copy).fails(1, "already holds a Surehook store").await;
    assert!(embedded.refusal().await.contains("was copied to PostgreSQL"));

    let key = fs::read_to_string(embedded.path("surehook-data/encryption.key")).unwrap();
    let held = Setup::on(&postgres).set("ENCRYPTION_KEY", key).set("HOLD", "true").start().await;
    assert!(everything(&held).await == before);
    status.set(200);
    let server = held.stop().await.unset("HOLD").start().await;
    server.delivery(&open, "success").await;
    assert_eq!(server.publish(json!({"idempotency_key": "once"})).await, open);
    assert_eq!(
        server.get(&format!("{path}/secret")).await.expect(200)["secret"],
        webhook["secret"]
    );
    let feed = server.get(&format!("events/feed?cursor={}", text(&cursor))).await.expect(200);
    assert_eq!(each(feed["items"].as_array().unwrap(), "id"), json!([open]));
}

#[tokio::test]
async fn an_admin_key_can_be_made_without_one_but_no_store_by_mistake() {
    let setup = Setup::new();
    setup.run("admin-key").fails(1, "holds no Surehook store").await;
    let setup = setup.start().await.stop().await;
    let key = setup.run("admin-key").succeeds().await;
    let audit = setup.start().await.with_key(key.trim()).list("audit").await;
    assert_eq!(each(&audit, "action"), json!(["key.created"]));
}

#[tokio::test]
async fn rekeying_keeps_secrets_and_locks_out_the_old_key() {
    let server = Setup::new().start().await;
    let (webhook, path) = server.add_webhook("https://shop.test/", json!({})).await;
    server.delivery(&server.publish(json!({})).await, "scheduled").await;
    server.setup.clone().set("NEW_ENCRYPTION_KEY", KEY).run("rekey").exits(1).await;
    let old = server.stop().await;
    old.run("rekey --new-key short").fails(1, "32 characters").await;
    old.clone().set("NEW_ENCRYPTION_KEY", KEY).run("rekey").succeeds().await;
    assert!(old.refusal().await.contains("encryption key"));
    let server = old.set("ENCRYPTION_KEY", KEY).start().await;
    assert_eq!(
        server.get(&format!("{path}/secret")).await.expect(200)["secret"],
        webhook["secret"]
    );
}

#[tokio::test]
async fn a_generated_key_is_replaced_even_if_that_is_cut_short() {
    let setup = Setup::embedded()
        .file("CONFIG", "data_dir = 'data'\nretention = '7d'")
        .start()
        .await
        .stop()
        .await;
    let key = || fs::read_to_string(setup.path("data/encryption.key")).unwrap();
    let first = key();
    let printed = setup.run("rekey").succeeds().await;
    let retired = printed.split_whitespace().last().unwrap();
    assert_eq!(fs::read_to_string(setup.path(retired.trim_end_matches('.'))).unwrap(), first);
    assert_ne!(key(), first);
    assert!(setup.clone().set("ENCRYPTION_KEY", first).refusal().await.contains("encryption key"));

    setup.save("data/encryption.key.previous", key());
    setup.save("data/encryption.key", KEY);
    setup.start().await.stop().await;
}
