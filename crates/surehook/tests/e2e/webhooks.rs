//! Creating, changing and deleting webhooks.

use crate::harness::*;

const URL: &str = "https://shop.test/hook";

#[tokio::test]
async fn profiles_give_defaults_that_each_field_can_override() {
    let server = Server::start().await;
    let (standard, path) = server.add_webhook(URL, json!({})).await;
    assert_has(
        &standard,
        json!({
            "space": "default", "events": ["*"], "status": "active", "profile": "standard",
            "success_codes": ["2xx"], "timeout": "15s", "max_retries": 8, "retry_window": "72h",
            "retry_schedule": ["5s", "1m", "5m", "15m", "1h", "6h", "12h", "24h"],
            "body": "envelope", "signature": "standard-hmac", "max_concurrency": 64, "rate_limit": null,
        "ordering": "none", "probe_when_down": true, "disable_after": "5d", "health": "healthy",
        }),
    );
    assert_has(
        &server.add_webhook(URL, json!({"profile": "monime"})).await.0,
        json!({
            "success_codes": ["2xx"], "timeout": "10s", "max_retries": 6, "retry_window": "24h",
            "retry_schedule": ["1m", "5m", "15m", "1h", "6h", "12h"], "signature": "monime-hmac",
        "probe_when_down": false, "disable_after": null,
        }),
    );

    let patch = async |fields| server.patch(&path, fields).await.expect(200);
    assert_has(
        &patch(json!({"max_retries": 20, "timeout": "90ms"})).await,
        json!({"max_retries": 20}),
    );
    assert_has(
        &patch(json!({"retry_schedule": ["1h30m"]})).await,
        json!({"max_retries": 1, "timeout": "90ms"}),
    );
    assert_has(
        &patch(json!({"profile": "monapay", "retry_schedule": null})).await,
        json!({
            "success_codes": [200, 201, 202], "timeout": "90ms", "max_retries": 7, "body": "data",
        }),
    );
    assert_eq!(
        server.get(&format!("{path}/secret")).await.expect(200)["secret"],
        standard["secret"]
    );
}

#[tokio::test]
async fn an_import_with_its_own_ids_can_be_run_again() {
    let server = Server::start().await;
    let webhook = json!({"id": "legacy-7", "url": URL});
    server.post("webhooks", &webhook).await.expect(201);
    server.post("webhooks", &webhook).await.expect_problem(409, "legacy-7");
    server.publish(json!({})).await;
    server.delete("webhooks/legacy-7").await.expect(204);
    server.get("webhooks/legacy-7").await.expect_problem(404, "legacy-7");
    server.post("webhooks", &webhook).await.expect(201);
    server.publish(json!({})).await;
    assert_eq!(server.list("deliveries?webhook=legacy-7").await.len(), 2);
}

#[tokio::test]
async fn custom_headers_keep_their_case_and_replace_the_defaults() {
    let (server, receiver) = (Server::start().await, Receiver::ok().await);
    let headers = json!({"X-API-Key": "key-123456789", "user-agent": "Acme"});
    let attempt = server.attempt_at(&receiver.url, json!({"headers": headers})).await;
    let request = receiver.requests().remove(0);
    assert_eq!(request.header("X-API-Key"), Some("key-123456789"));
    assert_eq!((request.header("user-agent"), request.header("User-Agent")), (Some("Acme"), None));
    assert_has(
        &attempt["request_headers"],
        json!({"X-API-Key": "***", "webhook-id": request.id()}),
    );
}

#[tokio::test]
async fn framing_and_signature_headers_are_refused_in_any_case() {
    let server = Server::start().await;
    for name in ["Host", "content-LENGTH", "Transfer-Encoding", "Webhook-Signature", "WEBHOOK-ID"] {
        server
            .post("webhooks", json!({"url": URL, "headers": {name: "x"}}))
            .await
            .expect_problem(422, name);
    }
    let twice = json!({"url": URL, "headers": {"X-Key": "a", "x-key": "b"}});
    server.post("webhooks", twice).await.expect_problem(422, "twice");
    let (_, path) = server.add_webhook(URL, json!({"headers": {"x-mona-signature": "x"}})).await;
    server
        .patch(&path, json!({"profile": "monapay"}))
        .await
        .expect_problem(422, "x-mona-signature");
}

#[tokio::test]
async fn masked_values_sent_back_from_a_list_keep_their_secrets() {
    let server = Server::start().await;
    let (url, headers) = ("https://u:hunter2@shop.test/?token=abc", json!({"X-Key": "s3cret"}));
    let (_, path) = server.add_webhook(url, json!({"headers": headers})).await;
    let listed = server.list("webhooks").await.remove(0);
    assert_has(
        &listed,
        json!({"url": "https://u:***@shop.test/?token=***", "headers": {"X-Key": "***"}}),
    );

    let patched =
        server.patch(&path, json!({"url": listed["url"], "headers": listed["headers"]})).await;
    assert_has(&patched.expect(200), json!({"url": url, "headers": headers}));
    let moved =
        server.patch(&path, json!({"url": "https://u:***@shop.test/new?v=2&token=***"})).await;
    assert_eq!(moved.expect(200)["url"], "https://u:hunter2@shop.test/new?v=2&token=abc");
    for url in
        ["https://other.test/?token=***", "https://***@other.test/", "https://shop.test/?key=***"]
    {
        server.patch(&path, json!({"url": url})).await.expect_problem(422, "mask");
    }
}

#[tokio::test]
async fn a_paused_webhook_collects_deliveries_and_sends_them_when_resumed() {
    let (server, receiver, witness) =
        (Server::start().await, Receiver::ok().await, Receiver::ok().await);
    let (_, path) = server.add_webhook(&receiver.url, json!({"status": "paused"})).await;
    server.add_webhook(&witness.url, json!({})).await;
    server.publish_many(200, |_| json!({})).await;
    server.list_of(200, "deliveries?state=success").await;
    assert_eq!(receiver.count(), 0);

    server.patch(&path, json!({"status": "active"})).await.expect(200);
    server.list_of(400, "deliveries?state=success").await;
    assert_eq!(receiver.count(), 200);
}

#[tokio::test]
async fn disabling_ends_every_open_delivery_and_refuses_replays() {
    let server = Server::start().await;
    let (_, path) = server.add_webhook(URL, json!({"status": "paused"})).await;
    server.publish_many(2500, |_| json!({})).await;
    server.patch(&path, json!({"status": "disabled"})).await.expect(200);
    let deliveries = server.list_of(2500, "deliveries?state=failed").await;
    assert!(deliveries.iter().all(|it| it["failure_reason"] == "webhook_disabled"));
    server.replay(&deliveries[0]).await.expect_problem(409, "disabled");
}

#[tokio::test]
async fn enabling_right_after_disabling_sends_nothing_that_was_open() {
    let (server, receiver) = (Server::start().await, Receiver::ok().await);
    let (_, path) = server.add_webhook(&receiver.url, json!({"status": "paused"})).await;
    server.publish_many(5000, |_| json!({})).await;
    for status in ["disabled", "active"] {
        server.patch(&path, json!({"status": status})).await.expect(200);
    }
    let fresh = server.publish(json!({})).await;
    server.delivery(&fresh, "success").await;
    server.list_until_empty("deliveries?state=pending").await;
    assert_eq!(receiver.count(), 1);
    let ended = server.list_of(5000, "deliveries?state=failed").await;
    assert!(ended.iter().all(|it| it["failure_reason"] == "webhook_disabled"));
}

#[tokio::test]
async fn a_patch_that_changes_nothing_leaves_no_trace() {
    let server = Server::start().await;
    let fields = json!({"name": "Shop", "timeout": "5s", "headers": {"X-Key": "s3cret"}});
    let (webhook, path) = server.add_webhook(URL, fields.clone()).await;
    until_past(&webhook["updated_at"]).await;
    for same in [json!({}), fields, json!({"url": URL, "headers": {"X-Key": "***"}})] {
        let patched = server.patch(&path, &same).await.expect(200);
        assert_eq!(patched["updated_at"], webhook["updated_at"], "{same}");
    }
    server.list_of(0, "audit?action=webhook.updated").await;
}

#[tokio::test]
async fn deleting_starts_nothing_new_and_keeps_the_log() {
    let (server, gate) = (Server::start().await, Gate::new());
    let held = gate.clone();
    let receiver = Receiver::new(move |request| match request.number {
        0 => Answer::status(500),
        _ => Answer::status(500).after(&held),
    })
    .await;
    let fields =
        json!({"id": "doomed", "retry_schedule": ["1h"], "max_concurrency": 1, "timeout": "60s"});
    let (_, path) = server.add_webhook(&receiver.url, fields).await;
    server.delivery(&server.publish(json!({})).await, "scheduled").await;
    server.publish_many(2, |_| json!({})).await;
    receiver.received(2).await;

    server.delete(&path).await.expect(204);
    gate.cancel();
    server.list_of(2, "webhook-logs?webhook=doomed").await;
    let deliveries = server.list("deliveries?webhook=doomed").await;
    assert_eq!(each(&deliveries, "failure_reason"), json!(vec!["webhook_deleted"; 3]));
    server.replay(&deliveries[0]).await.expect_problem(409, "deleted");
    server.stop().await;
    assert_eq!(receiver.count(), 2);
}

#[tokio::test]
async fn memory_levels_off_as_webhooks_come_and_go() {
    let (server, mut peaks) = (Server::start().await, Vec::new());
    let fields = json!({"headers": (0..30).map(|it| (format!("X-{it}"), json!("v".repeat(4000)))).collect::<Value>()});
    for _ in 0..2 {
        for _ in 0..300 {
            let (_, path) = server.add_webhook("https://shop.test/", fields.clone()).await;
            server.delete(&path).await.expect(204);
        }
        peaks.push(server.peak_megabytes());
    }
    // Keeping them would take 36 MB a round.
    assert!(peaks[1] < peaks[0] + 18, "{peaks:?}");
}

#[tokio::test]
async fn a_patch_that_changes_nothing_keeps_an_overlap_and_its_reading_of_secrets_is_audited() {
    let server = Server::start().await;
    let (_, path) = server.add_webhook("https://shop.test/?token=abc", json!({})).await;
    let rotated = server.post(&format!("{path}/secret/rotate"), "").await.expect(200);
    let patched = server.patch(&path, json!({"secret": rotated["secret"]})).await.expect(200);
    assert_eq!(patched["url"], "https://shop.test/?token=abc");
    let actions = each(&server.list("audit").await, "action");
    assert_eq!(actions, json!(["webhook.created", "secret.rotated", "secret.read"]));
    assert_eq!(server.get(&format!("{path}/secret")).await.expect(200), rotated);
}
