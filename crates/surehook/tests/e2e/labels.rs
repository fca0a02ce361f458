//! Each label and cause, from a real condition.

use tokio::net::{TcpSocket, TcpStream};

use crate::harness::*;

/// Checks that a failed attempt has its label and cause, and says what happened and what to do.
#[track_caller]
pub fn assert_diagnosis(attempt: &Value, label: &str, cause: &str) {
    assert_has(attempt, json!({"error_label": label, "cause": cause, "status": "failed"}));
    assert!(text(&attempt["detail"]).ends_with('.') && text(&attempt["fix"]).ends_with('.'));
    assert!(attempt["timings"]["wait_ms"].is_u64());
}

#[tokio::test]
async fn each_status_has_its_cause() {
    let server = Setup::new().set("EGRESS_IPS", "192.0.2.7, 192.0.2.8").start().await;
    let receiver = Receiver::new(|request| {
        Answer::with(request.path[6..].parse().unwrap(), "X-Trace: t1\r\n", b"no")
    })
    .await;
    for (status, label, cause) in [
        (400, "HTTP_4XX", "body_rejected"),
        (422, "HTTP_4XX", "body_rejected"),
        (401, "HTTP_4XX", "unauthorized"),
        (403, "HTTP_4XX", "unauthorized"),
        (404, "HTTP_4XX", "not_found"),
        (405, "HTTP_4XX", "method_not_allowed"),
        (410, "HTTP_4XX", "gone"),
        (413, "HTTP_4XX", "payload_too_large"),
        (429, "HTTP_4XX", "rate_limited"),
        (418, "HTTP_4XX", "rejected"),
        (500, "HTTP_5XX", "server_error"),
        (502, "HTTP_5XX", "unavailable"),
        (504, "HTTP_5XX", "unavailable"),
        (203, "ERROR", "unexpected_status"),
    ] {
        let attempt = server
            .attempt_at(&format!("{}/{status}", receiver.url), json!({"success_codes": [200]}))
            .await;
        assert_diagnosis(&attempt, label, cause);
        assert_has(&attempt, json!({"status_code": status, "response": "no"}));
        assert_eq!(attempt["response_headers"]["X-Trace"], "t1");
        assert_eq!(text(&attempt["fix"]).contains("192.0.2.7, 192.0.2.8"), cause == "unauthorized");
    }
}

#[tokio::test]
async fn a_redirect_is_named_and_never_followed() {
    let (server, page) = (Server::start().await, Receiver::ok().await);
    for status in [301, 302, 303, 307, 308] {
        let location = format!("Location: {}\r\n", page.url);
        let receiver = Receiver::new(move |_| Answer::with(status, &location, b"")).await;
        let attempt = server.attempt_at(&receiver.url.replace("hook", "old"), json!({})).await;
        assert_diagnosis(&attempt, "HTTP_3XX", "redirect");
        assert!(text(&attempt["detail"]).contains(&page.url));
    }
    assert_eq!(page.connections(), 0);
    let slash = Receiver::new(|_| Answer::with(308, "Location: /hook/\r\n", b"")).await;
    assert_diagnosis(
        &server.attempt_at(&slash.url, json!({})).await,
        "HTTP_3XX",
        "redirect_trailing_slash",
    );
}

#[tokio::test]
async fn a_receiver_that_gives_no_proper_response_is_diagnosed() {
    let server = Server::start().await;
    let receiver = Receiver::new(|request| match &request.path[6..] {
        "hangs" => Answer::Never,
        "closes" => Answer::BytesThenClose(Vec::new()),
        "stops" => Answer::BytesThenClose(b"HTTP/1.1 200 OK\r\nConte".into()),
        _ => Answer::Bytes(b"SSH-2.0-OpenSSH_9.2\r\n".into()),
    })
    .await;
    for (path, label, cause) in [
        ("hangs", "TIMEOUT", "response_timeout"),
        ("closes", "CONNECTION", "connection_closed"),
        ("stops", "CONNECTION", "connection_closed"),
        ("ssh", "ERROR", "not_http"),
    ] {
        let attempt =
            server.attempt_at(&format!("{}/{path}", receiver.url), json!({"timeout": "2s"})).await;
        assert_diagnosis(&attempt, label, cause);
        assert_eq!(attempt["status_code"], Value::Null);
        assert!(label != "TIMEOUT" || attempt["duration_ms"].as_u64() >= Some(2000));
    }
    assert_eq!(receiver.count(), 4);
}

#[tokio::test]
async fn a_refused_connection_is_told_from_one_that_times_out() {
    let server = Server::start().await;
    let refused = server.attempt_at(&format!("http://{}/", closed_port()), json!({})).await;
    assert_diagnosis(&refused, "CONNECTION", "connection_refused");

    // A listener whose queue is full drops further handshakes, as a firewall does.
    let socket = TcpSocket::new_v4().unwrap();
    socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let listener = socket.listen(0).unwrap();
    let address = listener.local_addr().unwrap();
    let _queued = TcpStream::connect(address).await.unwrap();
    let dropped =
        server.attempt_at(&format!("http://{address}/"), json!({"timeout": "300ms"})).await;
    assert_diagnosis(&dropped, "CONNECTION", "connect_timeout");
}

#[tokio::test]
async fn each_way_that_dns_fails_has_its_cause() {
    let dns = Dns::start().await;
    let server = Setup::new().set("DNS_SERVERS", dns.address).start().await;
    for (host, cause) in
        [("missing", "no_such_name"), ("silent", "resolver_timeout"), ("broken", "resolver_failed")]
    {
        let attempt =
            server.attempt_at(&format!("https://{host}.test/"), json!({"timeout": "2s"})).await;
        assert_diagnosis(&attempt, "DNS", cause);
    }
}
