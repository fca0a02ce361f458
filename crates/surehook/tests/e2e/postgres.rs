//! PostgreSQL in trouble, and the ways to connect to it.

use std::{
    io,
    net::SocketAddr,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
    },
};

use rcgen::KeyPair;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::{TcpListener, TcpStream},
};

use crate::{
    cluster::{apis, start_nodes},
    harness::*,
    ordering::about,
    tls::{authority, for_host},
};

#[tokio::test]
async fn while_the_database_is_away_for_minutes_publishes_get_503_and_then_work_resumes_unaided() {
    let (postgres, receiver) = (Postgres::start(), Receiver::ok().await);
    // A setting that would lose commits in the crash below, if the server went along with it.
    postgres.sql("ALTER DATABASE postgres SET synchronous_commit = off");
    let nodes = start_nodes(&postgres, &Setup::on(&postgres), 2).await;
    let publishers = Publishers::start(&apis(&nodes), &receiver).await;
    publishers.accept(500).await;

    postgres.crash();
    let event = json!({"space": "shop-0", "name": "a", "data": 1});
    for api in [&nodes[0], &nodes[0].with_key("a key that may have been made elsewhere")] {
        api.post("events", &event).await.expect_problem(503, "try again");
        api.get("deliveries").await.expect_problem(503, "try again");
    }
    assert_eq!(nodes[1].get("/health").await.expect(503)["store"], false);
    // This is how long the fault lasts, and no wait for a result.
    tokio::time::sleep(std::time::Duration::from_mins(2)).await;
    nodes[0].post("events", &event).await.expect_problem(503, "try again");

    postgres.start_again(&[]);
    publishers.accept(500).await;
    nodes[1].get("/health").await.expect(200);
    assert_eq!(publishers.refusals(), [503].into());
    publishers.finish(&nodes[0], &receiver).await;
    nodes[0].setup.until_no_transaction_is_open().await;
}

#[tokio::test]
async fn a_database_that_goes_back_in_time_mixes_up_no_events() {
    let (postgres, slow, quick) = (Postgres::start(), Receiver::ok().await, Receiver::ok().await);
    let server = Setup::on(&postgres).start().await;
    for (space, receiver, rate) in [("slow", &slow, json!(2)), ("quick", &quick, json!(null))] {
        server.add_space(space).await;
        server
            .add_webhook(&receiver.url, json!({"space": space, "rate_limit": rate, "body": "data"}))
            .await;
    }
    postgres.copy("data", "replica");
    server.publish_many(12, |_| json!({"space": "slow", "data": "slow"})).await;
    slow.received(1).await;
    postgres.copy("replica", "data");
    server.publish_many(12, |_| json!({"space": "quick", "data": "quick"})).await;
    server.publish(json!({"space": "slow", "data": "slow"})).await;
    server.list_of(13, "deliveries?state=success").await;
    assert_eq!(quick.requests().iter().map(|it| &*it.body).collect::<Vec<_>>(), [r#""quick""#; 12]);
    assert!(slow.requests().iter().all(|it| it.body == r#""slow""#));
}

#[derive(Clone, Copy)]
enum Mishap {
    /// The database gets the whole batch, and the node never hears the answer.
    LosesAnswer,
    /// The database gets the start of a statement, and then nothing.
    Stalls,
}

/// Passes connections on, but for the batches that hold `marker` and are `chosen` by their count.
async fn unreliable_path(
    to: SocketAddr,
    marker: &'static str,
    chosen: fn(usize) -> bool,
    mishap: Mishap,
) -> (String, Arc<AtomicUsize>) {
    let (listener, count) =
        (TcpListener::bind("127.0.0.1:0").await.unwrap(), Arc::new(AtomicUsize::new(0)));
    let (url, counted) =
        (format!("postgres://postgres@{}/postgres", listener.local_addr().unwrap()), count.clone());
    let carry = move |mut node: TcpStream, count: Arc<AtomicUsize>| async move {
        let mut database = TcpStream::connect(to).await?;
        let _ = (node.set_nodelay(true), database.set_nodelay(true));
        let (mut up, mut down) = (vec![0; 1 << 20], vec![0; 1 << 16]);
        loop {
            tokio::select! {
                length = node.read(&mut up) => {
                    let batch = &up[..Some(length?).filter(|it| *it > 0).ok_or(io::ErrorKind::UnexpectedEof)?];
                    let place = batch.windows(marker.len()).position(|bytes| bytes == marker.as_bytes());
                    match (place.filter(|_| chosen(count.fetch_add(1, Ordering::SeqCst))), mishap) {
                        (None, _) => database.write_all(batch).await?,
                        (Some(_), Mishap::LosesAnswer) => {
                            database.write_all(batch).await?;
                            database.shutdown().await?;
                            return database.read_to_end(&mut down).await;
                        }
                        (Some(place), Mishap::Stalls) => {
                            database.write_all(&batch[..place]).await?;
                            return database.read_to_end(&mut down).await;
                        }
                    }
                }
                length = database.read(&mut down) => {
                    node.write_all(&down[..Some(length?).filter(|it| *it > 0).ok_or(io::ErrorKind::UnexpectedEof)?]).await?;
                }
            }
        }
    };
    tokio::spawn(async move {
        while let Ok((node, _)) = listener.accept().await {
            tokio::spawn(carry(node, counted.clone()));
        }
    });
    (url, count)
}

#[tokio::test]
async fn a_commit_whose_answer_is_lost_is_applied_once_and_its_events_are_sent() {
    let (postgres, receiver) = (Postgres::start(), Receiver::ok().await);
    let every_fifth = |count| count % 5 == 4;
    let (url, count) = unreliable_path(
        postgres.address,
        "UPDATE deliveries SET",
        every_fifth,
        Mishap::LosesAnswer,
    )
    .await;
    let server = Setup::on(&postgres).set("DATABASE_URL", url).start().await;
    let publishers = Publishers::start(&[&server], &receiver).await;
    eventually("ten lost answers", async || (count.load(Ordering::SeqCst) > 50).then_some(()))
        .await;
    assert_eq!(publishers.finish(&server, &receiver).await, 0);
    assert_eq!(server.list("webhook-logs").await.len(), receiver.count());

    // Here each result's commit also makes the next delivery due.
    server.add_webhook(&receiver.url, json!({"space": "default", "ordering": "object"})).await;
    server.publish_many(20, |_| merged(about("pay-1"), json!({"space": "default"}))).await;
    server.list_of(20, "deliveries?space=default&state=success").await;
}

#[tokio::test]
async fn a_node_that_stalls_in_the_middle_of_a_statement_loses_the_write_lock() {
    let postgres = Postgres::start();
    let (url, count) =
        unreliable_path(postgres.address, "stall here", |_| true, Mishap::Stalls).await;
    let (stalled, other) = (
        Setup::on(&postgres).set("DATABASE_URL", url).start().await,
        Setup::on(&postgres).start().await,
    );
    let behind_it = async {
        eventually("the stall", async || (count.load(Ordering::SeqCst) > 0).then_some(())).await;
        other.publish(json!({})).await
    };
    let (refused, _) =
        tokio::join!(stalled.post("events", json!({"name": "a", "data": "stall here"})), behind_it);
    assert_eq!((refused.status, other.list("events").await.len()), (503, 1));
}

#[tokio::test]
async fn tls_is_used_and_checked_as_sslmode_asks() {
    let postgres = Postgres::start();
    let with = |options: &str| {
        Setup::on(&postgres).set("DATABASE_URL", format!("{}?{options}", postgres.url()))
    };
    assert!(with("sslmode=require").refusal().await.contains("TLS"));

    let (root, key) = (authority("root", None), KeyPair::generate().unwrap());
    let ours = postgres.write("root.pem", &root.pem()).display().to_string();
    let theirs = postgres.write("other.pem", &authority("other", None).pem()).display().to_string();
    postgres.write("server.key", &key.serialize_pem());
    postgres.write("pg_hba.conf", "hostssl all all 127.0.0.0/8 trust");
    for (name, fits) in
        [(postgres.address.ip().to_string(), true), ("elsewhere.test".into(), false)]
    {
        postgres.write("server.crt", &for_host(&name).signed_by(&key, &root).unwrap().pem());
        postgres.crash();
        postgres.start_again(&["-l"]);
        for (options, connects) in [
            (String::new(), true),
            ("sslmode=disable".into(), false),
            ("sslmode=require".into(), true),
            ("sslmode=verify-full".into(), false),
            (format!("sslmode=require&sslrootcert={theirs}"), false),
            (format!("sslrootcert={theirs}"), false),
            (format!("sslrootcert={ours}"), true),
            (format!("sslmode=verify-ca&sslrootcert={ours}"), true),
            (format!("sslmode=verify-full&sslrootcert={ours}"), fits),
        ] {
            assert_eq!(with(&options).try_start().await.is_ok(), connects, "{options} to {name}");
        }
    }
}

#[tokio::test]
async fn it_keeps_to_its_own_schema_and_needs_no_rights_outside_it() {
    let postgres = Postgres::start();
    postgres.sql("CREATE TABLE public.events (theirs text); CREATE ROLE hooks LOGIN; CREATE SCHEMA surehook AUTHORIZATION hooks");
    let url = postgres.url().replace("postgres@", "hooks@");
    let (server, receiver) =
        (Setup::on(&postgres).set("DATABASE_URL", url).start().await, Receiver::ok().await);
    assert_eq!(server.attempt_at(&receiver.url, json!({})).await["error_label"], "OK");
    assert_eq!(postgres.sql("SELECT count(*) FROM pg_tables WHERE schemaname = 'public'"), "1");
    assert!(!server.setup.path("surehook-data").exists());
}

#[tokio::test]
async fn a_bad_url_stops_the_start_without_showing_its_password() {
    let setup = Setup::embedded().set("ENCRYPTION_KEY", "k".repeat(32));
    for (url, words) in [
        ("mysql://u:hunter2@127.0.0.1/db".to_owned(), "postgres://"),
        (format!("postgres://u:hunter2@{}/db?sslmode=maybe", closed_port()), "sslmode"),
        (format!("postgres://u:hunter2@{}/db?sslmode=verify-ca", closed_port()), "verify-full"),
        (format!("postgres://u:hunter2@{}/db?colour=red", closed_port()), "colour"),
        (format!("postgres://u:hunter2@{}/db", closed_port()), "refused"),
    ] {
        let refusal = setup.clone().set("DATABASE_URL", url).refusal().await;
        assert!(refusal.contains(words) && !refusal.contains("hunter2"), "{refusal}");
    }
}

#[tokio::test]
async fn of_several_hosts_the_first_that_takes_writes_is_used() {
    let (standby, primary) = (Postgres::start(), Postgres::start());
    standby.sql("ALTER DATABASE postgres SET default_transaction_read_only = on");
    let url = format!("postgres://postgres@{},{}/postgres", standby.address, primary.address);
    let server = Setup::on(&primary).set("DATABASE_URL", url).start().await;
    server.publish(json!({})).await;
    assert_eq!(server.setup.count_rows("events"), 1);
}

#[tokio::test]
async fn a_dead_node_loses_its_slots_even_if_the_database_s_clock_has_gone_back() {
    let (postgres, receiver) = (Postgres::start(), Receiver::ok().await);
    let setup = start_nodes(&postgres, &Setup::on(&postgres), 1).await.remove(0).kill().await;
    postgres.sql("UPDATE leases SET expires_at = expires_at + interval '1 day'");
    let server = setup.start().await;
    server.add_webhook(&receiver.url, json!({})).await;
    server.publish(json!({})).await;
    receiver.received(1).await;
}

#[tokio::test]
async fn a_node_whose_own_clock_jumps_or_starts_wrong_changes_nothing() {
    const YEAR: i64 = 365 * 24 * 3600;
    let (clock, setup) = Clock::of_servers(Setup::on(&Postgres::start()));
    let (mut server, (receiver, switch)) = (setup.start().await, Receiver::switchable(500).await);
    server.add_webhook(&receiver.url, json!({"retry_schedule": ["1h"]})).await;
    let waiting = server.delivery(&server.publish(json!({})).await, "scheduled").await;
    switch.set(200);

    for (ahead, is_restarted) in [(YEAR, false), (-YEAR, false), (-YEAR, true), (YEAR, true)] {
        clock.set_ahead(ahead);
        if is_restarted {
            server = server.stop().await.start().await;
        }
        let event = server.publish(json!({})).await;
        let delivery = server.delivery(&event, "success").await;
        let attempt = server.attempts(&event, 1).await.remove(0);
        for time in [&delivery["created_at"], &delivery["ended_at"], &attempt["sent_at"]] {
            assert!(seconds_between(&waiting["created_at"], time).abs() < 3600.0, "{time}");
        }
        let path = format!("deliveries/{}", text(&waiting["id"]));
        assert_eq!(server.get(&path).await.expect(200), waiting);
    }
    assert_eq!(receiver.count(), 5);
}
