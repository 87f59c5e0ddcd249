//! Registering sources.

use angarium_core::error::{Error, Result};
use angarium_core::inbound::{Received, Signed};
use angarium_core::json;
use angarium_engine::receiving::{self, NewSource};

use crate::append::owner;
use crate::database::Session;
use crate::pg::call::{Call, Returned, sql_functions};

sql_functions!(create_source, update_source, rotate_source_secret, signed_request);

const TX: &Session = &Session::DEFINER;

const MAX_OPTIONS_BYTES: usize = 64 * 1024;

fn create_source(call: &Call<'_>) -> Result<Returned> {
    let new = NewSource {
        name: call.text("name")?,
        verify: call.get("verify")?,
        secret: call.get("secret")?,
        owner: &owner::parse(call.value("owner"), call.memory)?,
        options: options(call)?,
        parent: call.get("parent")?,
    };
    receiving::create_source(TX, new).map(Returned::value)
}

fn update_source(call: &Call<'_>) -> Result<Returned> {
    receiving::update_source(TX, call.text("name")?, options(call)?).map(|()| Returned::nothing())
}

fn options<'a>(call: &Call<'a>) -> Result<&'a str> {
    let Some(options) = call.value("options") else { return Ok("{}") };
    if options.least_text_size() > MAX_OPTIONS_BYTES {
        return Err(Error::invalid(
            "options is not a JSON object of at most 64 kB",
            r#"Give it as '{"key": "$.type"}'."#,
        ));
    }
    Ok(options.to_text(call.memory))
}

fn rotate_source_secret(call: &Call<'_>) -> Result<Returned> {
    receiving::rotate_source_secret(TX, call.text("name")?, call.text("secret")?, call.get("grace")?)?;
    Ok(Returned::nothing())
}

fn signed_request(call: &Call<'_>) -> Result<Returned> {
    let body = call.get::<Option<&[u8]>>("body")?.unwrap_or_default();
    let given = Received::parse(call.printable("headers")?.map_or("", |json| json.to_text(call.memory)));
    let Signed { url, headers: added } =
        receiving::signed_request(TX, call.text("source")?, call.get("url")?, &given, body)?;
    let mut headers = given.into_map();
    headers.extend(added);
    Ok(Returned::Fields(vec![Some(format!("\\x{}", hex::encode(body))), Some(json::print(&headers)), url]))
}
