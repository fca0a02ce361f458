//! Exchanges a key or a portal link for a cookie.

use axum::{
    extract::Request,
    http::{StatusCode, header},
    response::{IntoResponse, Response},
};
use cookie::{Cookie, SameSite};
use maud::html;
use surehook_engine::Error;

use super::Page;
use crate::{
    dashboard::{
        layout,
        visit::{COOKIE, Params, Site, Visit, is_from_elsewhere},
        widgets::sentence,
    },
    extract::{SMALL_BYTES, admission, read_body},
    problem::Problem,
};

/// A portal that may be framed needs a cookie that works there. The operator's never does.
fn cookie<'a>(site: &'a Site, token: &'a str, is_portal: bool) -> Cookie<'a> {
    let is_framed = is_portal && !site.brand.frame_origins.is_empty();
    Cookie::build((COOKIE, token))
        .path(site.base())
        .http_only(true)
        .secure(is_framed || site.engine.config().public_url.scheme() == "https")
        .same_site(if is_framed { SameSite::None } else { SameSite::Lax })
        .partitioned(is_framed)
        .build()
}

/// Clears the other kind of cookie, which browsers keep apart and would send alongside.
fn enter(site: &Site, token: &str, is_portal: bool, link: &str) -> Response {
    let mut other = cookie(site, "", !is_portal);
    other.make_removal();
    let mut response = site.redirect(link);
    let cookies = [other, cookie(site, token, is_portal)].map(|it| it.to_string().try_into());
    for value in cookies.into_iter().skip(site.brand.frame_origins.is_empty().into()).flatten() {
        response.headers_mut().append(header::SET_COOKIE, value);
    }
    response
}

pub async fn show(site: Site) -> Response {
    let Some(link) = site.query.get("token") else { return form(&site, None) };
    match site.engine.sign_in_with_link(link).await {
        Ok(token) => enter(&site, token.expose(), true, site.query.get("next").unwrap_or("./")),
        Err(Error::Unauthenticated) => {
            let content = html! {
                p {
                    "Portal links last a short time. Go back to where you came from, and open \
                     the portal again."
                }
            };
            (StatusCode::UNAUTHORIZED, layout::plain(&site, "This link has expired", content))
                .into_response()
        }
        Err(error) => site.finish(Err(error.into())),
    }
}

pub async fn with_key(site: Site, request: Request) -> Response {
    let (parts, body) = request.into_parts();
    if is_from_elsewhere(&parts.headers) {
        return site
            .finish(Err(Problem::new(StatusCode::FORBIDDEN, "sign in from this site's own page")));
    }
    // Anyone may post it, so it stays below the size that needs a share of memory.
    let limit = (SMALL_BYTES, "16 KiB for signing in".into());
    let body = match read_body(body, limit, &admission(&parts.extensions)).await {
        Ok((body, _)) => body,
        Err(problem) => return site.finish(Err(problem)),
    };
    let problem = match site
        .engine
        .sign_in_with_key(Params::parse(&body).get("key").unwrap_or_default())
        .await
    {
        Ok(token) => {
            return enter(&site, token.expose(), false, site.query.get("next").unwrap_or("./"));
        }
        Err(Error::Unauthenticated) => {
            Problem::new(StatusCode::UNAUTHORIZED, "this key is unknown or revoked")
        }
        Err(error) => error.into(),
    };
    layout::refused(&problem, form(&site, Some(&problem)))
}

pub async fn out(visit: &Visit) -> Page {
    visit.engine.sign_out(&visit.caller, visit.token.as_deref().unwrap_or_default()).await?;
    Ok(enter(visit, "", visit.own_space.is_some(), "./login"))
}

fn form(site: &Site, problem: Option<&Problem>) -> Response {
    let content = html! {
        @if let Some(url) = &site.engine.config().portal_login_url {
            p {
                a.button.primary href=(url) target="_top" { "Sign in with " (site.brand.name) }
            }
        }
        form method="post" action=(site.query.only(&["next"]).link("login")) {
            div.field {
                label for="key" { "API key" }
                input
                    #key
                    name="key"
                    type="password"
                    autocomplete="current-password"
                    required
                    autofocus
                    aria-invalid=(problem.is_some())
                    aria-describedby="key-note";
                @if let Some(problem) = problem {
                    small #key-note.error role="alert" { (sentence(&problem.detail)) }
                } @else {
                    small #key-note {
                        "An admin, manage or read key. Customers can also use a portal link."
                    }
                }
            }
            button.primary { "Sign in" }
        }
    };
    layout::plain(site, "Sign in", content)
}
