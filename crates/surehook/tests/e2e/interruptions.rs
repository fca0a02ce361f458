//! Work on the store itself, killed at one system call after another.
//!
//! strace counts each thread's calls apart, so a thread that starts late is reached only once it
//! has made more calls than those before it.

use std::fs;

use crate::{
    harness::*,
    upgrades::{Kept, Kind, released_formats},
};

/// The calls that change the folder, and how many of each to pass between two kills.
const TO_DISK: &[(&str, usize)] =
    &[("fsync", 1), ("fdatasync", 1), ("/^rename", 1), ("/^unlink", 1), ("pwrite64", 13)];
const TO_POSTGRES: &[(&str, usize)] = &[("sendto", 2)];

/// Has `story` kill a command at later and later calls, until the command gets to its end.
async fn at_each(calls: &[(&str, usize)], mut story: impl AsyncFnMut(KillPoint) -> bool) {
    let mut kills = 0;
    for (call, stride) in calls {
        for nth in (1..).step_by(*stride) {
            if !story(KillPoint { call: call.to_string(), nth }).await {
                break;
            }
            kills += 1;
        }
    }
    println!("{kills} kills");
    assert!(kills >= 5, "strace found only {kills} calls");
}

/// A stopped store with a delivery that waits, and the secret of its webhook.
async fn waiting_delivery(receiver: &Receiver) -> (Setup, Value) {
    let server = Setup::embedded().start().await;
    let (webhook, _) =
        server.add_webhook(&receiver.url, json!({"id": "shop", "status": "paused"})).await;
    server.publish(json!({})).await;
    (server.stop().await, webhook["secret"].clone())
}

async fn assert_whole(setup: &Setup, secret: &Value) {
    let server = setup.start().await;
    assert_eq!(server.get("webhooks/shop/secret").await.expect(200)["secret"], *secret);
    assert_eq!(each(&server.list("deliveries").await, "state"), json!(["pending"]));
    server.stop().await;
}

#[tokio::test]
async fn after_a_first_start_that_was_killed_the_next_one_gives_a_working_key() {
    at_each(TO_DISK, async |point| {
        let setup = Setup::embedded().unset("ADMIN_KEY");
        let was_killed = setup.kill_at(point, "serve").await;
        let server = setup.start().await;
        let key = fs::read_to_string(setup.path("surehook-data/admin.key")).unwrap();
        server.with_key(key.trim()).publish(json!({})).await;
        was_killed
    })
    .await;
}

#[tokio::test]
async fn a_first_start_on_postgresql_that_was_killed_leaves_no_half_of_a_schema() {
    let postgres = Postgres::start();
    at_each(TO_POSTGRES, async |point| {
        let setup = Setup::on(&postgres);
        let was_killed = setup.kill_at(point, "serve").await;
        let server = setup.start().await;
        server.publish(json!({})).await;
        server.kill().await;
        postgres.sql("DROP SCHEMA surehook CASCADE");
        was_killed
    })
    .await;
}

#[tokio::test]
async fn a_change_of_key_that_was_killed_leaves_a_store_that_opens_whole() {
    let (setup, secret) = waiting_delivery(&Receiver::ok().await).await;
    at_each(TO_DISK, async |point| {
        let was_killed = setup.kill_at(point, "rekey").await;
        assert_whole(&setup, &secret).await;
        was_killed
    })
    .await;
}

#[tokio::test]
async fn a_backup_or_restore_that_was_killed_is_whole_or_holds_no_store() {
    let (setup, secret) = waiting_delivery(&Receiver::ok().await).await;
    setup.run("backup whole").succeeds().await;
    let copy = setup.clone().set("DATA_DIR", "copy");
    for command in ["backup copy", "restore whole --data-dir copy"] {
        at_each(TO_DISK, async |point| {
            let _ = fs::remove_dir_all(setup.path("copy"));
            let was_killed = setup.kill_at(point, command).await;
            if !was_killed || setup.path("copy/surehook.db").exists() {
                assert_whole(&copy, &secret).await;
            }
            was_killed
        })
        .await;
    }
    assert_whole(&setup, &secret).await;
}

#[tokio::test]
async fn a_copy_that_was_killed_leaves_postgresql_empty_or_whole() {
    let (postgres, (setup, secret)) =
        (Postgres::start(), waiting_delivery(&Receiver::ok().await).await);
    let key = fs::read_to_string(setup.path("surehook-data/encryption.key")).unwrap();
    let (node, copy) =
        (Setup::on(&postgres).set("ENCRYPTION_KEY", key), format!("copy --to {}", postgres.url()));
    at_each(TO_POSTGRES, async |point| {
        let was_killed = setup.kill_at(point, &copy).await;
        let is_empty = postgres.sql("SELECT to_regnamespace('surehook') IS NULL") == "t";
        assert_whole(if is_empty && was_killed { &setup } else { &node }, &secret).await;
        postgres.sql("DROP SCHEMA IF EXISTS surehook CASCADE");
        was_killed
    })
    .await;
}

async fn kill_each_migration(kind: Kind, calls: &[(&str, usize)]) {
    for format in released_formats() {
        let kept = Kept::copy(kind.clone(), format).await;
        at_each(calls, async |point| {
            let was_killed = kept.setup.kill_at(point, "serve").await;
            let server = kept.setup.start().await;
            kept.assert_whole(&server).await;
            assert!(kept.setup.number("SELECT format FROM head") > 1, "it was not migrated");
            server.stop().await;
            kept.copy_again().await;
            was_killed
        })
        .await;
    }
}

#[tokio::test]
async fn a_migration_that_was_killed_leaves_an_embedded_store_that_opens_whole() {
    kill_each_migration(Kind::embedded(), TO_DISK).await;
}

#[tokio::test]
async fn a_migration_that_was_killed_leaves_a_store_on_postgresql_that_opens_whole() {
    kill_each_migration(Kind::postgres(), &[("sendto", 1)]).await;
}
