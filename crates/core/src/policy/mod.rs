//! How deliveries to a webhook are sent, judged and retried.

mod values;

use std::time::Duration;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

pub use self::values::{Rate, SpanOrNever, SuccessCode};
use crate::{
    event::BodyFormat,
    invalid::{Invalid, require},
    signature::Signature,
    time::Span,
};

const MAX_WINDOW: Duration = Duration::from_hours(30 * 24);

words! {
    pub enum Ordering {
        None = "none",
        /// Events with the same `object.id` arrive in publish order, each after the last has ended.
        Object = "object",
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Policy {
    pub success_codes: Vec<SuccessCode>,
    pub timeout: Span,
    pub retry_schedule: Vec<Span>,
    pub max_retries: u32,
    pub retry_window: Span,
    pub body: BodyFormat,
    pub signature: Signature,
    pub max_concurrency: u32,
    pub rate_limit: Option<Rate>,
    pub ordering: Ordering,
    pub probe_when_down: bool,
    pub disable_after: Option<Span>,
}

impl Policy {
    pub fn accepts(&self, status: u16) -> bool {
        self.success_codes.iter().any(|code| match *code {
            SuccessCode::Exact(code) => code == status,
            SuccessCode::Class(class) => class == status / 100,
        })
    }

    /// The wait before the next retry, or `None` when all are used. A short schedule repeats its
    /// last delay.
    pub fn retry_delay(&self, retries_used: u32) -> Option<Duration> {
        let delay = self.retry_schedule.get(retries_used as usize).or(self.retry_schedule.last());
        delay.filter(|_| retries_used < self.max_retries).map(|delay| delay.duration())
    }

    /// This policy with some fields overridden.
    pub fn with(&self, fields: &PolicyFields) -> Result<Self, Invalid> {
        let (base, fields) = (self.clone(), fields.clone());
        let schedule = fields.retry_schedule.flatten();
        let schedule_length = schedule.as_ref().map(|delays| delays.len() as u32);
        let policy = Self {
            success_codes: fields.success_codes.flatten().unwrap_or(base.success_codes),
            timeout: fields.timeout.flatten().unwrap_or(base.timeout),
            retry_schedule: schedule.unwrap_or(base.retry_schedule),
            max_retries: fields
                .max_retries
                .flatten()
                .or(schedule_length)
                .unwrap_or(base.max_retries),
            retry_window: fields.retry_window.flatten().unwrap_or(base.retry_window),
            body: fields.body.flatten().unwrap_or(base.body),
            signature: fields.signature.flatten().unwrap_or(base.signature),
            max_concurrency: fields.max_concurrency.flatten().unwrap_or(base.max_concurrency),
            rate_limit: fields.rate_limit.unwrap_or(base.rate_limit),
            ordering: fields.ordering.flatten().unwrap_or(base.ordering),
            probe_when_down: fields.probe_when_down.flatten().unwrap_or(base.probe_when_down),
            disable_after: fields.disable_after.map_or(base.disable_after, |given| given?.0),
        };
        policy.check().map(|()| policy)
    }

    fn check(&self) -> Result<(), Invalid> {
        let up_to = |span: Span, max| (Duration::from_millis(1)..=max).contains(&span.duration());
        let schedule = &self.retry_schedule;
        require(
            (1..=100).contains(&self.success_codes.len()),
            "success_codes",
            "must hold 1 to 100 codes",
        )?;
        require(
            up_to(self.timeout, Duration::from_secs(60)),
            "timeout",
            "must be from 1ms to the limit of 60s",
        )?;
        require(
            up_to(self.retry_window, MAX_WINDOW),
            "retry_window",
            "must be from 1ms to the limit of 30d",
        )?;
        require(schedule.len() <= 50, "retry_schedule", "is over the limit of 50 retries")?;
        require(
            schedule.iter().all(|delay| delay.duration() <= MAX_WINDOW),
            "retry_schedule",
            "has a delay over the limit of 30d",
        )?;
        require(self.max_retries <= 50, "max_retries", "is over the limit of 50 retries")?;
        require(
            self.max_retries == 0 || !schedule.is_empty(),
            "retry_schedule",
            "needs a delay unless max_retries is 0",
        )?;
        require(
            (1..=1024).contains(&self.max_concurrency),
            "max_concurrency",
            "must be from 1 to 1024",
        )
    }
}

/// Declares a struct of the given fields followed by the policy fields. Serde's `flatten` would
/// lose the name of a bad or unknown field.
macro_rules! with_policy_fields {
    ($(#[$meta:meta])* pub struct $name:ident { $($own_fields:tt)* }) => {
        with_policy_fields! {
            @declare $(#[$meta])* $name { $($own_fields)* }
            /// The statuses that count as delivered, such as `["2xx"]` or `[200, 202]`.
            success_codes: [Vec<crate::policy::SuccessCode>],
            /// From the start of DNS to the response's headers. At most 60s.
            timeout: [crate::time::Span],
            /// The wait before each retry. Given without `max_retries`, it sets that too.
            retry_schedule: [Vec<crate::time::Span>],
            max_retries: [u32],
            /// No automatic attempt starts later than this after a delivery's creation.
            retry_window: [crate::time::Span],
            body: [crate::event::BodyFormat],
            signature: [crate::signature::Signature],
            /// The most requests in flight at once.
            max_concurrency: [u32],
            /// Attempts a second, or `null` for no limit.
            rate_limit: [crate::policy::Rate],
            ordering: [crate::policy::Ordering],
            /// Whether deliveries wait out an outage, and spend no retries on it.
            probe_when_down: [bool],
            /// Disables the webhook once it has failed every day for this long, with no success.
            disable_after: [crate::policy::SpanOrNever],
        }
    };
    (
        @declare $(#[$meta:meta])* $name:ident { $($own_fields:tt)* }
        $($(#[$doc:meta])* $field:ident: [$($type:tt)+],)+
    ) => {
        $(#[$meta])*
        #[serde(default, deny_unknown_fields)]
        pub struct $name {
            $($own_fields)*
            $(
                $(#[$doc])*
                #[serde(deserialize_with = "crate::text::nullable")]
                #[serde(skip_serializing_if = "Option::is_none")]
                pub $field: Option<Option<$($type)+>>,
            )+
        }

        impl $name {
            /// The policy fields given here, and the `earlier` ones for the rest.
            pub fn laid_over(&self, earlier: &crate::policy::PolicyFields) -> crate::policy::PolicyFields {
                let mut fields = crate::policy::PolicyFields {
                    $($field: self.$field.clone().or_else(|| earlier.$field.clone()),)+
                };
                if self.retry_schedule.is_some() {
                    fields.max_retries = self.max_retries;
                }
                fields
            }
        }
    };
}

pub(crate) use with_policy_fields;

with_policy_fields! {
    /// Overrides of a profile. `null` returns to the profile's value, or turns off what can be off.
    #[derive(Clone, Debug, Default, Serialize, Deserialize)]
    pub struct PolicyFields {}
}
