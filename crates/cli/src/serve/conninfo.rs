//! Connection settings as libpq takes them. tokio-postgres reads neither the PG* variables nor
//! the TLS modes that verify.

use std::time::Duration;

use anyhow::{Context, bail};
use percent_encoding::percent_decode_str;
use tokio_postgres::Config;
use tokio_postgres::config::{Host, SslMode, TargetSessionAttrs};
use tokio_postgres_rustls::MakeRustlsConnect;

use super::tls;

fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

/// Takes one option out of a URL's query, or out of a list of `key=value`.
fn take_option(conninfo: &mut String, name: &str) -> Option<String> {
    let is_separator = |c: char| "?&".contains(c) || c.is_whitespace();
    let key = format!("{name}=");
    let begins_option = |&(at, _): &(usize, &str)| at == 0 || conninfo[..at].ends_with(is_separator);
    let (start, _) = conninfo.match_indices(&key).filter(begins_option).last()?;
    let rest = &conninfo[start + key.len()..];
    let quoted = rest.strip_prefix('\'').and_then(|rest| rest.split_once('\''));
    let (value, after) = quoted.or_else(|| rest.split_once(is_separator)).unwrap_or((rest, ""));
    let is_url = url::Url::parse(conninfo).is_ok();
    let value = if is_url { percent_decode_str(value).decode_utf8_lossy().into() } else { value.to_owned() };
    conninfo.drain(start..conninfo.len() - after.len());
    Some(value)
}

pub fn parse(conninfo: &str) -> anyhow::Result<(Config, MakeRustlsConnect)> {
    let mut conninfo = angarium_core::text::trim(conninfo).to_owned();
    let mode = take_option(&mut conninfo, "sslmode");
    let roots = take_option(&mut conninfo, "sslrootcert").or_else(|| variable("PGSSLROOTCERT"));
    // The driver gives a URL's host the usual port, before PGPORT could have a say.
    if let (Ok(mut url), Some(Ok(port))) =
        (url::Url::parse(&conninfo), variable("PGPORT").map(|port| port.parse()))
        && url.port().is_none()
        && url.set_port(Some(port)).is_ok()
    {
        conninfo = url.into();
    }
    let mut config: Config =
        conninfo.trim_end_matches(['?', '&']).parse().context("invalid --database-url")?;
    // The driver has read a spelling such as `sslmode = require` itself.
    let mode = mode.or_else(|| match config.get_ssl_mode() {
        SslMode::Prefer => variable("PGSSLMODE"),
        parsed => Some(format!("{parsed:?}")),
    });
    fill_in(&mut config)?;
    let is_local = config.get_hosts().iter().all(|host| matches!(host, Host::Unix(_)));

    let (mode, verifies) = match mode.map(|mode| mode.trim().to_lowercase()).as_deref() {
        Some("disable") => (SslMode::Disable, false),
        None | Some("allow" | "prefer") if roots.is_none() => (SslMode::Prefer, false),
        Some("allow" | "prefer") => (SslMode::Prefer, true),
        Some("require") => (SslMode::Require, roots.is_some()),
        None | Some("verify-ca" | "verify-full") => (SslMode::Require, true),
        Some(other) => bail!("sslmode {other:?} is not one that libpq knows"),
    };
    config.ssl_mode(if is_local { SslMode::Disable } else { mode });
    Ok((config, tls::connector(verifies, roots.as_deref())?))
}

fn fill_in(config: &mut Config) -> anyhow::Result<()> {
    if config.get_ports().is_empty() {
        for port in variable("PGPORT").iter().flat_map(|ports| ports.split(',')) {
            config.port(port.trim().parse().context("PGPORT is not a port number")?);
        }
    }
    if config.get_hosts().is_empty() {
        let addresses =
            config.get_hostaddrs().iter().map(ToString::to_string).reduce(|all, one| all + "," + &one);
        for host in
            addresses.or(variable("PGHOST")).as_deref().unwrap_or("/var/run/postgresql,/tmp").split(',')
        {
            config.host(host.trim());
        }
    }
    variable("PGUSER").filter(|_| config.get_user().is_none()).map(|user| config.user(user));
    variable("PGDATABASE").filter(|_| config.get_dbname().is_none()).map(|name| config.dbname(name));
    variable("PGPASSWORD")
        .filter(|_| config.get_password().is_none())
        .map(|password| config.password(password));
    variable("PGOPTIONS").filter(|_| config.get_options().is_none()).map(|options| config.options(options));
    if variable("PGTARGETSESSIONATTRS")
        .is_some_and(|wanted| ["read-write", "primary"].contains(&wanted.trim()))
    {
        config.target_session_attrs(TargetSessionAttrs::ReadWrite);
    }
    if config.get_connect_timeout().is_none() {
        let seconds = variable("PGCONNECT_TIMEOUT").and_then(|seconds| seconds.trim().parse().ok());
        config.connect_timeout(Duration::from_secs(seconds.filter(|&seconds| seconds > 0).unwrap_or(2)));
    }
    // So that a server which vanishes is noticed.
    config.keepalives_idle(Duration::from_secs(15)).keepalives_interval(Duration::from_secs(5));
    config.tcp_user_timeout(Duration::from_secs(30));
    if config.get_application_name().is_none() {
        config.application_name(variable("PGAPPNAME").unwrap_or("angarium serve".into()));
    }
    Ok(())
}
