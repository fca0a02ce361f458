//! The HTTP front. Handlers only translate: each calls one of the engine's use cases.

mod api;
mod extract;
mod listen;
mod problem;

use std::sync::Arc;

use axum::{Router, extract::FromRef};
use surehook_engine::Engine;

pub use self::listen::serve;
use self::{extract::BodyBudget, problem::Problem};

#[derive(Clone)]
struct App {
    engine: Arc<Engine>,
    bodies: BodyBudget,
}

impl FromRef<App> for Arc<Engine> {
    fn from_ref(app: &App) -> Self {
        app.engine.clone()
    }
}

pub fn router(engine: Arc<Engine>) -> Router {
    api::routes()
        .fallback(async || Problem::no_route())
        .method_not_allowed_fallback(async || Problem::wrong_method())
        .with_state(App { engine, bodies: BodyBudget::default() })
}
