//! The `command` resource of `processes`.

use std::time::Duration;

use bytes::Bytes;
use sandplug_sandbox::{Command, Failure, Program, Result, SandboxPath, Stdin};
use wasmtime::component::Resource;

use super::{Draft, InstanceState, wit::processes as wit};
use crate::limits::Charge;

pub type CommandDraft = Draft<Command>;

/// Input can outlive both its command and its process's handle, so it carries its own charge.
struct ChargedInput {
    bytes: Vec<u8>,
    _charge: Charge,
}

impl AsRef<[u8]> for ChargedInput {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}

impl wit::HostCommand for InstanceState {
    async fn new(
        &mut self,
        program: String,
        args: Vec<String>,
    ) -> wasmtime::Result<Resource<CommandDraft>> {
        let bytes =
            program.len() + args.iter().map(|arg| arg.len() + size_of::<String>()).sum::<usize>();
        self.draft(
            Command::new([program].into_iter().chain(args))
                .max_output(self.gate.processes().max_output()),
            bytes,
        )
    }

    async fn shell(&mut self, script: String) -> wasmtime::Result<Resource<CommandDraft>> {
        let bytes = script.len();
        self.draft(Command::shell(script).max_output(self.gate.processes().max_output()), bytes)
    }

    async fn set_shell(
        &mut self,
        draft: Resource<CommandDraft>,
        shell: String,
    ) -> wasmtime::Result<()> {
        self.try_amend(&draft, shell.len(), |command| shell_of(command).map(|(to, _)| *to = shell))
    }

    async fn set_login(
        &mut self,
        draft: Resource<CommandDraft>,
        login: bool,
    ) -> wasmtime::Result<()> {
        self.try_amend(&draft, 0, |command| shell_of(command).map(|(_, to)| *to = login))
    }

    async fn set_env(
        &mut self,
        draft: Resource<CommandDraft>,
        name: String,
        value: String,
    ) -> wasmtime::Result<()> {
        self.amend(&draft, name.len() + value.len(), |command| command.env.extend([(name, value)]))
    }

    async fn set_secret_env(
        &mut self,
        draft: Resource<CommandDraft>,
        name: String,
        secret: String,
    ) -> wasmtime::Result<()> {
        let value = self.gate.secrets().for_env(&secret).await;
        let bytes = name.len() + value.as_ref().map_or(0, String::len);
        self.try_amend(&draft, bytes, |it| value.map(|value| it.env.extend([(name, value)])))
    }

    async fn set_cwd(
        &mut self,
        draft: Resource<CommandDraft>,
        path: String,
    ) -> wasmtime::Result<()> {
        self.try_amend(&draft, path.len(), |command| {
            SandboxPath::parse(&path).map(|path| command.cwd = path)
        })
    }

    async fn set_user(
        &mut self,
        draft: Resource<CommandDraft>,
        user: String,
    ) -> wasmtime::Result<()> {
        self.amend(&draft, user.len(), |command| command.user = Some(user))
    }

    async fn set_stdin(
        &mut self,
        draft: Resource<CommandDraft>,
        bytes: Vec<u8>,
    ) -> wasmtime::Result<()> {
        let input = ChargedInput { _charge: self.memory.charge(bytes.len())?, bytes };
        self.amend(&draft, 0, |command| command.stdin = Stdin::Bytes(Bytes::from_owner(input)))
    }

    async fn set_stdin_open(&mut self, draft: Resource<CommandDraft>) -> wasmtime::Result<()> {
        self.amend(&draft, 0, |command| command.stdin = Stdin::Open)
    }

    async fn set_timeout_millis(
        &mut self,
        draft: Resource<CommandDraft>,
        millis: u32,
    ) -> wasmtime::Result<()> {
        self.amend(&draft, 0, |command| {
            command.timeout = Some(Duration::from_millis(millis.into()));
        })
    }

    async fn set_max_output_bytes(
        &mut self,
        draft: Resource<CommandDraft>,
        bytes: u32,
    ) -> wasmtime::Result<()> {
        let kept = self.gate.processes().max_output().min(bytes as usize);
        self.amend(&draft, 0, |command| command.max_output = kept)
    }

    async fn set_retain(
        &mut self,
        draft: Resource<CommandDraft>,
        retain: bool,
    ) -> wasmtime::Result<()> {
        self.amend(&draft, 0, |command| command.retain = retain)
    }

    async fn set_session(
        &mut self,
        draft: Resource<CommandDraft>,
        id: String,
    ) -> wasmtime::Result<()> {
        self.amend(&draft, id.len(), |command| command.session = Some(id))
    }

    async fn drop(&mut self, draft: Resource<CommandDraft>) -> wasmtime::Result<()> {
        self.release(draft)
    }
}

fn shell_of(command: &mut Command) -> Result<(&mut String, &mut bool)> {
    let Program::Shell { shell, login, .. } = &mut command.program else {
        let message = "shell options apply only to a script; create the command with `shell`";
        return Err(Failure::invalid("command.invalid", message));
    };
    Ok((shell, login))
}
