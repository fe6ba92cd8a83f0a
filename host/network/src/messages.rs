//! What a host and a carrier say to each other. A connection carries one order and its report.
//!
//! A carrier can outlive the program that started it, so these change by the rules of the init's
//! protocol: a new order takes a new tag.

use std::io;

use sandplug_init::codec::{self, Wire, choice, record};
use sha2::{Digest as _, Sha256};
use tokio::io::{AsyncRead, AsyncReadExt};

use crate::tally::Tally;

/// In the sandbox's folder: the carrier's socket, or a file that says where that is.
pub const SOCKET: &str = "carrier";

/// Where the carrier listens inside, if that is free. It is above the ports that Linux hands out.
pub const EGRESS_PORT: u16 = 61080;

pub(crate) const TOKEN_HEADER: &str = "x-sandplug-token";

/// Tells whether a carrier has some settings, without its having to send them.
type Digest = Box<[u8]>;

pub(crate) fn digest(settings: &impl Wire) -> Digest {
    Sha256::digest(codec::encode(settings)).as_slice().into()
}

/// Waits for one message.
pub async fn receive<T: Wire>(stream: &mut (impl AsyncRead + Unpin)) -> io::Result<T> {
    let mut frame = vec![0; codec::HEADER_BYTES];
    stream.read_exact(&mut frame).await?;
    frame.resize(codec::frame_size(&frame)?, 0);
    stream.read_exact(frame.get_mut(codec::HEADER_BYTES..).unwrap_or_default()).await?;
    codec::decode(&frame)
}

choice! {
    enum Order {
        /// Answered by `Described`.
        0 => Describe,
        /// Answered by `Described`, once the settings hold for open connections too.
        1 => Configure { settings: Configuration },
        /// Answered by `Counted`.
        2 => TakeConnections,
        /// Answered by `Opened`. The proxy lasts as long as the connection.
        3 => OpenSecretProxy { secrets: Secrets },
    }
}

choice! {
    enum Report {
        0 => Described { status: Status },
        1 => Counted { tally: Tally },
        2 => Opened { port: u16 },
        /// `step` is worded to follow "cannot".
        3 => Failed { step: String, reason: String },
        /// The kernel can't divert the sandbox's connections.
        4 => Unsupported { reason: String },
    }
}

record! {
    /// What is absent stays as it is.
    struct Configuration {
        rules: Rules,
        /// Each port of the sandbox that has a URL, with the host's port to try for it.
        forwards: Vec<(u16, u16)>,
        /// What requests to those ports must show. Without it, they are public.
        token: Option<String>,
        proxy: Option<Proxy>,
        secrets: Option<Secrets>,
    }
}

record! {
    struct Rules {
        allow: Vec<String>,
        deny: Vec<String>,
    }
}

record! {
    struct Proxy {
        /// `HOST:PORT`.
        address: String,
        /// `USER:PASSWORD`.
        login: Option<String>,
        exceptions: Vec<String>,
    }
}

record! {
    struct Secret {
        placeholder: String,
        origin: String,
        header: String,
        value: String,
    }
}

record! {
    struct Secrets {
        list: Vec<Secret>,
        /// The key of the sandbox's certificate authority, as PKCS #8. Empty if no server has HTTPS.
        authority_key: Box<[u8]>,
        /// The certificates that the host trusts, as DER.
        roots: Vec<Box<[u8]>>,
    }
}

record! {
    #[derive(Clone, Default)]
    struct Status {
        rules: Option<Digest>,
        proxy: Option<Digest>,
        /// Of their list alone.
        secrets: Option<Digest>,
        forwards: Vec<(u16, u16)>,
        /// The sandbox's ports that the carrier listens on.
        own_ports: Vec<u16>,
    }
}
