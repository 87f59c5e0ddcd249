//! Prometheus's text format.

use std::fmt;

use serde::{Deserialize, Serialize};

/// A metric with all its samples. It can travel as JSON, so that one server can report for others.
#[derive(Deserialize, Serialize)]
pub struct Family {
    /// Without `angarium_` before it.
    name: String,
    kind: String,
    help: String,
    samples: Vec<Sample>,
}

#[derive(Deserialize, Serialize)]
struct Sample {
    /// What a histogram adds to the family's name.
    suffix: String,
    labels: Vec<(String, String)>,
    value: f64,
}

impl Family {
    pub fn counter(name: &str, help: &str) -> Self {
        Self::new(name, "counter", help)
    }

    pub fn gauge(name: &str, help: &str) -> Self {
        Self::new(name, "gauge", help)
    }

    /// Each bucket is its upper bound, and how many fell into it and into none before it.
    pub fn histogram(name: &str, help: &str, buckets: impl Iterator<Item = (String, u64)>, sum: f64) -> Self {
        let (mut family, mut count) = (Self::new(name, "histogram", help), 0);
        for (bound, in_bucket) in buckets {
            count += in_bucket;
            family.push("_bucket", &[("le", &bound)], count as f64);
        }
        family.push("_sum", &[], sum);
        family.push("_count", &[], count as f64);
        family
    }

    fn new(name: &str, kind: &str, help: &str) -> Self {
        Self { name: name.into(), kind: kind.into(), help: help.into(), samples: Vec::new() }
    }

    /// With its one sample.
    pub fn of(mut self, value: f64) -> Self {
        self.add(&[], value);
        self
    }

    pub fn add(&mut self, labels: &[(&str, &str)], value: f64) {
        self.push("", labels, value);
    }

    fn push(&mut self, suffix: &str, labels: &[(&str, &str)], value: f64) {
        let labels = labels.iter().map(|&(name, value)| (name.into(), value.into())).collect();
        self.samples.push(Sample { suffix: suffix.into(), labels, value });
    }
}

/// Adds another server's samples to the families of the same name, with a label `node`.
pub fn merge(families: &mut [Family], node: &str, others: Vec<Family>) {
    for mut other in others {
        other.samples.iter_mut().for_each(|sample| sample.labels.insert(0, ("node".into(), node.into())));
        if let Some(family) = families.iter_mut().find(|family| family.name == other.name) {
            family.samples.extend(other.samples);
        }
    }
}

impl fmt::Display for Family {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { name, kind, help, samples } = self;
        writeln!(f, "# HELP angarium_{name} {help}\n# TYPE angarium_{name} {kind}")?;
        for Sample { suffix, labels, value } in samples {
            let escaped = |text: &str| text.replace('\\', r"\\").replace('"', r#"\""#).replace('\n', r"\n");
            let labels: Vec<_> =
                labels.iter().map(|(name, value)| format!("{name}=\"{}\"", escaped(value))).collect();
            let labels = if labels.is_empty() { String::new() } else { format!("{{{}}}", labels.join(",")) };
            writeln!(f, "angarium_{name}{suffix}{labels} {value}")?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn another_nodes_samples_join_the_family_with_their_label_escaped() {
        let family =
            |sum| Family::histogram("a", "Help.", [("1".into(), 2), ("+Inf".into(), 1)].into_iter(), sum);
        let mut families = [family(0.5)];
        merge(&mut families, "x\"y", vec![family(4.0)]);
        let text = families[0].to_string();
        assert!(text.starts_with(
            "# HELP angarium_a Help.\n# TYPE angarium_a histogram\nangarium_a_bucket{le=\"1\"} 2\n"
        ));
        assert!(text.contains("angarium_a_sum 0.5\nangarium_a_count 3\n"));
        assert!(text.contains(r#"angarium_a_bucket{node="x\"y",le="+Inf"} 3"#));
    }
}
