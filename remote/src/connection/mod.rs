//! Requests to the server, many at a time, for callers that block.

use std::sync::Arc;
use std::time::{Duration, Instant};

use crossbeam::channel::{RecvTimeoutError, Sender, unbounded};
use futures_util::{StreamExt, TryStreamExt, stream};
use opendal::{Buffer, ErrorKind, HttpTransporter, OperationContext, Operator, services};
use opendal_http_transport_reqwest::ReqwestTransport;
use redis::{AsyncConnectionConfig, IntoConnectionInfo, RedisConnectionInfo};
use tokio::runtime::Runtime;

use crate::address::{Address, Credentials, Service};

/// No object that optd writes is larger. A server that sends more is cut off.
pub const MAX_OBJECT: usize = 32 << 20;

/// How many requests run at once, in the first attempt and in each retry. OpenDAL gives a Redis request half a second,
/// so on a thin line fewer at a time is what gets through.
const WIDTHS: [usize; 3] = [16, 4, 1];
const CANCEL_CHECK: Duration = Duration::from_millis(50);

#[derive(Clone)]
pub enum Call {
    Read(String),
    /// Like `Read`, but for one byte.
    Probe(String),
    Write(String, Buffer),
}

#[derive(Debug, thiserror::Error)]
pub enum Fault {
    #[error("cancelled")]
    Cancelled,
    #[error("no answer in {0:.1?}; check the server, or raise remote_timeout")]
    Slow(Duration),
    #[error("{0}")]
    Failed(String),
}

/// When to stop waiting.
pub struct Patience<'a> {
    pub deadline: Option<Instant>,
    /// The longest time from one answer to the next.
    pub silence: Duration,
    pub cancelled: &'a dyn Fn() -> bool,
}

pub struct Connection {
    runtime: Option<Runtime>,
    client: Arc<Client>,
    secrets: Vec<String>,
}

struct Client {
    operator: Operator,
    address: Address,
    greeted: tokio::sync::OnceCell<()>,
}

/// A call's position and what it read, which is `None` for an object that is not there.
type Answer = opendal::Result<(usize, Option<Vec<u8>>)>;

fn unexpected(message: impl Into<String>) -> opendal::Error {
    opendal::Error::new(ErrorKind::Unexpected, message)
}

fn over_http(operator: Operator, endpoint: Option<&str>) -> opendal::Result<Operator> {
    // Only the server that the user named is spoken to.
    let mut builder = reqwest::Client::builder().redirect(reqwest::redirect::Policy::none());
    if endpoint.is_some_and(|endpoint| endpoint.starts_with("http:")) {
        // A small container may have no certificates to load.
        builder = builder.tls_certs_only([]);
    }
    let client = builder.build().map_err(|error| unexpected("is ca-certificates installed?").set_source(error))?;
    let transport = HttpTransporter::new(ReqwestTransport::new(client));
    Ok(operator.with_context(OperationContext::new().with_http_transport(transport)))
}

fn operator(address: &Address, [user, password, token]: &[String; 3]) -> opendal::Result<Operator> {
    #[allow(deprecated, reason = "ring lacks post-quantum key exchange, which is not worth building AWS-LC for")]
    let provider = rustls::crypto::ring::default_provider();
    _ = provider.install_default();
    match &address.service {
        Service::Redis { endpoint, database, lifetime, .. } => {
            let redis = services::Redis::default().endpoint(endpoint).db((*database).into()).root(&address.root);
            let redis = redis.username(user).password(password).connection_pool_max_size(WIDTHS[0] * 2);
            Operator::new(lifetime.iter().fold(redis, |redis, lifetime| redis.default_ttl(*lifetime)))
        }
        Service::S3 { bucket, region, endpoint, credentials } => {
            let s3 = services::S3::default().bucket(bucket).region(region).root(&address.root);
            let s3 = s3.endpoint(endpoint.as_deref().unwrap_or_default());
            if *credentials == Credentials::Ambient {
                // The look-up may go to other hosts than the endpoint.
                return over_http(Operator::new(s3)?, None);
            }
            let s3 = s3.disable_config_load().disable_ec2_metadata();
            let s3 = match (user.is_empty() || password.is_empty(), credentials) {
                (false, _) => s3.access_key_id(user).secret_access_key(password).session_token(token),
                (true, Credentials::Given) => s3.skip_signature(),
                (true, _) => return Err(unexpected("set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY for the daemon")),
            };
            over_http(Operator::new(s3)?, endpoint.as_deref())
        }
        Service::Webdav { endpoint } => {
            let webdav = services::Webdav::default().endpoint(endpoint).root(&address.root).disable_create_dir(true);
            over_http(Operator::new(webdav.username(user).password(password).token(token))?, Some(endpoint))
        }
    }
}

impl Client {
    async fn read(&self, name: &str) -> opendal::Result<Vec<u8>> {
        let mut chunks = self.operator.reader(name).await?.into_stream(..).await?;
        let mut bytes = Vec::new();
        while let Some(chunk) = chunks.try_next().await? {
            if bytes.len() + chunk.len() > MAX_OBJECT {
                // It fails its check like any other damaged object.
                return Ok(Vec::new());
            }
            Iterator::for_each(chunk, |piece| bytes.extend_from_slice(&piece));
        }
        Ok(bytes)
    }

    async fn write(&self, name: &str, bytes: Buffer) -> opendal::Result<()> {
        let Err(error) = self.operator.write(name, bytes.clone()).await else { return Ok(()) };
        // Asking for the folder first would double the requests, and nginx answers that only with an extra module.
        if let (Service::Webdav { .. }, Some(slash)) = (&self.address.service, name.rfind('/'))
            && self.operator.create_dir(&name[..=slash]).await.is_ok()
        {
            return self.operator.write(name, bytes).await.map(drop);
        }
        Err(error)
    }

    async fn call(&self, call: Call) -> opendal::Result<Option<Vec<u8>>> {
        let read = match call {
            Call::Read(name) => self.read(&name).await,
            Call::Probe(name) => self.operator.read_with(&name).range(0..1).await.map(|_| Vec::new()),
            Call::Write(name, bytes) => return self.write(&name, bytes).await.map(|()| None),
        };
        match read {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            other => other.map(Some),
        }
    }

    /// OpenDAL would try a closed port or a wrong password on Redis again and again, for seconds.
    async fn knock(&self) -> opendal::Result<()> {
        let Service::Redis { endpoint, database, .. } = &self.address.service else { return Ok(()) };
        let Address { user, password, .. } = &self.address;
        let mut login = RedisConnectionInfo::default().set_db((*database).into());
        login = if user.is_empty() { login } else { login.set_username(user) };
        login = if password.is_empty() { login } else { login.set_password(password) };
        let unhurried = AsyncConnectionConfig::new().set_connection_timeout(None).set_response_timeout(None);
        let connected = async {
            let client = redis::Client::open(endpoint.as_str().into_connection_info()?.set_redis_settings(login))?;
            client.get_multiplexed_async_connection_with_config(&unhurried).await
        };
        connected.await.map(drop).map_err(|error| unexpected("cannot connect").set_source(error))
    }

    async fn run(&self, mut calls: Vec<(usize, Call)>, answers: &Sender<Answer>) -> opendal::Result<()> {
        self.greeted.get_or_try_init(|| self.knock()).await?;
        let mut widths = WIDTHS.into_iter().peekable();
        while let Some(width) = widths.next() {
            let attempts =
                stream::iter(calls.clone()).map(|(index, call)| async move { (index, self.call(call).await) });
            let mut attempts = attempts.buffer_unordered(width);
            loop {
                match attempts.next().await {
                    None => return Ok(()),
                    Some((index, Ok(bytes))) => {
                        calls.retain(|(pending, _)| *pending != index);
                        _ = answers.send(Ok((index, bytes)));
                    }
                    Some((_, Err(error))) if error.is_temporary() && widths.peek().is_some() => break,
                    Some((_, Err(error))) => return Err(error),
                }
            }
            drop(attempts);
            self.knock().await?;
        }
        Ok(())
    }
}

impl Connection {
    /// Connects to nothing yet.
    pub fn new(address: &Address) -> Result<Self, Fault> {
        let credentials = match address.service {
            Service::S3 { credentials: Credentials::Environment, .. } => {
                ["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN"]
                    .map(|name| std::env::var(name).unwrap_or_default())
            }
            _ => [&address.user, &address.password, &address.token].map(String::clone),
        };
        let mut runtime = tokio::runtime::Builder::new_multi_thread();
        let runtime = runtime.worker_threads(1).thread_name("remote").enable_all().build();
        let runtime = runtime.map_err(|error| Fault::Failed(error.to_string()))?;
        let operator = operator(address, &credentials).map_err(|error| describe(&error, &credentials))?;
        let client = Client { operator, address: address.clone(), greeted: Default::default() };
        Ok(Self { runtime: Some(runtime), client: Arc::new(client), secrets: credentials.into() })
    }

    /// Makes the calls side by side, and hands over each answer with the position of its call.
    pub fn wave(
        &self,
        calls: Vec<Call>,
        patience: &Patience<'_>,
        mut receive: impl FnMut(usize, Option<Vec<u8>>),
    ) -> Result<(), Fault> {
        let (mut pending, client, (sender, answers)) = (calls.len(), self.client.clone(), unbounded());
        let task = self.runtime.as_ref().ok_or(Fault::Cancelled)?.spawn(async move {
            if let Err(error) = client.run(calls.into_iter().enumerate().collect(), &sender).await {
                _ = sender.send(Err(error));
            }
        });
        let (begun, mut last_answer) = (Instant::now(), Instant::now());
        let outcome = loop {
            if pending == 0 {
                break Ok(());
            } else if (patience.cancelled)() {
                break Err(Fault::Cancelled);
            } else if patience.deadline.is_some_and(|deadline| Instant::now() > deadline) {
                break Err(Fault::Slow(begun.elapsed()));
            }
            match answers.recv_timeout(CANCEL_CHECK) {
                Ok(Ok((index, bytes))) => {
                    receive(index, bytes);
                    (pending, last_answer) = (pending - 1, Instant::now());
                }
                Ok(Err(error)) => break Err(describe(&error, &self.secrets)),
                Err(RecvTimeoutError::Disconnected) => break Err(Fault::Failed("the client crashed".into())),
                Err(_) if last_answer.elapsed() > patience.silence => break Err(Fault::Slow(patience.silence)),
                Err(_) => {}
            }
        };
        task.abort();
        outcome
    }
}

impl Drop for Connection {
    /// Does not wait for a name lookup that hangs.
    fn drop(&mut self) {
        self.runtime.take().into_iter().for_each(Runtime::shutdown_background);
    }
}

/// One short line. A server may quote credentials back, and OpenDAL's own text has all of a response's headers.
fn describe(error: &opendal::Error, secrets: &[String]) -> Fault {
    let whole = error.to_string();
    let status = whole.split_once("status: ").and_then(|(_, rest)| rest.get(..3)?.parse().ok());
    let root_cause = std::iter::successors(std::error::Error::source(error), |cause| cause.source()).last();
    let mut text = match (status.and_then(|code| reqwest::StatusCode::from_u16(code).ok()), root_cause) {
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
    Fault::Failed(
        text.chars().map(|character| if character.is_control() { ' ' } else { character }).take(300).collect(),
    )
}
