//! What either store must do when its rows are not as expected.

use futures_util::future::join_all;

use crate::harness::*;

#[tokio::test]
async fn a_publish_that_the_database_refuses_fails_alone() {
    let (server, receiver) = (Server::start().await, Receiver::ok().await);
    server.add_webhook(&receiver.url, json!({})).await;
    server.setup.sql("CREATE UNIQUE INDEX poison ON events (name) WHERE name = 'poison'");
    server.publish(json!({"name": "poison"})).await;

    let names = ["fine", "fine", "poison", "fine"].repeat(10);
    let replies =
        join_all(names.iter().map(|name| server.post("events", json!({"name": name, "data": 1}))))
            .await;
    for (name, reply) in names.iter().zip(replies) {
        assert_eq!(reply.status, if *name == "poison" { 503 } else { 202 });
    }
    server.list_of(31, "deliveries?state=success").await;
    server.get("/health").await.expect(200);
}

#[tokio::test]
async fn a_store_from_a_newer_version_stops_the_start() {
    let setup = Server::start().await.stop().await;
    setup.sql("UPDATE head SET format = format + 1");
    assert!(setup.refusal().await.contains("newer Surehook"));
}

#[tokio::test]
async fn a_running_server_stops_when_a_newer_version_migrates_its_store() {
    let mut server = Server::start().await;
    let receiver = Receiver::ok().await;
    server.add_webhook(&receiver.url, json!({})).await;
    server.publish_many(20_000, |_| json!({})).await;
    server.setup.sql("UPDATE head SET format = format + 1");
    assert!(!in_the_end("the server to stop", server.exit_status()).await.success());
    assert!(server.log().contains("newer Surehook"));
}

#[tokio::test]
async fn a_damaged_webhook_fails_alone_and_gets_what_it_missed_once_it_is_repaired() {
    let (server, healthy, damaged) =
        (Server::start().await, Receiver::ok().await, Receiver::ok().await);
    server.add_webhook(&healthy.url, json!({})).await;
    let (_, path) =
        server.add_webhook(&damaged.url, json!({"id": "damaged", "uid": "orders"})).await;
    let setup = server.stop().await;
    setup.sql("UPDATE webhooks SET document = substr(document, 1, 40) WHERE id = 'damaged'");

    let server = setup.start().await;
    let event = server.publish(json!({})).await;
    assert_eq!(healthy.received(1).await[0].id(), event);
    assert_has(
        &server.delivery(&event, "failed").await,
        json!({"webhook": "damaged", "failure_reason": "filter_error", "attempt_count": 0}),
    );
    assert!(server.get(&path).await.expect(200)["warnings"][0].is_string());
    assert_eq!(server.list("webhooks").await.len(), 2);

    for partial in [json!({"name": "Shop"}), json!({"url": damaged.url}), json!({"events": ["*"]})]
    {
        server.patch(&path, partial).await.expect(422);
    }
    let repaired = json!({"url": damaged.url, "events": ["*"], "profile": "monapay"});
    let repaired = server.patch(&path, repaired).await.expect(200);
    assert_has(&repaired, json!({"uid": "orders", "warnings": []}));
    assert_eq!(damaged.count(), 0);
    server.run_job(&format!("{path}/recover"), json!({})).await;
    let request = damaged.received(1).await.remove(0);
    assert_eq!((request.id(), request.json()), (&*event, json!({"amount": 1200})));
}
