//! The style sheet, the script, and a platform's own name, logo and colour.

use std::{io, path::Path};

use axum::{
    Router, body::Bytes, extract::State, http::header, response::IntoResponse, routing::get,
};

use crate::App;

pub struct Brand {
    pub name: String,
    pub logo: Option<Logo>,
    /// As `0xRRGGBB`.
    pub colour: u32,
    /// The origins that may show the portal in a frame.
    pub frame_origins: Vec<String>,
}

pub struct Logo {
    media_type: &'static str,
    bytes: Bytes,
}

impl Logo {
    pub fn read(path: &Path) -> io::Result<Self> {
        let media_type =
            match path.extension().map(|it| it.to_string_lossy().to_lowercase()).as_deref() {
                Some("svg") => "image/svg+xml",
                Some("png") => "image/png",
                Some("jpg" | "jpeg") => "image/jpeg",
                _ => return Err(io::Error::other("must be an .svg, .png or .jpg file")),
            };
        Ok(Self { media_type, bytes: std::fs::read(path)?.into() })
    }
}

pub fn routes() -> Router<App> {
    Router::new()
        .route(
            "/assets/style.css",
            get(async |State(app): State<App>| asset("text/css", style(&app.brand))),
        )
        .route(
            "/assets/script.js",
            get(async || asset("text/javascript", include_str!("assets/script.js"))),
        )
        .route("/assets/logo", get(async |State(app): State<App>| logo(&app.brand)))
}

fn asset<T: Into<Bytes>>(media_type: &'static str, content: T) -> impl IntoResponse + use<T> {
    ([(header::CONTENT_TYPE, media_type), (header::CACHE_CONTROL, "max-age=60")], content.into())
}

fn style(brand: &Brand) -> String {
    let [_, red, green, blue] = brand.colour.to_be_bytes().map(u32::from);
    let is_light = 299 * red + 587 * green + 114 * blue > 150_000;
    let text = if is_light { "#111" } else { "#fff" };
    let sheets = concat!(
        include_str!("assets/layout.css"),
        include_str!("assets/parts.css"),
        include_str!("assets/charts.css"),
        include_str!("assets/narrow.css")
    );
    format!("{sheets}:root {{ --brand: #{:06x}; --on-brand: {text}; }}\n", brand.colour)
}

fn logo(brand: &Brand) -> impl IntoResponse + use<> {
    match &brand.logo {
        Some(logo) => asset(logo.media_type, logo.bytes.clone()),
        None => asset(
            "image/svg+xml",
            Bytes::from(
                include_str!("assets/logo.svg")
                    .replace("#4f46e5", &format!("#{:06x}", brand.colour)),
            ),
        ),
    }
}
