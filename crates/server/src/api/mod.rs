//! The REST API, and the OpenAPI document generated from its handlers.

mod deliveries;
mod event_types;
mod events;
mod health;
mod keys;
mod logs;
mod replays;
mod spaces;
mod webhooks;

use std::sync::Arc;

use axum::{
    Router,
    body::Bytes,
    extract::State,
    http::{StatusCode, header},
    routing::get,
};
use surehook_engine::Engine;
use utoipa::{
    OpenApi,
    openapi::{
        self, Content, Ref, RefOr, ResponseBuilder,
        security::{Http, HttpAuthScheme, SecurityScheme},
    },
};
use utoipa_axum::router::OpenApiRouter;

use crate::{
    App,
    problem::{self, Problem},
};

type Routes = OpenApiRouter<App>;
type Service = State<Arc<Engine>>;

#[derive(OpenApi)]
#[openapi(
    info(title = "Surehook", description = "Publish an event once, and Surehook delivers it. \
        Send your key as `Authorization: Bearer <key>`. Bodies are JSON, and unknown fields are refused."),
    components(schemas(Problem, surehook_core::attempt::AttemptStatus)),
    security(("key" = [])),
    tags(
        (name = "events"), (name = "webhooks"), (name = "deliveries"), (name = "log"),
        (name = "replays"), (name = "spaces"), (name = "keys"), (name = "event_types"), (name = "health"),
    ),
)]
struct Document;

/// Also returns the document that describes them.
pub fn routes() -> (Router<App>, serde_json::Value) {
    let (router, mut document) = Routes::with_openapi(Document::openapi())
        .merge(spaces::routes())
        .merge(keys::routes())
        .merge(webhooks::routes())
        .merge(events::routes())
        .merge(event_types::routes())
        .merge(deliveries::routes())
        .merge(replays::routes())
        .merge(logs::routes())
        .merge(health::routes())
        .split_for_parts();
    add_what_all_share(&mut document);
    let json = document.to_json().expect("the document serialises");
    // An option is written as one of a type and null, which is false where the type takes null too.
    let json = Bytes::from(json.replace(r#""oneOf":"#, r#""anyOf":"#));
    let serve_document = async move || ([(header::CONTENT_TYPE, "application/json")], json.clone());
    (router.route("/api/v1/openapi.json", get(serve_document)), serde_json::json!(document))
}

fn add_what_all_share(document: &mut openapi::OpenApi) {
    let bearer = SecurityScheme::Http(Http::new(HttpAuthScheme::Bearer));
    document.components.get_or_insert_default().add_security_scheme("key", bearer);
    let problem = ResponseBuilder::new()
        .description(
            "A problem document that names the cause. After a 429 or 503, send the request again.",
        )
        .content(problem::MEDIA_TYPE, Content::new(Some(Ref::from_schema_name("Problem"))))
        .build();
    for item in document.paths.paths.values_mut() {
        for operation in
            [&mut item.get, &mut item.post, &mut item.patch, &mut item.delete].into_iter().flatten()
        {
            // OpenAPI 3.1 requires a description, and generators refuse a document without.
            for (status, response) in &mut operation.responses.responses {
                if let (Ok(status), RefOr::T(response)) = (status.parse::<StatusCode>(), response) {
                    response.description = status.canonical_reason().unwrap_or_default().into();
                }
            }
            operation.responses.responses.insert("default".into(), problem.clone().into());
        }
    }
}
