//! Requests to the server, many at a time, for callers that block.

mod ambient;
mod failure;
mod runtime;
mod s3;
mod transport;

use std::sync::Arc;
use std::time::{Duration, Instant};

use crossbeam::channel::{RecvTimeoutError, Sender, unbounded};
use futures_util::{StreamExt, TryStreamExt, stream};
use opendal::{Buffer, ErrorKind, Operator, services};
use redis::{AsyncConnectionConfig, IntoConnectionInfo, RedisConnectionInfo};

pub use self::failure::Fault;
use self::failure::{describe, unexpected};
pub use self::runtime::Runtime;
pub use self::transport::MAX_OBJECT;
use self::transport::over_http;
use crate::address::{Address, Bucket, Credentials, Service};

/// How many requests run at once, in the first attempt and in each retry. OpenDAL gives a Redis request half a second,
/// so on a thin line fewer at a time is what gets through.
const WIDTHS: [usize; 3] = [16, 4, 1];
const CANCEL_CHECK: Duration = Duration::from_millis(50);

#[derive(Clone)]
pub enum Call {
    Read(String),
    /// Like `Read`, but one byte is enough.
    Probe(String),
    Write(String, Buffer),
}

/// When to stop waiting.
pub struct Patience<'a> {
    pub deadline: Option<Instant>,
    /// The longest time from one answer to the next.
    pub silence: Duration,
    pub cancelled: &'a dyn Fn() -> bool,
}

pub struct Connection {
    runtime: Runtime,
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

fn operator(address: &Address, credentials: &[String; 3]) -> opendal::Result<Operator> {
    let [user, password, token] = credentials;
    #[allow(deprecated, reason = "ring lacks post-quantum key exchange, which is not worth building AWS-LC for")]
    let provider = rustls::crypto::ring::default_provider();
    _ = provider.install_default();
    match &address.service {
        Service::Redis { endpoint, database, lifetime, .. } => {
            let redis = services::Redis::default().endpoint(endpoint).db((*database).into()).root(&address.root);
            let redis = redis.username(user).password(password).connection_pool_max_size(WIDTHS[0] * 2);
            Operator::new(lifetime.iter().fold(redis, |redis, lifetime| redis.default_ttl(*lifetime)))
        }
        Service::S3(bucket) => {
            let is_set = |name: &str| std::env::var_os(name).is_some_and(|value| !value.is_empty());
            // Looking for credentials may lead to other hosts than the endpoint.
            let needs_tls = bucket.credentials == Credentials::Ambient
                || bucket.endpoint.as_ref().is_none_or(|endpoint| endpoint.scheme() == "https");
            over_http(s3::operator(bucket, &address.root, credentials, is_set)?, needs_tls)
        }
        Service::Webdav { endpoint } => {
            let webdav = services::Webdav::default().endpoint(endpoint).root(&address.root).disable_create_dir(true);
            over_http(
                Operator::new(webdav.username(user).password(password).token(token))?,
                endpoint.starts_with("https:"),
            )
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

    async fn probe(&self, name: &str) -> opendal::Result<Vec<u8>> {
        match self.operator.read_with(name).range(0..1).await {
            // A server may ignore `Range`, or refuse it.
            Err(error) if error.kind() != ErrorKind::NotFound && !failure::is_temporary(&error) => {
                self.read(name).await
            }
            first_byte => first_byte.map(|byte| byte.to_vec()),
        }
    }

    async fn write(&self, name: &str, bytes: Buffer) -> opendal::Result<()> {
        let Err(error) = self.operator.write(name, bytes.clone()).await else { return Ok(()) };
        // Asking for the folder first would double the requests, and nginx answers that only with an extra module.
        if let (Service::Webdav { .. }, Some(slash)) = (&self.address.service, name.rfind('/'))
            && !failure::is_busy(&error)
            && self.operator.create_dir(&name[..=slash]).await.is_ok()
        {
            return self.operator.write(name, bytes).await.map(drop);
        }
        Err(error)
    }

    async fn call(&self, call: Call) -> opendal::Result<Option<Vec<u8>>> {
        let read = match call {
            Call::Read(name) => self.read(&name).await,
            Call::Probe(name) => self.probe(&name).await,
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

    /// Makes no retry that would have to wait past `deadline`, or for longer than `silence`.
    async fn run(
        &self,
        mut calls: Vec<(usize, Call)>,
        (deadline, silence): (Option<Instant>, Duration),
        answers: &Sender<Answer>,
    ) -> opendal::Result<()> {
        self.greeted.get_or_try_init(|| self.knock()).await?;
        let mut last_answer = Instant::now();
        for (retries, width) in (0..).zip(WIDTHS) {
            let attempts =
                stream::iter(calls.clone()).map(|(index, call)| async move { (index, self.call(call).await) });
            let mut attempts = attempts.buffer_unordered(width);
            let error = loop {
                match attempts.next().await {
                    None => return Ok(()),
                    Some((index, Ok(bytes))) => {
                        calls.retain(|(pending, _)| *pending != index);
                        _ = answers.send(Ok((index, bytes)));
                        last_answer = Instant::now();
                    }
                    Some((_, Err(error))) => break error,
                }
            };
            drop(attempts);
            let delay = failure::delay(&error, retries);
            let has_time = last_answer.elapsed() + delay < silence
                && deadline.is_none_or(|deadline| Instant::now() + delay < deadline);
            if !failure::is_temporary(&error) || !has_time || WIDTHS.last() == Some(&width) {
                return Err(error);
            }
            tokio::time::sleep(delay).await;
            self.knock().await?;
        }
        Ok(())
    }
}

impl Connection {
    /// Connects to nothing yet.
    pub fn new(address: &Address) -> Result<Self, Fault> {
        let credentials = match address.service {
            Service::S3(Bucket { credentials: Credentials::Environment, .. }) => {
                ["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN"]
                    .map(|name| std::env::var(name).unwrap_or_default())
            }
            _ => [&address.user, &address.password, &address.token].map(String::clone),
        };
        let runtime = Runtime::start().map_err(|error| Fault::Failed(format!("cannot start a thread: {error}")))?;
        let operator = operator(address, &credentials).map_err(|error| describe(&error, &credentials))?;
        let client = Client { operator, address: address.clone(), greeted: Default::default() };
        Ok(Self { runtime, client: Arc::new(client), secrets: credentials.into() })
    }

    /// Makes the calls side by side, and hands over each answer with the position of its call.
    pub fn wave(
        &self,
        calls: Vec<Call>,
        patience: &Patience<'_>,
        mut receive: impl FnMut(usize, Option<Vec<u8>>),
    ) -> Result<(), Fault> {
        let (mut pending, client, (sender, answers)) = (calls.len(), self.client.clone(), unbounded());
        let limits = (patience.deadline, patience.silence);
        let task = self.runtime.handle.spawn(async move {
            if let Err(error) = client.run(calls.into_iter().enumerate().collect(), limits, &sender).await {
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
