//! The channel to the server, and what all requests on it have in common: headers, time limits and retries.

use std::error::Error;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use bazel_remote_apis::build::bazel::remote::execution::v2 as api;
use bazel_remote_apis::google::rpc;
use prost::Message;
use tonic::metadata::{MetadataMap, MetadataValue};
use tonic::transport::{Certificate, Channel, ClientTlsConfig, Endpoint, Identity};
use tonic::{Code, Extensions, Request, Status};

use crate::action::{Fault, Traffic};
use crate::settings::{Address, Headers, Settings, Tls};

/// gRPC's usual limit on a message, less some room for the rest of a request.
pub const MESSAGE_LIMIT: usize = (4 << 20) - (64 << 10);
/// The waits before a request is tried again. Local workers can always take over, so they are few and short.
const BACKOFF: [Duration; 3] = [Duration::from_millis(50), Duration::from_millis(200), Duration::from_millis(800)];
const SHA256: i32 = api::digest_function::Value::Sha256 as i32;

#[derive(Clone)]
pub struct Line {
    pub channel: Channel,
    pub instance: String,
    pub timeout: Duration,
    headers: Headers,
    metadata: MetadataMap,
    traffic: Arc<Traffic>,
}

fn tls_config(tls: &Tls) -> Result<ClientTlsConfig, String> {
    let read = |path: &Path| std::fs::read(path).map_err(|error| format!("cannot read {}: {error}", path.display()));
    let config = match &tls.certificate {
        Some(path) => ClientTlsConfig::new().ca_certificate(Certificate::from_pem(read(path)?)),
        None => ClientTlsConfig::new().with_native_roots(),
    };
    match (&tls.client_certificate, &tls.client_key) {
        (Some(certificate), Some(key)) => Ok(config.identity(Identity::from_pem(read(certificate)?, read(key)?))),
        (None, None) => Ok(config),
        _ => Err("executor_tls_client_certificate and executor_tls_client_key go together; set both".into()),
    }
}

/// The last cause is the one that a user can act on, such as a refused connection.
fn root_cause(error: &(dyn Error + 'static)) -> String {
    std::iter::successors(Some(error), |&error| error.source()).last().unwrap_or(error).to_string()
}

fn endpoint(settings: &Settings) -> Result<Endpoint, String> {
    let parse = |uri: String| Endpoint::from_shared(uri).map_err(|error| root_cause(&error));
    match &settings.address {
        Address::Plain(host) => parse(format!("http://{host}")),
        Address::Socket(path) => parse(format!("unix://{path}")),
        Address::Tls(host) => parse(format!("https://{host}"))?
            .tls_config(tls_config(&settings.tls)?)
            .map_err(|error| format!("cannot use the TLS files: {}", root_cause(&error))),
    }
}

/// For the status of one blob or one action, which the API puts inside a reply.
pub fn check(status: Option<rpc::Status>) -> Result<(), Status> {
    let failure = status.filter(|status| status.code != Code::Ok as i32);
    failure.map_or(Ok(()), |status| Err(Status::new(status.code.into(), status.message)))
}

fn is_transient(status: &Status) -> bool {
    // tonic has the last two for a connection that breaks.
    let codes =
        [Code::Unavailable, Code::ResourceExhausted, Code::Aborted, Code::Internal, Code::Unknown, Code::Cancelled];
    codes.contains(&status.code())
}

impl Line {
    /// Connects with the first request, and again whenever the connection has been lost.
    pub fn new(settings: &Settings, traffic: Arc<Traffic>) -> Result<Self, Fault> {
        let Settings { instance, headers, timeout, .. } = settings.clone();
        let endpoint = endpoint(settings).map_err(Fault::Failed)?;
        let channel = endpoint.connect_timeout(timeout).tcp_nodelay(true).connect_lazy();
        let tool = api::ToolDetails { tool_name: "optd".into(), tool_version: env!("CARGO_PKG_VERSION").into() };
        let about = api::RequestMetadata {
            tool_details: Some(tool),
            tool_invocation_id: uuid::Uuid::new_v4().to_string(),
            ..api::RequestMetadata::default()
        };
        let mut metadata = MetadataMap::from_headers(headers.0.iter().cloned().collect());
        let about = MetadataValue::from_bytes(&about.encode_to_vec());
        metadata.insert_bin("build.bazel.remote.execution.v2.requestmetadata-bin", about);
        Ok(Self { channel, instance, timeout, headers, metadata, traffic })
    }

    pub fn request<M: Message>(&self, message: M) -> Request<M> {
        self.count_upload(message.encoded_len());
        self.stream(message)
    }

    /// Whoever makes the messages counts them.
    pub fn stream<S>(&self, messages: S) -> Request<S> {
        Request::from_parts(self.metadata.clone(), Extensions::default(), messages)
    }

    pub fn count_upload(&self, bytes: usize) {
        self.traffic.uploaded.fetch_add(bytes as u64, Relaxed);
    }

    pub fn count_download(&self, reply: &impl Message) {
        self.traffic.downloaded.fetch_add(reply.encoded_len() as u64, Relaxed);
    }

    pub fn silence(&self) -> Status {
        Status::deadline_exceeded(format!("no answer in {:?}", self.timeout))
    }

    pub async fn in_time<T>(&self, reply: impl Future<Output = Result<T, Status>>) -> Result<T, Status> {
        tokio::time::timeout(self.timeout, reply).await.map_err(|_| self.silence())?
    }

    /// Tries again after the errors that gRPC and the API call transient.
    pub async fn retrying<T>(&self, attempt: impl AsyncFn() -> Result<T, Status>) -> Result<T, Status> {
        for wait in BACKOFF {
            match attempt().await {
                Err(status) if is_transient(&status) => tokio::time::sleep(wait).await,
                other => return other,
            }
        }
        attempt().await
    }

    /// Returns the most bytes that a request of several blobs may have.
    pub async fn negotiate(&self) -> Result<usize, Status> {
        let ask = async || {
            let mut client = api::capabilities_client::CapabilitiesClient::new(self.channel.clone());
            let question = api::GetCapabilitiesRequest { instance_name: self.instance.clone() };
            self.in_time(client.get_capabilities(self.request(question))).await
        };
        let server = self.retrying(ask).await?.into_inner();
        let (cache, execution) =
            (server.cache_capabilities.unwrap_or_default(), server.execution_capabilities.unwrap_or_default());
        let lowest = server.deprecated_api_version.or(server.low_api_version);
        let lack = if lowest.is_some_and(|it| it.major > 2) || server.high_api_version.is_some_and(|it| it.major < 2) {
            "the server does not speak version 2 of the Remote Execution API"
        } else if !execution.exec_enabled {
            "the server runs no actions; check executor_instance, and that this is not only a cache"
        } else if execution.digest_function != SHA256 && !execution.digest_functions.contains(&SHA256) {
            "the server does not take SHA-256 digests"
        } else {
            let limit = usize::try_from(cache.max_batch_total_size_bytes).ok().filter(|&limit| limit > 0);
            return Ok(limit.map_or(MESSAGE_LIMIT, |limit| limit.min(MESSAGE_LIMIT)));
        };
        Err(Status::unimplemented(lack))
    }

    pub fn hide_credentials(&self, text: &str) -> String {
        self.headers.hide_in(text)
    }

    pub fn fault(&self, status: &Status) -> Fault {
        let cause = self.hide_credentials(&status.source().map_or_else(|| status.message().into(), root_cause));
        // A proxy in front of the server refuses in plain HTTP.
        let is_refusal = matches!(status.code(), Code::Unauthenticated | Code::PermissionDenied)
            || ["status: 401", "status: 403"].iter().any(|words| cause.contains(words));
        let remedy = if is_refusal { "; check executor_headers and the TLS files" } else { "" };
        Fault::Failed(format!("{cause:.500} ({:?}){remedy}", status.code()))
    }
}
