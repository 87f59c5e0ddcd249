//! The operator's function that every URL has to pass, at registration and before each attempt.

use angarium_core::error::{Error, Result};

use super::stored::StoredEndpoint;
use crate::database::{Function, Transaction};
use crate::functions::{Call, Failure};
use crate::{args, queries};

queries!("queries.sql": FIND_URL_PREDICATE);

pub enum Verdict {
    Allowed,
    /// With a sentence that names the function.
    Refused(String),
    Failed(Failure),
}

pub fn ask(tx: &impl Transaction, endpoint: &StoredEndpoint) -> Result<Verdict> {
    let Some(predicate) = FIND_URL_PREDICATE.optional_value::<Function>(tx, args![])? else {
        return Ok(Verdict::Allowed);
    };
    for url in std::iter::once(&endpoint.url).chain(&endpoint.token_url) {
        match Call::with_text(&predicate, url).run(tx) {
            Ok(Some(answer)) if answer == "true" => {}
            Ok(_) => return Ok(Verdict::Refused(format!("endpoint URL is refused by {}", predicate.name))),
            Err(failure) => return Ok(Verdict::Failed(failure)),
        }
    }
    Ok(Verdict::Allowed)
}

pub(super) fn check(tx: &impl Transaction, endpoint: &StoredEndpoint) -> Result<()> {
    let (Verdict::Refused(detail) | Verdict::Failed(Failure { message: detail, .. })) = ask(tx, endpoint)?
    else {
        return Ok(());
    };
    let hint = "Use a URL that the function of set_url_predicate accepts.";
    Err(Error::invalid("endpoint URL is refused", hint).with_detail(detail))
}
