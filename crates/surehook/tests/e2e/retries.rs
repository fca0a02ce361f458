//! The schedule, the window and replays.

use std::time::Duration;

use crate::harness::*;

#[tokio::test]
async fn a_failing_receiver_gets_exactly_the_scheduled_attempts() {
    let (server, receiver) = (Server::start().await, Receiver::answering(500).await);
    server
        .add_webhook(
            &receiver.url,
            json!({"retry_schedule": ["1s", "2s", "4s"], "rate_limit": 0.7}),
        )
        .await;
    let event = server.publish(json!({})).await;

    let delivery = server.delivery(&event, "failed").await;
    assert_has(
        &delivery,
        json!({"failure_reason": "retries_exhausted", "attempt_count": 4, "retries_used": 3}),
    );
    let attempts = server.attempts(&event, 4).await;
    assert_eq!(each(&attempts, "trigger"), json!(["first", "retry", "retry", "retry"]));
    for (pair, delay) in attempts.windows(2).zip([1.0, 2.0, 4.0]) {
        assert!(seconds_between(&pair[0]["sent_at"], &pair[1]["sent_at"]) >= delay);
    }
    let requests = receiver.requests();
    assert_eq!(requests.len(), 4);
    assert!(requests.iter().all(|it| it.body == requests[0].body && it.id() == event));
    assert_ne!(requests[0].header("webhook-signature"), requests[3].header("webhook-signature"));
}

#[tokio::test]
async fn max_retries_repeats_the_last_delay_up_to_fifty_times() {
    let (server, receiver) = (Server::start().await, Receiver::answering(500).await);
    server.add_webhook(&receiver.url, json!({"retry_schedule": ["1ms"], "max_retries": 50})).await;
    let event = server.publish(json!({})).await;
    assert_has(
        &server.delivery(&event, "failed").await,
        json!({"attempt_count": 51, "retries_used": 50}),
    );
    assert_eq!(receiver.count(), 51);
}

#[tokio::test]
async fn retries_are_spread_over_a_tenth_of_their_delay() {
    let (server, receiver) = (Server::start().await, Receiver::answering(500).await);
    server.add_webhook(&receiver.url, json!({"retry_schedule": ["1000s"]})).await;
    server.publish_many(100, |_| json!({})).await;
    let deliveries = server.list_of(100, "deliveries?state=scheduled").await;
    let last_sent = server.list("webhook-logs").await.pop().unwrap()["sent_at"].take();
    let waits =
        || deliveries.iter().map(|it| seconds_between(&it["created_at"], &it["next_attempt_at"]));
    let slack = seconds_between(&deliveries[0]["created_at"], &last_sent) + 15.0;
    assert!(waits().all(|wait| (1000.0..1100.0 + slack).contains(&wait)));
    assert!(waits().any(|wait| wait > 1060.0) && waits().any(|wait| wait < 1040.0));
}

#[tokio::test]
async fn retry_after_lengthens_the_wait_by_an_hour_at_most() {
    let server = Server::start().await;
    let in_ten_minutes =
        (jiff::Timestamp::now() + Duration::from_secs(600)).strftime("%a, %d %b %Y %T GMT");
    for (status, value, wait) in [
        (429, "120".to_owned(), 120.0..121.0),
        (503, in_ten_minutes.to_string(), 500.0..601.0),
        (503, "9".repeat(20), 3600.0..3601.0),
        (503, "Sat, 01 Jan 2101 00:00:00 GMT".to_owned(), 3600.0..3601.0),
        (503, "-1".to_owned(), 60.0..67.0),
        (429, "1".to_owned(), 60.0..67.0),
        (500, "120".to_owned(), 60.0..67.0),
    ] {
        let header = format!("Retry-After: {value}\r\n");
        let receiver = Receiver::new(move |_| Answer::with(status, &header, b"")).await;
        let attempt = server
            .attempt_at(&receiver.url, json!({"retry_schedule": ["1m"], "max_retries": 1}))
            .await;
        let delivery = server.delivery(text(&attempt["event"]), "scheduled").await;
        let waited = seconds_between(&attempt["sent_at"], &delivery["next_attempt_at"]);
        assert!(
            wait.contains(&(waited - attempt["duration_ms"].as_f64().unwrap() / 1000.0)),
            "{value}: {waited}"
        );
    }
}

#[tokio::test]
async fn the_window_ends_a_delivery_even_while_it_is_paused() {
    let (server, receiver) = (Server::start().await, Receiver::ok().await);
    server.add_webhook(&receiver.url, json!({"status": "paused", "retry_window": "300ms"})).await;
    let event = server.publish(json!({})).await;
    let delivery = server.delivery(&event, "failed").await;
    assert_has(&delivery, json!({"failure_reason": "window_expired", "attempt_count": 0}));
    assert!(seconds_between(&delivery["retry_window_ends_at"], &delivery["ended_at"]) >= 0.0);

    server.replay(&delivery).await.expect(202);
    assert_eq!(server.delivery(&event, "success").await["failure_reason"], Value::Null);
}

#[tokio::test]
async fn a_retry_that_would_fall_after_the_window_is_not_promised() {
    let (server, receiver) = (Server::start().await, Receiver::answering(500).await);
    server
        .add_webhook(&receiver.url, json!({"retry_schedule": ["2h"], "retry_window": "1h"}))
        .await;
    let delivery = server.delivery(&server.publish(json!({})).await, "failed").await;
    assert_has(&delivery, json!({"failure_reason": "window_expired", "next_attempt_at": null}));
}

#[tokio::test]
async fn a_failed_replay_changes_nothing_and_one_to_a_corrected_url_succeeds() {
    let (server, wrong, right) =
        (Server::start().await, Receiver::answering(404).await, Receiver::ok().await);
    let (_, path) = server.add_webhook(&wrong.url, json!({"retry_schedule": ["1h"]})).await;
    let event = server.publish(json!({})).await;
    let before = server.delivery(&event, "scheduled").await;

    server.replay(&before).await.expect(202);
    server.attempts(&event, 2).await;
    assert_eq!(
        server.delivery(&event, "scheduled").await,
        merged(before.clone(), json!({"attempt_count": 2}))
    );

    server.patch(&path, json!({"url": right.url, "body": "data"})).await.expect(200);
    server.replay(&before).await.expect(202);
    assert_has(
        &server.delivery(&event, "success").await,
        json!({"attempt_count": 3, "retries_used": 0}),
    );
    assert_eq!(
        each(&server.attempts(&event, 3).await, "trigger"),
        json!(["first", "replay", "replay"])
    );
    assert_eq!(right.requests()[0].body, wrong.requests()[0].body);
}

#[tokio::test]
async fn two_replays_beside_a_retry_all_go_out_and_its_late_failure_undoes_nothing() {
    let (server, gate) = (Server::start().await, Gate::new());
    let held = gate.clone();
    let receiver = Receiver::new(move |request| match request.number {
        0 => Answer::status(500),
        1 => Answer::status(500).after(&held),
        _ => Answer::status(200),
    })
    .await;
    server
        .add_webhook(&receiver.url, json!({"retry_schedule": ["1ms", "1ms"], "timeout": "60s"}))
        .await;
    let event = server.publish(json!({})).await;
    receiver.received(2).await;

    let delivery = server.delivery(&event, "scheduled").await;
    let replies = tokio::join!(server.replay(&delivery), server.replay(&delivery));
    assert_eq!((replies.0.status, replies.1.status), (202, 202));
    server.attempts(&event, 3).await;
    gate.cancel();
    let attempts = server.attempts(&event, 4).await;
    assert_eq!(each(&attempts, "number"), json!([1, 2, 3, 4]));
    assert_eq!(each(&attempts, "trigger"), json!(["first", "replay", "replay", "retry"]));
    assert_has(
        &server.delivery(&event, "success").await,
        json!({"error_label": "OK", "next_attempt_at": null}),
    );
}
