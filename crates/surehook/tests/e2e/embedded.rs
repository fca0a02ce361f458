//! What is particular to the embedded store: its folder and its disk.

use std::{fs, os::unix::fs::PermissionsExt};

use rustix::process::{Resource, Rlimit, prlimit};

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
    let limit_files_to = |current| {
        prlimit(Some(server.pid()), Resource::Fsize, Rlimit { current, maximum: None }).unwrap()
    };
    let publishers = Publishers::start(&[&server], &receiver).await;
    publishers.accept(100).await;

    limit_files_to(Some(4096));
    eventually("a refusal", async || (!publishers.refusals().is_empty()).then_some(())).await;
    let refused = server.post("events", json!({"space": "default", "name": "a", "data": 1})).await;
    refused.expect_problem(503, "try again");
    assert_eq!(refused.headers["retry-after"], "1");
    assert_eq!(server.get("/health").await.expect(503)["store"], false);
    server.get("/health/live").await.expect(200);

    limit_files_to(None);
    publishers.accept(100).await;
    server.get("/health").await.expect(200);
    assert_eq!(publishers.refusals(), [503].into());
    assert_eq!(publishers.finish(&server, &receiver).await, 0);
}
