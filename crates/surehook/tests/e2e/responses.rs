//! The status alone decides, whatever follows it.

use std::time::Duration;

use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpListener,
};

use crate::harness::*;

#[tokio::test]
async fn a_200_with_any_bytes_is_one_successful_request() {
    let server = Server::start().await;
    let cut = "x".repeat(511) + "é";
    let raw = |bytes: &[u8]| Answer::Bytes(bytes.into());
    for (answer, excerpt) in [
        (Answer::with(200, "", b"\x00\xff"), "\0\u{fffd}".to_owned()),
        (Answer::with(200, "", b"a\0b"), "a\0b".into()),
        (Answer::with(200, "Content-Encoding: gzip\r\n", b"\x1f\x8b\x08"), "\x1f\u{fffd}\x08".into()),
        (Answer::with(200, "", cut.as_bytes()), cut.replace('é', "\u{fffd}")),
        (raw(b"HTTP/1.1 200 OK\r\nX-Name: caf\xe9\r\nContent-Length: 0\r\n\r\n"), String::new()),
        (raw(b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n1\r\na\r\n1\r\nb\r\n0\r\n\r\n"), "ab".into()),
        (raw(b"HTTP/1.1 103 Early Hints\r\n\r\nHTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok"), "ok".into()),
        (raw(b"HTTP/1.0 200\nBad Header\nContent-Length: nonsense\n\nok"), "ok".into()),
        (Answer::BytesThenClose(b"HTTP/1.1 200 OK\r\nContent-Length: 99\r\n\r\ncut".into()), "cut".into()),
    ] {
        let answer = parking_lot::Mutex::new(Some(answer));
        let receiver = Receiver::new(move |_| answer.lock().take().unwrap()).await;
        let attempt = server.attempt_at(&receiver.url, json!({})).await;
        assert_has(&attempt, json!({"error_label": "OK", "response": excerpt}));
        assert_eq!(receiver.count(), 1);
    }
}

#[tokio::test]
async fn a_body_that_drips_or_never_ends_is_a_success_and_is_not_kept() {
    let server = Server::start().await;
    let before = server.peak_megabytes();
    let chunk = format!("1000\r\n{}\r\n", "x".repeat(4096));
    for (framing, more, pause) in [
        ("Content-Length: 999999999999\r\n", "x", 50),
        ("Transfer-Encoding: chunked\r\n", &*chunk, 0),
        ("", &*"x".repeat(4096), 0),
        ("Content-Length: 999999999999\r\n", &*"x".repeat(100_000_000), 0),
    ] {
        let (head, more) = (format!("HTTP/1.1 200 OK\r\n{framing}\r\n"), more.to_owned());
        let endless = move |_: &_| {
            Answer::Endless(head.clone().into(), more.clone().into(), Duration::from_millis(pause))
        };
        let attempt =
            server.attempt_at(&Receiver::new(endless).await.url, json!({"timeout": "60s"})).await;
        assert_eq!(attempt["error_label"], "OK");
        assert!(text(&attempt["response"]).len() <= 512);
    }
    assert!(server.peak_megabytes() < before + 30, "{before} MB before");
}

#[tokio::test]
async fn a_receiver_that_answers_before_it_reads_still_gets_the_whole_event() {
    let server = Setup::new().set("MAX_EVENT_BYTES", 16_000_000).start().await;
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    server.add_webhook(&format!("http://{}/", listener.local_addr().unwrap()), json!({})).await;
    // More than the sockets can hold between them.
    let event = server.publish(json!({"data": "x".repeat(15_000_000)})).await;

    let (mut stream, mut request) = (listener.accept().await.unwrap().0, String::new());
    stream.write_all(b"HTTP/1.0 200 OK\r\n\r\n").await.unwrap();
    stream.read_to_string(&mut request).await.unwrap();
    assert!(request.len() > 15_000_000 && request.ends_with("x\"}"));
    server.delivery(&event, "success").await;
}
