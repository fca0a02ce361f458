//! Keys, roles, and the wall between spaces.

use reqwest::Method;

use crate::harness::*;

/// Every route that names something of the space `theirs`, and whether it only reads.
async fn routes_into_a_space(
    server: &Server,
    receiver: &Receiver,
) -> Vec<(Method, String, Value, bool)> {
    server.add_space("theirs").await;
    let (_, webhook) = server.add_webhook(&receiver.url, json!({"space": "theirs"})).await;
    let event = server.publish(json!({"space": "theirs"})).await;
    let attempt = server.attempts(&event, 1).await.remove(0);
    let delivery = format!("deliveries/{}", text(&attempt["delivery"]));
    let job = server.post("replays", json!({"space": "theirs"})).await.expect(202);
    let job = format!("replays/{}", text(&job["id"]));
    let reads = [
        job.clone(),
        "spaces/theirs".into(),
        webhook.clone(),
        format!("events/{event}"),
        delivery.clone(),
        format!("webhook-logs/{}", text(&attempt["id"])),
    ];
    let lists = ["webhooks", "events", "events/feed", "replays", "deliveries", "webhook-logs"]
        .map(|list| format!("{list}?space=theirs"));
    let changes = [
        (Method::GET, format!("{webhook}/secret"), json!({})),
        (Method::POST, "webhooks".into(), json!({"space": "theirs", "url": receiver.url})),
        (Method::PATCH, webhook.clone(), json!({"name": "x"})),
        (Method::POST, format!("{webhook}/secret/rotate"), json!({})),
        (Method::POST, format!("{webhook}/test"), json!({})),
        (Method::POST, format!("{delivery}/replay"), json!({})),
        (Method::POST, format!("events/{event}/resend"), json!({})),
        (Method::POST, format!("{webhook}/recover"), json!({})),
        (Method::POST, "replays".into(), json!({"space": "theirs"})),
        (Method::DELETE, job, json!({})),
        (Method::DELETE, webhook, json!({})),
    ];
    (reads.into_iter().chain(lists).map(|path| (Method::GET, path, json!({}), true)))
        .chain(changes.map(|(method, path, body)| (method, path, body, false)))
        .collect()
}

#[tokio::test]
async fn each_role_reaches_only_what_it_should() {
    let (server, receiver) = (Server::start().await, Receiver::ok().await);
    let routes = routes_into_a_space(&server, &receiver).await;
    let key = async |role, space| server.add_key(json!({"role": role, "space": space})).await;
    let (outsider, publisher) = (key("manage", "default").await, key("publish", "theirs").await);
    let (reader, manager) = (key("read", "theirs").await, key("manage", "theirs").await);
    for (method, path, body, only_reads) in routes {
        let status = async |api: &Api| {
            Reply::to(api.request(method.clone(), &path).body(body.to_string())).await.status
        };
        assert_eq!(status(&server.with_key("unknown")).await, 401, "{method} {path}");
        assert_eq!(status(&outsider).await, 404, "{method} {path}");
        assert_eq!(status(&publisher).await, 403, "{method} {path}");
        assert_eq!(status(&reader).await, if only_reads { 200 } else { 403 }, "{method} {path}");
        assert!(status(&manager).await < 300, "{method} {path}");
    }
    for api in [&manager, &reader] {
        api.post("events", json!({"name": "a", "data": 1})).await.expect_problem(403, "publish");
        api.post("keys", json!({"role": "admin"})).await.expect_problem(403, "keys");
        api.post("spaces", json!({"id": "new"})).await.expect_problem(403, "spaces");
    }
    publisher
        .post("events", json!({"space": "default", "name": "a", "data": 1}))
        .await
        .expect_problem(404, "default");
}

#[tokio::test]
async fn filters_do_not_reach_into_another_space() {
    let (server, receiver) = (Server::start().await, Receiver::ok().await);
    server.add_space("theirs").await;
    server.add_webhook(&receiver.url, json!({"id": "hook", "space": "theirs"})).await;
    let event = server
        .publish(json!({"space": "theirs", "object": {"id": "pay-1", "type": "payment"}}))
        .await;
    let delivery = server.delivery(&event, "success").await;
    let outsider = server.add_key(json!({"role": "read", "space": "default"})).await;
    for path in [
        "webhooks".to_owned(),
        "events?object_id=pay-1".into(),
        "deliveries?webhook=hook".into(),
        format!("deliveries?event={event}"),
        "webhook-logs?object_id=pay-1".into(),
        format!("webhook-logs?delivery={}", text(&delivery["id"])),
    ] {
        assert_eq!(
            (server.list(&path).await.len(), outsider.list(&path).await.len()),
            (1, 0),
            "{path}"
        );
    }
    server.delete("webhooks/hook?space=default").await.expect(404);
    assert_eq!(each(&outsider.list("spaces").await, "id"), json!(["default"]));
}

#[tokio::test]
async fn a_read_key_sees_no_secret() {
    let server = Server::start().await;
    let fields = json!({"headers": {"X-Key": "header-secret"}});
    let (_, path) =
        server.add_webhook("https://u:url-secret@shop.test/?t=query-secret", fields).await;
    let reply = server.add_key(json!({"role": "read"})).await.get(&path).await;
    assert!(
        reply.status == 200 && !reply.text.contains("secret") && !reply.text.contains("whsec_"),
        "{}",
        reply.text
    );
}

#[tokio::test]
async fn a_key_is_shown_once_and_stops_working_when_revoked() {
    let server = Server::start().await;
    let key = server.post("keys", json!({"role": "read", "name": "reports"})).await.expect(201);
    let reader = server.with_key(text(&key["key"]));
    reader.get("events").await.expect(200);
    assert!(!server.get("keys").await.text.contains(text(&key["key"])));

    server.delete(&format!("keys/{}", text(&key["id"]))).await.expect(204);
    reader.get("events").await.expect_problem(401, "revoked");
    let last_admin = server.list_of(1, "keys").await.remove(0);
    server
        .delete(&format!("keys/{}", text(&last_admin["id"])))
        .await
        .expect_problem(409, "last admin key");
}
