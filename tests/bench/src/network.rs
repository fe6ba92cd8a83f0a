//! A local sandbox's connections to a server on loopback, beside the same client's from the host.

use std::{
    io::{Read, Write},
    net::TcpListener,
    process, thread,
    time::Duration,
};

use anyhow::{Result, ensure};
use sandplug::{
    local::Local,
    sandbox::{Command, Home, Network, Provider, SandboxSpec},
};

use crate::{
    images::create,
    measure::{middle, millis, row},
};

const DOWNLOAD_MIB: u16 = 2048;

/// Prints the seconds for one download, and the median for a connection with one exchange.
const CLIENT: &str = r#"
import socket, statistics, sys, time
def fetch(order, buffer=bytearray(1 << 20)):
    start = time.perf_counter()
    with socket.create_connection(("127.0.0.1", int(sys.argv[1]))) as server:
        server.send(order)
        while server.recv_into(buffer):
            pass
    return time.perf_counter() - start
print(fetch(b"d"), statistics.median(fetch(b"-") for _ in range(1000)))
"#;

pub(crate) async fn run() -> Result<()> {
    let (home, port) = (tempfile::tempdir()?, serve()?);
    let local = Local::builder().home(Home::at(&home)).build()?;
    let mut spec = SandboxSpec::default();
    let closed = create(&local, spec.clone()).await?;
    spec.network = Network::parse(&[format!("127.0.0.1:{port}")], &[])?;
    row("Create and first command, with no network", millis(closed), "");
    row("The same with a network", millis(create(&local, spec.clone()).await?), "");

    let (sandbox, argv) =
        (local.create(&spec).await?, ["/usr/bin/python3", "-Sc", CLIENT, &port.to_string()]);
    let (mut direct, mut carried) = (Vec::new(), Vec::new());
    for _ in 0..7 {
        let [program, arguments @ ..] = argv;
        direct.push(times(&process::Command::new(program).args(arguments).output()?.stdout)?);
        carried.push(times(&sandbox.processes()?.run(&Command::new(argv)).await?.stdout)?);
    }
    sandbox.destroy().await?;
    let medians = |rounds: Vec<_>| {
        let (downloads, connections) = rounds.into_iter().unzip();
        anyhow::Ok((middle(downloads)?, middle(connections)?))
    };
    let (direct, carried) = (medians(direct)?, medians(carried)?);
    let speed = |time: Duration| f64::from(DOWNLOAD_MIB) / time.as_secs_f64();
    let share = direct.0.div_duration_f64(carried.0);
    let result =
        format!("{:.0} MiB/s against {:.0}: {share:.2}", speed(carried.0), speed(direct.0));
    row("A download, against a direct one", result, "0.5");
    let result = format!("{} against {}", millis(carried.1), millis(direct.1));
    row("A new connection and one exchange", result, "1 ms more");
    Ok(())
}

fn times(printed: &[u8]) -> Result<(Duration, Duration)> {
    let printed = str::from_utf8(printed)?.trim();
    ensure!(printed.contains(' '), "the client failed");
    let (download, connection) = printed.split_once(' ').unwrap_or_default();
    Ok((Duration::from_secs_f64(download.parse()?), Duration::from_secs_f64(connection.parse()?)))
}

/// Answers `d` with the download, and anything else with one byte.
fn serve() -> Result<u16> {
    let listener = TcpListener::bind("127.0.0.1:0")?;
    let (port, mebibyte) = (listener.local_addr()?.port(), vec![0; 1 << 20]);
    thread::spawn(move || {
        for mut client in listener.incoming().flatten() {
            let mut order = [0];
            let _ = client.read_exact(&mut order).and_then(|()| match &order {
                b"d" => (0..DOWNLOAD_MIB).try_for_each(|_| client.write_all(&mebibyte)),
                _ => client.write_all(&order),
            });
        }
    });
    Ok(port)
}
