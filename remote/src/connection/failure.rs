//! What a failed request means. OpenDAL keeps a response's status and headers only as text.

use std::time::Duration;

use http::StatusCode;
use opendal::ErrorKind;

/// Before the first retry of a request that the server has turned down. It doubles.
const FIRST_DELAY: Duration = Duration::from_millis(250);

#[derive(Debug, thiserror::Error)]
pub enum Fault {
    #[error("cancelled")]
    Cancelled,
    #[error("no answer in {0:.1?}; check the server, or raise remote_timeout")]
    Slow(Duration),
    /// The server asks for fewer requests.
    #[error("{0}")]
    Busy(String),
    #[error("{0}")]
    Failed(String),
}

pub fn unexpected(message: impl Into<String>) -> opendal::Error {
    opendal::Error::new(ErrorKind::Unexpected, message)
}

fn status(error: &opendal::Error) -> Option<StatusCode> {
    error.to_string().split_once("status: ")?.1.get(..3)?.parse().ok()
}

/// Whether the server asks for fewer requests.
pub fn is_busy(error: &opendal::Error) -> bool {
    error.kind() == ErrorKind::RateLimited
        || matches!(status(error), Some(StatusCode::TOO_MANY_REQUESTS | StatusCode::SERVICE_UNAVAILABLE))
}

pub fn is_temporary(error: &opendal::Error) -> bool {
    error.is_temporary() || is_busy(error)
}

fn retry_after(error: &opendal::Error) -> Option<Duration> {
    let seconds: u32 = error.to_string().split_once("\"retry-after\": \"")?.1.split_once('"')?.0.parse().ok()?;
    Some(Duration::from_secs(seconds.into()))
}

/// How long to wait before a retry, of which there have been `retries` already. A broken connection needs no rest.
pub fn delay(error: &opendal::Error, retries: u32) -> Duration {
    if !is_busy(error) && !status(error).is_some_and(|status| status.is_server_error()) {
        return Duration::ZERO;
    }
    // At random, so that the machines which were turned down together do not come back together.
    (FIRST_DELAY * 2u32.pow(retries)).mul_f64(1.0 + fastrand::f64()).max(retry_after(error).unwrap_or_default())
}

/// One short line. A server may quote credentials back, and OpenDAL's own text has all of a response's headers.
pub fn describe(error: &opendal::Error, secrets: &[String]) -> Fault {
    let root_cause = std::iter::successors(std::error::Error::source(error), |cause| cause.source()).last();
    let mut text = match (status(error), root_cause) {
        (Some(status), _) => {
            let s3_code = error.message().split_once("code: \"").and_then(|(_, rest)| rest.split_once('"'));
            format!("the server answered {status}{}", s3_code.map_or(String::new(), |(code, _)| format!(" ({code})")))
        }
        (None, Some(cause)) if error.message().is_empty() => cause.to_string(),
        (None, Some(cause)) => format!("{}: {cause}", error.message()),
        (None, None) => error.message().into(),
    };
    for secret in secrets.iter().filter(|secret| !secret.is_empty()) {
        text = text.replace(secret, "***");
    }
    let line = text.chars().map(|character| if character.is_control() { ' ' } else { character }).take(300).collect();
    if is_busy(error) { Fault::Busy(line) } else { Fault::Failed(line) }
}
