//! The shape of the spaces and keys pages: a list, under a form that adds to it.

use maud::{Markup, html};

use super::Page;
use crate::{
    dashboard::{
        form::{Fields, post},
        layout,
        visit::{Params, Visit},
    },
    problem::Problem,
};

/// What a form on the page has just come to: something to show, or its problem.
pub type Outcome = Result<Markup, Problem>;

pub fn page(
    visit: &Visit,
    title: &str,
    outcome: &Outcome,
    form: impl Fn(&Fields) -> Markup,
    list: Markup,
) -> Page {
    let visit = &visit.showing(&title.to_lowercase());
    let values = if outcome.is_err() { visit.form.clone() } else { Params::default() };
    let form = form(&Fields { values: &values, problem: outcome.as_ref().err() });
    let content = html! {
        @if let Ok(news) = outcome { (news) }
        (post(visit, &visit.here(), form))
        (list)
    };
    let page = layout::page(visit, title, html! {}, content);
    Ok(match outcome {
        Ok(_) => page,
        Err(problem) => layout::refused(problem, page),
    })
}
