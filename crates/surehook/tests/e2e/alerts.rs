//! Alert e-mail, and the same alerts as events.

use crate::{
    harness::*,
    ordering::about,
    tls::{acceptor, authority, for_host},
};

pub fn mailing(setup: Setup, smtp: &Smtp) -> Setup {
    setup
        .set("SMTP_URL", format!("smtp://127.0.0.1:{}?tls=none", smtp.port))
        .set("MAIL_FROM", "Surehook <alerts@platform.test>")
        .set("ALERT_AFTER", "500ms")
}

/// Makes a webhook that is failing, and returns its path.
pub async fn failing_webhook(server: &Api, receiver: &Receiver, fields: Value) -> String {
    let defaults = json!({"alert_emails": ["dev@shop.test"], "max_retries": 0});
    let (webhook, path) = server.add_webhook(&receiver.url, merged(defaults, fields)).await;
    server.publish_many(3, |_| json!({"webhooks": [webhook["id"]]})).await;
    path
}

/// Every alert that has been raised has also been mailed.
pub async fn all_mailed(server: &Server) {
    eventually("no mail to wait", async || (server.setup.count_rows("mails") == 0).then_some(()))
        .await;
}

#[tokio::test]
async fn an_outage_across_a_restart_gives_one_failing_mail_and_one_recovery_mail() {
    let (smtp, (receiver, switch), operator) =
        (Smtp::start(None).await, Receiver::switchable(500).await, Receiver::ok().await);
    let server = mailing(Setup::new(), &smtp)
        .set("PUBLIC_URL", "https://hooks.platform.test/base")
        .start()
        .await;
    server
        .patch("spaces/default", json!({"alert_emails": ["ops@shop.test", "dev@shop.test"]}))
        .await
        .expect(200);
    server.add_webhook(&operator.url, json!({"space": "system"})).await;
    let fields = json!({"id": "shop", "name": "A & <b>", "alert_emails": ["dev@shop.test"], "retry_schedule": ["1h"]});
    server
        .add_webhook(
            &format!("{}?token=url-secret", receiver.url.replace("//", "//u:url-secret@")),
            fields,
        )
        .await;
    server.publish_many(500, about).await;
    let failing = smtp.received(1).await.remove(0);
    all_mailed(&server).await;

    let server = server.kill().await.start().await;
    server.publish_many(500, about).await;
    server.list_of(1000, "deliveries?state=scheduled").await;
    switch.set(200);
    server.run_job("webhooks/shop/recover", json!({})).await;
    server.list_of(1000, "deliveries?state=success&webhook=shop").await;
    smtp.received(2).await;
    all_mailed(&server).await;

    let subjects: Vec<_> = smtp.mails().into_iter().map(|mail| mail.subject).collect();
    assert_eq!(subjects, ["Webhook failing: A & <b>", "Webhook recovered: A & <b>"]);
    assert_eq!(failing.to, ["dev@shop.test", "ops@shop.test"]);
    for words in [
        "HTTP_5XX",
        "receiver's logs",
        "500 deliveries",
        "Objects affected",
        "First to be given up",
        "https://hooks.platform.test/base/webhooks/shop",
    ] {
        assert!(
            failing.text.contains(words) && failing.html.contains(words),
            "{words} in {failing:?}"
        );
    }
    assert!(
        failing.html.contains("A &amp; &lt;b&gt;")
            && !format!("{failing:?}").contains("url-secret")
    );
    let events = server.list("events?space=system").await;
    assert_eq!(each(&events, "name"), json!(["webhook.failing", "webhook.recovered"]));
    assert_has(
        &operator.received(2).await[0].json()["data"],
        json!({"space": "default", "webhook": "shop", "waiting": 500}),
    );
}

#[tokio::test]
async fn single_failures_give_one_digest_with_their_object_ids() {
    let (smtp, receiver) = (Smtp::start(None).await, Receiver::answering(422).await);
    let server = mailing(Setup::new(), &smtp)
        .set("PORTAL_LOGIN_URL", "https://platform.test/login?to=hooks")
        .start()
        .await;
    server
        .add_webhook(
            &receiver.url,
            json!({"id": "shop", "alert_emails": ["dev@shop.test"], "max_retries": 0}),
        )
        .await;
    server.publish_many(2, |number| about(format!("pay-{number}"))).await;
    let digest = smtp.received(1).await.remove(0);
    assert_eq!(digest.subject, "2 deliveries failed: 127.0.0.1");
    assert!(digest.text.contains("pay-0, pay-1"));
    assert!(
        digest.text.contains("https://platform.test/login?to=hooks&space=default&webhook=shop")
    );
}

#[tokio::test]
async fn events_that_a_filter_fails_on_are_in_the_digest() {
    let (smtp, receiver) = (Smtp::start(None).await, Receiver::ok().await);
    let server = mailing(Setup::new(), &smtp).start().await;
    let fields = json!({"filter": "data.livemode == true", "alert_emails": ["dev@shop.test"]});
    server.add_webhook(&receiver.url, fields).await;
    server
        .publish_many(2, |number| merged(about(format!("pay-{number}")), json!({"data": {}})))
        .await;
    let digest = smtp.received(1).await.remove(0);
    assert_eq!(digest.subject, "2 deliveries failed: 127.0.0.1");
    assert!(digest.text.contains("pay-0, pay-1"), "{digest:?}");
}

#[tokio::test]
async fn being_disabled_is_announced_and_the_system_spaces_own_webhooks_raise_nothing() {
    let (smtp, receiver) = (Smtp::start(None).await, Receiver::answering(500).await);
    let server = mailing(Setup::new(), &smtp).start().await;
    let retries =
        json!({"retry_schedule": ["50ms"], "max_retries": 50, "alert_emails": ["dev@shop.test"]});
    server.add_webhook(&receiver.url, merged(retries.clone(), json!({"space": "system"}))).await;
    let path =
        failing_webhook(&server, &receiver, merged(retries, json!({"disable_after": "2s"}))).await;
    assert!(smtp.received(2).await[1].subject.starts_with("Webhook disabled"));
    server.list_of(2, "deliveries?space=system&state=failed").await;
    assert_eq!(
        each(&server.list("events?space=system").await, "name"),
        json!(["webhook.failing", "webhook.disabled"])
    );
    server
        .post("events?space=system", json!({"name": "a", "data": 1}))
        .await
        .expect_problem(422, "reserved");

    server.run_job(&format!("{path}/recover"), json!({})).await;
    assert!(smtp.received(3).await[2].subject.starts_with("Webhook failing"));
}

#[tokio::test]
async fn a_silent_or_busy_mail_server_delays_mail_loses_none_and_never_delays_delivery() {
    let (smtp, failing, healthy) =
        (Smtp::start(None).await, Receiver::answering(500).await, Receiver::ok().await);
    smtp.set(Mood::Silent);
    let server = mailing(Setup::new(), &smtp).start().await;
    failing_webhook(&server, &failing, json!({})).await;
    smtp.connected(1).await;
    assert_eq!(server.attempt_at(&healthy.url, json!({})).await["error_label"], "OK");
    assert!(!server.log().contains("could not send"), "delivery waited for the mail to time out");

    smtp.set(Mood::Busy);
    smtp.connected(2).await;
    let setup = server.stop().await;
    smtp.set(Mood::Working);
    all_mailed(&setup.start().await).await;
    assert_eq!(smtp.mails().len(), 1);
}

#[tokio::test]
async fn a_mail_that_is_confirmed_late_or_never_is_not_repeated_ahead_of_the_next() {
    let story = async |address: &str, is_unconfirmed: bool| {
        let (smtp, receiver) = (Smtp::start(None).await, Receiver::answering(500).await);
        let server = mailing(Setup::new(), &smtp).start().await;
        failing_webhook(&server, &receiver, json!({"alert_emails": [address]})).await;
        smtp.received(1).await;
        failing_webhook(&server, &receiver, json!({})).await;
        assert_eq!(smtp.received(2).await[1].to, ["dev@shop.test"]);
        assert_eq!(server.log().contains("not confirmed"), is_unconfirmed);
    };
    tokio::join!(
        story("slow@shop.test", false),
        story("rude@shop.test", false),
        story("mute@shop.test", true),
        story("abrupt@shop.test", true)
    );
}

#[tokio::test]
async fn a_token_in_the_urls_path_stays_out_of_alerts() {
    let (smtp, token) = (Smtp::start(None).await, "Zx81kQp0aLm2Ty7Rb4Wc");
    let moved = format!("Location: /order-notifications/{token}/\r\n");
    let receiver = Receiver::new(move |_| Answer::with(301, &moved, b"")).await;
    let server = mailing(Setup::new(), &smtp).start().await;
    let url = receiver.url.replace("hook", &format!("order-notifications/{token}"));
    failing_webhook(&server, &receiver, json!({"url": url})).await;

    let mail = smtp.received(1).await.remove(0);
    assert_eq!(mail.text.matches("/order-notifications/***").count(), 2, "{mail:?}");
    assert!(!format!("{mail:?} {:?}", server.list("events?space=system").await).contains(token));
}

#[tokio::test]
async fn one_bad_address_does_not_keep_the_mail_from_the_others() {
    let (smtp, receiver) = (Smtp::start(None).await, Receiver::answering(500).await);
    let server = mailing(Setup::new(), &smtp).start().await;
    failing_webhook(
        &server,
        &receiver,
        json!({"alert_emails": ["nobody@shop.test", "ops@shop.test"]}),
    )
    .await;
    assert_eq!(smtp.received(1).await[0].to, ["ops@shop.test"]);
    failing_webhook(&server, &receiver, json!({"alert_emails": ["full@shop.test"]})).await;
    server.logged("mailbox full").await;
    failing_webhook(&server, &receiver, json!({})).await;
    assert_eq!(smtp.received(2).await[1].to, ["dev@shop.test"]);
}

#[tokio::test]
async fn mail_goes_over_implicit_tls_or_starttls_with_a_login() {
    let (root, receiver) = (authority("root", None), Receiver::answering(500).await);
    for scheme in ["smtps", "smtp"] {
        let smtp = Smtp::start(Some((
            acceptor(for_host("127.0.0.1"), Some(&root), &[]),
            scheme == "smtps",
        )))
        .await;
        let url = format!("{scheme}://alerts:p%40ss@127.0.0.1:{}", smtp.port);
        let server = mailing(Setup::new(), &smtp)
            .set("SMTP_URL", url)
            .file("CA_FILE", &root.pem())
            .start()
            .await;
        failing_webhook(&server, &receiver, json!({})).await;
        let mail = smtp.received(1).await.remove(0);
        assert_eq!((mail.was_encrypted, mail.login.as_deref()), (true, Some("\0alerts\0p@ss")));
    }
}

#[tokio::test]
async fn addresses_without_a_mail_server_are_pointed_out_in_the_api_and_the_log() {
    let (server, receiver) =
        (Setup::new().set("ALERT_AFTER", "0s").start().await, Receiver::answering(500).await);
    let path = failing_webhook(&server, &receiver, json!({})).await;
    let space = server
        .post("spaces", json!({"id": "shop", "alert_emails": ["ops@shop.test"]}))
        .await
        .expect(201);
    for warned in [server.get(&path).await.expect(200), space] {
        assert!(text(&warned["warnings"][0]).contains("SUREHOOK_SMTP_URL"));
    }
    server.logged("SUREHOOK_SMTP_URL is not set").await;
    server.stop().await.start().await.logged("SUREHOOK_SMTP_URL").await;
}
