//! The stdio transport. That of rmcp says nothing to a line that is not JSON.

use std::{path::Path, sync::Arc};

use futures::{SinkExt, StreamExt, channel::mpsc};
use rmcp::{
    ErrorData,
    model::{
        ClientJsonRpcMessage, ClientRequest, JsonRpcMessage, JsonRpcRequest, ServerJsonRpcMessage,
    },
    service::serve_directly,
};
use serde::Deserialize;
use serde_json::Value;

use super::{Client, Server, order::Arrivals, refusal};
use crate::{
    exit::Result,
    print,
    run::input::{self, Source},
};

pub(super) async fn serve(server: &Arc<Server>) -> Result {
    let ((mut requests, incoming), (mut outgoing, mut answers)) =
        (mpsc::channel(16), mpsc::channel(16));
    // Directly, so that a wrong first message gets an error like any other, and ends nothing.
    let client = Client::new(server, Client::ANY_VERSION, None);
    let service = serve_directly(client, (outgoing.clone(), incoming), None);

    let reading = async move {
        let mut stdin = Source::open(Path::new("-")).await?;
        let arrivals = Arrivals::default();
        while let Some((_, line)) = stdin.next_line().await? {
            let _ = match parse(&line) {
                Ok(mut message) => {
                    if let JsonRpcMessage::Request(JsonRpcRequest { request, .. }) = &mut message
                        && let ClientRequest::CallToolRequest(call) = request
                    {
                        call.extensions.insert(arrivals.ticket());
                    }
                    requests.send(message).await
                }
                Err(refusal) => outgoing.send(*refusal).await,
            };
        }
        // The calls in progress get a few seconds to answer, as a pipe from `echo` needs.
        drop((requests, outgoing));
        let _ = service.waiting().await;
        Ok(())
    };
    let writing = async {
        while let Some(message) = answers.next().await {
            print::json_line(&message).await?;
        }
        Result::Ok(())
    };
    tokio::try_join!(reading, writing).map(drop)
}

fn parse(line: &[u8]) -> std::result::Result<ClientJsonRpcMessage, Box<ServerJsonRpcMessage>> {
    if let Some(refusal) = refusal::if_too_large(line) {
        return Err(refusal.into());
    }
    let refusal = |error| Box::new(refusal::of(line, error));
    let value: Value = input::parse(line)
        .map_err(|reason| refusal(ErrorData::parse_error(format!("the line {reason}"), None)))?;
    ClientJsonRpcMessage::deserialize(&value).map_err(|_| {
        refusal(ErrorData::invalid_request("the line is not a JSON-RPC 2.0 message", None))
    })
}
