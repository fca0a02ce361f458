//! Prints a scenario's result, and whether it met its goal.

use std::time::Duration;

use super::{
    quiet::Service,
    scenarios::{Goal, Scenario},
};

const P99_LIMIT: Duration = Duration::from_millis(50);
const MEGABYTE_LIMIT: u64 = 400;

pub struct Row {
    pub quiet: Service,
    pub megabytes: Option<u64>,
    pub cores: Option<f64>,
    /// The statuses that the noisy side got.
    pub noisy: String,
    pub notes: Vec<String>,
}

pub fn print_heading() {
    println!("\nneighbours: what a quiet space got, with times as p99 in ms");
    let cells = ["refused", "missing", "delivery", "list", "health", "peak MB", "cores", "goal"];
    print_line("scenario", cells.map(String::from), "the noisy side got");
}

fn print_line(name: &str, cells: [String; 8], noisy: &str) {
    println!("{name:<18}{}  {noisy}", cells.map(|cell| format!("{cell:>9}")).concat());
}

impl Row {
    pub fn print(&self, scenario: &Scenario) {
        let Service { refused, missing, delivery, list, health } = self.quiet;
        let is_met = match scenario.goal {
            Goal::Isolation => refused + missing == 0 && delivery.max(list).max(health) < P99_LIMIT,
            Goal::Memory => self.megabytes.is_some_and(|it| it < MEGABYTE_LIMIT),
        };
        let milliseconds = |time: Duration| format!("{:.1}", time.as_secs_f64() * 1e3);
        let cells = [
            refused.to_string(),
            missing.to_string(),
            if delivery.is_zero() { "-".into() } else { milliseconds(delivery) },
            milliseconds(list),
            milliseconds(health),
            self.megabytes.map_or("-".into(), |it| it.to_string()),
            self.cores.map_or("-".into(), |it| format!("{it:.2}")),
            if is_met { "met" } else { "MISSED" }.into(),
        ];
        print_line(scenario.name, cells, &self.noisy);
        self.notes.iter().for_each(|note| println!("  {note}"));
    }
}
