//! The portal's files, which are part of the binary. The page is a client of the JSON API.

use axum::Router;
use axum::http::header;
use axum::response::Redirect;
use axum::routing::get;

/// The page runs only its own scripts, and can send nothing to another server.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; \
                      connect-src 'self'; base-uri 'none'; form-action 'none'; require-trusted-types-for 'script'";

macro_rules! assets {
    ($($name:literal),*) => { [$((concat!("/portal/", $name), include_str!(concat!("../../portal/", $name)))),*] };
}

pub fn router<S: Clone + Send + Sync + 'static>() -> Router<S> {
    let page = ("/portal", include_str!("../../portal/index.html"));
    let assets = assets!(
        "style.css",
        "app.js",
        "api.js",
        "dom.js",
        "widgets.js",
        "chart.js",
        "endpoints.js",
        "form.js",
        "endpoint.js",
        "actions.js",
        "deliveries.js",
        "delivery.js"
    );
    // Every link is relative, so that a proxy can put the server under a path.
    let router = Router::new().route("/portal/", get(Redirect::permanent("../portal")));
    assets.into_iter().chain([page]).fold(router, |router, (path, contents)| {
        let content_type = match path.rsplit('.').next() {
            Some("css") => "text/css; charset=utf-8",
            Some("js") => "text/javascript; charset=utf-8",
            _ => "text/html; charset=utf-8",
        };
        let headers = [
            (header::CONTENT_TYPE, content_type),
            (header::CONTENT_SECURITY_POLICY, POLICY),
            (header::REFERRER_POLICY, "no-referrer"),
            (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
            (header::CACHE_CONTROL, "no-cache"),
        ];
        router.route(path, get((headers, contents)))
    })
}
