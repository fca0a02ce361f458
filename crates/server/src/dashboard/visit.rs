//! One request to the dashboard: who makes it, with which parameters, and how it can end.

use std::{collections::BTreeMap, sync::Arc};

use axum::{
    extract::{FromRequest, FromRequestParts, Path, Request},
    http::{HeaderMap, StatusCode, header, request::Parts},
    response::{IntoResponse, Redirect, Response},
};
use cookie::Cookie;
use serde::de::DeserializeOwned;
use surehook_core::{
    access::Permission,
    id::{SpaceId, WebhookId},
    secret::sha256,
};
use surehook_engine::{Caller, Engine, Error};
use utoipa::IntoParams;

use super::{Brand, layout};
use crate::{
    App,
    extract::{Share, admission, admit, parse_query, read_body},
    problem::Problem,
};

pub const COOKIE: &str = "surehook_session";

/// A query string or a form. Blank values count as left out.
#[derive(Clone, Debug, Default)]
pub struct Params(pub BTreeMap<String, String>);

impl Params {
    pub fn parse(encoded: &[u8]) -> Self {
        let pairs = form_urlencoded::parse(encoded).filter(|(_, value)| !value.trim().is_empty());
        Self(pairs.map(|(name, value)| (name.into(), value.trim().into())).collect())
    }

    pub fn get(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(String::as_str)
    }

    pub fn with(mut self, name: &str, value: impl ToString) -> Self {
        self.0.insert(name.into(), value.to_string());
        self
    }

    pub fn without(mut self, names: &[&str]) -> Self {
        self.0.retain(|name, _| !names.contains(&name.as_str()));
        self
    }

    pub fn only(&self, names: &[&str]) -> Self {
        let mut kept = self.clone();
        kept.0.retain(|name, _| names.contains(&name.as_str()));
        kept
    }

    /// Those that the API takes in a query of this type.
    pub fn fields_of<T: IntoParams>(&self) -> Self {
        let fields = T::into_params(|| None);
        self.only(&fields.iter().map(|field| field.name.as_str()).collect::<Vec<_>>())
    }

    pub fn encode(&self) -> String {
        form_urlencoded::Serializer::new(String::new()).extend_pairs(&self.0).finish()
    }

    /// The link to `path` with these parameters.
    pub fn link(&self, path: &str) -> String {
        if self.0.is_empty() { format!("./{path}") } else { format!("./{path}?{}", self.encode()) }
    }

    pub fn typed<T: DeserializeOwned>(&self) -> Result<T, Problem> {
        parse_query(&self.encode())
    }
}

/// What every page needs, signed in or not.
#[derive(Clone)]
pub struct Site {
    pub engine: Arc<Engine>,
    pub brand: Arc<Brand>,
    /// Without its first slash.
    pub path: String,
    pub query: Params,
    pub token: Option<String>,
}

impl Site {
    pub fn base(&self) -> &str {
        self.engine.config().public_url.path()
    }

    /// `link` may come from a visitor, and cannot lead off this site.
    pub fn redirect(&self, link: &str) -> Response {
        let home = &self.engine.config().public_url;
        let target = home
            .join(link)
            .ok()
            .filter(|it| it.origin() == home.origin() && !it.path().starts_with("//"));
        Redirect::to(&target.as_ref().unwrap_or(home)[url::Position::BeforePath..]).into_response()
    }

    pub fn here(&self) -> String {
        self.query.link(&self.path)
    }

    /// Renders what went wrong as a page.
    pub fn finish(&self, result: Result<Response, Problem>) -> Response {
        result.unwrap_or_else(|problem| layout::failure(self, &problem))
    }
}

impl FromRequestParts<App> for Site {
    type Rejection = Response;

    async fn from_request_parts(parts: &mut Parts, app: &App) -> Result<Self, Response> {
        let headers =
            parts.headers.get_all(header::COOKIE).iter().filter_map(|it| it.to_str().ok());
        let token = headers.flat_map(Cookie::split_parse).flatten().find(|it| it.name() == COOKIE);
        Ok(Self {
            engine: app.engine.clone(),
            brand: app.brand.clone(),
            path: parts.uri.path().trim_start_matches('/').into(),
            query: Params::parse(parts.uri.query().unwrap_or_default().as_bytes()),
            token: token.map(|cookie| cookie.value().into()),
        })
    }
}

/// A request by someone who is signed in. A form that it carries has passed the CSRF check.
#[derive(Clone)]
pub struct Visit {
    pub site: Site,
    pub caller: Caller,
    /// The one space that the visitor sees, if it is one.
    pub own_space: Option<SpaceId>,
    pub form: Params,
    id: String,
    /// The form's share of memory, for as long as any copy of it lives.
    _share: Arc<Share>,
}

impl std::ops::Deref for Visit {
    type Target = Site;

    fn deref(&self) -> &Site {
        &self.site
    }
}

impl Visit {
    pub fn may_manage(&self) -> bool {
        self.caller.may(Permission::Manage)
    }

    /// The same visit, as if to the page that a form's answer shows.
    pub fn showing(&self, path: &str) -> Self {
        Self { site: Site { path: path.into(), ..self.site.clone() }, ..self.clone() }
    }

    /// The id in the path.
    pub fn id<T: std::str::FromStr>(&self) -> Result<T, Problem> {
        self.id
            .parse()
            .map_err(|_| Problem::new(StatusCode::NOT_FOUND, "there is nothing with this id"))
    }

    /// The id of the webhook in the path. An operator may give its uid, and its space in the query.
    pub fn webhook_id(&self) -> Result<WebhookId, Problem> {
        let space = self.query.get("space").and_then(|id| id.parse().ok());
        let (name, caller) =
            (self.id()?, self.engine.confine(self.caller.clone(), space.as_ref())?);
        Ok(self.engine.masked_webhook(&caller, &name).map_or(name, |it| it.id))
    }

    /// The space that an operator has narrowed the pages to.
    pub fn scope(&self) -> Params {
        self.query.only(&["space"])
    }

    pub fn shows_several_spaces(&self) -> bool {
        self.own_space.is_none() && self.query.get("space").is_none()
    }

    /// Only the holder of the cookie can know it.
    pub fn csrf_token(&self) -> String {
        hex::encode(sha256(
            format!("csrf {}", self.token.as_deref().unwrap_or_default()).as_bytes(),
        ))
    }
}

/// Browsers say where a form was sent from. This covers the sign-in form, which has no token yet.
pub fn is_from_elsewhere(headers: &HeaderMap) -> bool {
    headers.get("sec-fetch-site").is_some_and(|site| site != "same-origin" && site != "none")
}

impl FromRequest<App> for Visit {
    type Rejection = Response;

    async fn from_request(request: Request, app: &App) -> Result<Self, Response> {
        let (mut parts, body) = request.into_parts();
        let site = Site::from_request_parts(&mut parts, app).await?;
        let (caller, own_space) =
            match app.engine.signed_in(site.token.as_deref().unwrap_or_default()).await {
                Ok(found) => found,
                Err(Error::Unauthenticated) if parts.method.is_safe() && !site.path.is_empty() => {
                    return Err(
                        site.redirect(&Params::default().with("next", site.here()).link("login"))
                    );
                }
                Err(Error::Unauthenticated) => return Err(site.redirect("./login")),
                Err(error) => return Err(site.finish(Err(error.into()))),
            };
        let caller = admit(&mut parts, app, caller).map_err(|problem| site.finish(Err(problem)))?;
        let id = Path::<String>::from_request_parts(&mut parts, app)
            .await
            .map(|it| it.0)
            .unwrap_or_default();
        let (is_safe, is_foreign) = (parts.method.is_safe(), is_from_elsewhere(&parts.headers));
        let (body, share) =
            read_body(body, (1 << 20, "1 MiB for a form".into()), &admission(&parts.extensions))
                .await
                .map_err(|problem| site.finish(Err(problem)))?;
        let visit =
            Self { site, caller, own_space, form: Params::parse(&body), id, _share: share.into() };
        // Hashed, so that the time taken to compare tells nothing.
        let digest = |token: &str| sha256(token.as_bytes());
        if !is_safe
            && (is_foreign
                || visit.form.get("csrf").map(digest) != Some(digest(&visit.csrf_token())))
        {
            let detail =
                "this form is out of date or came from another site; reload the page and try again";
            return Err(visit.finish(Err(Problem::new(StatusCode::FORBIDDEN, detail))));
        }
        Ok(visit)
    }
}
