//! Which event names a webhook wants.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::event::EventName;

checked_text!(
    /// An event name, a family such as `payment.*`, or `*`.
    EventPattern, 255, |text| {
        let stem = text.strip_suffix(".*").unwrap_or(text);
        if text != "*" && stem.contains('*') {
            Err("may use * only alone or after a last dot, as in payment.*".into())
        } else if text.contains(',') {
            Err("must be one name; give several as separate items of the list".into())
        } else {
            Ok(())
        }
    }
);

impl EventPattern {
    /// Letter case is ignored: a slip in it must not silently cost a receiver its events.
    fn matches(&self, name: &EventName) -> bool {
        let name = name.as_str();
        match self.0.strip_suffix('*') {
            Some(stem) => {
                name.get(..stem.len()).is_some_and(|start| start.eq_ignore_ascii_case(stem))
            }
            None => name.eq_ignore_ascii_case(&self.0),
        }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(try_from = "Vec<EventPattern>")]
pub struct Subscription(pub Vec<EventPattern>);

impl Subscription {
    pub fn matches(&self, name: &EventName) -> bool {
        self.0.iter().any(|pattern| pattern.matches(name))
    }
}

impl Default for Subscription {
    fn default() -> Self {
        Self(vec![EventPattern("*".into())])
    }
}

impl TryFrom<Vec<EventPattern>> for Subscription {
    type Error = &'static str;

    fn try_from(patterns: Vec<EventPattern>) -> Result<Self, Self::Error> {
        match patterns.len() {
            0 => Err("must name at least one event; use [\"*\"] for all"),
            1..=256 => Ok(Self(patterns)),
            _ => Err("is over the limit of 256 names"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn patterns_match_whole_names_and_families() {
        for (pattern, name, expected) in [
            ("*", "anything", true),
            ("payment.*", "payment.completed", true),
            ("payment.*", "payment.card.declined", true),
            ("payment.*", "payment", false),
            ("payment.*", "payments.completed", false),
            ("payment.*", "paymentë", false),
            ("payment", "payment.completed", false),
            (" Payment.Completed ", "payment.completed", true),
        ] {
            let matched = pattern.parse::<EventPattern>().unwrap().matches(&name.parse().unwrap());
            assert_eq!(matched, expected, "{pattern} on {name}");
        }
    }
}
