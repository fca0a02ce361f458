//! What URLs may hold, and where they may lead.

use crate::harness::*;

/// A path as each service issues it, and the secret in it.
pub const SLACK: (&str, &str) =
    ("/services/T0AB12CD3/B0EF45GH6/x9YzQ2mL7pRt4VbN8cKs1WdF", "x9YzQ2mL7pRt4VbN8cKs1WdF");
const ZAPIER: (&str, &str) = ("/hooks/catch/123456/bqzkfw/", "bqzkfw");

#[tokio::test]
async fn credentials_in_a_url_become_basic_auth_and_appear_nowhere() {
    let server = Setup::new().set("LOG_LEVEL", "debug").start().await;
    let echo = |request: &Received| {
        Answer::with(
            302,
            &format!("Location: /in{}\r\n", request.path),
            format!("{request:?}").as_bytes(),
        )
    };
    let receiver = Receiver::new(echo).await;
    let url = format!("http://u:p%40ss%2540@127.0.0.1:{}/?token=query-secret", receiver.port);
    let attempt = server.attempt_at(&url, json!({})).await;

    let request = receiver.requests().remove(0);
    assert_eq!(request.header("Authorization"), Some("Basic dTpwQHNzJTQw"), "u:p@ss%40");
    assert_eq!(request.path, "/?token=query-secret");
    assert_eq!(attempt["url"], format!("http://u:***@127.0.0.1:{}/?token=***", receiver.port));
    let shown = [attempt.to_string(), server.get("webhooks").await.text, server.log()].concat();
    for secret in ["p%40ss", "p@ss", "dTpwQHNzJTQw", "query-secret"] {
        assert!(!shown.contains(secret), "{secret} is in {shown}");
    }
}

#[tokio::test]
async fn a_secret_in_a_path_reaches_the_receiver_and_appears_nowhere_else() {
    for (path, secret) in [SLACK, ZAPIER] {
        let server = Setup::new().set("LOG_LEVEL", "debug").start().await;
        let receiver = Receiver::new(|Received { path, .. }| {
            let moved = format!("Location: /new{path}\r\n");
            Answer::with(302, &moved, format!("no hook at {path}").as_bytes())
        })
        .await;
        let url = format!("http://127.0.0.1:{}{path}", receiver.port);
        let attempt = server.attempt_at(&url, json!({"id": "chat"})).await;
        let listed = server.list("webhooks").await.remove(0);
        for masked in [&listed["url"], &attempt["url"], &attempt["response"]] {
            assert!(text(masked).contains("***"), "{masked}");
        }

        let patch = json!({"url": listed["url"], "name": "Chat"});
        assert_eq!(server.patch("webhooks/chat", patch).await.expect(200)["url"], url);
        let elsewhere = text(&listed["url"]).replace("127.0.0.1", "127.0.0.2");
        server.patch("webhooks/chat", json!({"url": elsewhere})).await.expect_problem(422, "mask");
        let test = server.post("webhooks/chat/test", "").await.expect(200);
        assert_eq!(receiver.requests().iter().map(|it| &it.path).collect::<Vec<_>>(), [path; 2]);

        let reader = server.add_key(json!({"role": "read"})).await;
        for shown in [
            json!([listed, attempt, test]).to_string(),
            reader.get("webhooks/chat").await.expect(200).to_string(),
            reader.get("webhook-logs").await.expect(200).to_string(),
            server.get("audit").await.text,
            server.log(),
        ] {
            assert!(!shown.contains(secret), "{secret} is in {shown}");
        }
        assert!(!server.kill().await.stored_text().contains(secret), "{secret} is in the store");
    }
}

#[tokio::test]
async fn an_ordinary_path_stays_visible() {
    let (server, receiver) = (Server::start().await, Receiver::ok().await);
    assert_eq!(server.attempt_at(&receiver.url, json!({})).await["url"], receiver.url);
    assert_eq!(server.list("webhooks").await[0]["url"], receiver.url);
}

#[tokio::test]
async fn unusual_hosts_and_queries_work_unchanged() {
    let (dns, four) = (Dns::start().await, Receiver::ok().await);
    let six = Receiver::on("[::1]:0", None, |_| Answer::status(200)).await;
    let server = Setup::new().set("DNS_SERVERS", dns.address).start().await;
    for (host, receiver, sent_as) in [
        ("a_b.test", &four, "a_b.test"),
        ("bücher.test", &four, "xn--bcher-kva.test"),
        ("[::1]", &six, "[::1]"),
        ("six.test", &six, "six.test"),
    ] {
        let url = format!("  http://{host}:{}/run?sp=%2Frun&a=b+c  ", receiver.port);
        assert_eq!(server.attempt_at(&url, json!({})).await["error_label"], "OK", "{host}");
        let request = receiver.requests().pop().unwrap();
        assert_eq!(request.path, "/run?sp=%2Frun&a=b+c");
        assert_eq!(request.header("Host").unwrap(), format!("{sent_as}:{}", receiver.port));
    }
}

#[tokio::test]
async fn by_default_nothing_connects_to_loopback() {
    let (dns, receiver) = (Dns::start().await, Receiver::ok().await);
    let lenient = Setup::new().set("DNS_SERVERS", dns.address).start().await;
    let (_, saved_earlier) = lenient.add_webhook(&receiver.url, json!({"events": ["none"]})).await;
    let server = lenient.stop().await.unset("ALLOW_NETWORKS").start().await;

    for host in ["127.0.0.1", "localhost", "[::1]", "[::ffff:127.0.0.1]", "2130706433"] {
        let url = json!({"url": format!("https://{host}:{}/", receiver.port)});
        server.post("webhooks", &url).await.expect_problem(422, "SUREHOOK_ALLOW_NETWORKS");
        server.patch(&saved_earlier, &url).await.expect_problem(422, "SUREHOOK_ALLOW_NETWORKS");
    }
    server
        .post("webhooks", json!({"url": "http://shop.test/"}))
        .await
        .expect_problem(422, "SUREHOOK_ALLOW_HTTP");
    let by_name =
        server.attempt_at(&format!("https://shop.test:{}/", receiver.port), json!({})).await;
    let by_test = server.post(&format!("{saved_earlier}/test"), "").await.expect(200);
    for attempt in [by_name, by_test] {
        assert_has(&attempt, json!({"error_label": "CONNECTION", "cause": "address_not_allowed"}));
    }
    assert_eq!(receiver.connections(), 0);
}

#[tokio::test]
async fn secrets_that_a_receiver_echoes_are_masked_even_when_cut_off() {
    let server = Server::start().await;
    let echo = format!("bad token-12345, want signing-secret{}token-12345", " ".repeat(466));
    let receiver = Receiver::new(move |_| Answer::with(401, "", echo.as_bytes())).await;
    let fields = json!({"profile": "monime", "secret": "signing-secret", "headers": {"Authorization": "Bearer token-12345"}});
    let attempt = server.attempt_at(&receiver.url, fields).await;
    assert_eq!(
        text(&attempt["response"]).split_whitespace().collect::<Vec<_>>(),
        ["bad", "***,", "want", "***", "***"]
    );
}

#[tokio::test]
async fn of_a_name_s_addresses_only_the_allowed_one_is_connected_to() {
    let (dns, allowed) = (Dns::start().await, Receiver::ok().await);
    let other =
        Receiver::on(&format!("127.0.0.2:{}", allowed.port), None, |_| Answer::status(200)).await;
    let setup = Setup::new().set("DNS_SERVERS", dns.address).set("ALLOW_NETWORKS", "127.0.0.1/32");
    let server = setup.set("ALLOW_HTTP", true).start().await;
    server.attempt_at(&format!("http://mixed.test:{}/", allowed.port), json!({})).await;
    assert_eq!((allowed.count(), other.connections()), (1, 0));
}
