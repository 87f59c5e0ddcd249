//! Creating and changing a source. Its options are checked and its secrets sealed here.

use angarium_core::error::{Error, Result, SqlState};
use angarium_core::inbound::{Received, Request, Signed};
use angarium_core::json::{self, Text};
use angarium_core::keyring::Purpose;
use angarium_core::signature::hmac;
use angarium_core::text;
use jiff::Timestamp;
use serde_json::value::RawValue;
use uuid::Uuid;

use super::options::{Declared, SourceFunction, SourceOptions, bad_option, malformed};
use super::presets::{Check, Preset};
use super::selectors::{Places, Selectors};
use super::source::Source;
use super::stored::StoredSource;
use crate::database::{Stopped, Transaction};
use crate::secrets::{Retired, Sealed};
use crate::time::Time;
use crate::{args, functions, installation, owners, queries};

queries!("queries.sql": FIND_SOURCE, LOCK_SOURCE, REVISE_SOURCE, INSERT_SOURCE, LOAD_BY_ID, LIST_CHILDREN, CHECK_ROUTES, FIND_FUNCTION);

pub struct NewSource<'a> {
    pub name: &'a str,
    pub verify: Option<&'a str>,
    pub secret: Option<&'a str>,
    pub owner: &'a str,
    /// A JSON object.
    pub options: &'a str,
    pub parent: Option<&'a str>,
}

pub fn create_source(tx: &impl Transaction, new: NewSource<'_>) -> Result<Uuid> {
    let mut source = StoredSource {
        id: Uuid::now_v7(),
        name: parse_name(new.name)?,
        owner: new.owner.to_owned(),
        revision: Uuid::now_v7(),
        ..StoredSource::default()
    };
    // Options that are passed by position land in the place of the owner.
    if new.owner.trim_start().strip_prefix('{').is_some_and(|rest| rest.trim_start().starts_with('"')) {
        return Err(Error::invalid(
            "owner looks like the source's options",
            "Pass them by name: options => '{...}'.",
        ));
    }
    let parent = new.parent.map(|name| adopt(tx, name, &mut source)).transpose()?;
    source.verify = new.verify.map(Preset::named).transpose()?.map(|preset| preset.name.to_owned());
    source.sealed_secret = new.secret.map(|secret| seal_secret(tx, &source, secret)).transpose()?;
    apply_options(tx, &mut source, new.options)?;
    source.created_at = source.updated_at;
    check(tx, &source, parent.as_ref(), new.secret)?;

    installation::take_id_if_new(tx)?;
    INSERT_SOURCE.optional_value(tx, args![json::print(&source)])?.ok_or_else(|| {
        let hint = "Names are shared by all owners. Choose another, or call angarium.update_source.";
        Error::new(SqlState::DUPLICATE_OBJECT, format!("source \"{}\" already exists", source.name), hint)
    })
}

/// `options` is a JSON object, in which null removes an option.
pub fn update_source(tx: &impl Transaction, name: &str, options: &str) -> Result<()> {
    let mut source: StoredSource = REVISE_SOURCE.row(tx, args![name])?;
    apply_options(tx, &mut source, options)?;
    source.save(tx)?;
    check(tx, &source, parent_of(tx, &source)?.as_ref(), None)?;
    CHECK_ROUTES.execute(tx, args![source.id])?;
    for child in LIST_CHILDREN.rows::<StoredSource>(tx, args![source.id])? {
        check(tx, &child, Some(&source), None)?;
        CHECK_ROUTES.execute(tx, args![child.id])?;
    }
    Ok(())
}

pub fn rotate_source_secret(
    tx: &impl Transaction,
    name: &str,
    secret: &str,
    grace_seconds: Option<f64>,
) -> Result<()> {
    let mut source: StoredSource = REVISE_SOURCE.row(tx, args![name])?;
    let sealed = seal_secret(tx, &source, secret)?;
    let old = source.sealed_secret.replace(sealed);
    check(tx, &source, parent_of(tx, &source)?.as_ref(), Some(secret))?;
    Retired { secrets: &mut source.retired_secrets, until: &mut source.retired_until }.add(
        tx.host(),
        old,
        grace_seconds,
    )?;
    source.updated_at = Time::now();
    source.save(tx)
}

/// Signs a request as the source's sender would.
pub fn signed_request(
    tx: &impl Transaction,
    name: &str,
    url: Option<&str>,
    headers: &Received,
    body: &[u8],
) -> Result<Signed> {
    let stored: StoredSource = FIND_SOURCE.row(tx, args![name])?;
    let source = Source::new(tx, &stored, parent_of(tx, &stored)?.as_ref(), Vec::new())?;
    let Some(verifier) = &source.verifier else {
        let message = format!("source \"{}\" has no built-in verifier to sign for", source.name);
        return Err(Error::invalid(message, "Build the headers that your verifier expects yourself."));
    };
    let secrets = source.valid_secrets(tx.host())?;
    verifier.sign(
        secrets.first().map_or("", String::as_str),
        &Request { url, headers, body },
        Timestamp::now(),
    )
}

fn parse_name(given: &str) -> Result<String> {
    let name = text::trim(given).to_ascii_lowercase();
    let is_valid = name.starts_with(|c: char| c.is_ascii_alphanumeric())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || "_.-".contains(c))
        && name.len() <= text::MAX_NAME_CHARS;
    let hint = "Use up to 255 letters, digits, dots, hyphens and underscores.";
    if is_valid {
        Ok(name)
    } else {
        Err(Error::invalid(format!("invalid source name {}", text::quote(given)), hint))
    }
}

/// Makes `child` the child of the named source, and returns that.
fn adopt(tx: &impl Transaction, parent: &str, child: &mut StoredSource) -> Result<StoredSource> {
    let parent: StoredSource = LOCK_SOURCE.row(tx, args![parent])?;
    if parent.parent_id.is_some() || child.owner != parent.owner && child.owner != owners::APPLICATION {
        let message = format!("source \"{}\" cannot be this source's parent", parent.name);
        return Err(Error::invalid(message, "A child has its parent's owner, and no children of its own."));
    }
    child.parent_id = Some(parent.id);
    child.owner.clone_from(&parent.owner);
    Ok(parent)
}

fn parent_of(tx: &impl Transaction, source: &StoredSource) -> Result<Option<StoredSource>> {
    source.parent_id.map_or(Ok(None), |id| LOAD_BY_ID.optional_row(tx, args![id]))
}

fn seal_secret(tx: &impl Transaction, source: &StoredSource, secret: &str) -> Result<Sealed> {
    hmac::Key::parse(secret)?;
    Sealed::new(tx.host(), source.id, Purpose::Secret, text::trim(secret))
}

fn apply_options(tx: &impl Transaction, source: &mut StoredSource, options: &str) -> Result<()> {
    let given: Declared = serde_json::from_str(options)
        .map_err(|_| Error::invalid("options is not a JSON object", r#"Give it as '{"key": "$.type"}'."#))?;
    for (option, value) in given {
        let option = text::trim(&option).to_lowercase();
        match apply_option(tx, source, &option, &value)?.filter(|stored| stored.get() != "null") {
            Some(stored) => source.options.insert(option, stored),
            None => source.options.remove(&option),
        };
    }
    source.updated_at = Time::now();
    Ok(())
}

/// Returns what to store under the option's name.
fn apply_option(
    tx: &impl Transaction,
    source: &mut StoredSource,
    option: &str,
    value: &RawValue,
) -> Result<Option<Box<RawValue>>> {
    let as_text = || serde_json::from_str::<Option<Text>>(value.get()).map_err(|_| malformed(option));
    if option == "challenge_token" {
        let token = as_text()?.filter(|token| !token.trim().is_empty());
        source.sealed_token =
            token.map(|token| Sealed::new(tx.host(), source.id, Purpose::Token, token.trim())).transpose()?;
        return Ok(None);
    }
    if let Ok(role) = option.parse::<SourceFunction>() {
        source.functions.remove(&role);
        if let Some(name) = as_text()? {
            let oid = FIND_FUNCTION.value(tx, args![&*name])?;
            source
                .functions
                .insert(role, functions::register(tx, oid, "angarium.request", role.result_type())?);
        }
        return Ok(Some(value.to_owned()));
    }
    let checked = SourceOptions::of_one(option, value)?;
    for places in [&checked.key, &checked.id].into_iter().flatten() {
        check_places(tx, option, places)?;
    }
    Ok(checked.value_of(option))
}

fn check_places(tx: &impl Transaction, option: &str, places: &Places) -> Result<()> {
    if places.is_ambiguous() {
        let hint = "Write a field as '$.type', and a header as 'X-Type' or 'header:Type'.".to_owned();
        return Err(Error { hint, ..bad_option(format_args!("{option} could be a field or a header")) });
    }
    // A path that needs a variable fails only when it is used.
    let try_out = || {
        Selectors::parse(tx, Some(places))?.first(tx, Some(&tx.parse_document("{}")?), &Received::parse(""))
    };
    match tx.savepoint(None, try_out) {
        Ok(_) => Ok(()),
        Err(Stopped::Error(error))
            if ![SqlState::SYNTAX_ERROR, SqlState::UNDEFINED_OBJECT].contains(&error.state) =>
        {
            Err(error)
        }
        Err(_) => Err(malformed(option)),
    }
}

/// Checks that the declarations make a whole, and that a new secret suits them.
fn check(
    tx: &impl Transaction,
    own: &StoredSource,
    parent: Option<&StoredSource>,
    new_secret: Option<&str>,
) -> Result<()> {
    let source = Source::new(tx, own, parent, Vec::new())?;
    let check = source.preset.map(|preset| preset.check);
    let is_built_in = check.is_some_and(|check| check != Check::Function);
    let flaw = if check.is_none() && !source.has_challenge() {
        "has neither verify nor a challenge"
    } else if own.verify.is_none() && new_secret.is_some() {
        "has a secret but no verify of its own"
    } else if check == Some(Check::Function) && !source.functions.contains_key(&SourceFunction::Verifier) {
        "verifies by function but has no verifier option"
    } else if is_built_in && own.functions.contains_key(&SourceFunction::Verifier) {
        "has a verifier option but does not verify by function"
    } else if is_built_in && !source.has_secret() {
        "has no secret"
    } else if own.options.contains_key("challenge_token_param") != own.sealed_token.is_some() {
        "needs both challenge_token_param and challenge_token, or neither"
    } else {
        return source
            .verifier
            .zip(new_secret)
            .map_or(Ok(()), |(verifier, secret)| verifier.check_secret(secret));
    };
    let hint = "For example: angarium.create_source('stripe', 'stripe', 'whsec_...').";
    Err(Error::invalid(format!("source \"{}\" {flaw}", source.name), hint))
}
