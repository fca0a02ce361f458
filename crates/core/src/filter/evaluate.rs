//! Gives an event to filters as their variables.

use std::{collections::HashMap, slice};

use cel::{
    common::{
        types::*,
        value::{CowVal, Val},
    },
    context::VariableResolver,
};

use super::{Filter, Verdict, compile::VARIABLES, cost::Allowance, data::Needed, run::run};
use crate::{event::Event, text::Line};

/// A verdict for each filter. What they read of the data is parsed once for all of them.
pub fn judge(filters: &[Filter], event: &Event) -> Vec<Verdict> {
    judge_within(filters, event, &mut Allowance::new(event.data.as_str().len()))
}

fn judge_within(filters: &[Filter], event: &Event, allowance: &mut Allowance) -> Vec<Verdict> {
    let paths = filters.iter().flat_map(Filter::program).flat_map(|program| program.paths());
    let data = match Needed::by(paths).parse(event.data.as_str()) {
        Ok(data) => data,
        // Only the filters that read the faulty part may fail.
        Err(_) if filters.len() > 1 => {
            let alone = |it| judge_within(slice::from_ref(it), event, allowance);
            return filters.iter().flat_map(alone).collect();
        }
        Err(_) => {
            let reason =
                "the data cannot be read: a number, an escape or its depth is out of range";
            return vec![Err(line(reason))];
        }
    };
    let variables = Variables::of(event, data);
    let verdict = |filter: &Filter| {
        let program = filter.program().map_err(|_| line("the filter does not compile"))?;
        allowance.spend(|budget| run(program, &variables, budget)).map_err(|reason| line(&reason))
    };
    filters.iter().map(verdict).collect()
}

/// In the order of [`VARIABLES`].
struct Variables<'e>([Box<dyn Val + 'e>; VARIABLES.len()]);

impl<'e> Variables<'e> {
    fn of(event: &'e Event, data: Box<dyn Val + 'e>) -> Self {
        let (id, name) = (text(event.id.as_str()), text(event.name.as_str()));
        let (object_id, object_type) =
            event.object.as_ref().map_or(("", ""), |it| (it.id.as_str(), it.kind.as_str()));
        let object = map([("id", text(object_id)), ("type", text(object_type))]);
        let timestamp = text(event.created_at.unix_seconds().to_string());
        let heading = map([("id", id.clone()), ("name", name.clone()), ("timestamp", timestamp)]);
        Self([data, name, id, object, heading, text(event.api_version.as_str())])
    }
}

impl VariableResolver for Variables<'_> {
    fn resolve<'b>(&'b self, variable: &str) -> Option<CowVal<'b, 'b>> {
        let place = VARIABLES.iter().position(|name| *name == variable)?;
        Some(CowVal::Borrowed(&*self.0[place]))
    }
}

fn text<'e>(text: impl Into<CelString<'e>>) -> Box<dyn Val + 'e> {
    Box::new(text.into())
}

fn map<'e, const N: usize>(fields: [(&'e str, Box<dyn Val + 'e>); N]) -> Box<dyn Val + 'e> {
    Box::new(CelMap::from(HashMap::from(fields.map(|(name, it)| (CelMapKey::from(name), it)))))
}

fn line(reason: &str) -> Line {
    reason[..reason.floor_char_boundary(255)].parse().expect("control characters are escaped")
}
