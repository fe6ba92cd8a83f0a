//! Makes system calls inside a sandbox for the stand-in, and hands it the descriptors.
//!
//! The agent always keeps one connection open to the stand-in's socket, and each
//! connection carries one call. A request is one byte, then fields that each end
//! in NUL. So is a reply: its first byte brings the descriptors, and its first
//! field is an `errno`, or 0.

#![cfg(target_os = "linux")]

mod files;
mod processes;
mod sys;

use std::{
    env,
    io::{self, Read, Write},
    net::{IpAddr, Ipv4Addr, Ipv6Addr, TcpStream},
    os::{fd::OwnedFd, unix::net::UnixStream},
    str::FromStr,
    thread,
};

const EINVAL: i32 = 22;

#[derive(Default)]
struct Reply {
    fields: Vec<String>,
    descriptors: Vec<OwnedFd>,
}

/// Serves the stand-in until it goes away.
pub fn main() -> io::Result<()> {
    let socket = env::args_os().nth(1).ok_or(io::ErrorKind::InvalidInput)?;
    sys::survive_signals();
    loop {
        let mut connection = UnixStream::connect(&socket)?;
        if connection.read_exact(&mut [0]).is_ok() {
            // Without a thread the connection closes, which fails that one call.
            let _ = thread::Builder::new().spawn(move || serve(connection));
        }
    }
}

fn serve(mut connection: UnixStream) -> io::Result<()> {
    let request = io::read_to_string(&connection)?;
    let (errno, reply) = match perform(&request.split_terminator('\0').collect::<Vec<_>>()) {
        Ok(reply) => (0, reply),
        Err(error) => (error.raw_os_error().unwrap_or(EINVAL), Reply::default()),
    };
    sys::send_descriptors(&connection, &reply.descriptors)?;
    let mut text = format!("{errno}\0");
    text.extend(reply.fields.iter().flat_map(|field| [field, "\0"]));
    connection.write_all(text.as_bytes())
}

fn perform(request: &[&str]) -> io::Result<Reply> {
    let mut reply = Reply::default();
    match *request {
        ["spawn", manner, input, cwd, variables, ref rest @ ..] => {
            let (env, argv) = rest.split_at_checked(number(variables)?).ok_or_else(invalid)?;
            processes::spawn(manner, input, cwd, env, argv, &mut reply)?;
        }
        ["signal", pid, signal] => sys::signal_process(number(pid)?, number(signal)?)?,
        ["reap", pid] => reply.fields.push(sys::reap(number(pid)?)?.to_string()),
        ["variables"] => {
            reply.fields.extend(env::vars().map(|(name, value)| format!("{name}={value}")));
        }
        ["processes"] => processes::list(&mut reply.fields)?,
        ["lend-pipes"] => processes::lend_pipes(&mut reply)?,
        ["return-pipes", ref paths @ ..] => processes::return_pipes(paths),
        ["lifeline"] => {
            let (reader, writer) = io::pipe()?;
            // Only the agent's death closes it.
            std::mem::forget(writer);
            reply.descriptors.push(reader.into());
        }
        ["connect", port] => reply.descriptors.push(connect(number(port)?)?.into()),
        ["open", path] => reply.descriptors.push(std::fs::File::open(path)?.into()),
        ["create", path] => reply.descriptors.push(std::fs::File::create(path)?.into()),
        ["is-folder", path] => reply.fields.push(std::fs::metadata(path)?.is_dir().to_string()),
        ["make-folders", path] => files::make_folders(path)?,
        ["make-folder", path] => std::fs::create_dir(path)?,
        ["set-mode", path, mode] => files::set_mode(path, number(mode)?)?,
        ["move", source, destination] => std::fs::rename(source, destination)?,
        ["remove-one", path] => files::remove_one(path)?,
        ["walk", path] => files::walk(path.as_ref(), &mut reply.fields)?,
        ["rename", source, destination] => files::rename(source, destination)?,
        ["remove", path] => files::remove(path)?,
        ["describe", path] => files::describe(path.as_ref(), &mut reply.fields)?,
        ["list", path, depth] => files::list(path.as_ref(), number(depth)?, &mut reply.fields)?,
        ["set-attributes", path, ref pairs @ ..] => files::set_attributes(path.as_ref(), pairs)?,
        _ => return Err(invalid()),
    }
    Ok(reply)
}

fn connect(port: u16) -> io::Result<TcpStream> {
    let to = |address: IpAddr| TcpStream::connect((address, port));
    to(Ipv4Addr::LOCALHOST.into()).or_else(|_| to(Ipv6Addr::LOCALHOST.into()))
}

fn number<T: FromStr>(field: &str) -> io::Result<T> {
    field.parse().map_err(|_| invalid())
}

fn invalid() -> io::Error {
    io::Error::from_raw_os_error(EINVAL)
}
