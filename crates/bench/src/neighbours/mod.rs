//! What a quiet space gets while a noisy one uses up something that they share.

mod caller;
mod connections;
mod deliveries;
mod events;
mod filters;
pub mod isolation;
mod jobs;
mod noise;
mod quiet;
mod raw;
mod reads;
mod row;
mod scenarios;
mod scene;
mod writes;

use std::time::Duration;

use anyhow::Context;
use tokio::time::timeout;

use self::{
    quiet::Quiet,
    row::Row,
    scenarios::{SCENARIOS, Scenario},
    scene::Scene,
};
use crate::{Options, system::System};

const ALL: &str = "neighbours";
const SET_UP_TIME: Duration = Duration::from_secs(300);

pub fn names() -> impl Iterator<Item = &'static str> {
    let groups = [ALL, "unread-replies", "filter-memory"];
    groups.into_iter().chain(SCENARIOS.iter().map(|it| it.name))
}

/// Runs the scenarios whose names start with `name`. One that fails does not stop the others.
pub async fn run(options: &Options, name: &str) {
    row::print_heading();
    for scenario in SCENARIOS.iter().filter(|it| name == ALL || it.name.starts_with(name)) {
        match measure(options, scenario).await {
            Ok(row) => row.print(scenario),
            Err(error) => println!("{}: MISSED, as it could not run: {error:#}", scenario.name),
        }
    }
}

async fn measure(options: &Options, scenario: &Scenario) -> anyhow::Result<Row> {
    let mut scene = Scene::new(System::surehook(options).await?);
    let set_up = async {
        let quiet = Quiet::set_up(&scene, scenario.quiet).await?;
        (scenario.start)(&mut scene).await?;
        scene.noise.all_started().await;
        anyhow::Ok(quiet)
    };
    let quiet = timeout(SET_UP_TIME, set_up).await.context("the set-up took too long")??;
    let time = Duration::from_secs(options.seconds);
    let (quiet, cores) = scene.system.cores_during(quiet.measure(time)).await;
    let megabytes = scene.system.peak_megabytes();
    Ok(Row { quiet, cores, megabytes, noisy: scene.noise.summary(), notes: scene.notes })
}
