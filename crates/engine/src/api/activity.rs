//! An endpoint's attempts over time, for a chart.

use angarium_core::error::Result;
use angarium_core::text;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::call::{Call, Subject};
use super::extract::Query;
use super::shown_time::ShownTime;
use crate::database::Transaction;
use crate::time::Time;
use crate::{args, queries};

queries!("queries.sql": COUNT_ATTEMPTS);

/// Only the latest are counted, so that a busy endpoint's chart costs no more than this.
const MAX_ATTEMPTS: i64 = 100_000;

const HOUR_IN_MICROS: i64 = 3_600_000_000;

#[derive(JsonSchema, strum::EnumString, strum::VariantNames)]
#[strum(serialize_all = "snake_case")]
#[schemars(inline, rename_all = "snake_case")]
enum Period {
    Day,
    Week,
    Month,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Chart {
    #[schemars(with = "Period", skip_serializing_if = "Option::is_none")]
    period: Option<String>,
}

#[derive(Serialize, JsonSchema)]
pub struct Activity {
    buckets: Vec<Bucket>,
    /// Whether older attempts of the period were left uncounted.
    is_partial: bool,
}

#[derive(Serialize, JsonSchema)]
struct Bucket {
    at: ShownTime,
    delivered: i64,
    failed: i64,
}

#[derive(Deserialize)]
struct Counted {
    at: Time,
    attempts: i64,
    delivered: i64,
    failed: i64,
}

pub fn show(call: &Call<'_, impl Transaction>, Query(chart): Query<Chart>) -> Result<Activity> {
    let Subject { id, endpoint } = call.subject()?;
    let (bucket_hours, bucket_count) =
        match text::parse_choice("period", chart.period.as_deref().unwrap_or("day"))? {
            Period::Day => (1, 24),
            Period::Week => (6, 28),
            Period::Month => (24, 30),
        };
    let step = bucket_hours * HOUR_IN_MICROS;
    let first = Time((Time::now().0 / step - (bucket_count - 1)) * step);
    let counted: Vec<Counted> = COUNT_ATTEMPTS
        .rows(call.tx, args![*id, &endpoint.owner, first, bucket_hours as i32, MAX_ATTEMPTS])?;

    let bucket = |at: Time| {
        let (delivered, failed) =
            counted.iter().find(|each| each.at == at).map_or((0, 0), |each| (each.delivered, each.failed));
        Bucket { at: ShownTime(at), delivered, failed }
    };
    Ok(Activity {
        buckets: (0..bucket_count).map(|number| bucket(Time(first.0 + number * step))).collect(),
        is_partial: counted.iter().map(|each| each.attempts).sum::<i64>() == MAX_ATTEMPTS,
    })
}
