//! Credentials from where AWS's own tools look for them.
//!
//! OpenDAL's chain has no way to run a `credential_process`, and would go on to sign as the machine instead.

use std::process::Command;

use reqsign_aws_v4::{Credential, DefaultCredentialProvider, ProcessCredentialProvider};
use reqsign_core::{CommandExecute, CommandOutput, Context, Error, ProvideCredential, Result};

#[derive(Debug)]
pub struct Ambient;

impl ProvideCredential for Ambient {
    type Credential = Credential;

    async fn provide_credential(&self, context: &Context) -> Result<Option<Credential>> {
        let context = &context.clone().with_command_execute(Subprocess);
        let without_process = || DefaultCredentialProvider::builder().no_process();
        if let Some(found) = without_process().no_ecs().no_imds().build().provide_credential(context).await? {
            return Ok(Some(found));
        }
        // The error could quote a secret that the program printed.
        let complain = |_: &Error| tracing::warn!("the profile's credential_process failed; run it to see why");
        if let Some(found) = ProcessCredentialProvider::new().provide_credential(context).await.inspect_err(complain)? {
            return Ok(Some(found));
        }
        let machine = without_process().no_env().no_profile().no_sso().no_web_identity();
        machine.build().provide_credential(context).await
    }
}

/// tokio's own processes would take over the daemon's `SIGCHLD`.
#[derive(Debug)]
struct Subprocess;

impl CommandExecute for Subprocess {
    async fn command_execute(&self, program: &str, arguments: &[&str]) -> Result<CommandOutput> {
        let mut command = Command::new(program);
        command.args(arguments);
        let finished = tokio::task::spawn_blocking(move || command.output()).await;
        let output = finished.map_err(std::io::Error::from).flatten()?;
        Ok(CommandOutput { status: output.status.code().unwrap_or(-1), stdout: output.stdout, stderr: output.stderr })
    }
}
