//! Kept-alive connections, DNS under strain, and running out of descriptors.

use futures_util::{StreamExt, stream};
use rustix::process::Resource;
use tokio::io::AsyncReadExt;

use crate::harness::*;

/// Webhooks at `count` hosts, in spaces of a hundred, and then one event for each.
async fn publish_to_hosts(
    server: &Server,
    count: usize,
    url: impl Fn(usize) -> String,
    fields: Value,
) {
    for space in 0..count / 100 {
        server.add_space(&format!("s{space}")).await;
    }
    let add = async |number| {
        server
            .add_webhook(
                &url(number),
                merged(json!({"space": format!("s{}", number / 100)}), fields.clone()),
            )
            .await;
    };
    stream::iter(0..count).for_each_concurrent(8, add).await;
    server.publish_many(count / 100, |space| json!({"space": format!("s{space}")})).await;
}

#[tokio::test]
async fn a_kept_connection_that_closes_under_a_request_is_no_failure() {
    let server = Server::start().await;
    let receiver = Receiver::new(|request| match request.reuses {
        0 => Answer::status(200),
        _ => Answer::BytesThenClose(Vec::new()),
    })
    .await;
    server.add_webhook(&receiver.url, json!({"max_retries": 0})).await;
    for _ in 0..3 {
        server.delivery(&server.publish(json!({})).await, "success").await;
    }
    assert_eq!(each(&server.list("webhook-logs").await, "error_label"), json!(["OK", "OK", "OK"]));
    assert_eq!(
        receiver.requests().iter().map(|request| request.reuses).collect::<Vec<_>>(),
        [0, 1, 0, 1, 0]
    );
}

#[tokio::test]
async fn a_thousand_names_that_never_resolve_hold_up_nobody_else() {
    let (dns, receiver) = (Dns::start().await, Receiver::ok().await);
    let server = Setup::new().set("DNS_SERVERS", dns.address).start().await;
    server.add_webhook(&format!("http://healthy.test:{}/", receiver.port), json!({})).await;
    let fields = json!({"timeout": "12s", "max_retries": 0});
    publish_to_hosts(&server, 1000, |number| format!("https://silent-{number}.test/"), fields)
        .await;

    server.delivery(&server.publish(json!({"space": "default"})).await, "success").await;
    assert!(
        server.list("webhook-logs?status=failed").await.is_empty(),
        "it waited for the others to fail"
    );
    server.list_of(1000, "webhook-logs?error_label=DNS").await;
}

#[tokio::test]
async fn two_thousand_hosts_and_then_a_flood_fit_in_256_descriptors() {
    let (dns, receiver, busy) = (Dns::start().await, Receiver::ok().await, Receiver::ok().await);
    let server = Setup::new().set("DNS_SERVERS", dns.address).after("ulimit -n 256").start().await;
    server.add_webhook(&busy.url, json!({})).await;
    publish_to_hosts(
        &server,
        2000,
        |number| format!("http://host-{number}.test:{}/", receiver.port),
        json!({}),
    )
    .await;
    receiver.received(2000).await;

    server.publish_many(50_000, |_| json!({"space": "default"})).await;
    server.list_until_empty("deliveries?state=pending").await;
    assert_eq!(server.list("webhook-logs?status=failed").await, [Value::Null; 0]);
    assert_eq!((receiver.count(), busy.count()), (2000, 50_000));
    assert!(busy.connections() <= 64, "{} connections", busy.connections());
}

#[tokio::test]
async fn having_no_descriptors_costs_the_receiver_nothing() {
    let (dns, receiver) = (Dns::start().await, Receiver::ok().await);
    let server = Setup::new().set("DNS_SERVERS", dns.address).start().await;
    for host in ["127.0.0.1", "shop.test"] {
        server
            .add_webhook(&format!("http://{host}:{}/", receiver.port), json!({"max_retries": 0}))
            .await;
    }
    let usual = server.limit(Resource::Nofile, Some(8));
    server.publish(json!({})).await;
    server.attempts_put_off_beyond(3).await;

    server.limit(Resource::Nofile, usual);
    assert_eq!(
        each(&server.list_of(2, "deliveries?state=success").await, "attempt_count"),
        json!([1, 1])
    );
}

#[tokio::test]
async fn idle_clients_cannot_take_the_descriptors_that_deliveries_need() {
    let (server, receiver) =
        (Setup::new().after("ulimit -n 128").start().await, Receiver::ok().await);
    server.add_webhook(&receiver.url, json!({})).await;
    let mut idlers = Vec::new();
    for _ in 0..128 {
        idlers.push(server.connect().await);
    }
    server.publish(json!({})).await;
    receiver.received(1).await;
}

#[tokio::test]
async fn silent_clients_give_way_to_a_publisher_and_a_long_poll_does_not() {
    let server = Setup::new().after("ulimit -n 128").start().await;
    let request = format!(
        "GET /api/v1/events/feed?wait=60s HTTP/1.0\r\nAuthorization: Bearer {ADMIN_KEY}\r\n\r\n"
    );
    let mut poll = server.send_raw(request).await;
    let mut silent = Vec::new();
    for start in ["", "POST /api/v1/ev", "GET /health HTTP/1.1\r\nHost: x\r\n\r\nGET /"].repeat(20)
    {
        silent.push(server.send_raw(start).await);
    }
    let (event, mut feed) = (server.publish(json!({})).await, String::new());
    poll.read_to_string(&mut feed).await.unwrap();
    assert!(feed.contains(&event), "{feed}");
}

#[tokio::test]
async fn a_client_that_never_reads_its_replies_or_never_sends_its_body_is_dropped() {
    let server = Server::start().await;
    let post = |path, length| {
        format!(
            "POST {path} HTTP/1.1\r\nAuthorization: Bearer {ADMIN_KEY}\r\nContent-Length: {length}\r\n\r\n"
        )
    };
    let deaf = server.send_raw("GET /api/v1/openapi.json HTTP/1.1\r\n\r\n".repeat(2000)).await;
    for (mut client, status) in [
        (server.send_raw(post("/login", 20_000)).await, "413"),
        (server.send_raw(post("/login", 10)).await, "408"),
        (server.send_raw(post("/api/v1/events", 10)).await, "408"),
    ] {
        let mut reply = String::new();
        client.read_to_string(&mut reply).await.unwrap();
        assert_eq!(reply.split(' ').nth(1), Some(status));
    }
    eventually("a reset", async || deaf.take_error().unwrap()).await;
}
