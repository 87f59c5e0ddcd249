//! Every setting, with its default and its form. The comments are the manual's table.

use std::path::PathBuf;
use std::time::Duration;

use angarium_core::error::Result;
use angarium_core::hosts::AllowedHosts;
use angarium_core::retry::Schedule;
use angarium_http::{Nameservers, Proxy};

use super::forms::{self, Form, Origin};
use super::{Definition, Setting, Visitor, naming};

pub const MAX_WORKERS: u8 = 64;

const MB: i32 = 1 << 20;
const ANY: i32 = i32::MAX;

/// A whole response is never larger, so that a batch of them always fits in memory.
pub(super) const MAX_RESPONSE_BYTES: i32 = 16 * MB;

#[derive(Clone, Copy, Default, PartialEq, Eq, strum::EnumString, strum::VariantNames)]
#[strum(serialize_all = "snake_case", ascii_case_insensitive)]
pub enum LogAttempts {
    #[default]
    Off,
    Failures,
    All,
}

macro_rules! settings {
    ($($(#[doc = $line:literal])+ $name:ident: $type:ty = $default:expr, $form:expr;)+) => {
        pub struct Settings {
            $($(#[doc = $line])+ pub $name: $type,)+
        }

        impl Settings {
            /// `given` has the text of each setting that is not at its default.
            pub fn load(given: impl Fn(&str) -> Option<String>) -> Result<Self> {
                Ok(Self {$(
                    $name: $form
                        .read(given(stringify!($name)).as_deref().unwrap_or($default))
                        .map_err(|why| naming(stringify!($name), why))?,
                )+})
            }
        }

        pub fn visit_all(visitor: &mut impl Visitor) {$({
            struct This;
            const FORM: Form<$type> = $form;
            impl Setting for This {
                const DEFINITION: Definition = Definition {
                    name: stringify!($name),
                    default: $default,
                    description: &[$($line),+],
                    kind: FORM.kind,
                    is_private: FORM.is_private,
                    needs_restart: FORM.needs_restart,
                };

                fn check(value: &str, origin: Origin) -> Result<()> {
                    FORM.check(value, origin)
                }
            }
            visitor.visit::<This>();
        })+}
    };
}

settings! {
    /// Whether deliveries are sent.
    /// When it is off, `dispatch` still queues, and handlers still run.
    enabled: bool = "on", forms::FLAG;
    /// The machines whose workers may run, or empty for any.
    /// Such as `db-1, pg-prod-*`. See [restoring](operations.md#restoring).
    sending_hosts: Option<String> = "", forms::OPTIONAL_TEXT;
    /// Time for the DNS look-up, the connection and the TLS handshake.
    open_timeout: Duration = "5s", forms::TIMEOUT;
    /// Time for the request and its whole response.
    http_timeout: Duration = "10s", forms::TIMEOUT;
    /// A ceiling on both timeouts, also on an endpoint's own.
    /// `0` or `-1`: none.
    delivering_timeout: Option<Duration> = "15min", forms::OPTIONAL_DURATION;
    /// The User-Agent header of each delivery.
    user_agent: String = concat!("Angarium/", env!("CARGO_PKG_VERSION")), forms::USER_AGENT;
    /// The waits between the attempts of a delivery.
    /// Empty: no retries.
    retry_schedule: Schedule = "5s,5min,30min,2h,5h,10h,14h,20h,24h,36h,48h,72h", forms::parsed();
    /// The largest fraction of a wait that is added to it at random.
    retry_jitter: f64 = "0.15", forms::FRACTION;
    /// Whether a receiver's Retry-After header delays the next attempt.
    respect_retry_after: bool = "on", forms::FLAG;
    /// The longest Retry-After that is honoured.
    /// `-1`: up to a year.
    max_retry_after: Option<Duration> = "1h", forms::OPTIONAL_DURATION;
    /// Failed deliveries in a row that disable an endpoint.
    /// `0` or `-1`: never.
    auto_disable_endpoint_after: Option<usize> = "-1", forms::optional_count(ANY);
    /// How long a rotated secret stays valid.
    signing_secret_grace_period: Duration = "1d", forms::DURATION;
    /// Whether an undefined event is refused, and a payload that misses its schema.
    /// See [the catalogue](sending.md#the-catalogue).
    strict_events: bool = "off", forms::FLAG;
    /// Time for each call of one of your functions.
    /// See [functions](functions.md).
    handler_timeout: Duration = "10s", forms::TIMEOUT;
    /// Whether addresses that are not globally routable are refused, unless an endpoint allows them.
    /// See [addresses](security.md#addresses).
    block_private_ips: bool = "on", forms::FLAG;
    /// Whether http URLs to public addresses are accepted.
    allow_http: bool = "off", forms::FLAG;
    /// The hosts that endpoints may have, or empty for any.
    /// Such as `hooks.example.com, *.example.org`. `*.` does not match the bare suffix.
    allowed_hosts: Result<AllowedHosts> = "", forms::restriction();
    /// The DNS servers to ask, or empty for those of /etc/resolv.conf.
    /// Such as `10.0.0.2, [fd00::2]:5353`.
    nameservers: Result<Nameservers> = "", forms::restriction();
    /// A PEM file of certificate authorities to trust beside the system's.
    ca_file: Option<PathBuf> = "", forms::CA_FILE.private();
    /// The URL of an HTTP proxy that every request goes through.
    /// See [connections](connections.md#an-egress-proxy).
    proxy: Result<Option<Proxy>> = "", forms::PROXY.private();
    /// A file that holds user:password for the proxy.
    proxy_auth_file: Option<PathBuf> = "", forms::OPTIONAL_PATH.private();
    /// The file of the keys that secrets are sealed with.
    /// Absolute, or in the data directory.
    key_file: PathBuf = "angarium.key", forms::KEY_FILE.private();
    /// A shell command that prints the keys, in place of the key file.
    /// See [the key file](security.md#the-key-file).
    key_command: Option<String> = "", forms::OPTIONAL_TEXT.private();
    /// Delivery workers for each database, up to 64.
    /// See [scaling](scaling.md).
    workers: usize = "1", forms::count(1, MAX_WORKERS as i32).after_restart();
    /// Requests in flight for each worker.
    max_concurrency: usize = "2560", forms::count(1, 100_000);
    /// Requests in flight to one endpoint, unless it has a cap of its own.
    endpoint_concurrency: usize = "64", forms::count(1, 100_000);
    /// Memory for the payloads that a worker has claimed.
    /// One that is over a third of it counts as a third. Response bodies get as much again, up to 256MB;
    /// beyond that, they are cut at 2 kB.
    max_bytes_in_flight: usize = "128MB", forms::bytes(MB, ANY);
    /// The largest payload that is dispatched.
    max_payload_bytes: usize = "10MB", forms::bytes(1, 256 * MB);
    /// How much of a response's body is read.
    /// `-1`: 16MB.
    max_response_body_bytes: Option<usize> = "64kB", forms::optional_bytes(MAX_RESPONSE_BYTES);
    /// Response bodies that are logged for one endpoint in a day, beyond the start of each.
    /// See [history](deliveries.md#history). `-1`: no limit.
    response_bytes_per_day: Option<usize> = "1MB", forms::optional_bytes(ANY);
    /// Pings, redeliveries and replays that one owner's tokens can ask for in a day.
    /// See [the API's limits](api.md#limits). `-1`: no limit.
    api_sends_per_day: Option<usize> = "1000", forms::optional_count(ANY);
    /// Endpoints that one owner can have.
    max_endpoints_per_owner: usize = "1000", forms::count(1, ANY);
    /// The age at which the attempts of finished deliveries are deleted.
    /// See [retention](operations.md#retention). `-1`: never.
    delivery_attempt_retention: Option<Duration> = "-1", forms::OPTIONAL_DURATION;
    /// The age at which finished deliveries and their events are deleted.
    delivery_retention: Option<Duration> = "-1", forms::OPTIONAL_DURATION;
    /// The age at which received messages are deleted, unless they are pending.
    inbox_retention: Option<Duration> = "-1", forms::OPTIONAL_DURATION;
    /// The largest body that is received.
    /// A larger one gets a 413.
    max_inbound_bytes: usize = "25MB", forms::bytes(1, 128 * MB);
    /// The status for a verified request whose body does not parse.
    /// See [handling](handling.md#statuses).
    unparseable_status: usize = "200", forms::count(200, 599);
    /// The waits between the runs of an async handler that fails.
    handler_retry_schedule: Schedule = "5s,1min,10min,1h,6h", forms::parsed();
    /// Which attempts get a line in the server's log.
    /// `off`, `failures` or `all`.
    log_attempts: LogAttempts = "off", forms::choice();
}
