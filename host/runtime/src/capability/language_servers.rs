//! `language-servers`: completions and symbols.

use sandplug_sandbox::language_server::{Completion, Symbol};
use wasmtime::component::Resource;

use super::{
    HostResult, InstanceState, check_answer, check_transfer, checked_answer, parse_json,
    wit::language_servers as wit,
};
use crate::gate::{SandboxHandle, ServerHandle};

type Server = Resource<ServerHandle>;

impl wit::Host for InstanceState {
    async fn start_server(
        &mut self,
        sandbox: Resource<SandboxHandle>,
        argv: Vec<String>,
        root: String,
    ) -> HostResult<Server> {
        let server = self
            .gate
            .language_servers()
            .start(self.table.get(&sandbox)?, argv, root.parse()?)
            .await?;
        Ok(self.add(server)?)
    }
}

impl wit::HostLanguageServer for InstanceState {
    async fn open_file(
        &mut self,
        server: Server,
        path: String,
        language: String,
        content: Option<String>,
    ) -> HostResult<()> {
        let handle = self.table.get_mut(&server)?;
        let content = match content {
            Some(content) => check_transfer(content.len()).and(Ok(content))?,
            None => self.gate.language_servers().read_source(handle, &path).await?,
        };
        let server = self.gate.language_servers().admit_request(handle, "open", &path).await?;
        Ok(self.gate.wait(server.open(&path, &language, &content)).await?)
    }

    async fn close_file(&mut self, server: Server, path: String) -> HostResult<()> {
        let server = self
            .gate
            .language_servers()
            .admit_request(self.table.get_mut(&server)?, "close", &path)
            .await?;
        Ok(self.gate.wait(server.close(&path)).await?)
    }

    async fn completions(
        &mut self,
        server: Server,
        path: String,
        line: u32,
        column: u32,
    ) -> HostResult<Vec<wit::Completion>> {
        let server = self
            .gate
            .language_servers()
            .admit_request(self.table.get_mut(&server)?, "completions", &path)
            .await?;
        let found = self.gate.wait(server.completions(&path, line, column)).await?.into_iter();
        let convert = |Completion { label, kind, detail, .. }| wit::Completion {
            label,
            kind: kind.unwrap_or(0),
            detail: detail.unwrap_or_default(),
        };
        Ok(found.map(convert).collect())
    }

    async fn document_symbols(
        &mut self,
        server: Server,
        path: String,
    ) -> HostResult<Vec<wit::Definition>> {
        let server = self
            .gate
            .language_servers()
            .admit_request(self.table.get_mut(&server)?, "symbols", &path)
            .await?;
        definitions(self.gate.wait(server.document_symbols(&path)).await?)
    }

    async fn workspace_symbols(
        &mut self,
        server: Server,
        query: String,
    ) -> HostResult<Vec<wit::Definition>> {
        let server = self
            .gate
            .language_servers()
            .admit_request(self.table.get_mut(&server)?, "symbols", "")
            .await?;
        definitions(self.gate.wait(server.workspace_symbols(&query)).await?)
    }

    async fn request(
        &mut self,
        server: Server,
        method: String,
        params: String,
    ) -> HostResult<String> {
        let params = parse_json(&params)?;
        let server = self
            .gate
            .language_servers()
            .admit_request(self.table.get_mut(&server)?, &method, "")
            .await?;
        checked_answer(self.gate.wait(server.request(&method, params)).await?.to_string())
    }

    async fn drop(&mut self, server: Server) -> wasmtime::Result<()> {
        self.gate.language_servers().stop(self.table.delete(server)?).await;
        Ok(())
    }
}

fn definitions(symbols: Vec<Symbol>) -> HostResult<Vec<wit::Definition>> {
    check_answer(symbols.iter().map(|it| it.name.len() + it.path.len()).sum())?;
    let convert =
        |Symbol { name, kind, path, line, .. }| wit::Definition { name, kind, path, line };
    Ok(symbols.into_iter().map(convert).collect())
}
