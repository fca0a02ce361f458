//! The operator's page of API keys.

use maud::html;
use surehook_core::access::Role;

use super::{
    Page, filters,
    list_with_form::{self, Outcome},
    webhook_keys::shown,
};
use crate::dashboard::{
    form::{Fields, action, options},
    visit::Visit,
    widgets::*,
};

pub async fn show(visit: &Visit) -> Page {
    show_after(visit, Ok(html! {}))
}

fn show_after(visit: &Visit, outcome: Outcome) -> Page {
    let page = visit.engine.keys(&visit.caller, visit.scope().typed()?, filters::paging(visit)?)?;
    let rows = page.items.iter().map(|it| {
        let cells = vec![
            html! { (or_none(it.name.as_ref())) small { (it.id) } },
            html! { (it.role) },
            html! { (it.space.as_ref().map_or("All", |id| id.as_str())) },
            time(it.created_at),
            action(visit, &format!("./keys/{}/revoke", it.id), "Revoke", "small danger"),
        ];
        (false, cells)
    });
    let list = html! {
        (table(&["Key", "Role", "Space", "Created", "Action"], rows))
        (pager(visit, page.next_cursor))
    };
    let form = |fields: &Fields| {
        html! {
            (fields.other_error(&["name", "role", "space"]))
            div.filters {
                (fields.text("name", "Name", "What it is for", ""))
                (fields.choice("role", "Role", options("", Role::ALL.iter().rev(), words), ""))
                (fields.text("space", "Space", "All", ""))
                button.primary { "Add key" }
            }
        }
    };
    list_with_form::page(visit, "Keys", &outcome, form, list)
}

pub async fn create(visit: &Visit) -> Page {
    let created = async {
        let fields = visit.form.only(&["name", "role", "space"]).typed()?;
        Ok(visit.engine.create_key(&visit.caller, fields).await?)
    };
    let news = |key: surehook_engine::KeyView| {
        html! {
            div.notice.good {
                "Copy the key now. It is not shown again."
                @if let Some(secret) = key.key { (shown(secret.expose())) }
            }
        }
    };
    show_after(visit, created.await.map(news))
}

pub async fn revoke(visit: &Visit) -> Page {
    visit.engine.revoke_key(&visit.caller, visit.id()?).await?;
    Ok(visit.redirect("./keys?done=deleted"))
}
