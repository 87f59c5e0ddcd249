//! A received message: asking users' functions about it, parsing it, and storing it once.

use std::borrow::Cow;
use std::time::Duration;

use angarium_core::inbound::{self, Received, body};
use angarium_core::text;
use pgrx::prelude::*;
use uuid::Uuid;

use super::source::Source;
use crate::metrics;
use crate::pg::datum::from_sql;
use crate::pg::error;
use crate::pg::jsonb::Jsonb;
use crate::pg::memory::Memory;
use crate::pg::spi::{self, Spi, statement};
use crate::pg::transaction::{self, Stopped};

statement!(ASK = "ask.sql");
statement!(STORE = "store.sql");
statement!(STORE_REPEAT = "store_repeat.sql");
statement!(STORED_REQUEST = "stored_request.sql");
statement!(SET_PAYLOAD = "set_payload.sql");

/// Far more than the largest body takes.
const PARSE_LIMIT: Duration = Duration::from_secs(60);

pub struct Message<'a> {
    pub source: &'a Source,
    pub id: Uuid,
    pub url: Option<Cow<'a, str>>,
    pub headers: Received,
    pub body: &'a [u8],
}

/// It has a payload or an error.
pub struct Parsed<'a> {
    pub payload: Option<Jsonb<'a>>,
    pub error: Option<String>,
    pub key: Option<&'a str>,
    message_id: Option<Cow<'a, str>>,
}

impl Message<'_> {
    /// The result of the function that one of the source's options names, or else its error.
    pub fn ask<'s>(
        &self,
        spi: &'s Spi,
        option: &str,
        secret: Option<&str>,
    ) -> (Option<Jsonb<'s>>, Option<&'s str>) {
        let (url, headers) = (spi.arg(self.url.as_deref()), spi.arg(self.headers.to_json()));
        let (source, id) = (spi.arg(self.source.id), spi.arg(self.id));
        let args =
            [source, spi.arg(option), id, spi.arg("POST"), url, headers, spi.arg(self.body), spi.arg(secret)];
        let mut row = spi.run(&ASK, &args).one();
        (row.get(), row.get())
    }

    /// Leaves what may be stored. A user's verifier may take the secret itself as a token.
    pub fn drop_credentials(&mut self) {
        let secrets = if self.source.verifier.is_none() { self.source.valid_secrets() } else { Vec::new() };
        self.headers.drop_credentials(&secrets);
        self.url = self.url.as_deref().map(|url| inbound::without_credentials(url, &secrets).into());
    }

    pub fn parse<'s>(&'s self, spi: &'s Spi) -> Parsed<'s> {
        let memory = spi.memory();
        let parsed = match self.source.has_parser.then(|| self.ask(spi, "parser", None)) {
            Some((payload, error)) => {
                payload.ok_or_else(|| error.unwrap_or("the parser returned NULL").to_owned())
            }
            None => self.parse_body(memory),
        };
        let (source, payload) = (self.source, parsed.as_ref().ok().copied());
        Parsed {
            payload,
            error: parsed.err(),
            // Longer than any route's, so that a key which was cut matches none.
            key: source
                .key
                .first(payload, &self.headers, memory)
                .map(|key| text::cut(key, text::MAX_NAME_CHARS + 1)),
            message_id: source.message_id.first(payload, &self.headers, memory).map(inbound::storable_id),
        }
    }

    fn parse_body<'m>(&self, memory: &'m Memory) -> Result<Jsonb<'m>, String> {
        let (Source { format, json_field, .. }, content_type) =
            (self.source, self.headers.get("content-type"));
        let json = body::parse(self.body, content_type.unwrap_or_default(), *format, json_field.as_deref())
            .map_err(|why| text::storable(why.as_bytes(), 1000))?;
        transaction::attempt(PARSE_LIMIT, || Jsonb::parse(&json, memory)).map_err(|stopped| match stopped {
            Stopped::Error(error) if error.is_about_the_data() => {
                format!("the body is not valid JSON: {}", text::cut(&error.message, 200))
            }
            Stopped::Error(error) => error::raise(error.code, error.message, "Try again."),
            Stopped::Timeout | Stopped::OutOfMemory => "the body takes too long to parse".to_owned(),
        })
    }

    /// Returns the id of its row, or None for a repeat that needs no handling.
    pub fn store(&self, spi: &Spi, parsed: &Parsed<'_>, state: &str) -> Option<Uuid> {
        let args = [
            spi.arg(self.source.id),
            spi.arg(self.source.owner.as_str()),
            spi.arg(parsed.message_id.as_deref()),
            spi.arg(state),
            spi.arg(parsed.error.as_deref()),
            spi.arg(parsed.key),
            spi.arg(self.url.as_deref()),
            spi.arg(self.headers.to_json()),
            spi.arg(self.body),
            spi.arg(parsed.payload),
            spi.arg(self.id),
            spi.arg(self.source.name.as_str()),
        ];
        let stored = spi.run(&STORE, &args).next().or_else(|| spi.run(&STORE_REPEAT, &args[..10]).next());
        // The body is kept twice: as it came, and parsed.
        stored.as_ref().inspect(|_| metrics::current().count_history(1, 2 * self.body.len()));
        stored.map(|mut row| row.get())
    }
}

/// Gives a stored message that did not parse another chance to.
#[pg_extern(sql = false)]
fn parse_again(id: pgrx::Uuid, source: &str) {
    spi::connect(|spi| {
        let (id, source) = (from_sql(id), Source::find(spi, source)?);
        let mut row = spi.run(&STORED_REQUEST, &[spi.arg(id)]).next()?;
        let url = row.get::<Option<&str>>().map(Cow::from);
        let message =
            Message { source: &source, id, url, headers: Received::parse(row.get()), body: row.get() };
        let Parsed { payload, key, error, .. } = message.parse(spi);
        spi.run(&SET_PAYLOAD, &[spi.arg(id), spi.arg(payload), spi.arg(key), spi.arg(error.as_deref())]);
        Some(())
    });
}
