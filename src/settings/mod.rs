//! The `angarium.*` settings. All but `workers` change on reload, and none through `SET`.

mod checks;

use std::ffi::CStr;
use std::path::PathBuf;
use std::time::Duration;

use angarium_core::destination::UrlRules;
use angarium_core::hosts::AllowedHosts;
use angarium_core::refusal::Refusal;
use angarium_core::retry::{RetryOn, RetryPolicy, Schedule};
use angarium_core::{duration, text};
use angarium_http::{ClientOptions, Nameservers};
use pgrx::{GucContext, GucFlags, GucRegistry, GucSetting, PostgresGucEnum};

use self::checks::{
    CaFile, KeyFile, OptionalProxy, OptionalSpan, Parsed, Restriction, Span, Timeout, UserAgent, parse_proxy,
};
use crate::pg::guc::{self, Text};
use crate::workers::share::MAX_WORKERS;

const DEFAULT_USER_AGENT: &CStr =
    match CStr::from_bytes_with_nul(concat!("Angarium/", env!("CARGO_PKG_VERSION"), "\0").as_bytes()) {
        Ok(user_agent) => user_agent,
        Err(_) => unreachable!(),
    };

const MEGABYTE: i32 = 1 << 20;

/// A whole response is never larger, so that a batch of them always fits in memory.
const MAX_RESPONSE_BYTES: i32 = 16 * MEGABYTE;

/// All responses together have to fit in one array, also after replacement characters tripled them.
const MAX_RESPONSE_MEMORY: usize = 256 << 20;

#[derive(Clone, Copy, PartialEq, Eq, PostgresGucEnum)]
pub enum LogAttempts {
    #[name = c"off"]
    Off,
    #[name = c"failures"]
    Failures,
    #[name = c"all"]
    All,
}

type Flag = GucSetting<bool>;
type Number = GucSetting<i32>;

static ENABLED: Flag = Flag::new(true);
static HTTP_TIMEOUT: Text = Text::new(Some(c"10s"));
static OPEN_TIMEOUT: Text = Text::new(Some(c"5s"));
static USER_AGENT: Text = Text::new(Some(DEFAULT_USER_AGENT));
static RETRY_SCHEDULE: Text = Text::new(Some(c"5s,5min,30min,2h,5h,10h,14h,20h,24h,36h,48h,72h"));
static RETRY_JITTER: GucSetting<f64> = GucSetting::<f64>::new(0.15);
static RESPECT_RETRY_AFTER: Flag = Flag::new(true);
static MAX_RETRY_AFTER: Text = Text::new(Some(c"1h"));
static AUTO_DISABLE_ENDPOINT_AFTER: Number = Number::new(-1);
static SIGNING_SECRET_GRACE_PERIOD: Text = Text::new(Some(c"1d"));
static DELIVERING_TIMEOUT: Text = Text::new(Some(c"15min"));
static HANDLER_TIMEOUT: Text = Text::new(Some(c"10s"));
static DELIVERY_ATTEMPT_RETENTION: Text = Text::new(Some(c"-1"));
static DELIVERY_RETENTION: Text = Text::new(Some(c"-1"));
static INBOX_RETENTION: Text = Text::new(Some(c"-1"));
static HANDLER_RETRY_SCHEDULE: Text = Text::new(Some(c"5s,1min,10min,1h,6h"));
static MAX_INBOUND_BYTES: Number = Number::new(25 * MEGABYTE);
static UNPARSEABLE_STATUS: Number = Number::new(200);
static STRICT_EVENTS: Flag = Flag::new(false);
static LOG_ATTEMPTS: GucSetting<LogAttempts> = GucSetting::<LogAttempts>::new(LogAttempts::Off);
static ALLOWED_HOSTS: Text = Text::new(Some(c""));
static BLOCK_PRIVATE_IPS: Flag = Flag::new(true);
static ALLOW_HTTP: Flag = Flag::new(false);
static NAMESERVERS: Text = Text::new(Some(c""));
static CA_FILE: Text = Text::new(Some(c""));
static PROXY: Text = Text::new(Some(c""));
static PROXY_AUTH_FILE: Text = Text::new(Some(c""));
static KEY_FILE: Text = Text::new(Some(c"angarium.key"));
static KEY_COMMAND: Text = Text::new(Some(c""));
static SENDING_HOSTS: Text = Text::new(Some(c""));
static MUTED: Flag = Flag::new(false);
static WORKERS: Number = Number::new(1);
static MAX_CONCURRENCY: Number = Number::new(2560);
static ENDPOINT_CONCURRENCY: Number = Number::new(64);
static MAX_BYTES_IN_FLIGHT: Number = Number::new(128 * MEGABYTE);
static MAX_PAYLOAD_BYTES: Number = Number::new(10 * MEGABYTE);
static MAX_RESPONSE_BODY_BYTES: Number = Number::new(65_536);
static RESPONSE_BYTES_PER_DAY: Number = Number::new(MEGABYTE);
static API_SENDS_PER_DAY: Number = Number::new(1000);
static MAX_ENDPOINTS_PER_OWNER: Number = Number::new(1000);

#[rustfmt::skip]
pub fn define() {
    use GucFlags as F;
    let (plain, max) = (F::empty, i32::MAX);
    let flag = |name, setting, help| GucRegistry::define_bool_guc(name, help, c"", setting, GucContext::Sighup, plain());
    let number = |name, setting, min, max, unit, help| GucRegistry::define_int_guc(name, help, c"", setting, min, max, GucContext::Sighup, unit);

    flag(c"angarium.enabled", &ENABLED,
        c"Sends queued deliveries. When off, dispatch still queues them.");
    guc::define_text::<Timeout>(c"angarium.http_timeout",
        c"Time allowed for a request and its whole response.", &HTTP_TIMEOUT, plain());
    guc::define_text::<Timeout>(c"angarium.open_timeout",
        c"Time allowed for the DNS look-up, the connection and the TLS handshake.", &OPEN_TIMEOUT, plain());
    guc::define_text::<OptionalSpan>(c"angarium.delivering_timeout",
        c"Ceiling on every open_timeout and http_timeout, also an endpoint's own; 0 or -1 for none.", &DELIVERING_TIMEOUT, plain());
    guc::define_text::<UserAgent>(c"angarium.user_agent",
        c"User-Agent header of each delivery.", &USER_AGENT, plain());

    guc::define_text::<Parsed<Schedule>>(c"angarium.retry_schedule",
        c"Waits between the attempts of a delivery.", &RETRY_SCHEDULE, plain());
    GucRegistry::define_float_guc(c"angarium.retry_jitter",
        c"Largest share that is added at random to each wait.", c"", &RETRY_JITTER, 0.0, 1.0, GucContext::Sighup, plain());
    flag(c"angarium.respect_retry_after", &RESPECT_RETRY_AFTER,
        c"Lets a receiver's Retry-After header delay the next attempt.");
    guc::define_text::<OptionalSpan>(c"angarium.max_retry_after",
        c"Longest Retry-After that is honoured; -1 for a year.", &MAX_RETRY_AFTER, plain());
    number(c"angarium.auto_disable_endpoint_after", &AUTO_DISABLE_ENDPOINT_AFTER, -1, max, plain(),
        c"Failed deliveries in a row that disable an endpoint; 0 or -1 for never.");

    flag(c"angarium.block_private_ips", &BLOCK_PRIVATE_IPS,
        c"Refuses addresses that are not globally routable, unless an endpoint allows them.");
    flag(c"angarium.allow_http", &ALLOW_HTTP,
        c"Accepts http URLs to public addresses.");
    guc::define_text::<Restriction<Parsed<AllowedHosts>>>(c"angarium.allowed_hosts",
        c"Hosts that endpoints may have, exact or as *.suffix; empty for any.", &ALLOWED_HOSTS, plain());
    guc::define_text::<Restriction<Parsed<Nameservers>>>(c"angarium.nameservers",
        c"DNS servers to ask; empty for those of /etc/resolv.conf.", &NAMESERVERS, plain());
    guc::define_text::<CaFile>(c"angarium.ca_file",
        c"PEM file of certificate authorities to trust beside the system's.", &CA_FILE, F::SUPERUSER_ONLY);
    guc::define_text::<Restriction<OptionalProxy>>(c"angarium.proxy",
        c"URL of the HTTP proxy that every request goes through; empty for none.", &PROXY, F::SUPERUSER_ONLY);
    GucRegistry::define_string_guc(c"angarium.proxy_auth_file",
        c"File that holds user:password for the proxy; empty for none.", c"", &PROXY_AUTH_FILE, GucContext::Sighup, F::SUPERUSER_ONLY);
    guc::define_text::<KeyFile>(c"angarium.key_file",
        c"File of the keys that secrets are sealed with.", &KEY_FILE, F::SUPERUSER_ONLY);
    GucRegistry::define_string_guc(c"angarium.key_command",
        c"Shell command that prints the keys, in place of the key file; empty for none.", c"", &KEY_COMMAND, GucContext::Sighup, F::SUPERUSER_ONLY);
    GucRegistry::define_string_guc(c"angarium.sending_hosts",
        c"Names of the machines on which this server may send; empty for any.", c"", &SENDING_HOSTS, GucContext::Sighup, plain());
    guc::define_text::<Span>(c"angarium.signing_secret_grace_period",
        c"How long a rotated secret still signs.", &SIGNING_SECRET_GRACE_PERIOD, plain());

    flag(c"angarium.strict_events", &STRICT_EVENTS,
        c"Makes dispatch refuse an undefined event, and a payload that misses its schema.");
    guc::define_text::<Timeout>(c"angarium.handler_timeout",
        c"Time allowed for each call of a user's function.", &HANDLER_TIMEOUT, plain());
    guc::define_text::<OptionalSpan>(c"angarium.delivery_attempt_retention",
        c"Age at which the attempts of finished deliveries are deleted; -1 keeps them.", &DELIVERY_ATTEMPT_RETENTION, plain());
    guc::define_text::<OptionalSpan>(c"angarium.delivery_retention",
        c"Age at which finished deliveries and their events are deleted; -1 keeps them.", &DELIVERY_RETENTION, plain());
    guc::define_text::<OptionalSpan>(c"angarium.inbox_retention",
        c"Age at which received messages that are not pending are deleted; -1 keeps them.", &INBOX_RETENTION, plain());
    guc::define_text::<Parsed<Schedule>>(c"angarium.handler_retry_schedule",
        c"Waits between the runs of an async handler that fails.", &HANDLER_RETRY_SCHEDULE, plain());
    number(c"angarium.max_inbound_bytes", &MAX_INBOUND_BYTES, 1, 128 * MEGABYTE, F::UNIT_BYTE,
        c"Largest body that receive accepts.");
    number(c"angarium.unparseable_status", &UNPARSEABLE_STATUS, 200, 599, plain(),
        c"Status for a verified request whose body does not parse.");
    GucRegistry::define_enum_guc(c"angarium.log_attempts",
        c"Which attempts get a line in the server's log.", c"", &LOG_ATTEMPTS, GucContext::Sighup, plain());

    GucRegistry::define_int_guc(c"angarium.workers",
        c"Delivery workers that share each database's endpoints.", c"", &WORKERS, 1, MAX_WORKERS.into(), GucContext::Postmaster, plain());
    number(c"angarium.max_concurrency", &MAX_CONCURRENCY, 1, 100_000, plain(),
        c"Requests that a worker has in flight at most.");
    number(c"angarium.endpoint_concurrency", &ENDPOINT_CONCURRENCY, 1, 100_000, plain(),
        c"Requests in flight to one endpoint at most, unless it sets its own cap.");
    number(c"angarium.max_bytes_in_flight", &MAX_BYTES_IN_FLIGHT, MEGABYTE, max, F::UNIT_BYTE,
        c"Memory that a worker spends on the payloads it has claimed.");
    number(c"angarium.max_payload_bytes", &MAX_PAYLOAD_BYTES, 1, 256 * MEGABYTE, F::UNIT_BYTE,
        c"Largest payload that dispatch accepts.");
    number(c"angarium.max_response_body_bytes", &MAX_RESPONSE_BODY_BYTES, -1, MAX_RESPONSE_BYTES, F::UNIT_BYTE,
        c"How much of a response's body is read and logged; -1 for the most, 16MB.");
    number(c"angarium.response_bytes_per_day", &RESPONSE_BYTES_PER_DAY, -1, max, F::UNIT_BYTE,
        c"Response bodies that are logged for one endpoint in a day, beyond the start of each; -1 for no limit.");
    number(c"angarium.api_sends_per_day", &API_SENDS_PER_DAY, -1, max, plain(),
        c"Pings, redeliveries and replays that one owner's tokens can ask for in a day; -1 for no limit.");
    number(c"angarium.max_endpoints_per_owner", &MAX_ENDPOINTS_PER_OWNER, 1, max, plain(),
        c"Endpoints that one owner can have.");

    GucRegistry::define_bool_guc(c"angarium.muted",
        c"Set by angarium.mute().", c"", &MUTED, GucContext::Userset, F::NO_SHOW_ALL | F::DISALLOW_IN_FILE | F::DISALLOW_IN_AUTO_FILE);

    guc::reserve_prefix(c"angarium");
}

fn string(setting: &Text) -> String {
    text::trim(&setting.get().unwrap_or_default().to_string_lossy()).to_owned()
}

fn path(setting: &Text) -> Option<PathBuf> {
    Some(string(setting)).filter(|path| !path.is_empty()).map(PathBuf::from)
}

/// None for -1.
fn count(setting: &Number) -> Option<usize> {
    setting.get().try_into().ok()
}

/// None for -1.
fn span(setting: &Text) -> Option<Duration> {
    duration::parse_setting(&string(setting)).expect("Postgres takes only a value that was checked")
}

fn positive(setting: &Number) -> usize {
    setting.get().unsigned_abs() as usize
}

/// A relative path is in the data directory, which is every server process's working directory.
pub fn key_file() -> PathBuf {
    string(&KEY_FILE).into()
}

pub fn workers() -> u8 {
    WORKERS.get() as u8
}

pub fn max_payload_bytes() -> usize {
    positive(&MAX_PAYLOAD_BYTES)
}

pub fn max_inbound_bytes() -> usize {
    positive(&MAX_INBOUND_BYTES)
}

pub fn handler_retry_schedule() -> String {
    string(&HANDLER_RETRY_SCHEDULE)
}

pub fn strict_events() -> bool {
    STRICT_EVENTS.get()
}

#[pgrx::pg_extern(sql = false)]
fn grace_seconds() -> f64 {
    span(&SIGNING_SECRET_GRACE_PERIOD).unwrap_or_default().as_secs_f64()
}

pub fn is_muted() -> bool {
    MUTED.get()
}

pub fn key_command() -> Option<String> {
    Some(string(&KEY_COMMAND)).filter(|command| !command.is_empty())
}

pub fn sending_hosts() -> String {
    string(&SENDING_HOSTS)
}

pub fn handler_timeout() -> Duration {
    span(&HANDLER_TIMEOUT).unwrap_or_default()
}

/// How long history is kept. None is for ever.
pub struct Retention {
    pub attempts: Option<Duration>,
    pub deliveries: Option<Duration>,
    pub inbox: Option<Duration>,
}

impl Retention {
    pub fn load() -> Self {
        Self {
            attempts: span(&DELIVERY_ATTEMPT_RETENTION),
            deliveries: span(&DELIVERY_RETENTION),
            inbox: span(&INBOX_RETENTION),
        }
    }

    pub fn shortest(&self) -> Option<Duration> {
        self.attempts.into_iter().chain(self.deliveries).chain(self.inbox).min()
    }
}

/// A copy of the settings that deliveries go by.
pub struct Settings {
    pub enabled: bool,
    pub http_timeout: Duration,
    pub open_timeout: Duration,
    pub longest_timeout: Duration,
    pub log_attempts: LogAttempts,
    pub user_agent: String,
    pub retry: RetryPolicy,
    pub auto_disable_after: Option<i32>,
    pub url_rules: UrlRules,
    pub client: ClientOptions,
    pub max_concurrency: usize,
    pub endpoint_concurrency: usize,
    pub max_bytes_in_flight: usize,
    pub response_bytes_per_day: Option<usize>,
}

impl Settings {
    /// Fails if a configuration file has a bad value for a setting that restricts the network.
    pub fn load() -> Result<Self, Refusal> {
        let max_retry_after = match RESPECT_RETRY_AFTER.get() {
            true => span(&MAX_RETRY_AFTER).unwrap_or(Duration::MAX),
            false => Duration::ZERO,
        };
        let within = |name| {
            move |why: Refusal| Refusal { message: format!("angarium.{name}: {}", why.message), ..why }
        };
        Ok(Self {
            enabled: ENABLED.get(),
            http_timeout: span(&HTTP_TIMEOUT).unwrap_or_default(),
            open_timeout: span(&OPEN_TIMEOUT).unwrap_or_default(),
            longest_timeout: span(&DELIVERING_TIMEOUT)
                .filter(|span| !span.is_zero())
                .unwrap_or(Duration::MAX),
            log_attempts: LOG_ATTEMPTS.get(),
            user_agent: string(&USER_AGENT),
            retry: RetryPolicy {
                schedule: string(&RETRY_SCHEDULE).parse()?,
                retry_on: RetryOn::All,
                jitter: RETRY_JITTER.get(),
                max_retry_after,
            },
            auto_disable_after: Some(AUTO_DISABLE_ENDPOINT_AFTER.get()).filter(|&failures| failures > 0),
            url_rules: UrlRules {
                block_private_ips: BLOCK_PRIVATE_IPS.get(),
                allow_http: ALLOW_HTTP.get(),
                allowed_hosts: string(&ALLOWED_HOSTS).parse().map_err(within("allowed_hosts"))?,
            },
            client: ClientOptions {
                nameservers: string(&NAMESERVERS).parse().map_err(within("nameservers"))?,
                ca_file: path(&CA_FILE),
                proxy_auth_file: path(&PROXY_AUTH_FILE),
                proxy: parse_proxy(&string(&PROXY)).map_err(within("proxy"))?,
                max_response_memory: positive(&MAX_BYTES_IN_FLIGHT).min(MAX_RESPONSE_MEMORY),
                max_response_body_bytes: count(&MAX_RESPONSE_BODY_BYTES)
                    .unwrap_or(MAX_RESPONSE_BYTES as usize),
            },
            max_concurrency: positive(&MAX_CONCURRENCY),
            endpoint_concurrency: positive(&ENDPOINT_CONCURRENCY),
            max_bytes_in_flight: positive(&MAX_BYTES_IN_FLIGHT),
            response_bytes_per_day: count(&RESPONSE_BYTES_PER_DAY),
        })
    }
}
