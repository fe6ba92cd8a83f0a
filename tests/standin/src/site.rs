//! A web server for sandboxes to reach, or not.

use std::{
    io::{self, BufRead, BufReader, Write},
    net::{IpAddr, Ipv4Addr, SocketAddr, TcpListener},
    sync::mpsc,
    thread,
};

/// A web server on loopback, which notes each connection before it answers.
pub struct Site {
    address: SocketAddr,
    visits: mpsc::Receiver<()>,
}

impl Site {
    /// An address for it to play. It is one kept for examples, and nothing connects to it.
    pub const PUBLIC_IP: IpAddr = IpAddr::V4(Ipv4Addr::new(203, 0, 113, 7));

    /// Starts to serve.
    pub fn start() -> io::Result<Self> {
        let listener = TcpListener::bind("127.0.0.2:0")?;
        let (address, (visit, visits)) = (listener.local_addr()?, mpsc::channel());
        thread::spawn(move || {
            for mut socket in listener.incoming().flatten().take_while(|_| visit.send(()).is_ok()) {
                BufReader::new(&socket).lines().map_while(Result::ok).find(String::is_empty);
                // A visitor who has left is still counted.
                let _ = socket.write_all(b"HTTP/1.0 200 OK\r\n\r\nhello");
            }
        });
        Ok(Self { address, visits })
    }

    /// Where it listens.
    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// A shell script that prints its page.
    pub fn fetch_script(&self) -> String {
        let fetch = format!("print(urlopen('http://{}').read().decode())", self.address);
        format!(r#"python3 -c "from urllib.request import *; {fetch}" 2>/dev/null"#)
    }

    /// Whether the script that printed `output` connected.
    ///
    /// # Panics
    ///
    /// If it connected and got no page, or got one from elsewhere.
    pub fn was_visited(&self, output: &[u8]) -> bool {
        let visited = self.visits.try_recv().is_ok();
        assert_eq!(output == b"hello\n", visited, "{}", output.escape_ascii());
        visited
    }
}
