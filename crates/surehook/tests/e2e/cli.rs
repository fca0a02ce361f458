//! The commands that manage a server through its API.

use crate::harness::*;

#[tokio::test]
async fn spaces_webhooks_and_keys_are_managed_from_the_command_line() {
    let (server, receiver) = (Server::start().await, Receiver::ok().await);
    server.cli("spaces create shop --set metadata.plan=gold --name", &["A shop"]).succeeds().await;
    assert_has(
        &server.cli("spaces get shop --json", &[]).json().await,
        json!({"name": "A shop", "metadata": {"plan": "gold"}}),
    );
    let key = server.cli("keys create --role manage --space shop --json", &[]).json().await;
    let shop = server.with_key(text(&key["key"]));

    let create = "webhooks create --uid orders --events payment.*,refund.created --set timeout=5s --set max_retries:=2 --json --header";
    let webhook = shop.cli(create, &["X-Key: a:b", &receiver.url]).json().await;
    assert_has(
        &webhook,
        json!({"uid": "orders", "space": "shop", "events": ["payment.*", "refund.created"], "timeout": "5s", "max_retries": 2}),
    );
    assert_eq!(
        shop.cli("webhooks secret orders --json", &[]).json().await["secret"],
        webhook["secret"]
    );
    assert_ne!(
        shop.cli("webhooks rotate orders --json", &[]).json().await["secret"],
        webhook["secret"]
    );
    shop.cli("webhooks test orders", &[]).succeeds().await;
    assert_eq!(receiver.requests()[0].header("X-Key"), Some("a:b"));

    shop.cli("webhooks pause orders", &[]).succeeds().await;
    shop.cli("webhooks update orders --name Orders", &[]).succeeds().await;
    let table = shop.cli("webhooks list", &[]).succeeds().await;
    let rows: Vec<Vec<_>> = table.lines().map(|line| line.split_whitespace().collect()).collect();
    assert_eq!(rows.len(), 2, "{table}");
    for (column, cell) in [
        ("ID", text(&webhook["id"])),
        ("SPACE", "shop"),
        ("STATUS", "paused"),
        ("HEALTH", "healthy"),
    ] {
        assert!(rows[0].contains(&column) && rows[1].contains(&cell), "{table}");
    }
    shop.cli("webhooks delete orders", &[]).succeeds().await;
    assert_eq!(shop.cli("webhooks list --json", &[]).json().await, json!([]));

    server.cli("keys revoke", &[text(&key["id"])]).succeeds().await;
    shop.cli("webhooks list", &[]).fails(1, "revoked").await;
    server.cli("spaces delete shop", &[]).fails(2, "--yes").await;
    server.cli("spaces delete shop --yes", &[]).succeeds().await;
    server.cli("spaces get shop", &[]).fails(1, "there is no space shop").await;
}

#[tokio::test]
async fn the_exit_code_tells_a_refusal_from_a_server_that_is_away() {
    let (server, receiver) = (Server::start().await, Receiver::answering(404).await);
    server.cli("health", &[]).succeeds().await;
    server.cli("webhooks create nonsense", &[]).fails(1, "url: must be a URL").await;
    server.add_webhook(&receiver.url, json!({"id": "lost"})).await;
    server.cli("webhooks test lost", &[]).fails(1, "Fix: Check the path").await;
    server.cli("publish a {oops", &[]).fails(1, "not valid JSON").await;
    server.cli("stats --url", &[&format!("{}/api/v1/", server.url)]).succeeds().await;
    server.cli("publish a --url", &[&receiver.url]).fails(1, "not as Surehook's API does").await;
    let unrelated = Receiver::ok().await;
    server.cli("webhooks update lost --url", &[&unrelated.url]).fails(1, "goes in --to").await;
    assert_eq!(unrelated.requests()[0].header("authorization"), None);
    let away = format!("http://{}", closed_port());
    server.cli("health --url", &[&away]).fails(3, "cannot reach").await;
    server
        .cli("publish a --retry-for 1ms --url", &[&away])
        .fails(3, "repeat it with --idempotency-key")
        .await;
}

#[tokio::test]
async fn a_space_over_its_share_is_treated_like_a_server_that_is_busy() {
    for status in [503, 429] {
        let busy = Receiver::new(move |request| {
            if request.method == "POST" && request.number > 0 {
                let accepted = br#"{"id": "late", "deliveries": 1}"#;
                return Answer::with(202, "Content-Type: application/json\r\n", accepted);
            }
            let problem = json!({"status": status, "title": "Busy", "detail": "try again"});
            let headers = "Content-Type: application/problem+json\r\nRetry-After: 1\r\n";
            Answer::with(status, headers, problem.to_string().as_bytes())
        })
        .await;
        let api = Api::new(format!("http://127.0.0.1:{}", busy.port), ADMIN_KEY);
        assert_eq!(api.cli("publish a --json", &[]).json().await["id"], "late");
        assert_eq!(busy.count(), 2);
        api.cli("webhooks list", &[]).fails(3, "try again").await;
    }
}

#[tokio::test]
async fn a_published_event_keeps_its_bytes_and_cannot_drive_the_terminal() {
    let (server, receiver) = (Server::start().await, Receiver::ok().await);
    server.add_webhook(&receiver.url, json!({"body": "data"})).await;
    let data = "{\"z\": 1e999, \"a\": 1.10,\r\n \"note\": \"\u{9b}2J\u{202e}\"}";
    let file = format!("@{}", server.setup.save("data.json", format!("\u{feff}{data}\r\n")));
    let publish = "publish payment.completed --id pay-1-done --object payment:pay-1 --json";
    assert_eq!(
        server.cli(publish, &[&file]).json().await,
        json!({"id": "pay-1-done", "deliveries": 1})
    );
    assert_eq!(receiver.received(1).await[0].body, data);

    let shown = server.cli("events get pay-1-done", &[]).succeeds().await;
    assert!(shown.contains("1e999") && !shown.contains(['\u{9b}', '\u{202e}', '\r']), "{shown}");
    assert!(
        server
            .cli("events list --object-id pay-1 --since 1h", &[])
            .succeeds()
            .await
            .contains("pay-1-done")
    );
}

#[tokio::test]
async fn lists_page_through_everything() {
    let server = Server::start().await;
    server.publish_many(2001, |_| json!({})).await;
    for (limit, count) in [("0", 2001), ("1500", 1500)] {
        let events = server.cli("events list --json --limit", &[limit]).json().await;
        let numbers = each(events.as_array().unwrap(), "data");
        assert_eq!(numbers, (0..2001).rev().take(count).collect::<Value>());
    }
}

#[tokio::test]
async fn tail_shows_each_attempt_once_and_in_order() {
    let (server, receiver) = (Server::start().await, Receiver::ok().await);
    server.add_webhook(&receiver.url, json!({})).await;
    server.delivery(&server.publish(json!({})).await, "success").await;
    let tail = server.cli("tail --json --since 1h", &[]);
    server.publish_many(1500, |_| json!({})).await;
    let logged = server.list_of(1501, "webhook-logs").await;
    tail.prints(text(&logged[1500]["id"])).await;
    let shown: Vec<Value> = tail.stdout().lines().map(|line| line.parse().unwrap()).collect();
    assert_eq!(shown, logged);
}

#[tokio::test]
async fn replay_and_recover_wait_and_report_what_came_of_it() {
    let (server, (receiver, status)) = (Server::start().await, Receiver::switchable(500).await);
    server.add_webhook(&receiver.url, json!({"id": "shop", "max_retries": 0})).await;
    server.publish_many(3, |_| json!({})).await;
    let failed = server.list_of(3, "deliveries?state=failed").await;
    server.cli("replay", &[text(&failed[0]["id"])]).fails(1, "failed with HTTP_5XX").await;
    status.set(200);
    server.cli("replay", &[text(&failed[0]["id"])]).succeeds().await;
    assert!(server.cli("recover shop --dry-run", &[]).succeeds().await.starts_with("2 deliveries"));
    let job = server.cli("replay --webhook shop --since 1h --json", &[]).json().await;
    assert_has(&job, json!({"state": "done", "reopened": 2}));
    server.list_of(3, "deliveries?state=success").await;
    assert!(server.cli("recover shop", &[]).succeeds().await.starts_with("There is nothing"));

    server.until("webhook-logs/stats", json!({"total": 7})).await;
    assert_has(
        &server.cli("stats --webhook shop --days 1 --json", &[]).json().await,
        json!({"success": 3, "failed": 4}),
    );
    assert!(server.cli("stats --since 1h", &[]).succeeds().await.contains("HTTP_5XX  4"));
}

#[tokio::test]
async fn a_malformed_flag_that_may_hold_a_secret_is_not_quoted() {
    let server = Server::start().await;
    for flag in ["--header Token=hunter2", "--set secret:hunter2", "--url http://u:hunter2@"] {
        let error = server.cli(&format!("webhooks update shop {flag}"), &[]).exits(2).await;
        assert!(error.contains("invalid value") && !error.contains("hunter2"), "{error}");
    }
}
