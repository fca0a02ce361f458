//! Idempotency, batches, and the choice of space.

use futures_util::future::join_all;
use reqwest::Method;

use crate::harness::*;

async fn publish_with_key(server: &Api, key: &str, data: u32) -> Reply {
    let event = json!({"space": "default", "name": "a", "data": data}).to_string();
    Reply::to(server.request(Method::POST, "events").header("Idempotency-Key", key).body(event))
        .await
}

#[tokio::test]
async fn fifty_parallel_publishes_with_one_key_are_one_event_even_after_a_restart() {
    let (server, receiver) = (Server::start().await, Receiver::ok().await);
    server.add_webhook(&receiver.url, json!({})).await;
    let replies = join_all((0..50).map(|_| publish_with_key(&server, "order-1", 1))).await;
    let first = replies[0].expect(202);
    assert!(replies.iter().all(|reply| reply.expect(202) == first));
    server.delivery(text(&first["id"]), "success").await;

    let server = server.kill().await.start().await;
    assert_eq!(publish_with_key(&server, "order-1", 1).await.expect(202), first);
    assert_eq!(
        server.publish(json!({"name": "a", "data": 1, "idempotency_key": "order-1"})).await,
        first["id"]
    );
    publish_with_key(&server, "order-1", 2).await.expect_problem(409, "idempotency_key");
    assert_eq!((server.list("events").await.len(), server.list("deliveries").await.len()), (1, 1));
}

#[tokio::test]
async fn a_callers_id_is_what_receivers_see_and_is_unique_in_its_space() {
    let (server, receiver) = (Server::start().await, Receiver::ok().await);
    server.add_space("other").await;
    server.add_webhook(&receiver.url, json!({"space": "default"})).await;
    for space in ["default", "default", "other"] {
        assert_eq!(server.publish(json!({"space": space, "id": "evt_1"})).await, "evt_1");
    }
    server.delivery("evt_1", "success").await;
    assert_eq!(receiver.requests()[0].id(), "evt_1");
    assert_eq!(receiver.requests()[0].json()["event"]["id"], "evt_1");

    let changed = json!({"space": "default", "id": "evt_1", "name": "b", "data": 1});
    server.post("events", changed).await.expect_problem(409, "id");
    server.get("events/evt_1").await.expect_problem(422, "space");
    assert_eq!(server.get("events/evt_1?space=other").await.expect(200)["space"], "other");
}

#[tokio::test]
async fn a_batch_is_stored_whole_or_not_at_all() {
    let server = Server::start().await;
    server.add_space("other").await;
    server.publish(json!({"space": "other", "idempotency_key": "taken"})).await;
    let event = |key| json!({"name": "a", "data": 1, "idempotency_key": key});
    let with = |last| json!({"events": [event("one"), event("one"), merged(event("two"), last)]});
    for (last, status, words) in [
        (json!({"space": "nowhere"}), 404, "events[2]"),
        (json!({"name": ""}), 422, "events[2].name"),
        (json!({"webhooks": ["unknown"]}), 422, "events[2].webhooks"),
        (json!({"space": "other", "idempotency_key": "taken"}), 409, "events[2].idempotency_key"),
    ] {
        server.post("events/batch?space=default", with(last)).await.expect_problem(status, words);
    }
    assert_eq!(server.list("events").await.len(), 1);

    let items = server
        .post("events/batch?space=default", with(json!({"space": "other"})))
        .await
        .expect(202)["items"]
        .take();
    assert!(items[0] == items[1] && items[1] != items[2]);
    assert_eq!(each(&server.list("events").await, "space"), json!(["other", "default", "other"]));
}

#[tokio::test]
async fn a_missing_space_is_never_guessed_once_there_are_several() {
    let server = Server::start().await;
    server.publish(json!({})).await;
    server.add_space("shop").await;
    let event = json!({"name": "a", "data": 1});
    server.post("events", &event).await.expect_problem(422, "space");
    server
        .post("webhooks", json!({"url": "https://shop.test/"}))
        .await
        .expect_problem(422, "space");
    server.post("events?space=shopp", &event).await.expect_problem(404, "shopp");
    server
        .post("events?space=default", merged(event, json!({"space": "shop"})))
        .await
        .expect_problem(422, "twice");

    server.add_key(json!({"role": "publish", "space": "shop"})).await.publish(json!({})).await;
    assert_eq!(each(&server.list("events").await, "space"), json!(["default", "shop"]));
}

#[tokio::test]
async fn a_space_can_be_created_once_and_changed() {
    let server = Server::start().await;
    let fields = json!({"id": "cus_1", "name": "Shop", "alert_emails": ["ops@shop.test"], "metadata": {"tier": 2}});
    assert_has(&server.post("spaces", &fields).await.expect(201), fields.clone());
    server.post("spaces", &fields).await.expect_problem(409, "cus_1");
    server.patch("spaces/cus_1", json!({"name": null})).await.expect(200);
    assert_has(
        &server.get("spaces/cus_1").await.expect(200),
        merged(fields, json!({"name": null})),
    );
    assert_eq!(each(&server.list("spaces").await, "id"), json!(["default", "system", "cus_1"]));
}
