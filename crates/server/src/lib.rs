//! The HTTP front. The API and the dashboard only translate: each calls one of the engine's use cases.

mod admission;
mod api;
mod dashboard;
mod extract;
mod listen;
mod problem;

use std::sync::Arc;

use axum::{Router, extract::FromRef};
use surehook_engine::Engine;

use self::problem::Problem;
pub use self::{
    dashboard::{Brand, Logo},
    listen::serve,
};

#[derive(Clone)]
struct App {
    engine: Arc<Engine>,
    brand: Arc<Brand>,
}

impl FromRef<App> for Arc<Engine> {
    fn from_ref(app: &App) -> Self {
        app.engine.clone()
    }
}

pub fn router(engine: Arc<Engine>, brand: Brand) -> Router {
    let (api, document) = api::routes();
    api.merge(dashboard::routes(&brand, document))
        .fallback(async || Problem::no_route())
        .method_not_allowed_fallback(async || Problem::wrong_method())
        .with_state(App { engine, brand: brand.into() })
}
