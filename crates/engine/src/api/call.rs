//! A request to the API, and what the router hands to its handler.

use angarium_core::error::{Error, Result};
use uuid::Uuid;

use super::token::Token;
use crate::endpoints::StoredEndpoint;

pub struct Request<'a> {
    /// By itself, or as a whole Authorization header.
    pub token: &'a str,
    pub method: &'a str,
    /// With its query.
    pub path: &'a str,
    pub body: &'a [u8],
}

pub struct Call<'a, T> {
    pub tx: &'a T,
    pub request: &'a Request<'a>,
    pub token: Token,
    pub subject: Option<Subject>,
}

/// What the `{id}` in a path stands for.
pub struct Subject {
    pub id: Uuid,
    /// The endpoint with that id, or that of the delivery with it.
    pub endpoint: StoredEndpoint,
}

impl<T> Call<'_, T> {
    pub fn subject(&self) -> Result<&Subject> {
        self.subject.as_ref().ok_or_else(|| Error::internal("the route has no id in its path"))
    }
}
