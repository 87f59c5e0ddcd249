//! HTTP requests that a web server hands in: inbound webhooks, and the JSON API.

use angarium_core::error::Result;
use angarium_core::inbound::MAX_HEAD_BYTES;
use angarium_core::json;
use angarium_engine::response::Response;
use angarium_engine::{api as engine_api, receiving};

use crate::database::Session;
use crate::pg::call::{Call, Returned, sql_functions};
use crate::pg::value::Value;

sql_functions!(receive, try_receive, api, openapi);

const TX: &Session = &Session::DEFINER;

fn receive(call: &Call<'_>) -> Result<Returned> {
    let method = call.get::<Option<&str>>("method")?.unwrap_or("POST");
    Ok(returned(receiving::receive(TX, &webhook(call, method)?)))
}

fn try_receive(call: &Call<'_>) -> Result<Returned> {
    Ok(receiving::try_receive(TX, &webhook(call, "POST")?).map_or(Returned::Null, returned))
}

fn webhook<'a>(call: &Call<'a>, method: &'a str) -> Result<receiving::Request<'a>> {
    let headers = call.value("headers");
    let headers_size = headers.map_or(0, Value::least_text_size);
    Ok(receiving::Request {
        source: call.text("source")?,
        method,
        url: call.get("url")?,
        headers: headers
            .filter(|_| headers_size <= MAX_HEAD_BYTES)
            .map_or("", |json| json.to_text(call.memory)),
        headers_size,
        body: call.get::<Option<_>>("body")?.unwrap_or_default(),
    })
}

fn api(call: &Call<'_>) -> Result<Returned> {
    let (token, method, path) = (call.text("token")?, call.text("method")?, call.text("path")?);
    let body = call.get::<Option<_>>("body")?.unwrap_or_default();
    Ok(returned(engine_api::answer(TX, &engine_api::Request { token, method, path, body })))
}

fn openapi(_: &Call<'_>) -> Result<Returned> {
    Ok(Returned::value(engine_api::document::<Session>()))
}

fn returned(Response { status, headers, body }: Response) -> Returned {
    Returned::row([status.to_string(), json::print(&headers), body])
}
