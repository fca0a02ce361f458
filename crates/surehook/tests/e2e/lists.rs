//! Paging and filters.

use crate::harness::*;

#[tokio::test]
async fn pages_give_each_row_once_while_more_arrive() {
    let (server, receiver) = (Server::start().await, Receiver::ok().await);
    server.add_webhook(&receiver.url, json!({})).await;
    server.publish_many(250, |_| json!({})).await;
    let mut count = 250;
    for list in ["events", "deliveries", "webhook-logs"] {
        server.list_of(count, "webhook-logs").await;
        let mut expected = each(&server.list(list).await, "id");
        expected.as_array_mut().unwrap().reverse();
        let (mut seen, mut cursor) = (Vec::new(), json!(""));
        while !cursor.is_null() {
            let mut page =
                server.get(&format!("{list}?limit=7&cursor={}", text(&cursor))).await.expect(200);
            seen.append(page["items"].as_array_mut().unwrap());
            cursor = page["next_cursor"].take();
            server.publish(json!({})).await;
            count += 1;
        }
        assert_eq!(each(&seen, "id"), expected, "{list}");
    }
}

#[tokio::test]
async fn a_returned_time_in_any_zone_works_as_a_filter() {
    let server = Server::start().await;
    for _ in 0..3 {
        server.publish_many(900, |_| json!({})).await;
        until_past(&json!(
            (jiff::Timestamp::now() + std::time::Duration::from_millis(1)).to_string()
        ))
        .await;
    }
    let time = server.list("events").await[900]["created_at"].take();
    let in_hanoi = timestamp(&time).display_with_offset(jiff::tz::offset(7)).to_string();
    for time in [text(&time), &in_hanoi, &in_hanoi.replace('+', "%2B")] {
        let count = async |query: String| server.list(&format!("events?{query}")).await.len();
        assert_eq!(count(format!("from={time}")).await, 1800);
        assert_eq!(count(format!("to={time}")).await, 1800);
        assert_eq!(count(format!("from={time}&to={time}")).await, 900);
    }
}

#[tokio::test]
async fn every_filter_gives_what_sifting_the_whole_list_gives() {
    let server = Server::start().await;
    let receiver =
        Receiver::new(|request| Answer::status([200, 200, 404, 500][request.body.len() % 4])).await;
    server.add_space("other").await;
    for (id, space) in [("one", "default"), ("two", "default"), ("three", "other")] {
        server
            .add_webhook(&receiver.url, json!({"id": id, "space": space, "max_retries": 0}))
            .await;
    }
    let event = |number: usize| {
        json!({
            "space": if number.is_multiple_of(3) { "other" } else { "default" },
            "name": if number == 5 { "rare" } else { "common" },
            "object": {"id": format!("pay-{}", number % 700), "type": "payment"},
        })
    };
    server.publish_many(1500, event).await;
    server.list_of(2500, "webhook-logs").await;

    for (list, filters) in [
        ("events", &["space", "name", "object_id", "space,object_id"][..]),
        (
            "deliveries",
            &["space", "webhook", "event", "object_id", "state", "error_label", "webhook,state"],
        ),
        (
            "webhook-logs",
            &["webhook", "delivery", "event", "object_id", "status", "space,error_label"],
        ),
    ] {
        let all = server.list(list).await;
        let value =
            |row: &Value, field: &str| row.get(field).unwrap_or(&row["object"]["id"]).clone();
        for (fields, sample) in
            filters.iter().flat_map(|fields| [(fields, &all[5]), (fields, &all[1200])])
        {
            let query: Vec<_> = fields
                .split(',')
                .map(|field| format!("{field}={}", text(&value(sample, field))))
                .collect();
            let sifted = all.iter().filter(|row| {
                fields.split(',').all(|field| value(row, field) == value(sample, field))
            });
            let path = format!("{list}?{}", query.join("&"));
            assert!(server.list(&path).await.iter().eq(sifted), "{path}");
        }
    }
}

#[tokio::test]
async fn a_page_of_large_events_ends_early_and_loses_none() {
    let server = Server::start().await;
    for _ in 0..10 {
        server.publish(json!({"data": "x".repeat(1_000_000)})).await;
    }
    assert_eq!(server.get("events").await.expect(200)["items"].as_array().unwrap().len(), 9);
    assert_eq!(server.list("events").await.len(), 10);
}

#[tokio::test]
async fn a_quiet_spaces_events_are_found_however_much_has_come_between() {
    let server = Server::start().await;
    server.add_space("quiet").await;
    let mut events = Vec::new();
    for others in [140_000, 2000, 0] {
        events.push(server.publish(json!({"space": "quiet"})).await);
        server.publish_many(others, |_| json!({"space": "default"})).await;
    }
    assert_eq!(each(&server.list("events?space=quiet").await, "id"), json!(events));
}
