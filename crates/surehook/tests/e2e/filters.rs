//! Filters.

use crate::harness::*;

const LARGE_VND: &str = r#"data.amount >= 100000 && data.currency == "VND""#;
const LIVE: &str = "data.livemode == true";

/// Waits until nothing is left to send, and returns the sorted ids of the events that arrived.
async fn arrived(server: &Api, receiver: &Receiver) -> Vec<String> {
    server.list_until_empty("deliveries?state=pending").await;
    let mut ids: Vec<_> = receiver.requests().iter().map(|it| it.id().to_owned()).collect();
    ids.sort();
    ids
}

async fn publish_three(server: &Api) -> [String; 3] {
    let publish = async |data| server.publish(json!({"data": data})).await;
    [
        publish(json!({"amount": 150_000, "currency": "VND"})).await,
        publish(json!({"amount": 5, "currency": "VND"})).await,
        publish(json!({"currency": "VND"})).await,
    ]
}

#[tokio::test]
async fn a_filter_lets_through_only_what_it_is_true_for() {
    let (server, receiver) = (Server::start().await, Receiver::ok().await);
    let (_, path) = server.add_webhook(&receiver.url, json!({"filter": LARGE_VND})).await;
    let server = server.stop().await.start().await;
    let [large, small, odd] = publish_three(&server).await;
    assert_eq!(server.delivery(&large, "success").await["filter_error"], Value::Null);
    assert!(
        text(&server.delivery(&odd, "failed").await["filter_error"]).contains("no field amount")
    );
    assert_eq!(
        server.get(&format!("events/{small}")).await.expect(200)["outcomes"][0]["reason"],
        "filtered"
    );

    server
        .patch(&path, json!({"filter": "data.amount >"}))
        .await
        .expect_problem(422, "filter: is not valid CEL");
    server.patch(&path, json!({"filter": null})).await.expect(200);
    server
        .delivery(
            &server.publish(json!({"data": {"amount": 1, "currency": "VND"}})).await,
            "success",
        )
        .await;
    assert_eq!(receiver.count(), 2);
}

#[tokio::test]
async fn a_filter_that_fails_sends_nothing_and_says_why_and_the_delivery_can_be_replayed() {
    let (server, receiver) = (Server::start().await, Receiver::ok().await);
    server.add_webhook(&receiver.url, json!({"filter": LIVE})).await;
    let published = server.post("events", json!({"id": "odd", "name": "a", "data": {}})).await;
    assert_eq!(published.expect(202)["deliveries"], 0);
    let delivery = server.delivery("odd", "failed").await;
    assert_has(&delivery, json!({"failure_reason": "filter_error", "attempt_count": 0}));
    let error = text(&delivery["filter_error"]);
    assert!(error.contains("no field livemode") && error.contains("has("), "{error}");
    server.publish(json!({"id": "live", "data": {"livemode": true}})).await;
    assert_eq!(arrived(&server, &receiver).await, ["live"]);

    server.replay(&delivery).await.expect(202);
    server.delivery("odd", "success").await;
    assert_eq!(arrived(&server, &receiver).await, ["live", "odd"]);
}

#[tokio::test]
async fn a_recover_or_bulk_replay_sends_only_what_the_corrected_filter_passes() {
    for job in ["webhooks/shop/recover", "replays?space=default"] {
        let (server, receiver) = (Server::start().await, Receiver::ok().await);
        let (_, path) =
            server.add_webhook(&receiver.url, json!({"id": "shop", "filter": LIVE})).await;
        for (id, data) in
            [("large", json!({"amount": 100})), ("small", json!({"amount": 1})), ("odd", json!({}))]
        {
            server.publish(json!({"id": id, "data": data})).await;
        }
        server.run_job(job, json!({})).await;
        assert_eq!(arrived(&server, &receiver).await, [""; 0], "{job}");

        server.patch(&path, json!({"filter": "data.amount >= 100"})).await.expect(200);
        server.run_job(job, json!({})).await;
        assert_eq!(arrived(&server, &receiver).await, ["large"], "{job}");
        assert_eq!(server.delivery("odd", "failed").await["failure_reason"], "filter_error");
    }
}

#[tokio::test]
async fn a_recover_runs_the_current_filter_on_what_was_missed_while_disabled() {
    let (server, receiver) = (Server::start().await, Receiver::ok().await);
    let (_, path) =
        server.add_webhook(&receiver.url, json!({"filter": LIVE, "status": "disabled"})).await;
    for (id, data) in [
        ("large", json!({"amount": 100})),
        ("live-large", json!({"livemode": true, "amount": 100})),
        ("live-small", json!({"livemode": true, "amount": 1})),
        ("live-odd", json!({"livemode": true})),
    ] {
        server.publish(json!({"id": id, "data": data})).await;
    }
    server.patch(&path, json!({"filter": "data.amount >= 100"})).await.expect(200);
    server.run_job(&format!("{path}/recover"), json!({})).await;
    assert_eq!(arrived(&server, &receiver).await, ["large", "live-large"]);
}

#[tokio::test]
async fn a_filter_is_tried_on_the_recent_events_of_one_s_own_space() {
    let server = Server::start().await;
    publish_three(&server).await;
    let tried = server.cli("webhooks try-filter --json", &[LARGE_VND]).json().await;
    assert_eq!(each(tried["items"].as_array().unwrap(), "delivered"), json!([false, false, true]));

    let browser = Browser::signed_in(&server).await;
    browser.press("Add webhook").await;
    browser.fill("Filter", LARGE_VND).await;
    browser.press("Try it on recent events").await;
    browser.sees("Filtered out").await;
    browser.sees("no field amount").await;
    browser.fill("URL", "https://shop.test/\u{e007}").await;
    browser.sees("Saved.").await;
    assert_eq!(server.list("webhooks").await[0]["filter"], LARGE_VND);

    server.add_space("other").await;
    let other = server.add_key(json!({"role": "manage", "space": "other"})).await;
    assert_eq!(
        other.post("filters/try", json!({"filter": "true"})).await.expect(200)["items"],
        json!([])
    );
    other.post("filters/try", json!({"filter": "true", "space": "default"})).await.expect(404);
}
