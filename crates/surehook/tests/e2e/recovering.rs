//! Recover, bulk replay and resend.

use crate::harness::*;

fn numbers(requests: &[Received]) -> Vec<u64> {
    let mut numbers: Vec<_> =
        requests.iter().map(|it| it.json()["data"].as_u64().unwrap()).collect();
    numbers.sort_unstable();
    numbers
}

#[tokio::test]
async fn recover_sends_exactly_what_is_missing_once() {
    let (server, (receiver, switch)) = (Server::start().await, Receiver::switchable(200).await);
    let fields = json!({"events": ["payment.*"], "max_retries": 0, "max_concurrency": 2});
    let (_, path) = server.add_webhook(&receiver.url, fields).await;
    for (stretch, status, state, total) in [
        (0, 200, "success", 40),
        (1, 500, "failed", 40),
        (2, 200, "success", 80),
        (3, 404, "scheduled", 40),
    ] {
        switch.set(status);
        server
            .patch(&path, json!({"max_retries": stretch / 3, "retry_schedule": ["1h"]}))
            .await
            .expect(200);
        server.publish_many(40, |number| json!({"data": stretch * 40 + number})).await;
        server.list_of(total, &format!("deliveries?state={state}")).await;
    }
    server.patch(&path, json!({"status": "disabled"})).await.expect(200);
    server.publish_many(40, |number| json!({"data": 160 + number})).await;
    server.publish(json!({"name": "refund.created"})).await;
    server.publish(json!({"webhooks": []})).await;

    switch.set(200);
    let recover = format!("{path}/recover");
    assert_has(
        &server.post(&recover, json!({"dry_run": true})).await.expect(200),
        json!({"count": 120, "id": null}),
    );
    assert_eq!(server.get(&path).await.expect(200)["status"], "disabled");
    let (one, other) =
        tokio::join!(server.run_job(&recover, json!({})), server.run_job(&recover, json!({})));
    assert_eq!(one["reopened"].as_u64().unwrap() + other["reopened"].as_u64().unwrap(), 120);
    server.list_of(200, "deliveries?state=success").await;
    assert_eq!(numbers(&receiver.requests()[160..]), (40..80).chain(120..200).collect::<Vec<_>>());
    assert_eq!(server.run_job(&recover, json!({})).await["count"], 0);
}

#[tokio::test]
async fn recover_starts_at_the_time_given_and_takes_scheduled_deliveries_too() {
    let (server, (receiver, switch)) = (Server::start().await, Receiver::switchable(500).await);
    let (_, path) = server.add_webhook(&receiver.url, json!({"retry_schedule": ["1h"]})).await;
    let (old, new) = (
        server.delivery(&server.publish(json!({})).await, "scheduled").await,
        server.publish(json!({})).await,
    );
    let before = server.delivery(&new, "scheduled").await;
    switch.set(200);
    assert_eq!(
        server.run_job(&format!("{path}/recover"), json!({"since": before["created_at"]})).await["count"],
        1
    );
    let after = server.delivery(&new, "success").await;
    assert!(seconds_between(&before["retry_window_ends_at"], &after["retry_window_ends_at"]) > 0.0);
    assert_eq!(each(&server.attempts(&new, 2).await, "trigger"), json!(["first", "replay"]));
    assert_eq!(server.list("deliveries?state=scheduled").await, [old]);
}

#[tokio::test]
async fn a_bulk_replay_takes_the_filters_and_covers_what_existed() {
    let (server, (receiver, switch)) = (Server::start().await, Receiver::switchable(404).await);
    for id in ["one", "two"] {
        server.add_webhook(&receiver.url, json!({"id": id, "max_retries": 0})).await;
    }
    for (status, total) in [(404, 1200), (500, 2400)] {
        switch.set(status);
        server.publish_many(600, |_| json!({})).await;
        server.list_of(total, "deliveries?state=failed").await;
    }
    server.post("replays", json!({})).await.expect_problem(422, "space");
    for (filter, count) in
        [(json!({}), 2400), (json!({"webhook": "one"}), 1200), (json!({"state": "success"}), 0)]
    {
        let dry_run = merged(json!({"space": "default", "dry_run": true}), filter);
        assert_eq!(server.post("replays", dry_run).await.expect(200)["count"], count);
    }
    // They fail again, and must not be picked up again.
    let job = server.run_job("replays?space=default", json!({"error_label": "HTTP_5XX"})).await;
    assert_has(&job, json!({"count": 1200, "reopened": 1200}));
    server.list_of(3600, "webhook-logs").await;
    assert_eq!(server.list("replays").await, [job]);
}

#[tokio::test]
async fn a_bulk_replay_lets_live_events_go_first_survives_a_restart_and_can_be_cancelled() {
    let (server, (receiver, switch)) = (Server::start().await, Receiver::switchable(500).await);
    let (_, path) = server.add_webhook(&receiver.url, json!({"max_retries": 0})).await;
    server.publish_many(2000, |_| json!({})).await;
    server.list_of(2000, "deliveries?state=failed").await;
    switch.set(200);
    server.patch(&path, json!({"rate_limit": 20})).await.expect(200);
    let job = format!(
        "replays/{}",
        text(&server.post("replays", json!({"space": "default"})).await.expect(202)["id"])
    );
    receiver.received(2001).await;
    server.delivery(&server.publish(json!({})).await, "success").await;

    let server = server.stop().await.start().await;
    let reopened =
        async || server.get(&job).await.expect(200)["reopened"].as_u64().unwrap() as usize;
    let before = reopened().await;
    eventually("progress", async || (reopened().await > before).then_some(())).await;
    assert_eq!(server.delete(&job).await.expect(200)["state"], "cancelled");
    server.list_until_empty("deliveries?state=pending").await;
    assert!(reopened().await < 2000);
    assert_eq!(receiver.count(), 2001 + reopened().await);
}

#[tokio::test]
async fn resend_goes_to_each_that_had_the_event_or_to_one_that_never_did() {
    let (server, receiver) = (Server::start().await, Receiver::ok().await);
    let early = server.publish(json!({})).await;
    for id in ["one", "two", "off"] {
        server.add_webhook(&receiver.url, json!({"id": id})).await;
    }
    let event = server.publish(json!({})).await;
    server.attempts(&event, 3).await;
    server.patch("webhooks/off", json!({"status": "disabled"})).await.expect(200);
    let resend =
        async |event: &str, fields| server.post(&format!("events/{event}/resend"), fields).await;

    assert_eq!(resend(&event, json!({})).await.expect(202)["deliveries"], 2);
    server.attempts(&event, 5).await;
    resend(&event, json!({"webhook": "off"})).await.expect_problem(409, "disabled");
    resend(&early, json!({})).await.expect_problem(409, "name one");
    resend(&early, json!({"webhook": "two"})).await.expect(202);
    assert_eq!(server.delivery(&early, "success").await["webhook"], "two");
}

#[tokio::test]
async fn deliveries_that_expire_unsent_belong_to_the_incident() {
    let (server, receiver) = (Server::start().await, Receiver::answering(500).await);
    let (_, path) = server
        .add_webhook(
            &receiver.url,
            json!({"status": "paused", "retry_window": "50ms", "max_retries": 0}),
        )
        .await;
    server.delivery(&server.publish(json!({})).await, "failed").await;
    server.patch(&path, json!({"status": "active", "retry_window": null})).await.expect(200);
    server.delivery(&server.publish(json!({})).await, "failed").await;
    assert_eq!(
        server.post(&format!("{path}/recover"), json!({"dry_run": true})).await.expect(200)["count"],
        2
    );
}

#[tokio::test]
async fn recover_leaves_out_what_someone_cancelled() {
    let (server, receiver) = (Server::start().await, Receiver::ok().await);
    let (_, path) = server.add_webhook(&receiver.url, json!({"status": "paused"})).await;
    let event = server.publish(json!({})).await;
    server.cancel(&server.delivery(&event, "pending").await).await.expect(202);
    assert_eq!(server.run_job(&format!("{path}/recover"), json!({})).await["count"], 0);
    assert_eq!(server.delivery(&event, "failed").await["failure_reason"], "cancelled");
}

#[tokio::test]
async fn a_failed_delivery_can_be_cancelled_too_and_recover_leaves_it_out() {
    let (server, receiver) = (Server::start().await, Receiver::answering(500).await);
    let (_, path) = server.add_webhook(&receiver.url, json!({"max_retries": 0})).await;
    let delivery = server.delivery(&server.publish(json!({})).await, "failed").await;
    assert_eq!(server.cancel(&delivery).await.expect(202)["failure_reason"], "cancelled");
    assert_eq!(server.run_job(&format!("{path}/recover"), json!({})).await["count"], 0);
}

#[tokio::test]
async fn a_bulk_replay_leaves_out_what_someone_cancelled_unless_asked() {
    let (server, (receiver, switch)) = (Server::start().await, Receiver::switchable(500).await);
    server.add_webhook(&receiver.url, json!({"id": "shop", "max_retries": 0})).await;
    server.publish_many(3, |_| json!({})).await;
    let failed = server.list_of(3, "deliveries?state=failed").await;
    server.cancel(&failed[1]).await.expect(202);
    switch.set(200);

    for (fields, count) in
        [(json!({}), 2), (json!({"state": "failed"}), 2), (json!({"include_cancelled": true}), 3)]
    {
        let dry_run =
            server.post("replays?space=default", merged(fields, json!({"dry_run": true})));
        assert_eq!(dry_run.await.expect(200)["count"], count);
    }
    server.run_job("replays?space=default", json!({})).await;
    server.list_of(2, "deliveries?state=success").await;
    assert_eq!(numbers(&receiver.requests()[3..]), [0, 2]);

    let job = server.cli("replay --webhook shop --include-cancelled --json", &[]).json().await;
    assert_has(&job, json!({"state": "done", "reopened": 1}));
    server.list_of(3, "deliveries?state=success").await;
}

#[tokio::test]
async fn a_success_that_is_replayed_in_bulk_stays_a_success_though_every_new_attempt_fails() {
    let (server, gate) = (Server::start().await, Gate::new());
    let held = gate.clone();
    let receiver = Receiver::new(move |request| match request.number {
        0 => Answer::status(200),
        _ => Answer::status(500).after(&held),
    })
    .await;
    let fields = json!({"retry_schedule": ["100ms", "100ms"], "timeout": "60s"});
    server.add_webhook(&receiver.url, fields).await;
    let event = server.publish(json!({})).await;
    let path = format!("deliveries/{}", text(&server.delivery(&event, "success").await["id"]));
    let attempts_of_the_success = async || {
        let delivery = server.get(&path).await.expect(200);
        assert_has(&delivery, json!({"state": "success", "failure_reason": null}));
        delivery["attempt_count"].clone()
    };

    server.post("replays?space=default", json!({"state": "success"})).await.expect(202);
    receiver.received(2).await;
    assert_eq!(attempts_of_the_success().await, 1);
    gate.cancel();
    eventually("the last retry", async || (attempts_of_the_success().await == 4).then_some(()))
        .await;
    assert_eq!(server.run_job("replays?space=default", json!({})).await["count"], 0);
}

#[tokio::test]
async fn recover_takes_what_a_disable_ended_however_old_and_counts_what_it_leaves_out() {
    let (clock, setup) = Clock::of(Setup::new());
    let server = setup.start().await;
    for (id, status) in [("open", "paused"), ("missed", "disabled")] {
        server
            .add_webhook(
                "https://shop.test/",
                json!({"id": id, "status": status, "retry_window": "30d"}),
            )
            .await;
    }
    server.publish(json!({})).await;
    server.patch("webhooks/missed", json!({"status": "paused"})).await.expect(200);
    clock.set_ahead(10 * 24 * 3600);
    server.logged("the clock has jumped").await;

    for (id, count, older) in [("open", 1, 0), ("missed", 0, 1)] {
        let change = json!({"retry_window": "1h", "status": "disabled"});
        server.patch(&format!("webhooks/{id}"), change).await.expect(200);
        let counted =
            server.post(&format!("webhooks/{id}/recover"), json!({"dry_run": true})).await;
        assert_has(&counted.expect(200), json!({"count": count, "older": older}));
    }
    server.cli("recover missed --dry-run", &[]).fails(0, "1 from before").await;
}

#[tokio::test]
async fn a_job_takes_a_round_at_a_time_and_waits_a_day_for_a_webhook_that_is_disabled() {
    let ((clock, setup), receiver) = (Clock::of(Setup::new()), Receiver::ok().await);
    let (server, mut jobs) = (setup.start().await, Vec::new());
    for id in ["back", "gone"] {
        let fields =
            json!({"id": id, "status": "paused", "retry_window": "1ms", "max_concurrency": 4});
        let (_, path) = server.add_webhook(&receiver.url, fields).await;
        server.publish_many(100, |_| json!({"webhooks": [id]})).await;
        server.list_of(100, &format!("deliveries?state=failed&webhook={id}")).await;
        server.patch(&path, json!({"retry_window": null})).await.expect(200);
        let job = server.post("replays?space=default", json!({"webhook": id})).await.expect(202);
        let job = format!("replays/{}", text(&job["id"]));
        let has_begun =
            async || Some(server.get(&job).await.expect(200)).filter(|it| it["reopened"] != 0);
        eventually("the first chunk", has_begun).await;
        server.patch(&path, json!({"status": "disabled"})).await.expect(200);
        jobs.push(job);
    }
    let ended_by_disabling = server.get(&jobs[0]).await.expect(200)["reopened"].as_u64().unwrap();
    assert!(ended_by_disabling <= 12);

    server.patch("webhooks/back", json!({"status": "active"})).await.expect(200);
    assert_eq!(server.until(&jobs[0], json!({"state": "done"})).await["reopened"], 100);
    server.list_of(100 - ended_by_disabling as usize, "deliveries?state=success").await;
    server.run_job("webhooks/back/recover", json!({})).await;
    server.list_of(100, "deliveries?state=success").await;

    assert_eq!(server.get(&jobs[1]).await.expect(200)["state"], "running");
    clock.set_ahead(25 * 3600);
    server.until(&jobs[1], json!({"state": "cancelled"})).await;
}
