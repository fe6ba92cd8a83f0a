//! A web server on the host, which remembers who came.

use std::{
    fs, io,
    sync::{
        Arc, Mutex,
        atomic::{AtomicUsize, Ordering},
    },
};

use tempfile::TempDir;
use tokio::{
    io::{AsyncBufRead, AsyncBufReadExt, AsyncWriteExt, BufReader},
    net::{TcpListener, TcpStream},
};

/// Serves the files of a folder, which starts with `hello`. It ends with its test's runtime.
pub(super) struct Site {
    /// `127.0.0.1:PORT`.
    pub(super) address: String,
    pub(super) port: u16,
    pub(super) folder: TempDir,
    connections: AtomicUsize,
    heads: Mutex<Vec<String>>,
}

impl Site {
    pub(super) async fn start() -> Arc<Self> {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let (address, folder) = (listener.local_addr().unwrap(), TempDir::new().unwrap());
        fs::write(folder.path().join("hello"), "from the host").unwrap();
        let site = Arc::new(Self {
            address: address.to_string(),
            port: address.port(),
            folder,
            connections: AtomicUsize::new(0),
            heads: Mutex::default(),
        });
        let serving = Arc::clone(&site);
        tokio::spawn(async move {
            while let Ok((stream, _)) = listener.accept().await {
                serving.connections.fetch_add(1, Ordering::SeqCst);
                tokio::spawn(Arc::clone(&serving).answer(stream));
            }
        });
        site
    }

    pub(super) fn connections(&self) -> usize {
        self.connections.load(Ordering::SeqCst)
    }

    /// In lower case.
    pub(super) fn last_head(&self) -> String {
        self.heads.lock().unwrap().last().unwrap().to_lowercase()
    }

    async fn answer(self: Arc<Self>, stream: TcpStream) -> io::Result<()> {
        let mut stream = BufReader::new(stream);
        let head = read_head(&mut stream).await?;
        let path = head.split([' ', '?']).nth(1).unwrap_or_default().trim_start_matches('/');
        let mut file = self.folder.path().join(path);
        if file.is_dir() {
            file.push("index.html");
        }
        self.heads.lock().unwrap().push(head);
        let (status, body) = fs::read(file).map_or((404, Vec::new()), |body| (200, body));
        let head = format!(
            "HTTP/1.0 {status} -\r\ncontent-type: text/html\r\ncontent-length: {}\r\n\r\n",
            body.len()
        );
        stream.write_all(&[head.as_bytes(), &body].concat()).await
    }
}

pub(super) async fn read_head(stream: &mut (impl AsyncBufRead + Unpin)) -> io::Result<String> {
    let mut head = String::new();
    while stream.read_line(&mut head).await? > "\r\n".len() {}
    Ok(head)
}
