//! Where in a request a value is: at a JSON path, or in a header.

use angarium_core::error::Result;
use angarium_core::inbound::Received;
use serde::{Deserialize, Serialize};

use crate::database::{Parsed, Transaction};

/// As an option gives them. The first place that has a value counts.
#[derive(Deserialize, Serialize)]
#[serde(untagged, expecting = "is neither a string nor an array of strings")]
pub enum Places {
    One(String),
    Several(Vec<String>),
}

impl Places {
    fn each(&self) -> impl Iterator<Item = &str> {
        let places = match self {
            Self::One(place) => std::slice::from_ref(place),
            Self::Several(places) => places,
        };
        places.iter().map(|place| place.trim())
    }

    /// Whether one of them is a bare word such as `type`, which could be meant as a field or as a header.
    pub fn is_ambiguous(&self) -> bool {
        self.each().any(|place| {
            !place.starts_with('$') && !place.contains('-') && !place.to_lowercase().starts_with("header:")
        })
    }
}

enum Selector {
    Path(Parsed),
    /// Its name in lower case.
    Header(String),
}

pub struct Selectors(Vec<Selector>);

impl Selectors {
    pub fn parse(tx: &impl Transaction, places: Option<&Places>) -> Result<Self> {
        let parse = |place: &str| match place.starts_with('$') {
            true => tx.parse_path(place).map(Selector::Path),
            false => {
                Ok(Selector::Header(place.to_lowercase().trim_start_matches("header:").trim().to_owned()))
            }
        };
        places.into_iter().flat_map(Places::each).map(parse).collect::<Result<_>>().map(Self)
    }

    /// The first value that is not empty.
    pub fn first(
        &self,
        tx: &impl Transaction,
        payload: Option<&Parsed>,
        headers: &Received,
    ) -> Result<Option<String>> {
        for selector in &self.0 {
            let value = match (selector, payload) {
                (Selector::Path(path), Some(payload)) => tx.first_text(payload, path)?,
                (Selector::Path(_), None) => None,
                (Selector::Header(name), _) => headers.get(name).map(str::to_owned),
            };
            if value.as_ref().is_some_and(|value| !value.is_empty()) {
                return Ok(value);
            }
        }
        Ok(None)
    }
}
