//! How many requests a receiver is given at once.

const START: f32 = 4.0;

/// Doubles with each round of successes until the first overload. From then on it halves on
/// overload and grows by one a round, as TCP does.
#[derive(Debug, PartialEq)]
pub struct Concurrency {
    window: f32,
    cautious_above: f32,
    /// Requests that were already in flight at the last cut. They tell of the same overload.
    before_cut: u32,
}

impl Default for Concurrency {
    fn default() -> Self {
        Self { window: START, cautious_above: f32::MAX, before_cut: 0 }
    }
}

impl Concurrency {
    pub fn limit(&self, max: u32) -> u32 {
        (self.window as u32).min(max)
    }

    pub fn grow(&mut self, max: u32) {
        let step = if self.window < self.cautious_above { 1.0 } else { 1.0 / self.window };
        self.window = (self.window + step).min(max as f32);
    }

    pub fn finished(&mut self, overloaded: bool, max: u32, still_in_flight: u32) {
        if self.before_cut > 0 {
            self.before_cut -= 1;
        } else if overloaded {
            self.window = (self.window.min(max as f32) / 2.0).max(1.0);
            self.cautious_above = self.window;
            self.before_cut = still_in_flight;
        }
    }
}
