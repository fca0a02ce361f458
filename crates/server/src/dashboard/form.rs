//! Forms that keep what was typed, and show each error beside its field.

use maud::{Markup, html};
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::{
    visit::{Params, Visit},
    widgets::sentence,
};
use crate::{extract::parse_json, problem::Problem};

/// Checks a form's values exactly as the API checks a body.
pub fn checked<T: DeserializeOwned>(fields: Value) -> Result<T, Problem> {
    parse_json(fields.to_string().as_bytes())
}

/// Items between commas or on separate lines.
pub fn list(text: &str) -> Vec<&str> {
    text.split([',', '\n']).map(str::trim).filter(|item| !item.is_empty()).collect()
}

/// The form returns the visitor to this page unless its handler has somewhere better.
pub fn post(visit: &Visit, target: &str, content: Markup) -> Markup {
    html! {
        form method="post" action=(target) {
            input type="hidden" name="csrf" value=(visit.csrf_token());
            input
                type="hidden"
                name="back"
                value=(visit.query.clone().without(&["done"]).link(&visit.path));
            (content)
        }
    }
}

/// A form that is one button. A `danger` asks first.
pub fn action(visit: &Visit, target: &str, label: &str, class: &str) -> Markup {
    let question = class.contains("danger").then(|| format!("{label}? This cannot be undone."));
    post(visit, target, html! { button class=(class) data-confirm=[question] { (label) } })
}

pub struct Fields<'a> {
    pub values: &'a Params,
    pub problem: Option<&'a Problem>,
}

impl Fields<'_> {
    fn error_at(&self, name: &str) -> Option<String> {
        let (field, reason) = self.problem?.detail.split_once(": ")?;
        field.strip_prefix(name).filter(|rest| rest.is_empty() || rest.starts_with(['.', '[']))?;
        Some(sentence(reason))
    }

    /// For a problem that belongs to none of these fields.
    pub fn other_error(&self, names: &[&str]) -> Markup {
        let problem =
            self.problem.filter(|_| names.iter().all(|name| self.error_at(name).is_none()));
        html! {
            @if let Some(problem) = problem {
                p.notice.bad role="alert" { (sentence(&problem.detail)) }
            }
        }
    }

    fn frame(
        &self,
        name: &str,
        label: &str,
        help: &str,
        control: impl Fn(bool, &str) -> Markup,
    ) -> Markup {
        let (error, note) = (self.error_at(name), format!("{name}-note"));
        html! {
            div.field {
                label for=(name) { (label) }
                (control(error.is_some(), &note))
                @if let Some(error) = error {
                    small.error id=(note) role="alert" { (error) }
                } @else {
                    small id=(note) { (help) }
                }
            }
        }
    }

    pub fn text(&self, name: &str, label: &str, example: &str, help: &str) -> Markup {
        self.frame(name, label, help, |is_wrong, note| {
            html! {
                input
                    id=(name)
                    name=(name)
                    value=[self.values.get(name)]
                    placeholder=(example)
                    autocomplete="off"
                    spellcheck="false"
                    aria-invalid=(is_wrong)
                    aria-describedby=(note)
                    autofocus[is_wrong];
            }
        })
    }

    pub fn lines(&self, name: &str, label: &str, example: &str, help: &str) -> Markup {
        self.frame(name, label, help, |is_wrong, note| {
            html! {
                textarea
                    id=(name)
                    name=(name)
                    rows="3"
                    placeholder=(example)
                    spellcheck="false"
                    aria-invalid=(is_wrong)
                    aria-describedby=(note)
                    autofocus[is_wrong]
                { (self.values.get(name).unwrap_or_default()) }
            }
        })
    }

    /// For a secret, which browsers should neither show nor remember.
    pub fn secret(&self, name: &str, label: &str, help: &str) -> Markup {
        self.frame(name, label, help, |is_wrong, note| {
            html! {
                input id=(name) name=(name) type="password" value=[self.values.get(name)]
                    autocomplete="new-password" aria-invalid=(is_wrong) aria-describedby=(note);
            }
        })
    }

    /// Each option is its value and its label.
    pub fn choice(
        &self,
        name: &str,
        label: &str,
        options: impl IntoIterator<Item = (String, String)>,
        help: &str,
    ) -> Markup {
        let options: Vec<_> = options.into_iter().collect();
        let chosen = self.values.get(name).unwrap_or_default();
        self.frame(name, label, help, |is_wrong, note| html! {
            select id=(name) name=(name) aria-invalid=(is_wrong) aria-describedby=(note) {
                @for (value, label) in &options {
                    option value=(value) selected[value.eq_ignore_ascii_case(chosen)] { (label) }
                }
            }
        })
    }

    /// The script keeps the visible local time and the hidden UTC one in step.
    pub fn moment(&self, name: &str, label: &str, help: &str) -> Markup {
        self.frame(name, label, help, |is_wrong, note| html! {
            input id=(name) type="datetime-local" aria-invalid=(is_wrong) aria-describedby=(note);
            input type="hidden" name=(name) value=[self.values.get(name)];
        })
    }
}

/// Options whose labels are made from their values, after one for no choice.
pub fn options<T: ToString>(
    blank: &str,
    values: impl IntoIterator<Item = T>,
    label: fn(String) -> String,
) -> Vec<(String, String)> {
    let values = values.into_iter().map(|value| (value.to_string(), label(value.to_string())));
    (!blank.is_empty()).then(|| (String::new(), blank.into())).into_iter().chain(values).collect()
}
