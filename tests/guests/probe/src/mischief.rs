//! What a broken or hostile plugin does, and what it can reach through WASI.

use std::{
    hint::black_box,
    io::Write,
    mem::forget,
    sync::atomic::{AtomicU32, Ordering},
    time::{Duration, SystemTime},
};

use serde_json::{Value, json};

use crate::{
    bindings::sandplug::host::{processes::Command, reporting, sandboxes::SandboxOptions},
    number, text,
};

pub(crate) fn perform(step: &Value) -> Option<Value> {
    static COUNT: AtomicU32 = AtomicU32::new(0);

    match text(step, "do") {
        "count" => return Some((COUNT.fetch_add(1, Ordering::Relaxed) + 1).into()),
        "wasi" => return Some(reach()),
        "recurse" => return Some(recurse(0).into()),
        "panic" => panic!("{}", text(step, "text")),
        "exit" => std::process::exit(3),
        "spin" => loop {
            black_box(());
        },
        "sleep" => std::thread::sleep(Duration::from_millis(number(step, "millis", 0).into())),
        "allocate" => {
            forget(black_box(Vec::<u8>::with_capacity((number(step, "mib", 0) as usize) << 20)));
        }
        "hoard-handles" => {
            (0..number(step, "times", 0)).for_each(|_| forget(SandboxOptions::new()));
        }
        "hoard-input" => {
            let mebibyte = vec![0; 1 << 20];
            for _ in 0..number(step, "mib", 0) {
                let command = Command::shell("cat");
                command.set_stdin(&mebibyte);
                forget(command);
            }
        }
        "print" => {
            let text = text(step, "text").repeat(number(step, "times", 1) as usize);
            let mut stdout = std::io::stdout();
            stdout.write_all(text.as_bytes()).and_then(|()| stdout.flush()).unwrap();
        }
        "log" => reporting::log(reporting::Level::Info, text(step, "text")),
        "progress" => reporting::progress(text(step, "text"), Some(1.0), Some(f64::NAN)),
        _ => return None,
    }
    Some(Value::Null)
}

fn reach() -> Value {
    json!({
        "variables": std::env::vars().count(),
        "arguments": std::env::args().count(),
        "stdin": std::io::read_to_string(std::io::stdin()).unwrap(),
        "files": std::fs::read_dir("/").is_ok() || std::fs::read_dir(".").is_ok(),
        "sockets": std::net::TcpListener::bind("127.0.0.1:0").is_ok()
            || std::net::UdpSocket::bind("127.0.0.1:0").is_ok(),
        "clock": SystemTime::now() > SystemTime::UNIX_EPOCH,
    })
}

/// Keeps nothing in linear memory, so that it is the host's stack that runs out.
#[inline(never)]
fn recurse(depth: u32) -> u32 {
    static NEVER: AtomicU32 = AtomicU32::new(u32::MAX);
    if depth == black_box(&NEVER).load(Ordering::Relaxed) {
        0
    } else {
        recurse(depth + 1) / 3 + depth
    }
}
