//! Bad input gets an error that names its cause, and untidy input works.

use crate::harness::*;

fn event(fields: Value) -> Value {
    merged(json!({"name": "a", "data": 1}), fields)
}

fn webhook(fields: Value) -> Value {
    merged(json!({"url": "https://shop.test/"}), fields)
}

#[tokio::test]
async fn nul_and_line_breaks_are_refused_by_the_name_of_their_field() {
    let server = Server::start().await;
    for bad in ["a\0b", "a\r\nb"] {
        for (path, body, field) in [
            ("events", event(json!({"name": bad})), "name"),
            ("events", event(json!({"id": bad})), "id"),
            ("events", event(json!({"space": bad})), "space"),
            ("events", event(json!({"idempotency_key": bad})), "idempotency_key"),
            ("events", event(json!({"object": {"id": bad, "type": "t"}})), "object.id"),
            ("spaces", json!({"id": "a", "name": bad}), "name"),
            ("webhooks", webhook(json!({"headers": {"X-A": bad}})), "headers.X-A"),
            ("webhooks", webhook(json!({"events": [bad]})), "events[0]"),
            ("webhooks", webhook(json!({"alert_emails": [bad]})), "alert_emails[0]"),
            ("webhooks", json!({"url": format!("https://shop.test/{bad}")}), "url"),
        ] {
            let reply = server.post(path, body).await;
            reply.expect_problem(422, "control character");
            assert_eq!(reply.expect(422)["field"], field);
        }
    }
    server.get("webhooks/a%00b").await.expect_problem(404, "id");
    server.get("events?name=a%00b").await.expect_problem(422, "name");
}

#[tokio::test]
async fn mistakes_are_named() {
    let server = Server::start().await;
    for (path, body, status, words) in [
        ("events", json!({"data": 1}).to_string(), 422, "name: is required"),
        ("events", json!({"name": "a"}).to_string(), 422, "data: is required"),
        ("events", event(json!({"payload": 1})).to_string(), 422, "unknown field `payload`"),
        ("events", r#"{"name": "a", "data": {"x": }}"#.into(), 400, "not valid JSON in data"),
        ("events", "[]".into(), 400, "JSON object"),
        ("events", event(json!({"id": format!("wke-{:032}", 1)})).to_string(), 422, "generated id"),
        ("events", event(json!({"id": "order.1"})).to_string(), 422, "id: cannot hold a full stop"),
        ("webhooks", "{}".into(), 422, "url: is required"),
        (
            "webhooks",
            json!({"url": format!("https://{}.test/", "漢".repeat(600))}).to_string(),
            422,
            "too long for DNS",
        ),
        (
            "webhooks",
            webhook(json!({"headers": "X-Key: s3cret"})).to_string(),
            422,
            "values, not a string",
        ),
        ("webhooks", json!({"url": "shop.test/hook"}).to_string(), 422, "url: must be a URL"),
        ("webhooks", webhook(json!({"retries": 3})).to_string(), 422, "unknown field `retries`"),
        (
            "webhooks",
            webhook(json!({"timeout": "10"})).to_string(),
            422,
            "timeout: must be a duration",
        ),
        (
            "webhooks",
            webhook(json!({"profile": "stripe"})).to_string(),
            422,
            "monapay, monime, standard",
        ),
        (
            "webhooks",
            webhook(json!({"secret": "not base64!"})).to_string(),
            422,
            "secret: must be whsec_",
        ),
        ("webhooks", webhook(json!({"events": ["*.created"]})).to_string(), 422, "events[0]"),
    ] {
        server.post(path, body).await.expect_problem(status, words);
    }
    server.get("deliveries?status=failed").await.expect_problem(422, "unknown field `status`");
    server
        .get("deliveries?state=done")
        .await
        .expect_problem(422, "pending, scheduled, success, failed");
    server.get("events?limit=0").await.expect_problem(422, "limit");
    server.get("events?cursor=7").await.expect_problem(422, "cursor");
    server.delete("webhooks/a?dry_run=true").await.expect_problem(422, "unknown field `dry_run`");
    server.get("nothing").await.expect_problem(404, "route");
    server.delete("events").await.expect_problem(405, "method");
}

#[tokio::test]
async fn untidy_input_gives_the_same_result_as_clean_input() {
    let server = Server::start().await;
    let untidy = json!({
        "url": " https://SHOP.test/Hook\n", "name": " Shop ", "profile": " MoniMe", "timeout": " 5S ",
        "status": "Paused", "success_codes": ["2XX", "404"], "alert_emails": [" ops@shop.test "],
    });
    let reply = server.post("webhooks", format!("\u{feff}\r\n{untidy:#}\r\n")).await;
    assert_has(
        &reply.expect(201),
        json!({
            "url": "https://shop.test/Hook", "name": "Shop", "profile": "monime", "timeout": "5s",
            "status": "paused", "success_codes": ["2xx", 404], "alert_emails": ["ops@shop.test"],
        }),
    );
}

#[tokio::test]
async fn each_limit_is_named_when_passed_and_can_be_reached() {
    let server = Setup::new().set("MAX_WEBHOOKS_PER_SPACE", 1).after("ulimit -t 20").start().await;
    let data = |bytes: usize| event(json!({"data": "x".repeat(bytes - 2)}));
    let nested =
        |depth| format!(r#"{{"name":"a","data":{}{}}}"#, "[".repeat(depth), "]".repeat(depth));
    let batch = |count, event: Value| json!({"events": vec![event; count]});
    server.post("events", data(1 << 20)).await.expect(202);
    server.post("events", nested(128)).await.expect(202);
    server.post("events/batch", batch(1000, data(10))).await.expect(202);
    server.post("events", data((1 << 20) + 1)).await.expect_problem(413, "1048576 bytes");
    server.post("events", data(2 << 20)).await.expect_problem(413, "1048576 bytes");
    server.post("events", nested(129)).await.expect_problem(422, "nesting limit of 128");
    server.post("events", nested(200_000)).await.expect_problem(422, "nesting limit of 128");
    server.post("events/batch", batch(1001, data(10))).await.expect_problem(422, "1000 events");
    server.post("events/batch", batch(17, data(1 << 20))).await.expect_problem(413, "16 MiB");

    let url = |bytes: usize| format!("https://shop.test/{}", "a".repeat(bytes - 18));
    let headers = |count| {
        (0..count).map(|n| (format!("X-{n}"), json!("v"))).collect::<serde_json::Map<_, _>>()
    };
    let emails = |count| vec!["ops@shop.test"; count];
    for (fields, words) in [
        (json!({"url": url(2049)}), "2048 bytes"),
        (json!({"headers": headers(33)}), "32 headers"),
        (json!({"alert_emails": emails(6)}), "5 alert addresses"),
        (json!({"timeout": "61s"}), "60s"),
        (json!({"headers": {"X-A": "v".repeat(4097)}}), "4096"),
        (json!({"name": "n".repeat(256)}), "255"),
        (json!({"events": (0..257).map(|it| format!("e{it}")).collect::<Value>()}), "256"),
        (json!({"metadata": {"a": "v".repeat(4096)}}), "limit"),
        (json!({"max_concurrency": 1025}), "1024"),
        (json!({"filter": "(".repeat(1025)}), "1024 bytes"),
        (json!({"max_retries": 51}), "50 retries"),
        (json!({"retry_window": "31d"}), "30d"),
    ] {
        server.post("webhooks", webhook(fields)).await.expect_problem(422, words);
    }
    let at_the_limits = json!({
        "headers": headers(32), "alert_emails": emails(5), "timeout": "60s", "max_retries": 50, "retry_window": "30d",
    });
    server.add_webhook(&url(2048), at_the_limits).await;
    server.post("webhooks", webhook(json!({}))).await.expect_problem(422, "limit of 1 webhooks");
    server
        .post("events", event(json!({"idempotency_key": "k".repeat(256)})))
        .await
        .expect_problem(422, "255");
    server.get("events?limit=1001").await.expect_problem(422, "1000");
    let long_header =
        server.request(reqwest::Method::GET, "events").header("x", "v".repeat(200_000));
    assert!(Reply::try_to(long_header).await.map_or(true, |reply| reply.status == 431));
    assert!(server.peak_megabytes() < 200, "{} MB", server.peak_megabytes());
}

#[tokio::test]
async fn the_openapi_document_is_public_and_every_reference_in_it_resolves() {
    let server = Server::start().await;
    let reply = server.with_key("none").get("openapi.json").await;
    let document = reply.expect(200);
    assert!(text(&document["openapi"]).starts_with("3.1"));
    assert!(document["paths"]["/api/v1/events"]["post"]["responses"]["202"].is_object());
    for rest in reply.text.split(r##""$ref":"#"##).skip(1) {
        let pointer = rest.split('"').next().unwrap();
        assert!(document.pointer(pointer).is_some(), "{pointer} is not defined");
    }
}
