//! Settings, keys, and secrets at rest.

use reqwest::Method;

use crate::{harness::*, portal::link};

const KEY: &str = "an encryption key of 32 characters or more";
const OTHER_KEY: &str = "another encryption key, just as long";

#[tokio::test]
async fn no_secret_is_on_disk_in_the_clear() {
    let (server, receiver) = (Server::start().await, Receiver::answering(500).await);
    let url = format!("http://u:url-password@127.0.0.1:{}/?t=query-token", receiver.port);
    let fields = json!({"profile": "monime", "secret": "signing-secret", "headers": {"X-Key": "header-value"}});
    server.attempt_at(&url, fields).await;
    let stored = server.kill().await.stored_text();
    assert!(stored.contains("payment.completed"));
    for secret in ["url-password", "query-token", "signing-secret", "header-value", ADMIN_KEY] {
        assert!(!stored.contains(secret), "{secret}");
    }
}

#[tokio::test]
async fn a_wrong_encryption_key_stops_the_start_and_the_previous_one_changes_it() {
    let server = Setup::new().set("ENCRYPTION_KEY", KEY).start().await;
    let (webhook, path) = server.add_webhook("https://shop.test/", json!({})).await;
    let old = server.stop().await;
    let new = old.clone().set("ENCRYPTION_KEY", OTHER_KEY);
    assert!(new.refusal().await.contains("encryption key"));
    assert!(
        old.clone().unset("ENCRYPTION_KEY").refusal().await.contains("SUREHOOK_ENCRYPTION_KEY")
    );
    assert!(old.clone().set("ENCRYPTION_KEY", "short").refusal().await.contains("32 characters"));

    new.clone().set("ENCRYPTION_KEY_PREVIOUS", KEY).start().await.stop().await;
    assert!(old.refusal().await.contains("encryption key"));
    assert_eq!(
        new.start().await.get(&format!("{path}/secret")).await.expect(200)["secret"],
        webhook["secret"]
    );
}

#[tokio::test]
async fn changing_the_admin_key_setting_revokes_the_old_value() {
    let server = Setup::new()
        .set("CA_FILE", "")
        .start()
        .await
        .stop()
        .await
        .set("ADMIN_KEY", "the-new-admin-key")
        .start()
        .await;
    server.get("keys").await.expect(401);
    server.with_key("the-new-admin-key").get("keys").await.expect(200);
}

#[tokio::test]
async fn going_back_to_an_earlier_admin_key_setting_does_not_revive_it() {
    let first = Server::start().await.stop().await;
    first.clone().set("ADMIN_KEY", "the-new-admin-key").start().await.stop().await;
    let server = first.start().await;
    server.get("keys").await.expect(401);
    server.with_key("the-new-admin-key").get("keys").await.expect(200);
}

#[tokio::test]
async fn a_revoked_admin_key_setting_stays_revoked_with_its_sign_ins_and_links() {
    let server = Server::start().await;
    let configured = server.list_of(1, "keys").await.remove(0);
    let spare = server.post("keys", json!({"role": "admin"})).await.expect(201);
    let link = link(&server, "default", json!({})).await;
    let visitors = [
        Visitor::by_link(&server, &link).await,
        Visitor::from(&server, server.post("/login", format!("key={ADMIN_KEY}")).await).await,
    ];
    let link = link.trim_start_matches(&server.url);
    let revoke = format!("keys/{}", text(&configured["id"]));
    server.with_key(text(&spare["key"])).delete(&revoke).await.expect(204);

    let server = server.stop().await.start().await;
    server.get("keys").await.expect(401);
    server.logged("revoked").await;
    assert_eq!(server.get(link).await.status, 401);
    for visitor in visitors {
        let page = server.with_key("none").request(Method::GET, "/webhooks");
        assert_ne!(Reply::to(page.header("cookie", visitor.cookie)).await.status, 200);
    }
    server.with_key(text(&spare["key"])).list_of(1, "keys").await;
}

#[tokio::test]
async fn a_settings_file_defines_profiles_that_webhooks_follow_and_variables_win_over_it() {
    let file = |timeout| {
        let lines = [
            "\u{feff}# Saved on Windows",
            "",
            "Default-Profile = 'acme'",
            "api_version = 2027-01-01",
            "allow_networks = ['192.0.2.0/24']",
            "[profiles.acme]",
            &format!("timeout = '{timeout}'"),
            "retry_schedule = ['1m', '1h']",
        ];
        lines.join("\r\n")
    };
    let (server, receiver) =
        (Setup::new().file("CONFIG", &file("3s")).start().await, Receiver::ok().await);
    let (webhook, path) = server.add_webhook(&receiver.url, json!({})).await;
    assert_has(&webhook, json!({"profile": "acme", "timeout": "3s", "max_retries": 2}));
    server.publish(json!({})).await;
    assert_eq!(receiver.received(1).await[0].json()["apiVersion"], "2027-01-01");

    let server = server.stop().await.file("CONFIG", &file("4s")).start().await;
    assert_eq!(server.get(&path).await.expect(200)["timeout"], "4s");
    let server = server.stop().await.unset("CONFIG").start().await;
    assert_eq!(server.patch(&path, json!({"status": "paused"})).await.expect(200)["timeout"], "4s");
}

#[tokio::test]
async fn a_bad_setting_stops_the_start_and_is_named() {
    for (file, words) in [
        ("\nlisen = '127.0.0.1:1'", "line 2: lisen: is not a setting"),
        ("allow_networks = ['10/8']", "line 1: allow_networks: 10/8 is not a network"),
        ("[profiles.acme]\ntimeout = '5'", "line 2: must be a duration"),
        ("[profiles.acme]\ntimeout = '5m'", "profiles.acme.timeout"),
        ("default_profile = 'acme'", "default_profile: must be one of"),
        ("\n\nadmin_key = hunter2", "line 3"),
    ] {
        let refusal = Setup::new().file("CONFIG", file).refusal().await;
        assert!(refusal.contains(words) && !refusal.contains("hunter2"), "{refusal}");
    }
    assert!(Setup::new().file("CA_FILE", "nothing").refusal().await.contains("no PEM certificate"));
}
