//! Retention, erasure and deleting a space.

use crate::{harness::*, ordering::about};

async fn until_rows(server: &Server, tables: &[&str], count: u64) {
    for table in tables {
        eventually(&format!("{count} in {table}"), async || {
            (server.setup.count_rows(table) == count).then_some(())
        })
        .await;
    }
}

#[tokio::test]
async fn what_has_ended_is_purged_and_what_is_open_keeps_its_payload() {
    let (server, receiver) =
        (Setup::new().set("RETENTION", "300ms").start().await, Receiver::ok().await);
    let (_, paused) =
        server.add_webhook(&receiver.url, json!({"events": ["held"], "status": "paused"})).await;
    let (_, live) = server.add_webhook(&receiver.url, json!({"events": ["payment.*"]})).await;
    let cursor = server.get("events/feed").await.expect(200)["next_cursor"].take();
    let held = server.publish(json!({"name": "held", "data": "kept"})).await;
    let keyed = server.publish(json!({"idempotency_key": "order-1"})).await;
    server.publish(json!({"name": "unmatched"})).await;
    server.publish_many(3000, |_| json!({})).await;
    server.post(&format!("{live}/test"), "").await.expect(200);

    until_rows(&server, &["events", "deliveries"], 1).await;
    until_rows(&server, &["attempts"], 0).await;
    server.get(&format!("events/{keyed}")).await.expect_problem(404, "unknown or purged");
    server
        .get(&format!("events/feed?cursor={}", text(&cursor)))
        .await
        .expect_problem(410, "purged");
    assert_eq!(server.publish(json!({"idempotency_key": "order-1"})).await, keyed);
    assert_eq!(server.get("webhook-logs/stats").await.expect(200)["total"], 3001);
    let fresh = server.get("events/feed").await.expect(200)["next_cursor"].take();
    server.get(&format!("events/feed?cursor={}", text(&fresh))).await.expect(200);

    server.patch(&paused, json!({"status": "active"})).await.expect(200);
    let last = receiver.received(3003).await.pop().unwrap();
    assert_eq!((last.id(), &last.json()["data"]), (&*held, &json!("kept")));
    until_rows(&server, &["events"], 0).await;
    until_rows(&server, &["slices", "blocks"], 0).await;
}

#[tokio::test]
async fn a_new_reader_of_the_feed_gets_the_events_that_have_outlived_later_ones() {
    let server = Setup::new().set("RETENTION", "1ms").start().await;
    server.add_webhook("https://shop.test/", json!({"events": ["held"], "status": "paused"})).await;
    for name in ["held", "purged", "held", "purged"] {
        server.publish(json!({"name": name})).await;
    }
    until_rows(&server, &["events"], 2).await;
    let first = server.get("events/feed?limit=1").await.expect(200);
    let rest = format!("events/feed?cursor={}", text(&first["next_cursor"]));
    let second = server.get(&rest).await.expect(200);
    assert_eq!(json!([first["items"][0], second["items"][0]]), json!(server.list("events").await));

    server.cancel(&server.list("deliveries").await[1]).await.expect(202);
    until_rows(&server, &["events"], 1).await;
    server.get(&rest).await.expect_problem(410, "purged");
}

#[tokio::test]
async fn an_event_that_is_queued_for_replay_stays() {
    let (server, receiver) = (Server::start().await, Receiver::ok().await);
    let (_, path) = server.add_webhook(&receiver.url, json!({})).await;
    server.publish_many(2, |_| json!({})).await;
    let delivery = server.list_of(2, "deliveries?state=success").await.remove(0);
    server.patch(&path, json!({"rate_limit": 0.001})).await.expect(200);
    server.replay(&delivery).await.expect(202);

    let server = server.stop().await.set("RETENTION", "1ms").start().await;
    until_rows(&server, &["events"], 1).await;
    server.patch(&path, json!({"rate_limit": null})).await.expect(200);
    assert_eq!(receiver.received(3).await[2].id(), delivery["event"]);
}

#[tokio::test]
async fn old_keys_summaries_and_audit_entries_go_too() {
    let server = Setup::new().set("RETENTION", "1ms").start().await;
    let receiver = Receiver::ok().await;
    server.add_webhook(&receiver.url, json!({})).await;
    server.publish(json!({"idempotency_key": "old"})).await;
    until_rows(&server, &["events"], 0).await;
    until_rows(&server, &["event_keys", "audit"], 1).await;
    server.setup.sql("UPDATE event_keys SET created_at = 0; UPDATE audit SET created_at = 0; UPDATE summaries SET hour = hour - 2200");
    until_rows(&server, &["event_keys", "audit", "summaries"], 0).await;
}

#[tokio::test]
async fn erasure_wipes_the_data_and_responses_and_nothing_can_send_it_again() {
    let (server, gate) = (Server::start().await, Gate::new());
    let held = gate.clone();
    let receiver = Receiver::new(move |request| {
        let echo = Answer::with(500, "", request.body.as_bytes());
        if request.path.ends_with("late") { echo.after(&held) } else { echo }
    })
    .await;
    for (id, status) in [("early", "active"), ("late", "active"), ("off", "disabled")] {
        server
            .add_webhook(
                &format!("{}/{id}", receiver.url),
                json!({"id": id, "status": status, "retry_schedule": ["1h"]}),
            )
            .await;
    }
    let event = server.publish(merged(about("pay-1"), json!({"data": {"card": "private"}}))).await;
    receiver.received(2).await;
    server.attempts(&event, 1).await;
    server.delete(&format!("events/{event}/data")).await.expect(204);
    gate.cancel();

    for attempt in server.attempts(&event, 2).await {
        let shown = server.get(&format!("webhook-logs/{}", text(&attempt["id"]))).await;
        assert!(!shown.text.contains("private"));
        assert_has(&shown.expect(200), json!({"status_code": 500, "response": null, "detail": ""}));
    }
    assert_has(
        &server.get(&format!("events/{event}")).await.expect(200),
        merged(about("pay-1"), json!({"data": null, "erased": true})),
    );
    let deliveries = server.list("deliveries").await;
    assert_eq!(each(&deliveries, "failure_reason"), json!(["cancelled", "cancelled"]));
    server.replay(&deliveries[0]).await.expect_problem(410, "erased");
    server.post(&format!("events/{event}/resend"), "").await.expect_problem(410, "erased");
    for path in ["replays?space=default", "webhooks/off/recover"] {
        assert_eq!(server.run_job(path, json!({})).await["count"], 0);
    }
}

#[tokio::test]
async fn deleting_a_space_takes_all_its_data_and_no_other() {
    let (server, receiver) = (Server::start().await, Receiver::answering(500).await);
    for space in ["doomed", "spared"] {
        server.add_space(space).await;
        server
            .add_webhook(
                &receiver.url,
                json!({"id": space, "space": space, "retry_schedule": ["1h"]}),
            )
            .await;
        server.publish_many(300, |number| json!({"space": space, "id": number.to_string()})).await;
    }
    server.post("webhooks/doomed/test", "").await.expect(200);
    server.list_of(600, "deliveries?state=scheduled").await;
    let key = server.add_key(json!({"role": "manage", "space": "doomed"})).await;
    server.delete("spaces/doomed").await.expect(204);

    key.get("webhooks").await.expect(401);
    server.get("webhooks/doomed").await.expect(404);
    server.add_space("doomed").await;
    for list in ["events", "deliveries", "webhook-logs"] {
        assert!(server.list(list).await.iter().all(|item| item["space"] == "spared"));
    }
    until_rows(&server, &["events", "event_keys", "deliveries", "attempts"], 300).await;
    until_rows(&server, &["(SELECT DISTINCT scope FROM summaries) AS scopes"], 3).await;
    server.delete("spaces/default").await.expect_problem(409, "built in");
    for space in ["doomed", "spared"] {
        server.delete(&format!("spaces/{space}")).await.expect(204);
    }
    server.post("events", json!({"name": "a", "data": 1})).await.expect_problem(422, "space");
}
