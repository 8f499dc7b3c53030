//! One action on its way through the farm's queue and a worker.

use api::execution_client::ExecutionClient;
use bazel_remote_apis::build::bazel::remote::execution::v2 as api;
use bazel_remote_apis::google::longrunning::operations_client::OperationsClient;
use bazel_remote_apis::google::longrunning::{CancelOperationRequest, Operation, operation};
use parking_lot::Mutex;
use prost::Message;
use tonic::{Code, Status, Streaming};

use super::line::{Line, check};
use crate::action::Program;

/// A reply may have the output in it, and a server need not keep that under the usual limit.
const REPLY_LIMIT: usize = 64 << 20;

pub struct Execution<'e> {
    line: &'e Line,
    action: api::Digest,
    /// The server's name for it, while it is under way.
    operation: Mutex<Option<String>>,
}

impl<'e> Execution<'e> {
    pub fn new(line: &'e Line, action: api::Digest) -> Self {
        Self { line, action, operation: Mutex::new(None) }
    }

    /// Takes as long as the farm does. Whoever waits knows how long the jobs should take.
    pub async fn run(&self) -> Result<api::ActionResult, Status> {
        self.line.retrying(async || self.attempt().await).await
    }

    /// After a broken stream it waits for the same operation again. One that the server has forgotten starts anew.
    async fn attempt(&self) -> Result<api::ActionResult, Status> {
        let mut client = ExecutionClient::new(self.line.channel.clone()).max_decoding_message_size(REPLY_LIMIT);
        let known = self.operation.lock().clone();
        if let Some(name) = known {
            let request = self.line.request(api::WaitExecutionRequest { name });
            match async { self.follow(client.wait_execution(request).await?.into_inner()).await }.await {
                Err(status) if matches!(status.code(), Code::NotFound | Code::Unimplemented) => {}
                other => return other,
            }
        }
        let request = self.line.request(api::ExecuteRequest {
            instance_name: self.line.instance.clone(),
            action_digest: Some(self.action.clone()),
            skip_cache_lookup: true,
            inline_output_files: vec![Program::OUTPUT.into()],
            ..api::ExecuteRequest::default()
        });
        self.follow(client.execute(request).await?.into_inner()).await
    }

    async fn follow(&self, mut updates: Streaming<Operation>) -> Result<api::ActionResult, Status> {
        while let Some(update) = updates.message().await? {
            self.line.count_download(&update);
            *self.operation.lock() = (!update.done && !update.name.is_empty()).then_some(update.name);
            match update.result.filter(|_| update.done) {
                Some(operation::Result::Response(any)) => return result(&any.value),
                Some(operation::Result::Error(status)) => check(Some(status))?,
                None => {}
            }
        }
        Err(Status::unavailable("the server stopped reporting on an action"))
    }

    /// A server need not be able to. Most also give up an action whose stream has been closed, as it is by now.
    pub fn cancel(self) -> impl Future<Output = ()> + use<> {
        let (line, operation) = (self.line.clone(), self.operation.into_inner());
        async move {
            let Some(name) = operation else { return };
            let mut client = OperationsClient::new(line.channel.clone());
            _ = line.in_time(client.cancel_operation(line.request(CancelOperationRequest { name }))).await;
        }
    }
}

fn result(response: &[u8]) -> Result<api::ActionResult, Status> {
    let response = api::ExecuteResponse::decode(response).map_err(|error| Status::data_loss(error.to_string()))?;
    check(response.status)?;
    response.result.ok_or_else(|| Status::data_loss("an action has ended without a result"))
}
