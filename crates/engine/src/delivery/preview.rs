//! The request that a delivery would be sent as. It is built by the code that the worker uses.

use angarium_core::error::{Error, Result, SqlState};
use angarium_core::headers::{self, Source};
use angarium_core::json;
use angarium_http::request::Webhook;
use uuid::Uuid;

use super::hooks::{self, Answer, Delivery, Headers};
use crate::database::{Row, Transaction};
use crate::endpoints::{self, StoredEndpoint};
use crate::functions::Failure;
use crate::host::Host;
use crate::time::Time;
use crate::{args, queries};

queries!("hooks.sql": FIND_DELIVERY);

pub struct Preview {
    pub url: String,
    pub headers: Headers,
    pub body: String,
}

pub fn preview(tx: &impl Transaction, delivery: Uuid, at: Time) -> Result<Preview> {
    let mut found = None;
    tx.run(&FIND_DELIVERY, args![delivery], |row| {
        found = Some((row.read::<Delivery>()?, StoredEndpoint::find(tx, row.get("endpoint_id")?)?));
        Ok(())
    })?;
    let deleted = || Error::not_found("the delivery's event was deleted", "Preview a newer delivery.");
    let (delivery, endpoint) = found.ok_or_else(deleted)?;

    let hooked = match hooks::ask(tx, &endpoint, &delivery, at)? {
        Answer::Send(headers) => headers::parse(&json::print(&headers), Source::Signer)?,
        Answer::Blocked(why) | Answer::Failed(Failure { message: why, .. }) => {
            let hint = "An attempt at this delivery would fail in the same way.";
            return Err(Error::new(SqlState::EXTERNAL_ROUTINE_EXCEPTION, why, hint));
        }
    };
    let body = hooks::request_body(tx, &endpoint, &delivery)?.ok_or_else(deleted)?;
    let settings = tx.host().settings();
    let target = endpoints::target(&endpoint, &settings, &settings.network()?.url_rules, &tx.host().keys()?)?;
    let webhook = Webhook { id: delivery.id, body: body.clone().into(), hooked: Some(hooked.into()) };
    let mut headers = headers::to_texts(&target.signed_headers(&webhook, at.into()));
    headers.insert("content-length".to_owned(), body.len().to_string());
    Ok(Preview { url: endpoint.url, headers, body })
}
