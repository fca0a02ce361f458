//! A webhook's `uid`: a name that is unique in its space, and stands for its id there.

use crate::harness::*;

const URL: &str = "https://shop.test/hook";

#[tokio::test]
async fn a_uid_is_unique_in_its_space_and_can_be_changed_or_removed() {
    let server = Server::start().await;
    let (shop, other) =
        (server.add_customer("shop", "manage").await, server.add_customer("other", "manage").await);
    server.add_webhook(URL, json!({"space": "shop", "id": "legacy"})).await;
    let (orders, path) = shop.add_webhook(URL, json!({"uid": "orders"})).await;
    assert_eq!(orders["uid"], "orders");
    assert_ne!(orders["id"], "orders");
    let (_, unnamed) = shop.add_webhook(URL, json!({})).await;
    for taken in ["orders", "legacy"] {
        shop.post("webhooks", json!({"url": URL, "uid": taken})).await.expect_problem(409, taken);
        shop.patch(&unnamed, json!({"uid": taken})).await.expect_problem(409, taken);
        let (theirs, _) = other.add_webhook(URL, json!({"uid": taken})).await;
        assert_eq!(other.get(&format!("webhooks/{taken}")).await.expect(200)["id"], theirs["id"]);
    }
    server.post("webhooks", json!({"url": URL, "space": "shop", "id": "orders"})).await.expect(409);

    shop.patch(&path, json!({"uid": "sales"})).await.expect(200);
    let server = server.stop().await.start().await;
    server.get("webhooks/orders?space=shop").await.expect(404);
    assert_eq!(server.get("webhooks/sales?space=shop").await.expect(200)["id"], orders["id"]);
    assert_eq!(server.patch(&path, json!({"uid": null})).await.expect(200)["uid"], Value::Null);
    server.get("webhooks/sales?space=shop").await.expect(404);

    server.patch(&unnamed, json!({"uid": "sales"})).await.expect(200);
    server.delete("webhooks/sales?space=shop").await.expect(204);
    server.add_webhook(URL, json!({"space": "shop", "uid": "sales"})).await;
}

#[tokio::test]
async fn a_uid_works_in_place_of_the_id_once_the_space_is_known() {
    let (server, ours, others) =
        (Server::start().await, Receiver::ok().await, Receiver::ok().await);
    let shop = server.add_customer("shop", "manage").await;
    server.add_webhook(&others.url, json!({"space": "default", "uid": "orders"})).await;
    shop.add_webhook(&others.url, json!({})).await;
    let id = shop.add_webhook(&ours.url, json!({"uid": "orders"})).await.0["id"].take();
    server.get("webhooks/orders").await.expect(404);

    let event = server.publish(json!({"space": "shop", "webhooks": ["orders"]})).await;
    assert_eq!(server.delivery(&event, "success").await["webhook"], id);
    let mut attempts = 1;
    for (api, space) in [(&shop, ""), (&*server, "space=shop")] {
        assert_eq!(api.get(&format!("webhooks/orders?{space}")).await.expect(200)["id"], id);
        api.patch(&format!("webhooks/orders?{space}"), json!({"name": "Orders"})).await.expect(200);
        api.get(&format!("webhooks/orders/secret?{space}")).await.expect(200);
        api.run_job(&format!("webhooks/orders/recover?{space}"), json!({})).await;
        let deliveries = api.list(&format!("deliveries?webhook=orders&{space}")).await;
        assert_eq!(each(&deliveries, "webhook"), json!([id]));

        let log = format!("webhook-logs?webhook=orders&{space}");
        let resend = format!("events/{event}/resend?{space}");
        api.post(&resend, json!({"webhook": "orders"})).await.expect(202);
        api.list_of(attempts + 1, &log).await;
        let replay = json!({"webhook": "orders", "state": "success"});
        assert_eq!(api.run_job(&format!("replays?{space}"), replay).await["reopened"], 1);
        attempts += 2;
        assert!(api.list_of(attempts, &log).await.iter().all(|it| it["webhook"] == id));
    }
    shop.until("webhook-logs/stats?webhook=orders", json!({"total": attempts})).await;
    assert_eq!((ours.count(), others.count()), (attempts, 0));
}

#[tokio::test]
async fn a_key_for_one_space_cannot_choose_an_id_or_learn_which_are_taken() {
    let server = Server::start().await;
    server.add_webhook(URL, json!({"id": "taken"})).await;
    let (shop, mut refusals) = (server.add_customer("shop", "manage").await, Vec::new());
    for id in ["taken", "vacant"] {
        let reply = shop.post("webhooks", json!({"url": URL, "id": id})).await;
        reply.expect_problem(403, "uid");
        refusals.push(reply.text.replace(id, ""));
    }
    assert_eq!(refusals[0], refusals[1]);
    assert_eq!(server.list("webhooks").await.len(), 1);
}

#[tokio::test]
async fn commands_take_a_uid_with_its_space() {
    let (server, receiver) = (Server::start().await, Receiver::ok().await);
    server.add_space("shop").await;
    let create = async |space| {
        let arguments = format!("webhooks create --uid orders --space {space} --json");
        server.cli(&arguments, &[&receiver.url]).json().await
    };
    let (other, ours) = (create("default").await, create("shop").await);
    let shown = server.cli("webhooks get orders --space shop --json", &[]).json().await;
    assert_has(&shown, json!({"id": ours["id"], "uid": "orders"}));
    for command in ["secret", "rotate", "test", "pause", "update --name Orders", "delete"] {
        server.cli(&format!("webhooks {command} orders --space shop"), &[]).succeeds().await;
    }
    let left = server.list_of(1, "webhooks").await.remove(0);
    assert_has(&left, json!({"id": other["id"], "updated_at": other["updated_at"]}));
}

#[tokio::test]
async fn an_operator_opens_a_page_by_uid_and_space_though_another_space_has_that_id() {
    let server = Server::start().await;
    server.add_space("shop").await;
    server.add_webhook("https://other.test/", json!({"space": "default", "id": "orders"})).await;
    server.add_webhook("https://ours.test/", json!({"space": "shop", "uid": "orders"})).await;
    let browser = Browser::signed_in(&server).await;
    browser.open(&format!("{}/webhooks/orders?space=shop", server.url)).await;
    browser.sees("https://ours.test/").await;
}
