//! The real scheduler and state machine, against a model of the store and of receivers, in virtual
//! time. A run depends on its seed alone, so a failing seed replays exactly.

mod disk;
mod receiver;
mod scenario;
mod watchdog;
mod world;

use std::time::Duration;

use proptest::prelude::*;
use surehook_core::{attempt::Trigger, scheduler::Capacity};

use self::{
    receiver::Receiver,
    scenario::{Input, Scenario},
    world::World,
};

proptest! {
    #![proptest_config(ProptestConfig {
        max_shrink_iters: 0,
        cases: std::env::var("PROPTEST_CASES").map_or(48, |cases| cases.parse().unwrap()),
        ..ProptestConfig::default()
    })]

    #[test]
    fn days_of_troubled_traffic_keep_every_invariant(seed: u64) {
        World::run(Scenario::random(seed));
    }
}

#[test]
fn a_seed_replays_exactly() {
    let sends = |seed| World::run(Scenario::random(seed)).sends;
    assert!(sends(7).len() > 100);
    assert_eq!(sends(7), sends(7));
    assert_ne!(sends(7), sends(8));
}

/// `hung` webhooks get a backlog each. A minute later a healthy one in `space` gets 20 events.
fn wait_of_healthy_webhook(hung: usize, hung_spaces: usize, space: i64) -> Duration {
    let mut scenario = Scenario::new(Capacity { sockets: 128, bytes: 1 << 20, unrecorded: 1024 });
    for number in 0..hung {
        let policy = r#""timeout": "60s", "max_retries": 0, "probe_when_down": false"#;
        let webhook = scenario.add_webhook((number % hung_spaces) as i64, policy, Receiver::Hung);
        scenario.at(Duration::ZERO, Input::Publish { webhook, count: 20 });
    }
    let healthy = scenario.add_webhook(space, r#""timeout": "1s""#, Receiver::Healthy);
    let published_at = Duration::from_secs(90);
    scenario.at(published_at, Input::Publish { webhook: healthy, count: 20 });
    let sends = World::run(scenario).sends;
    sends.iter().rfind(|(_, job)| job.webhook == healthy).unwrap().0 - published_at
}

#[test]
fn a_hundred_hung_webhooks_do_not_delay_another_space() {
    assert!(wait_of_healthy_webhook(100, 1, 1000) < Duration::from_secs(1));
}

#[test]
fn hung_webhooks_do_not_delay_their_neighbour_in_the_space() {
    assert!(wait_of_healthy_webhook(30, 1, 0) < Duration::from_secs(1));
}

#[test]
fn many_hung_spaces_leave_a_reserve_for_a_healthy_one() {
    assert!(wait_of_healthy_webhook(60, 60, 1000) < Duration::from_secs(1));
}

#[test]
fn concurrency_grows_to_its_limit_and_backs_off_from_a_throttle() {
    let run = |receiver| {
        let mut scenario =
            Scenario::new(Capacity { sockets: 1024, bytes: 1 << 20, unrecorded: 4096 });
        let webhook = scenario.add_webhook(1, r#""max_concurrency": 32"#, receiver);
        scenario.at(Duration::ZERO, Input::Publish { webhook, count: 2000 });
        World::run(scenario)
    };
    assert_eq!(run(Receiver::Slow).most_in_flight, 32);
    let refused = run(Receiver::Throttles { concurrency: 10 }).sends.len() - 2000;
    assert!((1..200).contains(&refused), "{refused} of 2000 were refused");
}

#[test]
fn an_outage_gets_only_probes_at_growing_intervals_and_its_end_drains_the_backlog_at_once() {
    let mut scenario = Scenario::new(Capacity { sockets: 1024, bytes: 1 << 20, unrecorded: 4096 });
    let hour = Duration::from_hours(1);
    let webhook =
        scenario.add_webhook(1, r#""retry_schedule": ["12h"]"#, Receiver::Flaps { period: hour });
    scenario.at(hour, Input::Publish { webhook, count: 500 });
    let sends = World::run(scenario).sends;

    let probes: Vec<_> = sends.iter().filter(|(_, job)| job.trigger == Trigger::Probe).collect();
    assert!(sends.iter().take_while(|(_, job)| job.trigger != Trigger::Probe).count() < 24);
    let gaps: Vec<_> = probes.windows(2).map(|pair| (pair[1].0 - pair[0].0).as_secs()).collect();
    assert_eq!(gaps[..8], [2, 4, 8, 16, 32, 60, 60, 60]);
    assert!(probes.windows(2).all(|pair| pair[0].1.delivery != pair[1].1.delivery));
    let during = sends.iter().filter(|(time, _)| (probes[0].0..2 * hour).contains(time));
    assert_eq!(during.count(), probes.len() - 1);
    assert!(sends.last().unwrap().0 < 2 * hour + Duration::from_secs(62));
}

#[test]
fn good_events_arrive_within_seconds_however_many_bad_ones_wait() {
    for (bad, good_after) in [(20, 30), (20, 3600), (5000, 0), (5000, 30), (5000, 3600)] {
        let mut scenario =
            Scenario::new(Capacity { sockets: 1024, bytes: 1 << 20, unrecorded: 4096 });
        let receiver = Receiver::ChokesOnFirst(bad as i64);
        let webhook = scenario.add_webhook(1, r#""retry_window": "2h""#, receiver);
        scenario.at(Duration::ZERO, Input::Publish { webhook, count: bad });
        let published_at = |round: usize| Duration::from_secs(good_after + 20 * round as u64);
        (0..5).for_each(|it| scenario.at(published_at(it), Input::Publish { webhook, count: 200 }));
        let sends = World::run(scenario).sends;
        let waits = sends.iter().filter_map(|(time, job)| {
            Some(*time - published_at((job.delivery.0 as usize).checked_sub(bad)? / 200))
        });
        let (count, longest) = (waits.clone().count(), waits.max().unwrap());
        assert!(
            count == 1000 && longest.as_secs() < 10,
            "{bad}, {good_after}: {count}, {longest:?}"
        );
    }
}

#[test]
fn hung_receivers_of_large_events_do_not_delay_a_receiver_that_has_just_failed() {
    // Each of these events has about a thousandth of the budget, so 600 spaces fill its weak part.
    let mut scenario = Scenario::new(Capacity { sockets: 8192, bytes: 1 << 20, unrecorded: 9000 });
    for space in 0..600 {
        let policy = r#""timeout": "60s", "max_retries": 0"#;
        let webhook = scenario.add_webhook(space, policy, Receiver::Hung);
        scenario.at(Duration::ZERO, Input::Publish { webhook, count: 2 });
    }
    let webhook = scenario.add_webhook(1000, r#""max_retries": 0"#, Receiver::ChokesOnFirst(1201));
    scenario.at(Duration::from_secs(5), Input::Publish { webhook, count: 1 });
    scenario.at(Duration::from_secs(10), Input::Publish { webhook, count: 20 });
    let sends = World::run(scenario).sends;
    assert!(sends.iter().rfind(|(_, job)| job.webhook == webhook).unwrap().0.as_secs() < 11);
}

#[test]
fn good_events_arrive_within_seconds_while_bad_ones_keep_coming() {
    // Each second brings a good event, and then bad ones.
    for (first, every, seconds) in [(30, 2, 100), (2000, 2, 100), (30, 11, 1), (30, 4, 100)] {
        let mut scenario =
            Scenario::new(Capacity { sockets: 1024, bytes: 1 << 20, unrecorded: 4096 });
        let receiver = Receiver::ChokesOnMost { first, every };
        let webhook = scenario.add_webhook(1, r#""retry_window": "1h""#, receiver);
        scenario.at(Duration::ZERO, Input::Publish { webhook, count: first as usize });
        let published_at = |second: i64| Duration::from_secs(300 + second as u64);
        for second in 0..seconds {
            scenario.at(published_at(second), Input::Publish { webhook, count: every as usize });
        }
        let sends = World::run(scenario).sends;
        let waits = sends.iter().map(|(time, job)| (time, job.delivery.0 - first));
        let waits = (waits.filter(|(_, number)| *number >= 0 && number % every == 0))
            .map(|(time, number)| *time - published_at(number / every));
        let (count, longest) = (waits.clone().count() as i64, waits.max().unwrap());
        assert!(
            count == seconds && longest.as_secs() < 10,
            "{first}, {every}: {count}, {longest:?}"
        );
    }
}

#[test]
fn a_real_outage_under_steady_traffic_gets_about_one_probe_a_second() {
    let mut scenario = Scenario::new(Capacity { sockets: 1024, bytes: 1 << 20, unrecorded: 4096 });
    let receiver = Receiver::ChokesOnFirst(i64::MAX);
    let webhook = scenario.add_webhook(1, r#""retry_window": "10m""#, receiver);
    (0..300)
        .for_each(|it| scenario.at(Duration::from_secs(it), Input::Publish { webhook, count: 10 }));
    let sends = World::run(scenario).sends;
    let probes = sends.iter().filter(|(time, _)| (100..300).contains(&time.as_secs())).count();
    assert!((150..250).contains(&probes), "{probes}");
}
