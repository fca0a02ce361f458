//! The audit trail.

use crate::harness::*;

#[tokio::test]
async fn every_change_secret_read_replay_and_erasure_names_who_did_it() {
    let (server, receiver) = (Server::start().await, Receiver::ok().await);
    server.add_space("shop").await;
    let support =
        server.add_key(json!({"role": "manage", "space": "shop", "name": "support"})).await;
    let (webhook, path) = support.add_webhook(&receiver.url, json!({})).await;
    support.get(&path).await.expect(200);
    support
        .patch(&path, json!({"timeout": "5s", "headers": {"X-Key": "header-secret"}}))
        .await
        .expect(200);
    support.patch(&path, json!({"timeout": "5h"})).await.expect(422);
    support.get(&path).await.expect(200);
    support.get(&format!("{path}/secret")).await.expect(200);
    support.post(&format!("{path}/secret/rotate"), "").await.expect(200);
    let event = server.publish(json!({"space": "shop"})).await;
    support.replay(&server.delivery(&event, "success").await).await.expect(202);
    support.post(&format!("events/{event}/resend"), "").await.expect(202);
    support.run_job(&format!("{path}/recover"), json!({})).await;
    support.delete(&format!("events/{event}/data")).await.expect(204);
    support.delete(&path).await.expect(204);
    support.get("audit").await.expect(403);
    server.delete("spaces/shop").await.expect(204);

    let entries = server.list("audit?space=shop").await;
    assert_eq!(
        each(&entries, "action"),
        json!([
            "space.created",
            "key.created",
            "webhook.created",
            "webhook.updated",
            "secret.read",
            "secret.read",
            "secret.rotated",
            "delivery.replayed",
            "event.resent",
            "webhook.recovered",
            "replay.started",
            "event.erased",
            "webhook.deleted",
            "space.deleted",
        ])
    );
    assert!(entries[2..13].iter().all(|entry| entry["actor"]["name"] == "support"));
    let updates = format!("audit?action=webhook.updated&target={}", text(&webhook["id"]));
    let updates = server.list_of(1, &updates).await;
    assert_eq!(updates[0]["changed"], json!(["headers", "timeout"]));
    assert!(!server.get("audit").await.text.contains("header-secret"));
}
