//! `ordering: object`.

use std::collections::BTreeMap;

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
