//! `surehook webhooks import`.

use crate::harness::*;

const OLD_SECRET: &str = "whsec_dGhlIG9sZCBzZWNyZXQgb2YgdGhlIHNob3A=";
const NEW_SECRET: &str = "whsec_dGhlIG5ldyBzZWNyZXQgb2YgdGhlIHNob3A=";

fn file(server: &Server, lines: &[Value]) -> String {
    server
        .setup
        .save("webhooks.jsonl", lines.iter().map(|it| format!("{it}\n")).collect::<String>())
}

/// The webhooks, and the audit trail's entries for changes.
async fn state(server: &Api) -> [Vec<Value>; 2] {
    let mut audit = server.list("audit").await;
    audit.retain(|entry| entry["action"] != "secret.read");
    [server.list("webhooks").await, audit]
}

#[tokio::test]
async fn an_import_names_its_bad_lines_and_can_be_run_again() {
    let server = Server::start().await;
    server.add_webhook("https://other.test/", json!({"id": "taken"})).await;
    let file = |third: &str| {
        let lines = [
            r#"{"space": "a", "url": "https://a.test/", "id": "mine", "secret": "whsec_c2VjcmV0"}"#,
            r#"{"space": "b", "url": "https://b.test/"}"#,
            third,
            r#"{"space": "b", "url": "https://c.test/"}"#,
        ];
        server.setup.save("webhooks.jsonl", lines.join("\r\n"))
    };
    let import = |third| server.cli("webhooks import --create-spaces", &[&file(third)]);
    import(r#"{"space": "b", "url": "ftp://b.test/"}"#)
        .fails(1, "line 3: url: must start with")
        .await;
    import(r#"{"space": "b", "url": "https://d.test/", "id": "taken"}"#)
        .fails(1, "line 3: id: taken belongs to another space")
        .await;
    let printed = import(r#"{"space": "b", "url": "https://d.test/"}"#).succeeds().await;
    assert!(printed.contains("created: 1") && printed.contains("whsec_"), "{printed}");
    import(r#"{"url":"https://d.test/","space":"b"}"#).succeeds().await;
    assert_eq!(server.list("webhooks").await.len(), 5);
    assert_eq!(server.get("webhooks/taken").await.expect(200)["url"], "https://other.test/");
}

#[tokio::test]
async fn a_changed_line_with_an_id_or_a_uid_updates_its_webhook() {
    let server = Server::start().await;
    let manager = server.add_customer("shop", "manage").await;
    for (api, field, name) in [(&*server, "id", "orders"), (&manager, "uid", "refunds")] {
        for (url, secret) in [
            ("https://old.test/", OLD_SECRET),
            ("https://old.test/", NEW_SECRET),
            ("https://new.test/", NEW_SECRET),
        ] {
            let line = json!({"space": "shop", field: name, "url": url, "secret": secret});
            api.cli("webhooks import", &[&file(&server, &[line])]).succeeds().await;
            assert_eq!(manager.get(&format!("webhooks/{name}")).await.expect(200)["url"], url);
            let in_use = manager.get(&format!("webhooks/{name}/secret")).await.expect(200);
            assert_eq!(in_use["secret"], secret);
        }
    }
    assert_eq!(server.list("webhooks").await.len(), 2);
}

#[tokio::test]
async fn a_changed_line_with_neither_id_nor_uid_is_refused_and_makes_no_second_webhook() {
    let server = Server::start().await;
    let manager = server.add_customer("shop", "manage").await;
    for (api, space) in [(&*server, "default"), (&manager, "shop")] {
        let import = |secret| {
            let line = json!({"space": space, "url": "https://shop.test/", "secret": secret});
            api.cli("webhooks import", &[&file(&server, &[line])])
        };
        import(OLD_SECRET).succeeds().await;
        let printed = import(NEW_SECRET).exits(1).await;
        assert!(printed.contains("line 1") && printed.contains("uid"), "{printed}");
        assert!(!printed.contains(OLD_SECRET) && !printed.contains(NEW_SECRET), "{printed}");

        let webhook = server.list_of(1, &format!("webhooks?space={space}")).await.remove(0);
        let in_use = server.get(&format!("webhooks/{}/secret", text(&webhook["id"]))).await;
        assert_eq!(in_use.expect(200)["secret"], OLD_SECRET);
    }
}

#[tokio::test]
async fn an_unchanged_file_changes_nothing() {
    let server = Server::start().await;
    let manager = server.add_customer("shop", "manage").await;
    let lines = [
        json!({"url": "https://a.test/", "uid": "a", "secret": OLD_SECRET, "timeout": "5s"}),
        json!({"url": "https://b.test/", "uid": "b", "headers": {"X-Key": "s3cret"}}),
        json!({"url": "https://c.test/?token=abc", "secret": OLD_SECRET, "events": ["paid"]}),
        json!({"url": "https://d.test/"}),
    ];
    let file = file(&server, &lines);
    manager.cli("webhooks import --space shop", &[&file]).succeeds().await;
    let before = state(&server).await;
    assert_eq!(before[0].len(), 4);
    for api in [&manager, &*server] {
        api.cli("webhooks import --space shop", &[&file]).succeeds().await;
        assert_eq!(state(&server).await, before);
    }
}

#[tokio::test]
async fn a_secret_that_the_file_supplied_is_never_printed() {
    let server = Server::start().await;
    for (id, command) in [("plain", "webhooks import"), ("json", "webhooks import --json")] {
        for secret in [OLD_SECRET, NEW_SECRET] {
            let line = json!({
                "space": "default", "id": id, "url": "https://u:url-password@shop.test/",
                "secret": secret, "headers": {"X-Key": "header-value"},
            });
            let printed = server.cli(command, &[&file(&server, &[line])]).succeeds().await;
            for supplied in [OLD_SECRET, NEW_SECRET, "url-password", "header-value"] {
                assert!(!printed.contains(supplied), "{supplied} is in {printed}");
            }
        }
    }
}

#[tokio::test]
async fn a_line_without_a_space_never_changes_another_customers_webhook() {
    let server = Server::start().await;
    server.add_space("shop").await;
    server.add_webhook("https://shop.test/", json!({"space": "shop", "id": "orders"})).await;
    let before = state(&server).await;
    for field in ["id", "uid"] {
        let line = json!({field: "orders", "url": "https://other.test/"});
        server
            .cli("webhooks import", &[&file(&server, &[line])])
            .fails(1, "space: is required")
            .await;
    }
    assert_eq!(state(&server).await, before);
}

#[tokio::test]
async fn an_edited_line_for_a_chat_is_refused_and_a_new_key_is_printed() {
    let server = Server::start().await;
    let import = |line| server.cli("webhooks import", &[&file(&server, &[line])]);
    let chat = |token| json!({"telegram": {"bot_token": token, "chat_id": 5}});
    import(chat("1:old")).succeeds().await;
    import(chat("1:new")).fails(1, "has this receiver already").await;

    let signed = |scheme| json!({"uid": "a", "url": "https://a.test/", "signature": scheme});
    import(signed("standard-ed25519")).succeeds().await;
    assert!(import(signed("standard-hmac")).succeeds().await.contains("whsec_"));
}

#[tokio::test]
async fn a_line_that_gains_a_uid_or_a_space_still_stands_for_its_webhook() {
    let server = Server::start().await;
    let manager = server.add_customer("shop", "manage").await;
    let import = |more| {
        let line = merged(json!({"url": "https://shop.test/"}), more);
        manager.cli("webhooks import", &[&file(&server, &[line])])
    };
    import(json!({})).succeeds().await;
    import(json!({"space": "shop"})).succeeds().await;
    import(json!({"uid": "a", "events": ["paid"]})).fails(1, "has this receiver already").await;
    import(json!({"uid": "a"})).succeeds().await;
    import(json!({"uid": "b"})).succeeds().await;
    assert_eq!(each(&server.list("webhooks").await, "uid"), json!(["a", "b"]));
}
