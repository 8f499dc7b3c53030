//! What the user says about the farm.

use std::collections::BTreeMap;
use std::fmt;
use std::path::PathBuf;
use std::str::FromStr;
use std::time::Duration;

use http::{HeaderName, HeaderValue, Uri};

#[derive(Clone, PartialEq)]
pub struct Settings {
    pub address: Address,
    pub instance: String,
    pub properties: Properties,
    pub headers: Headers,
    pub tls: Tls,
    pub mode: Mode,
    /// How many actions may be under way at once.
    pub jobs: usize,
    /// How long the server may be silent in a request, or late with an action.
    pub timeout: Duration,
}

/// Sorted, as the API wants them.
pub type Properties = BTreeMap<String, String>;

#[derive(Clone, Debug, PartialEq)]
pub enum Address {
    /// A host with its port.
    Plain(String),
    Tls(String),
    Socket(String),
}

/// PEM files.
#[derive(Clone, Default, PartialEq)]
pub struct Tls {
    /// Trusted in place of the system's certificates.
    pub certificate: Option<PathBuf>,
    pub client_certificate: Option<PathBuf>,
    pub client_key: Option<PathBuf>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Mode {
    /// Local workers take the most urgent jobs, and the farm what they would not get to.
    Hybrid,
    /// Local workers take only what is not worth a round trip.
    Remote,
}

/// Their values are credentials, so only their names are ever shown.
#[derive(Clone, Default, PartialEq)]
pub struct Headers(pub(crate) Vec<(HeaderName, HeaderValue)>);

impl FromStr for Address {
    type Err = String;

    /// No message repeats the text, which may have a password in it.
    fn from_str(text: &str) -> Result<Self, String> {
        let (scheme, rest) = text.split_once(':').unwrap_or_default();
        let host = |default_port: u16| {
            let uri = text.parse::<Uri>().ok().filter(|uri| uri.host().is_some_and(|host| !host.is_empty()));
            let uri = uri.ok_or("expected a host after the two slashes, and perhaps a port")?;
            let (host, authority) = (uri.host().unwrap_or_default(), uri.authority().map_or("", |it| it.as_str()));
            if authority.contains('@') {
                Err("it has a user or a password; put credentials into executor_headers")
            } else if uri.path() != "/" && !uri.path().is_empty() || uri.query().is_some() {
                Err("it has a path; put the instance's name into executor_instance")
            } else if uri.port_u16().is_none() && authority != host {
                Err("expected a port from 0 to 65535")
            } else {
                Ok(format!("{host}:{}", uri.port_u16().unwrap_or(default_port)))
            }
        };
        match (&*scheme.to_ascii_lowercase(), rest.strip_prefix("//").unwrap_or(rest)) {
            ("grpc", _) => Ok(Self::Plain(host(80)?)),
            ("grpcs", _) => Ok(Self::Tls(host(443)?)),
            ("unix", path) if path.starts_with('/') => Ok(Self::Socket(path.into())),
            _ => Err("expected grpc://HOST:PORT, grpcs://HOST:PORT or unix:/ABSOLUTE/PATH".into()),
        }
    }
}

impl fmt::Display for Address {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Plain(host) => write!(out, "grpc://{host}"),
            Self::Tls(host) => write!(out, "grpcs://{host}"),
            Self::Socket(path) => write!(out, "unix:{path}"),
        }
    }
}

impl Mode {
    pub fn name(self) -> &'static str {
        match self {
            Self::Hybrid => "hybrid",
            Self::Remote => "remote",
        }
    }
}

impl FromStr for Mode {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let named = [Self::Hybrid, Self::Remote].into_iter().find(|mode| mode.name() == text);
        named.ok_or_else(|| "expected hybrid or remote".into())
    }
}

impl Headers {
    pub fn new(pairs: BTreeMap<String, String>) -> Result<Self, String> {
        let header = |(name, value): (String, String)| {
            let name: HeaderName = name.parse().map_err(|_| "a header's name has a character that HTTP forbids")?;
            let value = value.parse::<HeaderValue>().ok().filter(|value| value.to_str().is_ok());
            let mut value = value.ok_or_else(|| format!("the value of {name} is not printable ASCII"))?;
            value.set_sensitive(true);
            Ok((name, value))
        };
        pairs.into_iter().map(header).collect::<Result<_, String>>().map(Self)
    }

    /// For a server's message, which may quote a credential, with or without a word such as `Bearer` before it.
    pub fn hide_in(&self, text: &str) -> String {
        let values = self.0.iter().filter_map(|(_, value)| value.to_str().ok()?.split_whitespace().next_back());
        values.fold(text.into(), |text: String, value| text.replace(value, "(hidden)"))
    }
}

impl fmt::Display for Headers {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&self.0.iter().map(|(name, _)| format!("{name}=(hidden)")).collect::<Vec<_>>().join(","))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn addresses_are_those_of_bazel() {
        for (text, meant) in [
            ("grpc://farm:8980", "grpc://farm:8980"),
            ("GRPCS://farm/", "grpcs://farm:443"),
            ("grpc://[::1]:1", "grpc://[::1]:1"),
            ("unix:/run/a b", "unix:/run/a b"),
            ("unix:///run/farm", "unix:/run/farm"),
        ] {
            assert_eq!(text.parse::<Address>().unwrap().to_string(), meant);
        }
        for text in
            ["farm:1", "grpc://", "grpc:farm", "grpc://farm:99999", "grpc://a:sesame@farm", "grpc://farm/a", "unix:a"]
        {
            assert!(!text.parse::<Address>().unwrap_err().contains("sesame"), "{text}");
        }
    }

    #[test]
    fn a_quoted_credential_is_hidden() {
        let headers = Headers::new([("Authorization".into(), "Bearer sesame".into())].into()).unwrap();
        assert_eq!(headers.hide_in("bad token sesame"), "bad token (hidden)");
        assert_eq!(headers.to_string(), "authorization=(hidden)");
    }
}
