//! The pages that only an admin key sees: spaces, keys and the audit trail.

use maud::{Markup, html};
use serde_json::json;
use surehook_core::{
    access::{Permission, Role},
    audit::AuditAction,
};
use surehook_engine::NewPortalLink;

use super::{Page, filters, webhook::joined, webhook_keys::shown};
use crate::{
    dashboard::{
        form::{Fields, action, checked, list, options, post},
        layout,
        visit::{Params, Visit},
        widgets::*,
    },
    problem::Problem,
};

/// What a form on the page has just come to: something to show, or its problem.
type Outcome = Result<Markup, Problem>;

fn page_with_form(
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

pub async fn spaces(visit: &Visit) -> Page {
    spaces_after(visit, Ok(html! {}))
}

fn spaces_after(visit: &Visit, outcome: Outcome) -> Page {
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
    page_with_form(visit, "Spaces", &outcome, form, list)
}

pub async fn create_space(visit: &Visit) -> Page {
    let form = &visit.form;
    let emails = form.get("alert_emails").map(list);
    let fields = json!({"id": form.get("id"), "name": form.get("name"), "alert_emails": emails});
    match async { Ok(visit.engine.create_space(&visit.caller, checked(fields)?).await?) }.await {
        Ok(_) => Ok(visit.redirect("./spaces?done=saved")),
        Err(problem) => spaces_after(visit, Err(problem)),
    }
}

pub async fn portal_link(visit: &Visit) -> Page {
    visit.caller.require(Permission::Administer)?;
    let link = visit
        .engine
        .create_portal_link(&visit.caller, visit.id()?, NewPortalLink::default())
        .await?;
    spaces_after(
        visit,
        Ok(html! {
            div.notice.good {
                "Anyone with this link can manage the space until "
                (time(link.expires_at))
                "."
                (shown(link.url.expose()))
            }
        }),
    )
}

pub async fn keys(visit: &Visit) -> Page {
    keys_after(visit, Ok(html! {}))
}

fn keys_after(visit: &Visit, outcome: Outcome) -> Page {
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
                (fields
                    .choice(
                        "role",
                        "Role",
                        options("", Role::ALL.iter().rev(), words),
                        "",
                    ))
                (fields.text("space", "Space", "All", ""))
                button.primary { "Add key" }
            }
        }
    };
    page_with_form(visit, "Keys", &outcome, form, list)
}

pub async fn create_key(visit: &Visit) -> Page {
    let created = async {
        Ok(visit
            .engine
            .create_key(&visit.caller, visit.form.only(&["name", "role", "space"]).typed()?)
            .await?)
    };
    let news = |key: surehook_engine::KeyView| {
        html! {
            div.notice.good {
                "Copy the key now. It is not shown again."
                @if let Some(secret) = key.key { (shown(secret.expose())) }
            }
        }
    };
    keys_after(visit, created.await.map(news))
}

pub async fn revoke_key(visit: &Visit) -> Page {
    visit.engine.revoke_key(&visit.caller, visit.id()?).await?;
    Ok(visit.redirect("./keys?done=deleted"))
}

pub async fn audit(visit: &Visit) -> Page {
    let query = visit.query.only(&["space", "action", "target"]).typed()?;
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
        (fields
            .choice(
                "action",
                "Action",
                options("Any", AuditAction::ALL, |action| action),
                "",
            ))
        (fields.text("target", "Target", "An id", ""))
    };
    let content = html! {
        (filters::bar(visit, controls))
        @if page.items.is_empty() {
            (empty(
                "No entries",
                html! {
                    p {
                    "Changes to spaces, keys and webhooks are listed here, as are secret reads, \
                     replays and erasures."
                    }
                },
            ))
        } @else { (table(&["When", "Who", "What", "Target", "Space"], rows)) }
        (pager(visit, page.next_cursor))
    };
    Ok(layout::page(visit, "Audit", html! {}, content))
}
