//! One route, with its handler's types hidden so that all fit in one list.

use angarium_core::error::Result;
use schemars::{Schema, SchemaGenerator};

use super::call::Call;
use super::extract::{Input, InputSchemas, Output};

type Handler<T> = Box<dyn Fn(&Call<'_, T>) -> Result<String>>;

pub struct Route<T> {
    pub method: &'static str,
    pub path: &'static str,
    pub operation_id: &'static str,
    pub summary: &'static str,
    /// What the token has to be allowed. With none, every token may.
    pub action: Option<&'static str>,
    pub status: u16,
    /// How much it takes of the owner's daily allowance.
    pub cost: usize,
    /// Gives the response's body.
    pub handler: Handler<T>,
    pub input_schemas: fn(&mut SchemaGenerator) -> InputSchemas,
    pub output_schema: fn(&mut SchemaGenerator) -> Option<Schema>,
}

impl<T: 'static> Route<T> {
    pub fn new<I: Input + 'static, O: Output + 'static>(
        method_and_path: &'static str,
        operation_id: &'static str,
        handler: fn(&Call<'_, T>, I) -> Result<O>,
    ) -> Self {
        let (method, path) = method_and_path.split_once(' ').expect("a route has a method and a path");
        Self {
            method,
            path,
            operation_id,
            summary: "",
            action: None,
            status: 200,
            cost: 0,
            handler: Box::new(move |call| handler(call, I::read(call.request)?).map(O::into_body)),
            input_schemas: I::schemas,
            output_schema: O::schema,
        }
    }

    pub fn summary(self, summary: &'static str) -> Self {
        Self { summary, ..self }
    }

    pub fn action(self, action: &'static str) -> Self {
        Self { action: Some(action), ..self }
    }

    pub fn status(self, status: u16) -> Self {
        Self { status, ..self }
    }

    pub fn costs(self, cost: usize) -> Self {
        Self { cost, ..self }
    }
}
