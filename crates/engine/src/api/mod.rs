//! The JSON API. `routes.rs` lists every route, and both the router and the OpenAPI document are made from it.

mod activity;
mod allowance;
mod attributes;
mod call;
mod deliveries;
mod endpoints;
mod event_types;
mod extract;
mod openapi;
mod page;
mod route;
mod router;
mod routes;
mod shown_time;
mod token;

pub use self::call::Request;
pub use self::openapi::document;
pub use self::router::answer;
