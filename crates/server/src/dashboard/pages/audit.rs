//! The operator's page of who did what.

use maud::html;
use surehook_core::audit::AuditAction;
use surehook_engine::AuditQuery;

use super::{Page, filters, webhook::joined};
use crate::dashboard::{
    form::{Fields, options},
    layout,
    visit::Visit,
    widgets::*,
};

pub async fn show(visit: &Visit) -> Page {
    let query = visit.query.fields_of::<AuditQuery>().typed()?;
    let page = visit.engine.audit(&visit.caller, query, filters::paging(visit)?).await?;
    let rows = page.items.iter().map(|it| {
        let actor = it.actor.name.as_ref().map_or(it.actor.key.to_string(), ToString::to_string);
        let cells = vec![
            time(it.created_at),
            html! { (actor) small { (it.actor.role) } },
            html! { code { (it.action) } small { (joined(&it.changed)) } },
            html! { code { (it.target) } },
            html! { (or_none(it.space.as_ref())) },
        ];
        (false, cells)
    });
    let fields = Fields { values: &visit.query, problem: None };
    let controls = html! {
        (fields.choice("action", "Action", options("Any", AuditAction::ALL, |action| action), ""))
        (fields.text("target", "Target", "An id", ""))
    };
    let hint = "Changes to spaces, keys and webhooks are listed here, as are secret reads, replays \
                and erasures.";
    let content = html! {
        (filters::bar(visit, controls))
        @if page.items.is_empty() {
            (empty("No entries", html! { p { (hint) } }))
        } @else {
            (table(&["When", "Who", "What", "Target", "Space"], rows))
        }
        (pager(visit, page.next_cursor))
    };
    Ok(layout::page(visit, "Audit", html! {}, content))
}
