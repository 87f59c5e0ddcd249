//! The routes of the JSON API. A route is a row here and the function that it names, whose types say
//! what it takes and gives.

use super::route::Route;
use super::{activity, deliveries, endpoints, event_types};
use crate::database::Transaction;

/// An `{id}` is that of an endpoint or a delivery in the token's scope, which the router has found.
#[rustfmt::skip]
pub fn all<T: Transaction + 'static>() -> Vec<Route<T>> {
    vec![
        Route::new("GET /endpoints", "list_endpoints", endpoints::list)
            .summary("List endpoints").action("index"),
        Route::new("POST /endpoints", "create_endpoint", endpoints::create)
            .summary("Create an endpoint").action("create").status(201),
        Route::new("GET /endpoints/{id}", "show_endpoint", endpoints::show)
            .summary("Read an endpoint").action("show"),
        Route::new("PATCH /endpoints/{id}", "update_endpoint", endpoints::update)
            .summary("Change an endpoint").action("update"),
        Route::new("DELETE /endpoints/{id}", "delete_endpoint", endpoints::delete)
            .summary("Delete an endpoint").action("destroy").status(204),
        Route::new("POST /endpoints/{id}/rotate_secret", "rotate_secret", endpoints::rotate_secret)
            .summary("Make a new secret").action("rotate_secret"),
        Route::new("POST /endpoints/{id}/pause", "pause_endpoint", endpoints::pause)
            .summary("Hold its deliveries").action("pause"),
        Route::new("POST /endpoints/{id}/enable", "enable_endpoint", endpoints::enable)
            .summary("Enable an endpoint").action("enable"),
        Route::new("POST /endpoints/{id}/verify", "verify_endpoint", endpoints::verify)
            .summary("Enable an unverified endpoint").action("verify"),
        Route::new("POST /endpoints/{id}/ping", "ping", deliveries::ping)
            .summary("Send a test event").action("ping").status(202).costs(1),
        Route::new("POST /endpoints/{id}/replay", "replay", deliveries::replay)
            .summary("Send what failed or was missed").action("replay").status(202).costs(10),
        Route::new("GET /endpoints/{id}/deliveries", "list_deliveries", deliveries::list)
            .summary("List its deliveries").action("show"),
        Route::new("GET /endpoints/{id}/activity", "show_activity", activity::show)
            .summary("Count its attempts over time").action("show"),
        Route::new("GET /deliveries/{id}", "show_delivery", deliveries::show)
            .summary("Read a delivery").action("show"),
        Route::new("GET /deliveries/{id}/payload", "show_payload", deliveries::show_payload)
            .summary("Read its payload, as dispatched").action("show"),
        Route::new("POST /deliveries/{id}/redeliver", "redeliver", deliveries::redeliver)
            .summary("Send a delivery again").action("redeliver").status(202).costs(1),
        Route::new("GET /deliveries/{id}/attempts", "list_attempts", deliveries::list_attempts)
            .summary("List its attempts").action("show"),
        Route::new("GET /event_types", "list_event_types", event_types::list)
            .summary("List the event catalogue"),
        Route::new("GET /token", "show_token", |call, ()| Ok(call.token.shown()))
            .summary("Read what this token may do"),
    ]
}
