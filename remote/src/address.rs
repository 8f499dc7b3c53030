//! The URL that names a remote. No message here repeats any of it, since it may hold credentials.

use std::collections::BTreeMap;
use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use percent_encoding::percent_decode_str;
use url::{Position, Url};

/// Displays without its credentials.
#[derive(Clone, PartialEq)]
pub struct Address {
    pub(crate) service: Service,
    /// What the names of the objects start with.
    pub(crate) root: String,
    pub(crate) user: String,
    pub(crate) password: String,
    pub(crate) token: String,
    shown: String,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Service {
    Redis { endpoint: String, database: u32, lifetime: Option<Duration> },
    S3(Bucket),
    Webdav { endpoint: String },
}

#[derive(Clone, Debug, PartialEq)]
pub struct Bucket {
    pub name: String,
    pub region: String,
    /// `None` for AWS.
    pub endpoint: Option<Url>,
    pub credentials: Credentials,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Credentials {
    /// Those in the URL, or none.
    Given,
    /// `AWS_ACCESS_KEY_ID` and its companions.
    Environment,
    /// Wherever AWS's own tools look, the machine's metadata service included.
    Ambient,
}

const FORMS: &str = "expected redis://HOST, rediss://HOST, s3://BUCKET, or http://HOST or https://HOST for WebDAV, \
    with any / ? # @ or % in credentials percent-encoded";

fn unescape(text: &str) -> String {
    percent_decode_str(text).decode_utf8_lossy().into_owned()
}

/// The part after `?`. A `+` stays what it is, as tokens are full of them.
struct Parameters(BTreeMap<String, String>);

impl Parameters {
    fn of(url: &Url, known: &[&str]) -> Result<Self, String> {
        let pairs = url.query().unwrap_or_default().split('&').filter(|pair| !pair.is_empty());
        let parse = |pair: &str| match pair.split_once('=') {
            Some((name, value)) if known.contains(&name) && !value.is_empty() => Ok((name.into(), unescape(value))),
            _ => Err(format!("after ? this kind of remote takes only {}=VALUE", known.join("=VALUE, "))),
        };
        pairs.map(parse).collect::<Result<_, _>>().map(Self)
    }

    fn take(&mut self, name: &str) -> Option<String> {
        self.0.remove(name)
    }
}

fn redis(url: &Url, host: &str, parameters: &mut Parameters) -> Result<Service, String> {
    if host.starts_with('[') {
        // OpenDAL would look the brackets up as a name.
        return Err("name a Redis server by a host name or an IPv4 address".into());
    }
    let database = match url.path().trim_matches('/') {
        "" => 0,
        number => number.parse().map_err(|_| "the path of a Redis URL is a database's number; try ?prefix=NAME")?,
    };
    let lifetime = parameters.take("ttl").map(|text| {
        let lifetime = humantime::parse_duration(&text).ok().filter(|time| (1..1 << 32).contains(&time.as_secs()));
        lifetime.ok_or("expected a ttl such as 12h or 30d")
    });
    let endpoint = format!("{}://{host}:{}", url.scheme(), url.port().unwrap_or(6379));
    Ok(Service::Redis { endpoint, database, lifetime: lifetime.transpose()? })
}

fn s3(url: &Url, bucket: &str, parameters: &mut Parameters) -> Result<Service, String> {
    const SERVER: &str = "name a server other than AWS as in s3://BUCKET?endpoint=https://HOST:PORT";
    if url.port().is_some() {
        return Err(SERVER.into());
    }
    let plain_http = |text: String| {
        let is_plain = |url: &Url| ["http", "https"].contains(&url.scheme()) && !text.contains(['@', '?', '#']);
        Url::parse(&text).ok().filter(is_plain).ok_or(SERVER)
    };
    let endpoint = parameters.take("endpoint").map(plain_http).transpose()?;
    let region = parameters.take("region").or_else(|| endpoint.is_some().then(|| "us-east-1".into()));
    let region = region.ok_or("add the bucket's region, as in s3://BUCKET?region=eu-west-1")?;
    // AWS's global endpoint stands for the regional one, where the region is part of the host's name.
    let endpoint = endpoint.filter(|url| url.as_str() != "https://s3.amazonaws.com/");
    if endpoint.is_none() && !region.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-') {
        return Err(format!("expected a region such as eu-west-1; {SERVER}"));
    }
    let has_key = !url.username().is_empty();
    let credentials = match parameters.take("credentials").as_deref() {
        None if has_key == url.password().is_some() => Credentials::Given,
        Some("env") if !has_key => Credentials::Environment,
        Some("ambient") if !has_key => Credentials::Ambient,
        _ => return Err("give one of s3://KEY:SECRET@BUCKET, ?credentials=env and ?credentials=ambient".into()),
    };
    Ok(Service::S3(Bucket { name: bucket.into(), region, endpoint, credentials }))
}

impl FromStr for Address {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let url = Url::parse(text).map_err(|_| FORMS)?;
        // An unescaped `/` in a password ends the authority early, and the rest would be shown as a path.
        let is_sound = url.fragment().is_none() && !url[Position::BeforePath..].contains('@');
        let host = url.host_str().filter(|host| is_sound && !host.is_empty()).ok_or(FORMS)?;
        let mut root = unescape(url.path());
        let mut parameters;
        let service = match url.scheme() {
            "redis" | "rediss" => {
                parameters = Parameters::of(&url, &["prefix", "ttl"])?;
                root = parameters.take("prefix").unwrap_or_else(|| "optd".into());
                redis(&url, host, &mut parameters)?
            }
            "s3" => {
                parameters = Parameters::of(&url, &["region", "endpoint", "credentials", "token"])?;
                s3(&url, host, &mut parameters)?
            }
            "http" | "https" => {
                parameters = Parameters::of(&url, &["token"])?;
                Service::Webdav { endpoint: url.origin().ascii_serialization() }
            }
            _ => return Err(FORMS.into()),
        };

        let public = url.query().unwrap_or_default().split('&').filter(|pair| !pair.starts_with("token="));
        let public = public.collect::<Vec<_>>().join("&");
        let (scheme, place) = (url.scheme(), &url[Position::BeforeHost..Position::AfterPath]);
        Ok(Self {
            service,
            root,
            user: unescape(url.username()),
            password: unescape(url.password().unwrap_or_default()),
            token: parameters.take("token").unwrap_or_default(),
            shown: format!("{scheme}://{place}{}{public}", if public.is_empty() { "" } else { "?" }),
        })
    }
}

impl fmt::Display for Address {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&self.shown)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn credentials_are_decoded_and_never_shown() {
        let address: Address = "s3://KEY:a%2Fb@bucket/team?token=c+d&region=eu-west-1".parse().unwrap();
        assert_eq!([&address.user, &address.password, &address.token, &address.root], ["KEY", "a/b", "c+d", "/team"]);
        assert_eq!(address.to_string(), "s3://bucket/team?region=eu-west-1");
        assert_eq!("redis://:word@host:7/2".parse::<Address>().unwrap().to_string(), "redis://host:7/2");
        assert_eq!("https://me:word@host/a?token=word".parse::<Address>().unwrap().to_string(), "https://host/a");
    }

    #[test]
    fn nothing_is_looked_up_unless_asked_for() {
        let credentials = |url: &str| match url.parse::<Address>().unwrap().service {
            Service::S3(bucket) => bucket.credentials,
            other => panic!("{other:?}"),
        };
        assert_eq!(credentials("s3://bucket?region=r"), Credentials::Given);
        assert_eq!(credentials("s3://bucket?region=r&credentials=ambient"), Credentials::Ambient);
    }

    #[test]
    fn a_wrong_url_gets_advice_that_repeats_none_of_it() {
        for (url, advice) in [
            ("hunter2", "expected redis://"),
            ("ftp://me:hunter2@host", "expected redis://"),
            ("http://me:12/hunter2@host/", "percent-encoded"),
            ("redis://host:6379#hunter2@host", "percent-encoded"),
            ("redis://:hunter2@[::1]", "host name"),
            ("redis://host/hunter2", "database's number"),
            ("redis://host?password=hunter2", "prefix=VALUE, ttl=VALUE"),
            ("redis://host?ttl=hunter2", "30d"),
            ("s3://key:hunter2@bucket", "region"),
            ("s3://hunter2@bucket?region=r", "KEY:SECRET"),
            ("s3://host:9000/hunter2", "endpoint="),
            ("s3://bucket?endpoint=http://me:hunter2%40host", "endpoint="),
            ("s3://bucket?endpoint=http://host/%23hunter2", "endpoint="),
            ("s3://bucket?region=hunter2.example.com/", "a region such as"),
        ] {
            let error = url.parse::<Address>().err().unwrap();
            assert!(error.contains(advice) && !error.contains("hunter2"), "{url}: {error}");
        }
    }
}
