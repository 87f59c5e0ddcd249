//! The OpenAPI document. Its schemas are derived from the types that the routes take and give.

use schemars::generate::SchemaSettings;
use schemars::{Schema, SchemaGenerator};
use serde_json::{Map, Value, json};

use super::route::Route;
use super::router::ErrorBody;
use super::routes;
use crate::database::Transaction;

const ERRORS: [(u16, &str); 7] = [
    (401, "The token is missing, expired or revoked."),
    (403, "The token may not do this."),
    (404, "Nothing of that id is in the token's scope."),
    (413, "The body is too large."),
    (422, "The request is not valid; `details` says why."),
    (429, "The owner has used up its pings, redeliveries and replays for now."),
    (503, "The database is away. Try again."),
];

pub fn document<T: Transaction + 'static>() -> Value {
    let settings = SchemaSettings::draft2020_12()
        .with(|settings| settings.definitions_path = "/components/schemas".into());
    // A member that may be left out of a request is still always there in a response.
    let (mut inputs, mut outputs) =
        (settings.clone().for_deserialize().into_generator(), settings.for_serialize().into_generator());
    let mut paths = json!({});
    for route in routes::all::<T>() {
        paths[route.path][route.method.to_lowercase()] = operation(&route, &mut inputs, &mut outputs);
    }
    let mut schemas = inputs.take_definitions(true);
    schemas.extend(outputs.take_definitions(true));
    json!({
        "openapi": "3.1.0",
        "info": {"title": "angarium", "version": env!("CARGO_PKG_VERSION")},
        "servers": [{"url": "."}],
        "security": [{"token": []}],
        "paths": paths,
        "components": {"securitySchemes": {"token": {"type": "http", "scheme": "bearer"}}, "schemas": schemas},
    })
}

fn operation<T>(route: &Route<T>, inputs: &mut SchemaGenerator, outputs: &mut SchemaGenerator) -> Value {
    let input = (route.input_schemas)(inputs);
    let id =
        json!({"name": "id", "in": "path", "required": true, "schema": {"type": "string", "format": "uuid"}});
    let in_query = input.queries.iter().filter_map(|query| query.get("properties")?.as_object()).flatten();
    let in_query = in_query
        .map(|(name, schema)| json!({"name": name, "in": "query", "required": false, "schema": schema}));
    let parameters: Vec<_> = route.path.contains("{id}").then_some(id).into_iter().chain(in_query).collect();

    let error = outputs.subschema_for::<ErrorBody<'_>>();
    let errors =
        ERRORS.iter().map(|(status, description)| (status.to_string(), response(description, Some(&error))));
    let mut responses: Map<_, _> = errors.collect();
    responses.insert(route.status.to_string(), response("Done.", (route.output_schema)(outputs).as_ref()));

    let mut operation = json!({"operationId": route.operation_id, "summary": route.summary, "parameters": parameters, "responses": responses});
    if let Some(action) = route.action {
        operation["description"] = format!("The token needs the action `{action}`.").into();
    }
    if let Some(body) = input.body {
        operation["requestBody"] = json!({"required": true, "content": content(&body)});
    }
    operation
}

fn response(description: &str, schema: Option<&Schema>) -> Value {
    match schema {
        Some(schema) => json!({"description": description, "content": content(schema)}),
        None => json!({"description": description}),
    }
}

fn content(schema: &Schema) -> Value {
    json!({"application/json": {"schema": schema}})
}
