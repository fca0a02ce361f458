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
