//! Connecting through a company's HTTP proxy.

use std::{fmt::Write as _, io, net::SocketAddr};

use base64::{Engine, prelude::BASE64_STANDARD};
use sandplug_sandbox::Destination;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
};

use super::destination::Target;
use crate::messages::Proxy;

const MAX_HEAD_BYTES: usize = 16 << 10;

pub(super) struct CompanyProxy {
    address: String,
    login: Option<String>,
    exceptions: Vec<Destination>,
}

impl CompanyProxy {
    pub(super) fn new(Proxy { address, login, exceptions }: Proxy) -> io::Result<Self> {
        let exceptions = exceptions.iter().map(|rule| rule.parse().map_err(io::Error::other));
        Ok(Self { address, login, exceptions: exceptions.collect::<io::Result<_>>()? })
    }

    /// `address` is one that the target has here.
    pub(super) fn is_for(&self, target: &Target, address: Option<SocketAddr>) -> bool {
        let forms = address.iter().map(ToString::to_string).chain([target.to_string()]);
        let mut forms = forms.filter_map(|text| text.parse().ok());
        !address.is_some_and(|address| address.ip().is_loopback())
            && !forms.any(|form| self.exceptions.iter().any(|rule| rule.matches(&form)))
    }

    /// Asks by name, since that is what such a proxy's own rules go by.
    pub(super) async fn connect(&self, target: &Target) -> io::Result<TcpStream> {
        let mut request = format!("CONNECT {target} HTTP/1.1\r\nHost: {target}\r\n");
        if let Some(login) = &self.login {
            let _ =
                write!(request, "Proxy-Authorization: Basic {}\r\n", BASE64_STANDARD.encode(login));
        }
        let mut proxy = TcpStream::connect(&self.address).await?;
        proxy.write_all((request + "\r\n").as_bytes()).await?;

        // A byte at a time, since what follows is the server's, and must stay in the socket.
        let mut head = Vec::new();
        while !head.ends_with(b"\r\n\r\n") && head.len() < MAX_HEAD_BYTES {
            head.push(proxy.read_u8().await?);
        }
        let mut headers = [httparse::EMPTY_HEADER; 64];
        let mut answer = httparse::Response::new(&mut headers);
        match (answer.parse(&head), answer.code) {
            (Ok(httparse::Status::Complete(_)), Some(200..300)) => Ok(proxy),
            (_, code) => Err(io::Error::other(format!("the proxy answered {}", code.unwrap_or(0)))),
        }
    }
}
