//! Whole stories, in a real browser.

use fantoccini::{Locator, key::Key};

use crate::{harness::*, ordering::about, portal::link};

#[tokio::test]
async fn someone_adds_a_webhook_corrects_a_mistake_and_sends_a_test() {
    let (server, receiver) =
        (Server::start().await, Receiver::new(|_| Answer::with(200, "", b"got it")).await);
    let browser = Browser::signed_in(&server).await;
    browser.sees("No webhooks yet").await;
    browser.press("Add webhook").await;
    browser.fill("URL", &receiver.url).await;
    browser.fill("Name", "Orders").await;
    browser.fill("Custom headers", "X-API-Key: k:1\n\n X-Env :live ").await;
    browser.fill("Alert e-mails", "ops@shop.test, nonsense").await;
    browser.press("Create webhook").await;
    browser.sees("Must be one e-mail address").await;
    let beside = browser
        .run("return document.querySelector('[aria-invalid=true]:has(+ .error)').value")
        .await;
    assert_eq!(beside, "ops@shop.test, nonsense");

    browser.fill("Alert e-mails", "ops@shop.test, dev@shop.test").await;
    browser.press("Create webhook").await;
    browser.press("Reveal secret").await;
    let webhook = server.list_of(1, "webhooks").await.remove(0);
    assert_has(
        &webhook,
        json!({"name": "Orders", "alert_emails": ["ops@shop.test", "dev@shop.test"]}),
    );
    browser.sees(text(&server.get(&format!("webhooks/{}/secret", text(&webhook["id"]))).await.expect(200)["secret"])).await;
    browser.press("Send test").await;
    browser.sees("got it").await;
    let request = receiver.requests().remove(0);
    assert_eq!((request.header("X-API-Key"), request.header("X-Env")), (Some("k:1"), Some("live")));

    browser.press("Sign out").await;
    browser.sees("API key").await;
}

#[tokio::test]
async fn a_customer_finds_why_a_payment_never_arrived_corrects_the_url_and_resends() {
    let server = Server::start().await;
    let receiver =
        Receiver::new(|request| Answer::status(if request.path == "/hook" { 200 } else { 404 }))
            .await;
    let fields = json!({"name": "Orders", "max_retries": 0, "headers": {"X-Key": "kept-secret"}});
    let (_, path) = server.add_webhook(&format!("{}s", receiver.url), fields).await;
    server.add_webhook(&receiver.url, json!({"name": "Refunds", "events": ["refund.*"]})).await;
    let data = r#"{"z":1.10,"a":9007199254740993}"#;
    server
        .post(
            "events",
            format!(
                r#"{{"name":"payment.completed","object":{},"data":{data}}}"#,
                about("pay-123")["object"]
            ),
        )
        .await
        .expect(202);
    let delivery = server.list_of(1, "deliveries?state=failed").await.remove(0);

    let browser = Browser::start().await;
    browser.open(&link(&server, "default", json!({})).await).await;
    browser.press("Event Deliveries").await;
    browser.fill("Search", &format!("pay-123{}", Key::Enter)).await;
    browser.sees("was not sent to Refunds: it was not subscribed").await;
    assert_eq!(browser.client.current_url().await.unwrap().query(), Some("q=pay-123"));
    browser.press("payment.completed").await;
    let in_hanoi = jiff::tz::offset(7)
        .to_datetime(timestamp(&delivery["retry_window_ends_at"]))
        .strftime("%M:%S")
        .to_string();
    for words in
        ["HTTP_4XX", "Check the path", "\"z\": 1.10,\n    \"a\": 9007199254740993", &in_hanoi]
    {
        browser.sees(words).await;
    }
    assert!(
        text(&browser.run("return document.querySelector('time').title").await)
            .contains("GMT+0700")
    );
    let curl = browser.run("return document.querySelector('[data-copy^=curl]').dataset.copy").await;
    tokio::process::Command::new("sh")
        .args(["-c", text(&curl)])
        .env("no_proxy", "*")
        .output()
        .await
        .unwrap();
    assert_eq!(receiver.requests()[1].body, receiver.requests()[0].body);
    browser
        .client
        .active_element()
        .await
        .unwrap()
        .send_keys(&Key::Escape.to_string())
        .await
        .unwrap();
    browser
        .client
        .wait()
        .for_element(Locator::Css("body:has(#sheet:empty) .row:focus"))
        .await
        .unwrap();

    browser.press("Orders").await;
    browser.press("Edit").await;
    browser.fill("URL", &receiver.url).await;
    server.patch(&path, json!({"timeout": "9s"})).await.expect(200);
    browser.press("Save").await;
    browser.sees("Saved.").await;
    browser.sees("9s timeout").await;
    browser.press("Delivery history").await;
    browser.press("Resend").await;
    browser.sees("Sending it again").await;
    browser.press("Event Deliveries").await;
    browser.sees("Success\n").await;
    browser.client.wait().for_element(Locator::Css("td .badge.good")).await.unwrap();
    assert_eq!(receiver.requests()[2].header("X-Key"), Some("kept-secret"));
}

#[tokio::test]
async fn after_an_outage_someone_recovers_watches_the_progress_and_reads_the_statistics() {
    let (server, (receiver, switch)) = (Server::start().await, Receiver::switchable(500).await);
    let (_, path) =
        server.add_webhook(&receiver.url, json!({"name": "Orders", "max_retries": 0})).await;
    server.publish_many(40, |_| json!({})).await;
    server.list_of(40, "deliveries?state=failed").await;
    server.patch(&path, json!({"rate_limit": 0.01})).await.expect(200);
    switch.set(200);

    let browser = Browser::signed_in(&server).await;
    browser.sees("Failing").await;
    browser.press("Orders").await;
    browser.press("Recover").await;
    browser.sees("40 deliveries to send again").await;
    browser.press("Recover now").await;
    browser.sees("1 of 40 sent again").await;
    server.patch(&path, json!({"rate_limit": null})).await.expect(200);
    browser.sees("40 of 40 sent again").await;
    assert_eq!(browser.run("return document.querySelector('progress').position").await, 1);

    server.until("webhook-logs/stats", json!({"total": 80})).await;
    browser.press("Statistics").await;
    for words in ["50 %", "40 failed", "HTTP_5XX", "succeeded in the last day"] {
        browser.sees(words).await;
    }
    browser.run("[...document.querySelectorAll('svg')][0].querySelector('.hover:last-of-type').dispatchEvent(new PointerEvent('pointermove', {bubbles: true}))").await;
    browser.sees(" succeeded\n").await;
}

#[tokio::test]
async fn markup_from_anyone_stays_text_on_every_page_and_none_is_wider_than_a_phone() {
    const MARKUP: &str = r#""'></pre><img id=injected src=x>"#;
    let (server, receiver) =
        (Server::start().await, Receiver::new(|_| Answer::with(500, "", MARKUP.as_bytes())).await);
    server.patch("spaces/default", json!({"name": MARKUP})).await.expect(200);
    server.add_key(json!({"role": "read", "name": MARKUP})).await;
    let (_, path) =
        server.add_webhook(&format!("{}/{MARKUP}", receiver.url), json!({"name": MARKUP})).await;
    let event = server
        .publish(merged(about(MARKUP), json!({"name": MARKUP, "data": {MARKUP: MARKUP}})))
        .await;
    let attempt = server.attempts(&event, 1).await.remove(0);

    let browser = Browser::signed_in(&server).await;
    browser.client.set_window_size(390, 800).await.unwrap();
    let sheets = [
        format!("deliveries?open={}", text(&attempt["delivery"])),
        format!("history?open={}", text(&attempt["id"])),
    ];
    let pages = [
        "",
        "webhooks",
        &path,
        &format!("{path}/edit"),
        "statistics",
        "spaces",
        "keys",
        &sheets[0],
        &sheets[1],
    ];
    for page in pages {
        browser.open(&format!("{}/{page}", server.url)).await;
        let facts = "const page = document.documentElement;
            return [page.querySelector('#injected'), page.scrollWidth <= innerWidth, page.innerHTML.includes('img id=injected')]";
        assert_eq!(browser.run(facts).await, json!([null, true, true]), "{page}");
    }
}

#[tokio::test]
async fn a_branded_portal_works_in_a_frame_from_a_listed_origin() {
    let platform = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let origin = format!("http://localhost:{}", platform.local_addr().unwrap().port());
    let setup = Setup::new()
        .set("PORTAL_NAME", "Acme Pay")
        .set("PORTAL_COLOR", "#0A7D55")
        .set("PORTAL_FRAME_ORIGINS", &origin);
    let server = setup.start().await;
    let page = format!(
        "HTTP/1.0 200 OK\r\nContent-Type: text/html\r\n\r\n<iframe width=1200 height=900 \
         src='{}'></iframe>",
        link(&server, "default", json!({})).await
    );
    tokio::spawn(async move {
        use tokio::io::{AsyncReadExt, AsyncWriteExt};
        while let Ok((mut stream, _)) = platform.accept().await {
            let page = page.clone();
            tokio::spawn(async move {
                stream.read(&mut [0; 4096]).await.and(stream.write_all(page.as_bytes()).await)
            });
        }
    });
    let browser = Browser::start().await;
    browser.open(&origin).await;
    browser.client.enter_frame(0).await.unwrap();
    browser.sees("Acme Pay").await;
    assert_eq!(
        browser
            .run("return getComputedStyle(document.querySelector('.primary')).backgroundColor")
            .await,
        "rgb(10, 125, 85)"
    );
    browser.press("Add webhook").await;
    browser.fill("URL", "https://shop.test/").await;
    browser.press("Create webhook").await;
    browser.sees("Saved.").await;
}

#[tokio::test]
async fn someone_keeps_one_event_out_of_a_disabled_webhooks_recover() {
    let (server, receiver) = (Server::start().await, Receiver::answering(500).await);
    let (_, path) =
        server.add_webhook(&receiver.url, json!({"name": "Orders", "max_retries": 0})).await;
    server.publish_many(2, |_| json!({})).await;
    server.list_of(2, "deliveries?state=failed").await;
    server.patch(&path, json!({"status": "disabled"})).await.expect(200);

    let browser = Browser::signed_in(&server).await;
    for control in ["Event Deliveries", "payment.completed", "Cancel delivery"] {
        browser.press(control).await;
    }
    browser.sees("Cancelled").await;
    browser.press("Orders").await;
    browser.sees("Resume sends new events only").await;
    browser.press("Recover").await;
    browser.sees("1 delivery to send again").await;
}
