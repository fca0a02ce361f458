//! The price of a filter's work. A unit is about a nanosecond, or a byte of memory. Work is counted
//! and not timed, so a verdict never depends on load.

use cel::common::{types::*, value::Val};

/// Evaluating one node of an expression.
pub(super) const NODE: usize = 120;
/// Writing an error. A filter can go on after one, as in `error || true`.
pub(super) const ERROR: usize = 2000;
const VALUE: usize = 48;
const MAP: usize = 200;

/// What one filter may spend on an event whose data has this size.
fn budget(data_bytes: usize) -> usize {
    3_000_000 + 26 * data_bytes.min(1 << 20)
}

/// What all the filters on one event may spend, in the order in which they run. Each is sure of a
/// small part of a budget, and they share four whole ones beyond that.
pub(super) struct Allowance {
    budget: usize,
    shared: usize,
}

impl Allowance {
    pub fn new(data_bytes: usize) -> Self {
        Self { budget: budget(data_bytes), shared: 4 * budget(data_bytes) }
    }

    /// `run` is given a budget, and also returns how much of it is left.
    pub fn spend(
        &mut self,
        run: impl FnOnce(usize) -> (Result<bool, String>, usize),
    ) -> Result<bool, String> {
        let own = self.budget / 32;
        let given = self.budget.min(own + self.shared);
        let (verdict, left) = run(given);
        self.shared -= (given - left).saturating_sub(own);
        let shared = "the filters of this space together take too much work on this event";
        verdict.map_err(|why| if left == 0 && given < self.budget { shared.into() } else { why })
    }
}

/// Copying or comparing all of a value.
pub(super) fn of_whole(value: &dyn Val) -> usize {
    let parts = if let Some(list) = value.downcast_ref::<CelList>() {
        list.inner().iter().map(|item| of_whole(&**item)).sum()
    } else if let Some(map) = value.downcast_ref::<CelMap>() {
        let fields = map.inner().iter().map(|(name, it)| of_whole(name.inner()) + of_whole(&**it));
        MAP + fields.sum::<usize>()
    } else if let Some(optional) = value.downcast_ref::<CelOptional>() {
        optional.option().map_or(0, of_whole)
    } else {
        of_text(value)
    };
    VALUE + parts
}

/// Going through a value if it is text.
pub(super) fn of_text(value: &dyn Val) -> usize {
    let text = value.downcast_ref::<CelString>().map(|it| it.inner().len());
    text.or_else(|| Some(value.downcast_ref::<CelBytes>()?.inner().len())).unwrap_or(0)
}

/// Matching `text` against a pattern that compiled to `pattern_bytes`.
pub(super) fn of_match(text: &str, pattern_bytes: usize) -> usize {
    (text.len() + 1) * pattern_bytes / 8
}
