//! `ordering: object`.

use std::{collections::BTreeMap, ops::Range};

use crate::harness::*;

pub fn about(object: impl ToString) -> Value {
    json!({"object": {"id": object.to_string(), "type": "payment"}})
}

/// Each object's numbers never go down, so no event was tried before an earlier one had ended.
pub fn assert_in_order(receiver: &Receiver) {
    let mut last = BTreeMap::new();
    for envelope in receiver.requests().iter().map(Received::json) {
        let number = envelope["data"].as_u64().unwrap();
        assert!(last.insert(envelope["object"].to_string(), number) <= Some(number), "{envelope}");
    }
}

#[tokio::test]
async fn an_objects_events_arrive_in_order_through_failures_and_a_restart() {
    let server = Server::start().await;
    let receiver =
        Receiver::new(|request| Answer::status(if request.number % 5 == 0 { 500 } else { 200 }))
            .await;
    server
        .add_webhook(
            &receiver.url,
            json!({"ordering": "object", "retry_schedule": ["5ms"], "max_retries": 50}),
        )
        .await;
    server.publish_many(600, |number| about(number % 7)).await;
    receiver.received(100).await;
    let server = server.stop().await.start().await;
    server.list_of(600, "deliveries?state=success").await;
    assert_in_order(&receiver);
}

#[tokio::test]
async fn a_long_line_behind_one_object_holds_up_nothing_else() {
    let server = Server::start().await;
    let receiver = Receiver::new(|request| {
        Answer::status(if request.body.contains("stuck") { 500 } else { 200 })
    })
    .await;
    server
        .add_webhook(&receiver.url, json!({"ordering": "object", "retry_schedule": ["1h"]}))
        .await;
    server.publish_many(50_000, |_| about("stuck")).await;
    for fields in [about("other"), about("other"), json!({})] {
        server.delivery(&server.publish(fields).await, "success").await;
    }
    assert_eq!(receiver.count(), 4);
}

#[tokio::test]
async fn however_a_delivery_ends_the_next_follows_and_a_replay_passes_the_line() {
    let (server, (receiver, switch)) = (Server::start().await, Receiver::switchable(500).await);
    let fields = json!({"ordering": "object", "retry_schedule": ["1h"]});
    let (_, path) = server.add_webhook(&receiver.url, fields).await;
    let mut events = Vec::new();
    for window in ["72h", "72h", "1s", "72h", "72h"] {
        server.patch(&path, json!({"retry_window": window})).await.expect(200);
        events.push(server.publish(about("pay-1")).await);
    }
    assert_eq!(server.delivery(&events[2], "failed").await["attempt_count"], 0);
    let last = server.delivery(&events[4], "pending").await;
    assert_has(&last, json!({"waiting_for": "earlier_event", "next_attempt_at": null}));

    server.cancel(&server.delivery(&events[0], "scheduled").await).await.expect(202);
    let second = server.delivery(&events[1], "scheduled").await;
    switch.set(200);
    server.replay(&last).await.expect(202);
    server.delivery(&events[4], "success").await;
    server.replay(&second).await.expect(202);
    server.delivery(&events[3], "success").await;
    let arrived: Vec<_> = receiver
        .requests()
        .iter()
        .map(|it| events.iter().position(|id| id == it.id()).unwrap())
        .collect();
    assert_eq!(arrived, [0, 1, 4, 1, 3]);
}

#[tokio::test]
async fn a_cancelled_delivery_holds_its_line_until_its_request_ends() {
    let (server, gate) = (Server::start().await, Gate::new());
    let held = gate.clone();
    let receiver = Receiver::new(move |request| match request.number {
        0 => Answer::status(500).after(&held),
        _ => Answer::status(200),
    })
    .await;
    server.add_webhook(&receiver.url, json!({"ordering": "object", "timeout": "60s"})).await;
    let (first, second) =
        (server.publish(about("pay-1")).await, server.publish(about("pay-1")).await);
    receiver.received(1).await;
    server.cancel(&server.delivery(&first, "pending").await).await.expect(202);

    server.delivery(&server.publish(about("pay-2")).await, "success").await;
    assert!(receiver.requests().iter().all(|it| it.id() != second), "it was sent beside the first");
    gate.cancel();
    server.delivery(&second, "success").await;
    assert_eq!(receiver.count(), 3);
}

const OBJECTS: usize = 20;

async fn publish_numbers(server: &Api, numbers: Range<usize>) {
    let event = |place| {
        let number = numbers.start + place;
        merged(about(number % OBJECTS), json!({"data": number}))
    };
    server.publish_many(numbers.len(), event).await;
}

/// Starts a job that sends the first `count` events again, and at once publishes a newer event for
/// each object. The receiver fails now and then, so a retry would come out of order if an object
/// ever had two requests in flight.
async fn assert_job_keeps_order(server: &Api, job: &str, fields: Value, count: usize) {
    let receiver =
        Receiver::new(|request| Answer::status(if request.number % 7 == 0 { 500 } else { 200 }))
            .await;
    let mended = json!({"url": receiver.url, "retry_schedule": ["5ms"], "max_retries": 50});
    server.patch("webhooks/shop", mended).await.expect(200);
    server.post(job, fields).await.expect(202);
    publish_numbers(server, count..count + OBJECTS).await;
    server.list_of(count + OBJECTS, "deliveries?state=success").await;
    assert_in_order(&receiver);
}

#[tokio::test]
async fn a_recover_keeps_each_objects_order_across_failed_missed_and_scheduled_events() {
    let (server, broken) = (Server::start().await, Receiver::answering(500).await);
    let fields = json!({"id": "shop", "ordering": "object", "max_retries": 0});
    let (_, path) = server.add_webhook(&broken.url, fields).await;
    publish_numbers(&server, 0..300).await;
    server.list_of(300, "deliveries?state=failed").await;
    server.patch(&path, json!({"status": "disabled"})).await.expect(200);
    publish_numbers(&server, 300..900).await;
    server.patch(&path, json!({"status": "active"})).await.expect(200);
    publish_numbers(&server, 900..1100).await;
    server.list_of(500, "deliveries?state=failed").await;
    server.patch(&path, json!({"retry_schedule": ["1h"], "max_retries": 1})).await.expect(200);
    publish_numbers(&server, 1100..1200).await;
    server.list_of(OBJECTS, "deliveries?state=scheduled").await;

    let since = json!({"since": "2020-01-01T00:00:00Z"});
    assert_job_keeps_order(&server, "webhooks/shop/recover", since, 1200).await;
}

#[tokio::test]
async fn a_bulk_replay_keeps_each_objects_order() {
    let (server, broken) = (Server::start().await, Receiver::answering(500).await);
    let fields = json!({"id": "shop", "ordering": "object", "max_retries": 0});
    server.add_webhook(&broken.url, fields).await;
    publish_numbers(&server, 0..1200).await;
    server.list_of(1200, "deliveries?state=failed").await;
    assert_job_keeps_order(&server, "replays?space=default", json!({}), 1200).await;
}
