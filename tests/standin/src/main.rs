//! Serves a stand-in until stdin ends, after printing the variables that reach it as JSON.

use std::{env, error::Error, process::ExitCode};

fn main() -> ExitCode {
    let served = match env::args_os().skip(1).collect::<Vec<_>>().as_slice() {
        [platform] if platform == "e2b" => serve_e2b(),
        _ => {
            eprintln!("usage: sandplug-standin e2b");
            return ExitCode::from(2);
        }
    };
    served.map_or_else(
        |error| {
            eprintln!("sandplug-standin: {error}");
            ExitCode::FAILURE
        },
        |()| ExitCode::SUCCESS,
    )
}

#[cfg(not(target_os = "linux"))]
fn serve_e2b() -> Result<(), Box<dyn Error>> {
    Err("it runs local sandboxes, which need Linux".into())
}

#[cfg(target_os = "linux")]
fn serve_e2b() -> Result<(), Box<dyn Error>> {
    use std::io;

    use sandplug_sandbox::Home;
    use sandplug_standin::e2b;

    let mut builder = e2b::StandIn::builder();
    if let Some(folder) = env::var_os("SANDPLUG_HOME").filter(|folder| !folder.is_empty()) {
        builder = builder.home(Home::at(folder));
    }
    let standin = builder.start()?;
    println!("{}", serde_json::to_string(&standin.env())?);
    io::copy(&mut io::stdin(), &mut io::sink())?;
    Ok(())
}
