//! A space that takes more than its share waits or gets 429, and other spaces notice nothing.

use std::time::Duration;

use futures_util::{
    StreamExt,
    future::join_all,
    stream::{self, FuturesUnordered},
};
use reqwest::Method;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
    time::timeout,
};

use crate::{
    harness::*,
    ordering::{about, assert_in_order},
};

/// Reads a reply up to its body, and returns its status. A 429 must say when to try again.
async fn status_of(client: &mut TcpStream) -> u16 {
    let mut head = String::new();
    while !head.ends_with("\r\n\r\n") {
        head.push(client.read_u8().await.unwrap().into());
    }
    let status = head.split(' ').nth(1).unwrap().parse().unwrap();
    assert!(status != 429 || head.to_lowercase().contains("\r\nretry-after: "), "{head}");
    status
}

async fn send_many(server: &Api, count: usize, request: &str) -> Vec<TcpStream> {
    stream::iter(0..count).then(|_| server.send_raw(request)).collect().await
}

async fn publish_a_megabyte(server: &Api, space: &str) {
    let event = format!(r#"{{"space":"{space}","name":"a","data":"{}"}}"#, "x".repeat(1_000_000));
    server.post("events", event).await.expect(202);
}

#[tokio::test]
async fn long_polls_get_at_most_half_of_the_connections() {
    // A third of the descriptors are for clients, so one space may have 32 connections.
    let server = Setup::new().after("ulimit -n 192").start().await;
    let (greedy, other) = (
        server.add_customer("greedy", "read").await,
        server.add_customer("other", "publish").await,
    );
    let poll = greedy.raw_head("GET", "events/feed?wait=60s", 0);
    let mut polls = send_many(&server, 100, &poll).await;
    let mut statuses: FuturesUnordered<_> = polls.iter_mut().map(status_of).collect();
    for _ in 0..100 - 32 {
        assert_eq!(statuses.next().await, Some(429));
    }

    other.publish(json!({})).await;
    Api::new(server.url.clone(), "none").get("/health/live").await.expect(200);
    server.publish(json!({"space": "greedy"})).await;
    let rest: Vec<_> = statuses.collect().await;
    assert!(rest.contains(&200) && rest.iter().all(|it| [200, 429].contains(it)), "{rest:?}");
}

#[tokio::test]
async fn sign_ins_that_never_send_their_body_do_not_keep_a_publisher_out() {
    let server = Setup::new().after("ulimit -n 128").start().await;
    // Three times as many as there are places, and a body may take 30 s.
    let sign_in = "POST /login HTTP/1.1\r\nHost: x\r\nContent-Length: 100\r\n\r\nkey=";
    let _stalled = send_many(&server, 130, sign_in).await;
    in_the_end("the publish", server.publish(json!({}))).await;
}

#[tokio::test]
async fn a_key_that_may_not_publish_is_refused_before_it_sends_its_body() {
    let server = Server::start().await;
    let reader = server.add_customer("shop", "read").await;
    for path in ["events", "events/batch"] {
        let mut client = server.send_raw(reader.raw_head("POST", path, 1_000_000)).await;
        assert_eq!(status_of(&mut client).await, 403, "{path}");
    }
}

#[tokio::test]
async fn stalled_batches_do_not_keep_another_spaces_large_event_out() {
    const LARGEST_BATCH: usize = 16 << 20;
    let server = Server::start().await;
    let (greedy, other) = (
        server.add_customer("greedy", "publish").await,
        server.add_customer("other", "publish").await,
    );
    let all_but_a_byte = " ".repeat(LARGEST_BATCH - 1);
    let stall = async |_| {
        let mut client =
            server.send_raw(greedy.raw_head("POST", "events/batch", LARGEST_BATCH)).await;
        // The server may refuse the body, or stop reading it.
        for part in all_but_a_byte.as_bytes().chunks(1 << 20) {
            if !matches!(timeout(Duration::from_secs(2), client.write_all(part)).await, Ok(Ok(())))
            {
                break;
            }
        }
        client
    };
    let _stalled = join_all((0..8).map(stall)).await;
    // This is how long the stall has lasted, and no wait for a result.
    tokio::time::sleep(Duration::from_millis(500)).await;
    for _ in 0..5 {
        publish_a_megabyte(&other, "other").await;
    }
    let from_the_platform = json!({"name": "a", "data": "x".repeat(500_000)});
    server.post("events?space=greedy", from_the_platform).await.expect(202);
}

#[tokio::test]
async fn unread_pages_are_refused_beyond_a_share_of_memory_and_another_spaces_page_is_served() {
    let server = Server::start().await;
    let (greedy, other) =
        (server.add_customer("greedy", "read").await, server.add_customer("other", "read").await);
    for space in ["greedy", "other"].repeat(9) {
        publish_a_megabyte(&server, space).await;
    }
    let mut unread = send_many(&server, 80, &greedy.raw_head("GET", "events?limit=1000", 0)).await;
    let statuses = join_all(unread.iter_mut().map(status_of)).await;
    let count = |status| statuses.iter().filter(|it| **it == status).count();
    // A page has 8 MiB, and a space may hold about six.
    assert!((1..=12).contains(&count(200)) && count(200) + count(429) == 80, "{statuses:?}");

    let page = other.get("events?limit=1000").await;
    assert!(page.status == 200 && page.text.len() > 7_000_000, "{}", page.status);
    assert!(server.peak_megabytes() < 400, "{} MB", server.peak_megabytes());
    drop(unread);
    let is_served = async || (greedy.get("events?limit=1000").await.status == 200).then_some(());
    eventually("the share to be free again", is_served).await;
}

#[tokio::test]
async fn hung_receivers_in_sixty_spaces_leave_another_space_several_requests_at_once() {
    let (server, hung) = (Server::start().await, Receiver::new(|_| Answer::Never).await);
    let three_in_flight = Gate::new();
    let healthy = Receiver::new(move |request| {
        if request.number == 3 {
            three_in_flight.cancel();
        }
        let answer = Answer::status(200);
        if request.number == 0 { answer } else { answer.after(&three_in_flight) }
    })
    .await;
    let mut paths = Vec::new();
    for space in (0..60).map(|number| format!("hung-{number}")) {
        server.add_space(&space).await;
        let fields = json!({"space": space, "timeout": "60s", "status": "paused"});
        paths.push(server.add_webhook(&hung.url, fields).await.1);
        join_all((0..6).map(|_| publish_a_megabyte(&server, &space))).await;
    }
    // They were paused so that their timeouts start only now.
    for path in paths {
        server.patch(&path, json!({"status": "active"})).await.expect(200);
    }
    hung.received(30).await;

    server.add_webhook(&healthy.url, json!({"space": "default", "timeout": "60s"})).await;
    server.delivery(&server.publish(json!({"space": "default"})).await, "success").await;
    server.publish_many(20, |_| json!({"space": "default"})).await;
    server.list_of(21, "deliveries?space=default&state=success").await;
    let failed = server.list("webhook-logs?status=failed").await;
    assert!(failed.is_empty(), "it waited for the others to time out");
}

const WEBHOOKS: u64 = 100;
const BATCH: u64 = 300;

/// Sends a batch to paused webhooks, of which `ordered` is the last, and returns as soon as the
/// events are stored. Their deliveries are too many for one commit, so they are written in steps.
async fn start_wide_batch(
    server: &Server,
    receiver: &Receiver,
) -> tokio::task::JoinHandle<reqwest::Result<Reply>> {
    for _ in 1..WEBHOOKS {
        server.add_webhook(&receiver.url, json!({"status": "paused"})).await;
    }
    let fields = json!({"id": "ordered", "status": "paused", "ordering": "object"});
    server.add_webhook(&receiver.url, fields).await;
    let event = |number| merged(about(number % 30), json!({"name": "a", "data": number}));
    let batch = json!({"events": (0..BATCH).map(event).collect::<Value>()});
    let request = server.request(Method::POST, "events/batch").body(batch.to_string());
    let reply = tokio::spawn(Reply::try_to(request));
    eventually("the events", async || (server.setup.count_rows("events") > 0).then_some(())).await;
    reply
}

/// An event for the same object as the batch's last.
async fn publish_after_the_batch(server: &Api) {
    let fields = json!({"data": BATCH, "webhooks": ["ordered"]});
    server.publish(merged(about((BATCH - 1) % 30), fields)).await;
}

async fn assert_each_delivery_exists_once_and_in_order(server: &Server, receiver: &Receiver) {
    server.patch("webhooks/ordered", json!({"status": "active"})).await.expect(200);
    server.list_of(BATCH as usize + 1, "deliveries?state=success").await;
    assert_in_order(receiver);
    let (expected, rows) = (BATCH * WEBHOOKS + 1, |table| server.setup.count_rows(table));
    eventually("every delivery", async || (rows("deliveries") >= expected).then_some(())).await;
    let distinct = "(SELECT DISTINCT event, webhook FROM deliveries) AS pairs";
    assert_eq!([rows("deliveries"), rows(distinct)], [expected; 2]);
}

#[tokio::test]
async fn a_wide_batch_is_answered_once_all_its_deliveries_exist_and_is_not_overtaken() {
    let (server, receiver) = (Server::start().await, Receiver::ok().await);
    let reply = start_wide_batch(&server, &receiver).await;
    let answered = async {
        reply.await.unwrap().unwrap().expect(202);
        assert!(server.setup.count_rows("deliveries") >= BATCH * WEBHOOKS);
    };
    tokio::join!(answered, publish_after_the_batch(&server));
    assert_each_delivery_exists_once_and_in_order(&server, &receiver).await;
}

#[tokio::test]
async fn a_wide_batch_that_a_kill_cut_short_gets_all_its_deliveries_and_is_not_overtaken() {
    let (server, receiver) = (Server::start().await, Receiver::ok().await);
    let _unanswered = start_wide_batch(&server, &receiver).await;
    let server = server.kill().await.start().await;
    assert_eq!(server.setup.count_rows("events"), BATCH);
    publish_after_the_batch(&server).await;
    assert_each_delivery_exists_once_and_in_order(&server, &receiver).await;
}

#[tokio::test]
async fn bulk_replays_that_wait_on_a_pause_do_not_hold_up_another_spaces_recover() {
    let (server, receiver) = (Server::start().await, Receiver::ok().await);
    let greedy = server.add_customer("greedy", "manage").await;
    let fields = json!({"status": "paused", "retry_window": "1ms", "max_concurrency": 1});
    let (_, paused) = greedy.add_webhook(&receiver.url, fields).await;
    server.publish_many(100, |_| json!({"space": "greedy"})).await;
    greedy.list_of(100, "deliveries?state=failed").await;
    greedy.patch(&paused, json!({"retry_window": null})).await.expect(200);
    for _ in 0..200 {
        let reply = greedy.post("replays", json!({})).await;
        let is_put_off = reply.status == 429 && reply.headers.contains_key("retry-after");
        assert!(reply.status == 202 || is_put_off, "{reply:?}");
    }

    let other = server.add_customer("other", "manage").await;
    let (_, path) = other.add_webhook(&receiver.url, json!({"status": "disabled"})).await;
    server.publish_many(500, |_| json!({"space": "other"})).await;
    assert_eq!(other.run_job(&format!("{path}/recover"), json!({})).await["reopened"], 500);
    other.list_of(500, "deliveries?state=success").await;
    assert!(greedy.list("replays").await.iter().all(|job| job["state"] == "running"));
}

#[tokio::test]
async fn anonymous_clients_that_keep_asking_give_way_to_a_publisher() {
    let server = Setup::new().after("ulimit -n 128").start().await;
    let mut clients = tokio::task::JoinSet::new();
    for _ in 0..30 {
        let mut client = server.connect().await;
        clients.spawn(async move {
            let request = b"GET /health/live HTTP/1.1\r\nHost: x\r\n\r\n";
            while client.write_all(request).await.is_ok()
                && client.read(&mut [0; 1024]).await.is_ok_and(|length| length > 0)
            {}
        });
    }
    in_the_end("a publish", server.publish(json!({}))).await;
}
