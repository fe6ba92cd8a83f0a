//! Commands and terminals, which the init runs.

use sandplug_init::commands;
use sandplug_sandbox::{Attachment, Command, ProcessInfo, Processes, Result, async_trait};

use super::{protocol::Use, sandbox::LocalSandbox, users};

#[async_trait]
impl Processes for LocalSandbox {
    async fn start(&self, command: &Command) -> Result<Attachment> {
        let (name, image) = (commands::user_of(command), self.link.image()?);
        let is_separate = image.as_ref().is_some_and(|image| image.others.is_some());
        let user =
            if is_separate { users::find(&self.link, name).await? } else { users::usual(name)? };
        let (network, own) = (self.network.variables().await?, self.link.record()?.env);
        let own = network.iter().chain(&own).map(|(name, value)| (name, value));
        let image = image.iter().flat_map(|image| &image.env);
        let start = commands::describe(command, Some(&user.home), image, own);
        let request = if is_separate {
            Use::StartAs { command: start, account: user.account }
        } else {
            Use::Start { command: start }
        };
        commands::start(&self.link, command, request).await
    }

    async fn connect(&self, id: &str) -> Result<Attachment> {
        commands::connect(&self.link, id).await
    }

    async fn list(&self) -> Result<Vec<ProcessInfo>> {
        commands::list(&self.link).await
    }

    async fn is_idle(&self) -> Result<bool> {
        commands::is_idle(&self.link).await
    }

    async fn kill(&self, id: &str) -> Result<()> {
        commands::kill(&self.link, id).await
    }
}
