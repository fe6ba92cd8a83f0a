//! `wasi:http`, and `http`, which says why a request failed.

use std::sync::{Arc, Mutex};

use futures::TryStreamExt;
use http_body::Frame;
use http_body_util::StreamBody;
use sandplug_sandbox::{Failure, FailureKind};
use wasmtime::{
    StoreContextMut,
    component::{Linker, Resource},
};
use wasmtime_wasi_http::{
    Error, RequestOptions, WasiBody, WasiHttpCtx, WasiHttpCtxView, WasiHttpHooks, WasiHttpView,
    p2::bindings::http::{
        outgoing_handler::Host as _,
        types::{Host as _, HostOutgoingRequest, Method, OutgoingRequest},
    },
};

use super::{
    InstanceState,
    http_client::{HttpClient, Timeouts},
    wit,
};
use crate::{gate::Gate, lock};

// A guest may hold thousands of each of these, and they are not in its memory.
const MAX_HEADER_BYTES: usize = 32 << 10;
const MAX_TEXT_BYTES: usize = 16 << 10;
const CHUNK_BYTES: usize = 32 << 10;
const HANDLER: &str = "wasi:http/outgoing-handler@0.2.12";
const TYPES: &str = "wasi:http/types@0.2.12";

type Pending<T> = Box<dyn Future<Output = Result<T, Error>> + Send>;

pub(super) struct Http {
    context: WasiHttpCtx,
    hooks: Hooks,
}

struct Hooks {
    client: Arc<HttpClient>,
    failure: Arc<Mutex<Option<Failure>>>,
}

impl Http {
    pub(super) fn new(gate: &Arc<Gate>) -> Self {
        let mut context = WasiHttpCtx::new();
        context.set_field_size_limit(MAX_HEADER_BYTES);
        let client = Arc::new(HttpClient::new(Arc::clone(gate)));
        Self { context, hooks: Hooks { client, failure: Arc::default() } }
    }
}

/// Links `wasi:http`, with a bound on each text that it would keep at any length.
pub(super) fn link(linker: &mut Linker<InstanceState>) -> wasmtime::Result<()> {
    type Store<'a> = StoreContextMut<'a, InstanceState>;
    type Request = Resource<OutgoingRequest>;

    fn is_long(text: Option<&String>) -> bool {
        text.is_some_and(|text| text.len() > MAX_TEXT_BYTES)
    }

    wasmtime_wasi_http::p2::add_only_http_to_linker_async(linker)?;
    // Wasmtime's own leaves the options in the table, which would use up `limits.handles`.
    linker.allow_shadowing(true).instance(HANDLER)?.func_wrap(
        "handle",
        |mut store: Store, (request, options): (Request, Option<Resource<RequestOptions>>)| {
            let mut http = store.data_mut().http();
            let lent = options.as_ref().map(|options| Resource::new_borrow(options.rep()));
            let sent = http.handle(request, lent);
            options.map(|options| http.table.delete(options)).transpose()?;
            Ok((match sent {
                Ok(response) => Ok(response),
                Err(error) => Err(http.convert_error_code(error)?),
            },))
        },
    )?;
    let mut types = linker.instance(TYPES)?;
    types.func_wrap(
        "[method]outgoing-request.set-method",
        |mut store: Store, (request, method): (Request, Method)| match &method {
            Method::Other(name) if is_long(Some(name)) => Ok((Err(()),)),
            _ => Ok((store.data_mut().http().set_method(request, method)?,)),
        },
    )?;
    types.func_wrap(
        "[method]outgoing-request.set-authority",
        |mut store: Store, (request, text): (Request, Option<String>)| match text {
            text if is_long(text.as_ref()) => Ok((Err(()),)),
            text => Ok((store.data_mut().http().set_authority(request, text)?,)),
        },
    )?;
    types.func_wrap(
        "[method]outgoing-request.set-path-with-query",
        |mut store: Store, (request, text): (Request, Option<String>)| match text {
            text if is_long(text.as_ref()) => Ok((Err(()),)),
            text => Ok((store.data_mut().http().set_path_with_query(request, text)?,)),
        },
    )
}

impl WasiHttpView for InstanceState {
    fn http(&mut self) -> WasiHttpCtxView<'_> {
        self.note_guest_ran();
        let Http { context, hooks } = &mut self.http;
        WasiHttpCtxView { hooks, table: &mut self.table, ctx: context }
    }
}

impl WasiHttpHooks for Hooks {
    fn send_request(
        &mut self,
        request: http::Request<WasiBody>,
        options: Option<RequestOptions>,
        _: Pending<()>,
    ) -> Pending<(http::Response<WasiBody>, Pending<()>)> {
        let timeouts = options.map_or_else(Timeouts::default, |options| Timeouts {
            connect: options.connect_timeout,
            first_byte: options.first_byte_timeout,
            between_bytes: options.between_bytes_timeout,
        });
        let (client, latest) = (Arc::clone(&self.client), Arc::clone(&self.failure));
        *lock(&latest) = None;
        let note = move |failure: Failure| error_code(lock(&latest).insert(failure));
        Box::new(async move {
            let sending = client.gate.trail().concurrently(client.send(request, timeouts));
            let response = sending.await.map_err(&note)?;
            let frames = response.map(|chunks| chunks.map_ok(Frame::data).map_err(note));
            Ok((
                frames.map(|it| WasiBody::new(StreamBody::new(it))),
                Box::new(async { Ok(()) }) as Pending<()>,
            ))
        })
    }

    fn set_host_header(&mut self) -> bool {
        false
    }

    fn p2_outgoing_body_chunk_size(&mut self) -> usize {
        CHUNK_BYTES
    }
}

fn error_code(failure: &Failure) -> Error {
    match (failure.kind(), failure.code()) {
        (FailureKind::Denied, _) => Error::HttpRequestDenied,
        (FailureKind::Timeout, _) => Error::HttpResponseTimeout,
        (FailureKind::Limit, _) => Error::ConnectionLimitReached,
        (_, "http.dns") => Error::DestinationNotFound,
        (_, "http.connect") => Error::ConnectionRefused,
        (_, "http.broken") => Error::ConnectionTerminated,
        (_, "http.method") => Error::HttpRequestMethodInvalid,
        (_, "http.url") => Error::HttpRequestUriInvalid,
        _ => Error::InternalError(Some(failure.message().into())),
    }
}

impl wit::http::Host for InstanceState {
    async fn take_failure(&mut self) -> wasmtime::Result<Option<wit::failures::Failure>> {
        Ok(lock(&self.http.hooks.failure).take().map(Into::into))
    }
}
