//! What is particular to the embedded store: its folder and its disk.

use std::{collections::HashSet, fs, os::unix::fs::PermissionsExt};

use futures_util::future::join_all;
use rustix::process::Resource;

use crate::harness::*;

#[tokio::test]
async fn a_first_start_needs_no_settings_and_keeps_its_files_private() {
    let server = Setup::embedded().unset("ADMIN_KEY").unset("ALLOW_NETWORKS").start().await;
    let folder = server.setup.path("surehook-data");
    let key = fs::read_to_string(folder.join("admin.key")).unwrap();
    assert!(server.log().contains("admin.key") && !server.log().contains(key.trim()));
    server.with_key(key.trim()).publish(json!({})).await;
    for path in fs::read_dir(&folder).unwrap().map(|entry| entry.unwrap().path()).chain([folder]) {
        assert_eq!(fs::metadata(&path).unwrap().permissions().mode() & 0o077, 0, "{path:?}");
    }
    assert!(server.setup.refusal().await.contains("another Surehook server"));

    let server = server.stop().await.start().await;
    assert_eq!(server.with_key(key.trim()).list("keys").await.len(), 1);
}

#[tokio::test]
async fn while_writes_fail_publishes_get_503_and_then_work_resumes_unaided() {
    let (server, receiver) =
        (Setup::embedded().after("trap '' XFSZ").start().await, Receiver::ok().await);
    let publishers = Publishers::start(&[&server], &receiver).await;
    publishers.accept(100).await;

    server.limit(Resource::Fsize, Some(4096));
    eventually("a refusal", async || (!publishers.refusals().is_empty()).then_some(())).await;
    let refused = server.post("events", json!({"space": "default", "name": "a", "data": 1})).await;
    refused.expect_problem(503, "try again");
    assert_eq!(refused.headers["retry-after"], "1");
    assert_eq!(server.get("/health").await.expect(503)["store"], false);
    server.get("/health/live").await.expect(200);

    server.limit(Resource::Fsize, None);
    publishers.accept(100).await;
    server.get("/health").await.expect(200);
    assert_eq!(publishers.refusals(), [503].into());
    assert_eq!(publishers.finish(&server, &receiver).await, 0);
}

#[tokio::test]
async fn below_the_disk_floor_publishes_are_refused_and_what_was_accepted_is_still_delivered() {
    let (server, receiver) = (Setup::embedded().start().await, Receiver::ok().await);
    let (_, path) = server.add_webhook(&receiver.url, json!({"status": "paused"})).await;
    let event = server.publish(json!({})).await;
    let server = server.stop().await.set("MIN_FREE_DISK_MB", u32::MAX).start().await;
    server.post("events", json!({"name": "a", "data": 1})).await.expect_problem(503, "free disk");
    server.get("/health").await.expect(503);
    server.patch(&path, json!({"status": "active"})).await.expect(200);
    server.delivery(&event, "success").await;
}

#[tokio::test]
async fn erased_data_is_gone_from_the_files() {
    let server = Setup::embedded().start().await;
    let event = server.publish(json!({"data": "private-".repeat(2000)})).await;
    assert!(server.setup.stored_text().contains("private-"));
    server.delete(&format!("events/{event}/data")).await.expect(204);
    assert!(!server.setup.stored_text().contains("private-"));
}

/// Gives the space `doomed` 2,000 payloads of 100 bytes to 6 KB, between events that must stay.
async fn server_with_doomed_payloads() -> Server {
    let server = Setup::embedded().start().await;
    server.add_space("doomed").await;
    // Its open deliveries keep its space's events from retention.
    server.add_webhook("https://shop.test/", json!({"space": "default", "status": "paused"})).await;
    let event = |number: usize| match number % 2 {
        0 => {
            let marker = format!("forget-me-{number:09},");
            json!({"space": "doomed", "data": marker.repeat(5 + number * 37 % 295)})
        }
        _ => json!({"space": "default", "data": "stays".repeat(number % 100)}),
    };
    server.publish_many(4000, event).await;
    assert!(server.setup.stored_text().contains("forget-me-"));
    server
}

#[tokio::test]
async fn a_deleted_spaces_payloads_are_gone_from_the_files() {
    let server = server_with_doomed_payloads().await;
    server.delete("spaces/doomed").await.expect(204);
    server.setup.until_the_files_lack("forget-me-").await;
    assert_eq!(server.list("events").await.len(), 2000);
}

#[tokio::test]
async fn payloads_that_retention_removed_are_gone_from_the_files() {
    let setup = server_with_doomed_payloads().await.stop().await;
    let server = setup.set("RETENTION", "1ms").start().await;
    server.list_until_empty("events?space=doomed").await;
    server.setup.until_the_files_lack("forget-me-").await;
    assert_eq!(server.list("events").await.len(), 2000);
}

#[tokio::test]
async fn a_first_start_with_only_database_url_set_stops_and_names_both_choices() {
    let plain = Setup::embedded();
    let url = format!("postgres://u:hunter2@{}/their-app", closed_port());
    let hosted = plain.clone().variable("DATABASE_URL", url);
    for _ in 0..2 {
        let refusal = hosted.refusal().await;
        assert!(
            refusal.contains("SUREHOOK_DATABASE_URL") && refusal.contains("embedded"),
            "{refusal}"
        );
        assert!(!refusal.contains("hunter2") && !refusal.contains("their-app"), "{refusal}");
        assert!(!plain.path("surehook-data/surehook.db").exists());
    }

    let server = plain.start().await;
    let event = server.publish(json!({})).await;
    server.stop().await;
    hosted.start().await.get(&format!("events/{event}")).await.expect(200);
}

#[tokio::test]
async fn the_write_ahead_log_stays_bounded_beside_constant_reads() {
    let server = Setup::embedded().start().await;
    let (log, mut longest) = (server.setup.path("surehook-data/surehook.db-wal"), 0);
    let writes = async {
        for _ in 0..400 {
            server
                .post("events", format!(r#"{{"name":"a","data":"{}"}}"#, "x".repeat(1_000_000)))
                .await
                .expect(202);
            longest = longest.max(fs::metadata(&log).unwrap().len());
        }
    };
    let read = async || {
        for _ in 0..100_000 {
            assert_eq!(server.get("events").await.status, 200);
        }
    };
    tokio::select! {
        () = writes => {}
        _ = async { tokio::join!(read(), read(), read()) } => panic!("the readers finished first"),
    }
    assert!(longest < 220_000_000, "{longest} bytes");
}

#[tokio::test]
async fn under_steady_load_with_a_short_retention_the_file_stops_growing() {
    let (server, receiver) =
        (Setup::embedded().set("RETENTION", "1ms").start().await, Receiver::ok().await);
    server.add_webhook(&receiver.url, json!({})).await;
    let mut pages = Vec::new();
    for _ in 0..4 {
        server.publish_many(1000, |_| json!({"data": "x".repeat(2000)})).await;
        server.list_until_empty("events?name=payment.completed").await;
        pages.push(server.setup.number("PRAGMA page_count"));
    }
    assert!(pages[3] < pages[0] * 3 / 2, "{pages:?}");
}

#[tokio::test]
async fn no_202_is_written_before_the_fsync_of_its_event() {
    let server = Setup::embedded().start().await;
    let calls = "--trace=pwrite64,fsync,fdatasync,write,writev,sendto,sendmsg";
    let trace = Trace::attach(&server, &[calls, "--decode-fds=path", "--string-limit=8192"]).await;
    for wave in 0..20 {
        join_all((0..10).map(|it| server.publish(json!({"id": format!("traced-{wave:02}{it}")}))))
            .await;
    }

    let (mut written, mut synced, mut answered) = (HashSet::new(), HashSet::new(), 0);
    let (calls, mut writer, mut is_syncing) = (trace.finish().await, "", false);
    for (thread, call) in calls.lines().filter_map(|line| line.split_once(' ')) {
        let ids = call.split("traced-").skip(1).filter_map(|rest| rest.get(..3));
        let is_on_log = call.contains("surehook.db-wal>");
        if is_on_log && call.contains("pwrite64(") {
            writer = thread;
            written.extend(ids);
        } else if call.contains("HTTP/1.1 202") {
            answered += ids.inspect(|id| assert!(synced.contains(id), "too early: {call}")).count();
        } else if thread == writer {
            // A call that overlaps another thread's takes two lines.
            is_syncing =
                is_syncing && call.contains("sync resumed>") || is_on_log && call.contains("sync(");
            if is_syncing && call.ends_with("= 0") {
                synced.extend(written.drain());
            }
        }
    }
    assert_eq!(answered, 200);
}

#[tokio::test]
async fn a_failed_fsync_of_the_database_stops_the_server_while_the_log_is_whole() {
    let (mut server, receiver) = (Setup::embedded().start().await, Receiver::ok().await);
    let publishers = Publishers::start(&[&server], &receiver).await;
    publishers.accept(100).await;
    let database =
        format!("--trace-path={}", server.setup.path("surehook-data/surehook.db").display());
    let _fault = Trace::attach(&server, &[&database, "--inject=fsync,fdatasync:error=EIO"]).await;
    let accepted = publishers.stop().await;
    // The last checkpoint may have come before the fault.
    let event = server
        .request(reqwest::Method::POST, "events")
        .body(r#"{"space":"default","name":"a","data":1}"#);
    let _ = Reply::try_to(event).await;
    server.logged("failed an fsync").await;
    assert!(!server.exit_status().await.success());
    let events = server.setup.start().await.list("events").await;
    assert!(accepted.iter().all(|id| events.iter().any(|event| event["id"] == *id)));
}
