//! Nothing that was answered 202 is lost.

use std::collections::HashSet;

use rustix::process::Signal;

use crate::harness::*;

#[tokio::test]
async fn kills_under_load_lose_nothing_and_repeat_only_what_was_not_recorded() {
    let (mut server, receiver) = (Server::start().await, Receiver::ok().await);
    let (publishers, mut kills) = (Publishers::start(&[&server], &receiver).await, Vec::new());
    for round in 0..10 {
        publishers.accept(50 + 37 * round).await;
        let held = server.kill().await.set("HOLD", "true").start().await;
        kills.push((receiver.count(), held.list("deliveries?state=success").await));
        server = held.kill().await.unset("HOLD").start().await;
        publishers.aim_at(&[&server]);
    }
    let duplicates = publishers.finish(&server, &receiver).await;
    let (requests, mut unrecorded) = (receiver.requests(), 0);
    for (count, recorded) in &kills {
        let recorded: HashSet<_> = recorded.iter().map(|it| text(&it["event"])).collect();
        let is_recorded = |request: &&Received| recorded.contains(request.id());
        assert_eq!(requests[*count..].iter().filter(is_recorded).count(), 0);
        unrecorded += count - requests[..*count].iter().filter(is_recorded).count();
    }
    assert!(duplicates <= unrecorded, "{duplicates} came twice, of {unrecorded} unrecorded");
}

#[tokio::test]
async fn graceful_restarts_under_load_neither_lose_nor_repeat() {
    let (mut server, receiver) = (Server::start().await, Receiver::ok().await);
    let publishers = Publishers::start(&[&server], &receiver).await;
    for _ in 0..5 {
        publishers.accept(200).await;
        server = server.stop().await.start().await;
        publishers.aim_at(&[&server]);
    }
    assert_eq!(publishers.finish(&server, &receiver).await, 0);
}

#[tokio::test]
async fn sigterm_waits_for_an_attempt_in_flight_and_records_it() {
    let (mut server, gate) = (Server::start().await, Gate::new());
    let held = gate.clone();
    let receiver = Receiver::new(move |_| Answer::status(200).after(&held)).await;
    server.add_webhook(&receiver.url, json!({"timeout": "60s"})).await;
    server.publish(json!({})).await;
    receiver.received(1).await;

    server.signal(Signal::TERM);
    server.logged("stopping").await;
    gate.cancel();
    assert!(server.exit_status().await.success());
    let server = server.setup.start().await;
    assert_eq!(each(&server.list("deliveries").await, "state"), json!(["success"]));
    assert_eq!(receiver.count(), 1);
}

#[tokio::test]
async fn a_stored_replay_and_a_waiting_retry_survive_a_kill() {
    let server = Server::start().await;
    let receiver = Receiver::new(|request| match request.number {
        0 => Answer::status(500),
        1 => Answer::Never,
        _ => Answer::status(500),
    })
    .await;
    server.add_webhook(&receiver.url, json!({"retry_schedule": ["1h"], "timeout": "60s"})).await;
    let event = server.publish(json!({})).await;
    let delivery = server.delivery(&event, "scheduled").await;
    server.replay(&delivery).await.expect(202);
    receiver.received(2).await;

    let server = server.kill().await.start().await;
    assert_eq!(each(&server.attempts(&event, 2).await, "trigger"), json!(["first", "replay"]));
    assert_eq!(
        server.delivery(&event, "scheduled").await["next_attempt_at"],
        delivery["next_attempt_at"]
    );
}

#[tokio::test]
async fn clients_that_hang_up_mid_publish_leave_each_event_whole_or_absent() {
    let (server, receiver) = (Server::start().await, Receiver::ok().await);
    server.add_webhook(&receiver.url, json!({})).await;
    let body = json!({"name": "a", "data": 1}).to_string();
    let request = format!(
        "POST /api/v1/events HTTP/1.1\r\nHost: x\r\nAuthorization: Bearer \
         {ADMIN_KEY}\r\nContent-Length: {}\r\n\r\n{body}",
        body.len()
    );
    for cut in (0..60).map(|round| round % 3) {
        let _client = server.send_raw(&request[..request.len() - cut]).await;
        tokio::task::yield_now().await;
    }
    server.publish(json!({})).await;
    server.setup.until_no_transaction_is_open().await;
    let server = server.stop().await.start().await;
    server.list_of(server.list("events").await.len(), "deliveries?state=success").await;
}
