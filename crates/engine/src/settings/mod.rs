//! The settings. Their one list, in `list.rs`, makes the struct, each host's options and the manual's table.

mod forms;
mod list;

use std::time::Duration;

use angarium_core::destination::UrlRules;
use angarium_core::error::{Error, Result};
use angarium_core::retry::{RetryOn, RetryPolicy};
use angarium_http::ClientOptions;

pub use self::forms::{Kind, Origin};
pub use self::list::{LogAttempts, MAX_WORKERS, Settings, visit_all};

/// All responses together have to fit in one array, also after replacement characters have tripled them.
const MAX_RESPONSE_MEMORY: usize = 256 << 20;

/// Each setting is a type of its own, since Postgres's check hooks are not told which setting they check.
pub trait Setting {
    const DEFINITION: Definition;

    fn check(value: &str, origin: Origin) -> Result<()>;
}

pub trait Visitor {
    fn visit<S: Setting>(&mut self);
}

pub struct Definition {
    /// Without `angarium.` before it.
    pub name: &'static str,
    pub default: &'static str,
    /// Markdown. The first line is a sentence that stands by itself.
    pub description: &'static [&'static str],
    pub kind: Kind,
    /// Whether only a superuser may see it.
    pub is_private: bool,
    pub needs_restart: bool,
}

/// Where requests may go, and how.
pub struct Network {
    pub url_rules: UrlRules,
    pub client: ClientOptions,
}

impl Settings {
    /// Fails if a file has a bad value for a setting that restricts the network. Nothing may be sent then.
    pub fn network(&self) -> Result<Network> {
        Ok(Network {
            url_rules: UrlRules {
                block_private_ips: self.block_private_ips,
                allow_http: self.allow_http,
                allowed_hosts: usable("allowed_hosts", &self.allowed_hosts)?,
            },
            client: ClientOptions {
                nameservers: usable("nameservers", &self.nameservers)?,
                proxy: usable("proxy", &self.proxy)?,
                ca_file: self.ca_file.clone(),
                proxy_auth_file: self.proxy_auth_file.clone(),
                max_response_memory: self.max_bytes_in_flight.min(MAX_RESPONSE_MEMORY),
                max_response_body_bytes: self
                    .max_response_body_bytes
                    .unwrap_or(list::MAX_RESPONSE_BYTES as usize),
            },
        })
    }

    /// For an endpoint that has no options of its own.
    pub fn retry_policy(&self) -> RetryPolicy {
        RetryPolicy {
            schedule: self.retry_schedule.clone(),
            retry_on: RetryOn::All,
            jitter: self.retry_jitter,
            max_retry_after: if self.respect_retry_after {
                self.max_retry_after.unwrap_or(Duration::MAX)
            } else {
                Duration::ZERO
            },
        }
    }

    pub fn cap_timeout(&self, timeout: Duration) -> Duration {
        self.delivering_timeout.filter(|cap| !cap.is_zero()).map_or(timeout, |cap| cap.min(timeout))
    }
}

fn usable<T: Clone>(name: &str, setting: &Result<T>) -> Result<T> {
    setting.clone().map_err(|why| naming(name, why))
}

fn naming(setting: &str, why: Error) -> Error {
    Error { message: format!("angarium.{setting}: {}", why.message), ..why }
}

#[cfg(test)]
mod tests {
    use super::*;

    impl Visitor for String {
        fn visit<S: Setting>(&mut self) {
            let Definition { name, default, description, .. } = S::DEFINITION;
            S::check(default, Origin::Command).unwrap();
            let default = if default.is_empty() { String::new() } else { format!(" `{default}`") };
            *self += &format!("| `{name}` |{default} |{} |\n", description.concat());
        }
    }

    #[test]
    fn the_manuals_table_is_the_list() {
        let mut table = "| Name | Default | Meaning |\n|---|---|---|\n".to_owned();
        visit_all(&mut table);
        let manual = include_str!("../../../../docs/settings.md");
        assert!(manual.contains(&(table.clone() + "\n")), "Put this table into docs/settings.md:\n\n{table}");
    }

    #[test]
    fn a_bad_restriction_loads_and_stops_all_sending() {
        let with = |name, value: &str| Settings::load(|asked| (asked == name).then(|| value.to_owned()));
        let why = with("allowed_hosts", "https://a.test").unwrap().network().err().unwrap();
        assert!(why.message.starts_with("angarium.allowed_hosts: "), "{why}");
        assert!(with("workers", "65").is_err() && with("http_timeout", "10").is_err());
        assert_eq!(with("max_payload_bytes", " 2 kB").unwrap().max_payload_bytes, 2048);
    }
}
