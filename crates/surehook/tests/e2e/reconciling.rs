//! "It never arrived", and the feed.

use crate::harness::*;

#[tokio::test]
async fn an_event_says_what_became_of_it_at_every_webhook_as_things_stood_then() {
    let (server, receiver) = (Server::start().await, Receiver::ok().await);
    for (id, fields) in [
        ("got", json!({})),
        ("deaf", json!({"events": ["other"]})),
        ("off", json!({"status": "disabled"})),
        ("left-out", json!({})),
    ] {
        server.add_webhook(&receiver.url, merged(json!({"id": id}), fields)).await;
    }
    let event = server.publish(json!({"webhooks": ["got", "deaf", "off"]})).await;
    let delivery = server.delivery(&event, "success").await;
    server.add_webhook(&receiver.url, json!({"id": "late"})).await;
    for id in ["deaf", "off"] {
        server
            .patch(&format!("webhooks/{id}"), json!({"events": ["*"], "status": "active"}))
            .await
            .expect(200);
    }
    let outcomes = server.get(&format!("events/{event}")).await.expect(200)["outcomes"].take();
    let outcomes = outcomes.as_array().unwrap();
    assert_eq!(each(outcomes, "webhook"), json!(["got", "deaf", "off", "left-out", "late"]));
    assert_eq!(
        each(outcomes, "reason"),
        json!([null, "not_subscribed", "disabled", "not_chosen", "created_later"])
    );
    assert_has(&outcomes[0], json!({"state": "success", "delivery": delivery}));
}

#[tokio::test]
async fn the_feed_runs_oldest_first_within_its_space_and_always_has_a_cursor() {
    let server = Server::start().await;
    server.add_space("other").await;
    server
        .publish_many(
            2100,
            |number| json!({"space": if number % 2 == 0 { "default" } else { "other" }}),
        )
        .await;
    let (mut seen, mut cursor) = (Vec::new(), json!(""));
    for size in [400, 400, 250, 0, 0] {
        let mut page = server
            .get(&format!("events/feed?space=other&limit=400&cursor={}", text(&cursor)))
            .await
            .expect(200);
        assert_eq!(page["items"].as_array().unwrap().len(), size);
        seen.append(page["items"].as_array_mut().unwrap());
        cursor = page["next_cursor"].take();
    }
    assert_eq!(each(&seen, "data"), (1..2100).step_by(2).collect::<Value>());
    server.get("events/feed").await.expect_problem(422, "space");
    server.get("events/feed?space=other&wait=2m").await.expect_problem(422, "60s");
    server.get("events/feed?space=other&cursor=cffffff").await.expect_problem(410, "another store");
}

#[tokio::test]
async fn a_long_poll_answers_with_its_own_spaces_next_event_or_empty_when_time_is_up() {
    let server = Server::start().await;
    server.add_space("other").await;
    assert_eq!(
        server.get("events/feed?space=default&wait=50ms").await.expect(200)["items"],
        json!([])
    );
    let publish = async {
        server.publish(json!({"space": "other"})).await;
        server.publish(json!({"space": "default"})).await
    };
    let poll = in_the_end("the poll to wake", server.get("events/feed?space=default&wait=60s"));
    let (reply, event) = tokio::join!(poll, publish);
    assert_eq!(each(reply.expect(200)["items"].as_array().unwrap(), "id"), json!([event]));
}
