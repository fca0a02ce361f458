//! Several nodes on one PostgreSQL database.

use std::{collections::HashSet, sync::Arc};

use futures_util::future::join_all;
use rustix::process::Signal;

use crate::{
    alerts::{all_mailed, failing_webhook, mailing},
    harness::*,
    ordering::{about, assert_in_order},
    statistics::{assert_matches_the_log, uneven_receiver},
};

/// Starts the nodes together, and waits until they share the slots.
pub async fn start_nodes(postgres: &Arc<Postgres>, setup: &Setup, count: usize) -> Vec<Server> {
    let nodes = join_all((0..count).map(|_| setup.start())).await;
    balanced(postgres, count).await;
    nodes
}

pub async fn balanced(postgres: &Postgres, nodes: usize) {
    let counts = "SELECT count(owner) FROM slots GROUP BY owner";
    let is_fair = |count: &str| count.parse::<usize>().unwrap().abs_diff(251 / nodes) <= nodes;
    let is_balanced =
        |counts: String| counts.lines().count() == nodes && counts.lines().all(is_fair);
    eventually("the slots to be shared", async || is_balanced(postgres.sql(counts)).then_some(()))
        .await;
}

pub fn apis(nodes: &[Server]) -> Vec<&Api> {
    nodes.iter().map(|node| &**node).collect()
}

async fn three_nodes_under_load() -> (Arc<Postgres>, Vec<Server>, Receiver, Publishers) {
    let (postgres, receiver) = (Postgres::start(), Receiver::ok().await);
    let nodes = start_nodes(&postgres, &Setup::on(&postgres), 3).await;
    let publishers = Publishers::start(&apis(&nodes), &receiver).await;
    publishers.accept(500).await;
    (postgres, nodes, receiver, publishers)
}

#[tokio::test]
async fn a_rolling_restart_under_load_neither_loses_nor_repeats() {
    let (postgres, mut nodes, receiver, publishers) = three_nodes_under_load().await;
    for _ in 0..3 {
        let setup = nodes.remove(0).stop().await;
        assert_eq!(
            postgres.sql("SELECT count(*) FROM leases"),
            "2",
            "it left without waiting for its lease"
        );
        nodes.push(setup.start().await);
        publishers.aim_at(&apis(&nodes));
        balanced(&postgres, 3).await;
        publishers.accept(300).await;
    }
    assert_eq!(publishers.finish(&nodes[0], &receiver).await, 0);
    assert_eq!(nodes[1].list("webhook-logs").await.len(), receiver.count());
}

#[tokio::test]
async fn the_others_take_over_from_a_killed_node() {
    let (postgres, mut nodes, receiver, publishers) = three_nodes_under_load().await;
    nodes.remove(0).kill().await;
    publishers.aim_at(&apis(&nodes));
    publishers.accept(500).await;
    publishers.finish(&nodes[0], &receiver).await;
    balanced(&postgres, 2).await;
}

#[tokio::test]
async fn the_others_take_over_from_a_frozen_node_which_then_joins_again() {
    let (postgres, nodes, receiver, publishers) = three_nodes_under_load().await;
    nodes[0].signal(Signal::STOP);
    balanced(&postgres, 2).await;
    nodes[1].delivery(&nodes[1].publish(json!({"space": "shop-0"})).await, "success").await;

    nodes[0].signal(Signal::CONT);
    balanced(&postgres, 3).await;
    publishers.accept(500).await;
    publishers.finish(&nodes[0], &receiver).await;
}

#[tokio::test]
async fn a_woken_nodes_result_is_fenced() {
    let (postgres, gate) = (Postgres::start(), Gate::new());
    let held = gate.clone();
    let receiver = Receiver::new(move |request| match request.number {
        0 => Answer::status(500).after(&held),
        _ => Answer::status(200),
    })
    .await;
    let frozen = Setup::on(&postgres).start().await;
    frozen.add_webhook(&receiver.url, json!({"timeout": "60s"})).await;
    let event = frozen.publish(json!({})).await;
    receiver.received(1).await;
    frozen.signal(Signal::STOP);
    let other = frozen.setup.start().await;
    other.delivery(&event, "success").await;

    gate.cancel();
    frozen.signal(Signal::CONT);
    frozen.logged("lease ran out").await;
    frozen.stop().await;
    assert_eq!(each(&other.list("webhook-logs").await, "error_label"), json!(["OK"]));
}

#[tokio::test]
async fn a_stopping_node_hands_over_everything_but_the_webhook_that_it_is_waiting_for() {
    let (postgres, gate, healthy) = (Postgres::start(), Gate::new(), Receiver::ok().await);
    let held = gate.clone();
    let slow = Receiver::new(move |_| Answer::status(200).after(&held)).await;
    let mut old = Setup::on(&postgres).start().await;
    old.add_webhook(&slow.url, json!({"timeout": "60s"})).await;
    old.add_webhook(&healthy.url, json!({})).await;
    old.publish(json!({})).await;
    slow.received(1).await;
    old.signal(Signal::TERM);

    let new = old.setup.start().await;
    new.publish(json!({})).await;
    new.list_of(2, "deliveries?state=success").await;
    assert_eq!(slow.count(), 1);
    gate.cancel();
    assert!(old.exit_status().await.success());
    new.list_of(4, "deliveries?state=success").await;
    assert_eq!((slow.count(), healthy.count()), (2, 2));
}

#[tokio::test]
async fn a_change_through_one_node_holds_at_once_on_another() {
    let (postgres, receiver) = (Postgres::start(), Receiver::ok().await);
    let nodes = start_nodes(&postgres, &Setup::on(&postgres), 2).await;
    let event = json!({"name": "a", "data": 1});
    for round in 0..12 {
        let (here, there, space) =
            (&nodes[round % 2], &nodes[1 - round % 2], format!("shop-{round}"));
        here.add_space(&space).await;
        there.post("events", &event).await.expect_problem(422, "space");
        let key = here.post("keys", json!({"role": "publish", "space": space})).await.expect(201);
        let publisher = there.with_key(text(&key["key"]));
        publisher.post("events", &event).await.expect(202);

        let (_, path) = here.add_webhook(&receiver.url, json!({"space": space})).await;
        let published = publisher.post("events", &event).await.expect(202);
        assert_eq!(published["deliveries"], 1);
        let delivery = here.delivery(text(&published["id"]), "success").await;

        let rotated = here.post(&format!("{path}/secret/rotate"), "").await.expect(200);
        assert_eq!(there.get(&format!("{path}/secret")).await.expect(200), rotated);
        there.replay(&delivery).await.expect(202);
        let replayed = receiver.received(2 * round + 2).await.pop().unwrap();
        assert_eq!(replayed.header("webhook-signature").unwrap().split(' ').count(), 2);

        here.delete(&format!("keys/{}", text(&key["id"]))).await.expect(204);
        publisher.post("events", &event).await.expect(401);
    }
}

#[tokio::test]
async fn one_idempotency_key_through_three_nodes_is_one_event() {
    let postgres = Postgres::start();
    let nodes = start_nodes(&postgres, &Setup::on(&postgres), 3).await;
    let ids =
        join_all((0..50).map(|number| nodes[number % 3].publish(json!({"idempotency_key": "k"}))))
            .await;
    assert_eq!(ids.iter().collect::<HashSet<_>>().len(), 1);
    assert_eq!(nodes[0].list("events").await.len(), 1);
}

#[tokio::test]
async fn three_nodes_work_behind_pgbouncer_in_transaction_mode() {
    let (postgres, receiver) = (Postgres::start(), Receiver::ok().await);
    let setup = Setup::on(&postgres).set("DATABASE_URL", postgres.behind_pgbouncer());
    let mut nodes = start_nodes(&postgres, &setup, 3).await;
    let publishers = Publishers::start(&apis(&nodes), &receiver).await;
    publishers.accept(1500).await;
    assert_eq!(publishers.refusals(), [].into());
    nodes.remove(0).stop().await;
    publishers.accept(500).await;
    assert_eq!(publishers.finish(&nodes[0], &receiver).await, 0);
}

#[tokio::test]
async fn a_feed_reader_beside_publishers_on_three_nodes_sees_every_event_once() {
    let postgres = Postgres::start();
    let nodes = start_nodes(&postgres, &Setup::on(&postgres), 3).await;
    let publisher = async |node: &Server| {
        let mut ids = Vec::new();
        for _ in 0..100 {
            ids.push(node.publish(json!({})).await);
        }
        ids
    };
    let reader = async {
        let (mut seen, mut cursor) = (Vec::new(), json!(""));
        for node in nodes.iter().cycle() {
            let mut page = node
                .get(&format!("events/feed?limit=17&wait=30s&cursor={}", text(&cursor)))
                .await
                .expect(200);
            let items = page["items"].as_array().unwrap();
            seen.extend(items.iter().map(|event| text(&event["id"]).to_owned()));
            if items.is_empty() || seen.len() >= 1200 {
                break;
            }
            cursor = page["next_cursor"].take();
        }
        seen
    };
    let (published, mut seen) =
        tokio::join!(join_all(nodes.iter().cycle().take(12).map(publisher)), reader);
    let mut published = published.concat();
    published.sort();
    seen.sort();
    assert_eq!(seen, published);
}

#[tokio::test]
async fn a_long_poll_is_woken_by_its_own_spaces_event_from_another_node() {
    let setup = Setup::on(&Postgres::start());
    let (here, there) = (setup.start().await, setup.start().await);
    let reader = here.add_customer("shop", "read").await;
    let publish = async {
        for _ in 0..20 {
            there.publish(json!({"space": "default"})).await;
        }
        there.publish(json!({"space": "shop"})).await
    };
    let poll = in_the_end("the poll to wake", reader.get("events/feed?wait=60s"));
    let (reply, event) = tokio::join!(poll, publish);
    assert_eq!(each(reply.expect(200)["items"].as_array().unwrap(), "id"), json!([event]));
}

#[tokio::test]
async fn order_limits_an_outage_and_a_recover_hold_across_nodes() {
    let (postgres, (receiver, switch)) = (Postgres::start(), Receiver::switchable(503).await);
    let nodes = start_nodes(&postgres, &Setup::on(&postgres), 3).await;
    let (_, path) =
        nodes[0].add_webhook(&receiver.url, json!({"ordering": "object", "rate_limit": 100})).await;
    for number in 0..150 {
        nodes[number % 3].publish(merged(about(number % 30), json!({"data": number}))).await;
    }
    nodes[1].until(&path, json!({"health": "down"})).await;
    switch.set(200);
    let successes = nodes[2].list_of(150, "webhook-logs?status=success").await;
    assert!(seconds_between(&successes[0]["sent_at"], &successes[149]["sent_at"]) > 1.4);
    assert_in_order(&receiver);

    for (round, node) in nodes.iter().enumerate() {
        node.patch(&path, json!({"status": "disabled"})).await.expect(200);
        node.publish(json!({})).await;
        assert_eq!(node.run_job(&format!("{path}/recover"), json!({})).await["reopened"], 1);
        node.list_of(151 + round, "deliveries?state=success").await;
    }
}

#[tokio::test]
async fn three_nodes_count_each_attempt_once_and_send_each_alert_once() {
    let (postgres, smtp) = (Postgres::start(), Smtp::start(None).await);
    let (uneven, failing) = (uneven_receiver().await, Receiver::answering(500).await);
    let mut nodes = start_nodes(&postgres, &mailing(Setup::on(&postgres), &smtp), 3).await;
    failing_webhook(&nodes[0], &failing, json!({})).await;
    smtp.received(1).await;
    for number in 0..6 {
        nodes[0].add_space(&number.to_string()).await;
        nodes[0]
            .add_webhook(&uneven.url, json!({"space": number.to_string(), "max_retries": 0}))
            .await;
    }
    for _ in 0..3 {
        nodes[0].publish_many(300, |number| json!({"space": (number % 6).to_string()})).await;
        let restarted = nodes.remove(0).stop().await.start().await;
        nodes.push(restarted);
    }
    nodes[0].list_until_empty("deliveries?state=pending").await;
    assert_matches_the_log(&nodes[1], "").await;
    assert_matches_the_log(&nodes[2], "space=4").await;
    all_mailed(&nodes[0]).await;
    assert_eq!(smtp.mails().len(), 1);
}

#[tokio::test]
async fn a_schema_and_a_filter_hold_at_once_on_the_other_nodes() {
    let setup = Setup::on(&Postgres::start());
    let (first, second) = (setup.start().await, setup.start().await);
    let (_, path) = first.add_webhook("https://shop.test/", json!({"status": "paused"})).await;
    for round in 0..10 {
        let name = format!("kind-{round}");
        first
            .post("event-types", json!({"name": name, "schema": {"type": "integer"}}))
            .await
            .expect(201);
        second.post("events", json!({"name": name, "data": "text"})).await.expect(422);
        first.patch(&path, json!({"filter": format!("data == {round}")})).await.expect(200);
        assert_eq!(
            second.post("events", json!({"name": name, "data": round})).await.expect(202)["deliveries"],
            1
        );
    }
}
