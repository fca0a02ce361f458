//! Statistics, findings, metrics and log lines.

use std::time::Duration;

use crate::{
    harness::*,
    tls::{acceptor, authority, for_host},
};

/// Answers with a mix of statuses, after up to 60 ms.
pub async fn uneven_receiver() -> Receiver {
    Receiver::new(|request| {
        let (gate, delay) = (Gate::new(), Duration::from_millis(request.number as u64 % 61));
        let answer = Answer::status([200, 200, 200, 404, 500][request.number % 5]).after(&gate);
        tokio::spawn(async move {
            tokio::time::sleep(delay).await;
            gate.cancel();
        });
        answer
    })
    .await
}

/// Compares the statistics under `filter` with a count of the log itself.
pub async fn assert_matches_the_log(server: &Api, filter: &str) {
    let mut log = server.list(&format!("webhook-logs?{filter}")).await;
    log.retain(|attempt| attempt["trigger"] != "test");
    let stats =
        server.until(&format!("webhook-logs/stats?{filter}"), json!({"total": log.len()})).await;
    let count =
        |label: &Value| log.iter().filter(|attempt| attempt["error_label"] == *label).count();
    let (success, errors) = (count(&json!("OK")), stats["errors"].as_array().unwrap());
    assert_has(&stats, json!({"success": success, "failed": log.len() - success}));
    assert!(errors.iter().all(|error| error["count"] == count(&error["label"])));
    let sum = |items: &Value, field| {
        items
            .as_array()
            .unwrap()
            .iter()
            .map(|it| it[field].as_u64().unwrap() as usize)
            .sum::<usize>()
    };
    assert_eq!(
        (sum(&stats["errors"], "count"), sum(&stats["series"], "total")),
        (log.len(), log.len())
    );

    let mut durations: Vec<_> =
        log.iter().map(|attempt| attempt["duration_ms"].as_f64().unwrap()).collect();
    durations.sort_by(f64::total_cmp);
    let percentile = |percent: usize| durations[(log.len() * percent).div_ceil(100) - 1];
    for (field, exact, tolerance) in [
        ("success_rate", 100.0 * success as f64 / log.len() as f64, 0.0001),
        ("avg_duration_ms", durations.iter().sum::<f64>() / log.len() as f64, 0.001),
        ("p50_duration_ms", percentile(50), 0.02),
        ("p95_duration_ms", percentile(95), 0.02),
        ("p99_duration_ms", percentile(99), 0.02),
    ] {
        assert!(
            (stats[field].as_f64().unwrap() - exact).abs() <= exact * tolerance,
            "{field} is not {exact} in {stats}"
        );
    }
}

#[tokio::test]
async fn statistics_equal_a_count_of_the_log_across_crashes() {
    let (mut server, receiver) = (Server::start().await, uneven_receiver().await);
    server.add_space("other").await;
    for (id, space) in [("one", "default"), ("two", "default"), ("three", "other")] {
        server
            .add_webhook(
                &receiver.url,
                json!({"id": id, "space": space, "retry_schedule": ["1ms"]}),
            )
            .await;
    }
    server.post("webhooks/one/test", "").await.expect(200);
    for _ in 0..2 {
        server
            .publish_many(
                300,
                |number| json!({"space": if number % 3 == 0 { "other" } else { "default" }}),
            )
            .await;
        receiver.received(receiver.count() + 200).await;
        server = server.kill().await.start().await;
    }
    server.list_until_empty("deliveries?state=pending").await;
    server.list_until_empty("deliveries?state=scheduled").await;
    for filter in ["", "space=default", "space=other", "webhook=two"] {
        assert_matches_the_log(&server, filter).await;
    }
    let outsider = server.add_key(json!({"role": "read", "space": "other"})).await;
    assert_matches_the_log(&outsider, "").await;
    outsider.get("webhook-logs/stats?webhook=two").await.expect(404);
}

#[tokio::test]
async fn ranges_round_to_hours_and_long_ones_have_a_point_a_day() {
    let server = Server::start().await;
    let stats = async |query: &str| server.get(&format!("webhook-logs/stats?{query}")).await;
    let morning = stats("from=2026-03-01T09:30:00Z&to=2026-03-01T11:10:00Z").await.expect(200);
    assert_has(
        &morning,
        json!({"from": "2026-03-01T09:00:00.000Z", "to": "2026-03-01T12:00:00.000Z", "total": 0, "success_rate": null}),
    );
    for (query, points) in [("", 7 * 24 + 1), ("days=1", 25), ("days=30", 31)] {
        assert_eq!(stats(query).await.expect(200)["series"].as_array().unwrap().len(), points);
    }
    stats("days=401").await.expect_problem(422, "400");
    stats("days=2&from=2026-03-01").await.expect_problem(422, "together");
}

#[tokio::test]
async fn findings_name_rejections_slowness_and_a_certificate_near_its_end() {
    let (root, mut params) = (authority("root", None), for_host("127.0.0.1"));
    params.not_after = (std::time::SystemTime::now() + Duration::from_hours(13 * 24)).into();
    let secure = Receiver::on("127.0.0.1:0", Some(acceptor(params, Some(&root), &[])), |_| {
        Answer::status(401)
    })
    .await;
    let (server, hung) = (
        Setup::new().file("CA_FILE", &root.pem()).start().await,
        Receiver::new(|_| Answer::Never).await,
    );
    server.add_webhook(&secure.url, json!({"id": "shop", "max_retries": 0})).await;
    server.publish_many(10, |_| json!({})).await;
    server.attempt_at(&hung.url, json!({"timeout": "3200ms"})).await;
    let findings =
        server.until("webhook-logs/stats", json!({"total": 11})).await["findings"].take();
    let findings = findings.as_array().unwrap();
    assert_eq!(
        each(findings, "code"),
        json!(["low_success_rate", "slow_p95", "http_4xx_spike", "certificate_expiring"])
    );
    assert_eq!(findings[3]["webhook"], "shop");
}

#[tokio::test]
async fn metrics_count_what_happened_and_need_a_key_for_all_spaces() {
    let (server, receiver) = (Server::start().await, Receiver::answering(404).await);
    server.add_webhook(&receiver.url, json!({"retry_schedule": ["1h"]})).await;
    for key in ["a", "b", "c", "c"] {
        server.publish(json!({"idempotency_key": key})).await;
    }
    server.list_of(3, "deliveries?state=scheduled").await;
    let metrics = server.add_key(json!({"role": "read"})).await.get("/metrics").await.text;
    for line in [
        "surehook_events_accepted_total 3",
        r#"surehook_attempts_total{label="HTTP_4XX"} 3"#,
        r#"surehook_attempts_total{label="OK"} 0"#,
        "surehook_attempt_duration_seconds_count 3",
        "surehook_backlog 3.0",
        "surehook_webhooks_failing 1.0",
        "surehook_oldest_due_age_seconds 0.0",
    ] {
        assert!(metrics.lines().any(|it| it == line), "{line} in {metrics}");
    }
    server.with_key("none").get("/metrics").await.expect(401);
    server
        .add_key(json!({"role": "read", "space": "default"}))
        .await
        .get("/metrics")
        .await
        .expect(403);
}

#[tokio::test]
async fn log_lines_are_json_on_request() {
    let setup = Setup::new().set("LOG_FORMAT", "JSON").set("ALERT_AFTER", "0s");
    let (server, receiver) = (setup.start().await, Receiver::answering(404).await);
    crate::alerts::failing_webhook(&server, &receiver, json!({"id": "shop"})).await;
    server.logged("SMTP_URL is not set").await;
    let lines: Vec<Value> =
        server.log().lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert!(lines.iter().any(|line| line["webhook"] == "shop" && line["cause"] == "not_found"));
}
