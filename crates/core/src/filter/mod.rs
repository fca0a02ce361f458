//! A webhook's CEL expression, which says whether it wants an event.

mod compile;
mod cost;
mod data;
mod evaluate;
mod explain;
mod instrument;
mod path;
mod run;
#[cfg(test)]
mod tests;

use std::{
    fmt,
    str::FromStr,
    sync::{Arc, OnceLock},
};

use self::compile::Program;
pub use self::evaluate::judge;
use crate::{invalid::Invalid, text::Line};

const MAX_BYTES: usize = 1024;

/// Whether the filter wants an event, or why it cannot tell. The reason quotes none of the data.
pub type Verdict = Result<bool, Line>;

/// It is compiled at first use, so that loading many webhooks stays quick.
#[derive(Clone)]
pub struct Filter(Arc<(String, OnceLock<Compiled>)>);

type Compiled = Result<Arc<Program>, String>;

impl Filter {
    pub fn check(&self) -> Result<(), Invalid> {
        self.program().map(drop).map_err(|reason| Invalid::new("filter", reason))
    }

    fn program(&self) -> Result<&Arc<Program>, &String> {
        let (source, program) = &*self.0;
        program.get_or_init(|| Program::compile(source).map(Arc::new)).as_ref()
    }
}

impl FromStr for Filter {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text.trim() {
            "" => Err("must not be empty; use null for no filter".into()),
            text if text.len() > MAX_BYTES => {
                Err(format!("is over the limit of {MAX_BYTES} bytes"))
            }
            text => Ok(Self(Arc::new((text.into(), OnceLock::new())))),
        }
    }
}

impl PartialEq for Filter {
    fn eq(&self, other: &Self) -> bool {
        self.0.0 == other.0.0
    }
}

impl fmt::Display for Filter {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(&self.0.0)
    }
}

impl fmt::Debug for Filter {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        fmt::Display::fmt(self, formatter)
    }
}

json_string!(Filter, utoipa::openapi::ObjectBuilder::new().examples(["data.amount >= 100000"]));
