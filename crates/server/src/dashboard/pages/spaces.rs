//! The operator's page of spaces, and their portal links.

use maud::html;
use serde_json::json;
use surehook_core::access::Permission;
use surehook_engine::NewPortalLink;

use super::{
    Page, filters,
    list_with_form::{self, Outcome},
    webhook::joined,
    webhook_keys::shown,
};
use crate::dashboard::{
    form::{Fields, action, checked, list},
    visit::{Params, Visit},
    widgets::*,
};

pub async fn show(visit: &Visit) -> Page {
    show_after(visit, Ok(html! {}))
}

fn show_after(visit: &Visit, outcome: Outcome) -> Page {
    visit.caller.require(Permission::Administer)?;
    let page = visit.engine.spaces(&visit.caller, filters::paging(visit)?)?;
    let rows = page.items.iter().map(|it| &it.space).map(|it| {
        let cells = vec![
            html! { a href=(Params::default().with("space", &it.id).link("")) { (it.id) } },
            html! { (or_none(it.name.as_ref())) },
            html! { (joined(&it.alert_emails.0)) },
            time(it.created_at),
            action(visit, &format!("./spaces/{}/portal-link", it.id), "Portal link", "small"),
        ];
        (false, cells)
    });
    let list = html! {
        (table(&["Space", "Name", "Alert e-mails", "Created", "Action"], rows))
        (pager(visit, page.next_cursor))
    };
    let form = |fields: &Fields| {
        html! {
            (fields.other_error(&["id", "name", "alert_emails"]))
            div.filters {
                (fields.text("id", "Id", "Your customer id", ""))
                (fields.text("name", "Name", "", ""))
                (fields.text("alert_emails", "Alert e-mails", "", ""))
                button.primary { "Add space" }
            }
        }
    };
    list_with_form::page(visit, "Spaces", &outcome, form, list)
}

pub async fn create(visit: &Visit) -> Page {
    let form = &visit.form;
    let emails = form.get("alert_emails").map(list);
    let fields = json!({"id": form.get("id"), "name": form.get("name"), "alert_emails": emails});
    match async { Ok(visit.engine.create_space(&visit.caller, checked(fields)?).await?) }.await {
        Ok(_) => Ok(visit.redirect("./spaces?done=saved")),
        Err(problem) => show_after(visit, Err(problem)),
    }
}

pub async fn portal_link(visit: &Visit) -> Page {
    visit.caller.require(Permission::Administer)?;
    let link = visit
        .engine
        .create_portal_link(&visit.caller, visit.id()?, NewPortalLink::default())
        .await?;
    let news = html! {
        div.notice.good {
            "Anyone with this link can manage the space until " (time(link.expires_at)) "."
            (shown(link.url.expose()))
        }
    };
    show_after(visit, Ok(news))
}
