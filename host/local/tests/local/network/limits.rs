//! What a hostile sandbox can cost its carrier.

use sandplug_sandbox::{Command, ConnectionCount};
use sandplug_test_guests::{PYTHON_PROBE, machine_has};

use super::{carrier, client::assert_reaches, machine_allowing, site::Site};
use crate::fixture::{Machine, eventually};

/// Sends damaged queries, and then asks for 3,000 names.
const DNS_FLOOD: &str = r#"
import random, socket
random.seed(1)
resolver = socket.socket(type=socket.SOCK_DGRAM)
def query(name):
    return bytes.fromhex("0001 0100 0001 0000 0000 0000") + bytes([len(name)]) + name + b"\7invalid\0\0\1\0\1"
for _ in range(3000):
    damaged = bytearray(query(b"name") + random.randbytes(random.randrange(600)))
    for _ in range(3):
        damaged[random.randrange(30)] = random.choice([0, 1, 0xC0, 0xFF])
    resolver.sendto(damaged[:random.randrange(len(damaged))], ("127.0.0.1", 53))
resolver = socket.socket(type=socket.SOCK_DGRAM)
resolver.settimeout(1)
for number in range(3000):
    while True:
        resolver.sendto(query(b"n%d" % number), ("127.0.0.1", 53))
        try:
            assert resolver.recv(512)[3] & 15 == 3
            break
        except TimeoutError:
            pass
"#;

#[tokio::test]
async fn damaged_queries_and_a_flood_of_names_are_survived_and_counted_within_a_bound() {
    if !machine_has(PYTHON_PROBE) {
        return;
    }
    let site = Site::start().await;
    let (closed, open) = (Machine::new().await, machine_allowing(&[&site.address]).await);
    let first = carrier::pid(&open);
    for machine in [&closed, &open] {
        assert!(machine.run(Command::new(["python3", "-Sc", DNS_FLOOD])).await.status.success());
        let counts = machine.egress().unwrap().take_connections().await.unwrap();
        assert!(counts.len() <= 513 && counts.iter().map(|it| it.count).sum::<u64>() >= 3000);
        assert!(counts.iter().any(|it| it.destination == ConnectionCount::OTHERS));
    }
    assert_reaches(&open, &site.address).await;
    assert_eq!(carrier::pid(&open), first);
}

#[tokio::test]
async fn connections_past_the_limit_wait_until_there_is_room() {
    if !machine_has(PYTHON_PROBE) {
        return;
    }
    let site = Site::start().await;
    let machine = machine_allowing(&[&site.address]).await;
    let flood = format!(
        "import socket, time\nheld = [socket.create_connection(('127.0.0.1', {0})) for _ in range(512)]\n\
         try: socket.create_connection(('127.0.0.1', {0}), timeout=0.5)\n\
         except TimeoutError: print('waits')",
        site.port
    );
    assert_eq!(machine.run(Command::new(["python3", "-Sc", &flood])).await.stdout, b"waits\n");
    eventually("all have arrived", async || site.connections() >= 512).await;
    assert_eq!(site.connections(), 512);
    assert_reaches(&machine, &site.address).await;
}

#[tokio::test]
async fn clients_that_never_read_hold_up_no_other_and_take_no_memory() {
    let site = Site::start().await;
    let machine = machine_allowing(&[&site.address]).await;
    let kib = || carrier::status(&machine, "RssAnon:").parse::<u64>().unwrap();
    let at_first = kib();
    let stalled = format!(
        r"for _ in {{1..20}}; do exec {{fd}}<>/dev/tcp/127.0.0.1/{}; printf 'GET /endless -\r\n\r\n' >&$fd; done
        head -c 50000000 <&$fd | wc -c; sleep 300 >/dev/null &",
        site.port
    );
    assert_eq!(machine.sh(&stalled).await, "50000000\n");
    assert_reaches(&machine, &site.address).await;
    assert!(kib() < at_first + 4096, "{at_first} KiB became {}", kib());
}
