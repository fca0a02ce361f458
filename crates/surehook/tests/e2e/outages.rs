//! Health, outages that heal themselves, limits, and why a delivery waits.

use std::collections::HashSet;

use crate::harness::*;

#[tokio::test]
async fn an_outage_is_waited_out_with_probes_and_drains_at_no_cost_in_retries() {
    let (server, (receiver, switch)) = (Server::start().await, Receiver::switchable(503).await);
    let (_, path) = server.add_webhook(&receiver.url, json!({"retry_schedule": ["12h"]})).await;
    server.publish_many(300, |_| json!({})).await;
    server.until(&path, json!({"health": "down"})).await;

    let server = server.stop().await.start().await;
    let before = server.list("webhook-logs").await.len();
    assert!(before < 30, "{before} attempts before it was found down");
    let probes = server.list_of(before + 2, "webhook-logs").await.split_off(before);
    assert_eq!(each(&probes, "trigger"), json!(["probe", "probe"]));
    assert!(probes[0]["delivery"] != probes[1]["delivery"]);
    assert!(seconds_between(&probes[0]["sent_at"], &probes[1]["sent_at"]) >= 2.0);
    let waiting = server.list("deliveries").await;
    assert!(waiting.iter().filter(|it| it["waiting_for"] == "receiver_down").count() >= 299);

    switch.set(200);
    let deliveries = server.list_of(300, "deliveries?state=success").await;
    assert!(deliveries.iter().all(|it| it["retries_used"] == 0));
    assert_eq!(server.list("webhook-logs?status=success").await.len(), 300);
    assert_eq!(server.get(&path).await.expect(200)["health"], "healthy");
}

async fn good_events_arrive_behind(bad_events: usize) {
    let server = Server::start().await;
    let receiver = Receiver::new(|request| {
        Answer::status(if request.json()["data"] == "bad" { 502 } else { 200 })
    })
    .await;
    let (_, path) = server.add_webhook(&receiver.url, json!({})).await;
    server.publish_many(bad_events, |_| json!({"data": "bad"})).await;
    server.until(&path, json!({"health": "down"})).await;

    server.publish_many(3, |_| json!({"data": "good"})).await;
    server.list_of(3, "deliveries?state=success").await;
    server.delivery(&server.publish(json!({"data": "good"})).await, "success").await;
}

#[tokio::test]
async fn good_events_arrive_though_twenty_bad_ones_made_the_receiver_look_down() {
    good_events_arrive_behind(20).await;
}

#[tokio::test]
async fn good_events_arrive_though_two_thousand_bad_ones_wait() {
    good_events_arrive_behind(2000).await;
}

#[tokio::test]
async fn probes_alternate_between_the_longest_waiting_delivery_and_the_newest_untried_one() {
    let (server, receiver) = (Server::start().await, Receiver::answering(503).await);
    server.add_webhook(&receiver.url, json!({"retry_schedule": ["12h"]})).await;
    server.publish_many(200, |number| json!({"id": number.to_string()})).await;
    let probed = eventually("three probes", async || {
        let attempts = server.list("webhook-logs").await;
        let probes = attempts.iter().filter(|it| it["trigger"] == "probe");
        let numbers: Vec<usize> = probes.map(|it| text(&it["event"]).parse().unwrap()).collect();
        numbers.first_chunk::<3>().copied()
    })
    .await;
    // A few of the newest were tried before it was found down.
    assert!(matches!(probed, [180..200, ..50, 180..200]) && probed[0] > probed[2], "{probed:?}");
}

#[tokio::test]
async fn a_replay_passes_an_outage_and_any_answer_to_it_ends_the_outage() {
    let server = Server::start().await;
    let quiet = Receiver::new(|request| match request.body.contains("replay me") {
        true => Answer::status(500),
        false => Answer::with(429, "Retry-After: 3600\r\n", b""),
    })
    .await;
    let (_, path) = server.add_webhook(&quiet.url, json!({"max_concurrency": 1})).await;
    server.publish_many(25, |_| json!({})).await;
    server.until(&path, json!({"health": "down"})).await;

    let event = server.publish(json!({"data": "replay me"})).await;
    let delivery = server.delivery(&event, "pending").await;
    assert_eq!(delivery["waiting_for"], "receiver_down");
    server.replay(&delivery).await.expect(202);
    eventually("the backlog to move", async || (quiet.count() > 25).then_some(())).await;
    assert!(server.list("webhook-logs").await.iter().all(|it| it["trigger"] != "probe"));
}

#[tokio::test]
async fn errors_one_bad_event_and_profiles_without_probing_are_never_an_outage() {
    let server = Server::start().await;
    for (status, events, fields) in [
        (500, 30, json!({"max_retries": 0})),
        (503, 2, json!({"retry_schedule": ["1ms"], "max_retries": 14})),
        (503, 30, json!({"profile": "monime", "max_retries": 0})),
    ] {
        let receiver = Receiver::answering(status).await;
        let (webhook, path) = server.add_webhook(&receiver.url, fields).await;
        server.publish_many(events, |_| json!({"webhooks": [webhook["id"]]})).await;
        server
            .list_of(events, &format!("deliveries?state=failed&webhook={}", text(&webhook["id"])))
            .await;
        assert_eq!(
            (receiver.count(), &server.get(&path).await.expect(200)["health"]),
            (30, &json!("failing"))
        );
    }
}

#[tokio::test]
async fn three_failures_in_a_row_make_a_webhook_failing_until_a_success() {
    let (server, (receiver, switch)) = (Server::start().await, Receiver::switchable(500).await);
    let (_, path) = server.add_webhook(&receiver.url, json!({"max_retries": 0})).await;
    let mut healths = Vec::new();
    for status in [500, 500, 200, 500, 500, 500, 200] {
        switch.set(status);
        server.attempts(&server.publish(json!({})).await, 1).await;
        healths.push(server.get(&path).await.expect(200));
    }
    assert_eq!(each(&healths[4..], "health"), json!(["healthy", "failing", "healthy"]));
    assert_eq!(healths.iter().map(|it| text(&it["health_since"])).collect::<HashSet<_>>().len(), 3);
}

#[tokio::test]
async fn a_webhook_that_fails_for_too_long_is_disabled_and_starts_afresh_when_reactivated() {
    let (server, receiver) = (Server::start().await, Receiver::answering(500).await);
    let fields = json!({"disable_after": "1s", "retry_schedule": ["200ms"], "max_retries": 50});
    let (_, path) = server.add_webhook(&receiver.url, fields).await;
    let delivery = server.delivery(&server.publish(json!({})).await, "failed").await;
    assert_eq!(delivery["failure_reason"], "webhook_disabled");
    assert!(seconds_between(&delivery["created_at"], &delivery["ended_at"]) >= 1.0);

    server.until(&path, json!({"status": "disabled"})).await;
    server.patch(&path, json!({"status": "active", "max_retries": 0})).await.expect(200);
    server.delivery(&server.publish(json!({})).await, "failed").await;
    assert_has(
        &server.get(&path).await.expect(200),
        json!({"status": "active", "health": "healthy"}),
    );
}

#[tokio::test]
async fn a_rate_limit_spaces_out_attempts_and_replays() {
    let (server, receiver) = (Server::start().await, Receiver::ok().await);
    server.add_webhook(&receiver.url, json!({"rate_limit": 20})).await;
    let delivery = server.delivery(&server.publish(json!({})).await, "success").await;
    server.publish_many(20, |_| json!({})).await;
    for _ in 0..10 {
        server.replay(&delivery).await.expect(202);
    }
    let attempts = server.list_of(31, "webhook-logs").await;
    assert!(seconds_between(&delivery["created_at"], &attempts[30]["sent_at"]) >= 1.49);
}

#[tokio::test]
async fn every_open_delivery_says_why_it_waits() {
    let (server, hung) = (Server::start().await, Receiver::new(|_| Answer::Never).await);
    let failing = Receiver::answering(500).await;
    for (receiver, fields, expected) in [
        (&hung, json!({"max_concurrency": 1}), json!([null, "concurrency"])),
        (&hung, json!({"ordering": "object"}), json!([null, "earlier_event"])),
        (&hung, json!({"rate_limit": 0.001}), json!(["rate_limit", "rate_limit"])),
        (&hung, json!({"status": "paused"}), json!(["paused", "paused"])),
        (&failing, json!({"retry_schedule": ["1h"]}), json!(["retry_delay", "retry_delay"])),
    ] {
        let (webhook, _) =
            server.add_webhook(&receiver.url, merged(json!({"timeout": "60s"}), fields)).await;
        server
            .publish_many(
                2,
                |_| json!({"webhooks": [webhook["id"]], "object": {"id": "a", "type": "t"}}),
            )
            .await;
        let path = format!("deliveries?webhook={}", text(&webhook["id"]));
        let fits =
            async || (each(&server.list(&path).await, "waiting_for") == expected).then_some(());
        eventually(&expected.to_string(), fits).await;
    }
}

#[tokio::test]
async fn a_cancelled_delivery_is_not_sent_and_a_success_cannot_be_cancelled() {
    let (server, gate) = (Server::start().await, Gate::new());
    let held = gate.clone();
    let receiver = Receiver::new(move |_| Answer::status(200).after(&held)).await;
    server.add_webhook(&receiver.url, json!({"max_concurrency": 1, "timeout": "60s"})).await;
    server.publish_many(3, |_| json!({})).await;
    receiver.received(1).await;
    let deliveries = server.list("deliveries").await;
    assert_has(
        &server.cancel(&deliveries[1]).await.expect(202),
        json!({"state": "failed", "failure_reason": "cancelled"}),
    );

    gate.cancel();
    server.list_of(2, "deliveries?state=success").await;
    assert_eq!(receiver.count(), 2);
    server.cancel(&deliveries[0]).await.expect_problem(409, "succeeded");
}
