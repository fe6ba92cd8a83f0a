//! Serves a stand-in until stdin ends, after printing the variables that reach it as JSON.

use std::{env, error::Error, process::ExitCode};

fn main() -> ExitCode {
    let served = match env::args_os().skip(1).collect::<Vec<_>>().as_slice() {
        [platform] if platform == "e2b" => serve(Platform::E2b),
        [platform, option, plan] if platform == "e2b" && option == "--plan" && plan == "pro" => {
            serve(Platform::E2b)
        }
        [platform, option, plan] if platform == "e2b" && option == "--plan" && plan == "hobby" => {
            serve(Platform::E2bHobby)
        }
        [platform] if platform == "daytona" => serve(Platform::Daytona),
        [platform] if platform == "docker" => serve(Platform::Docker),
        _ => {
            eprintln!("usage: sandplug-standin e2b [--plan hobby|pro] | daytona | docker");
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

#[derive(Clone, Copy, PartialEq)]
enum Platform {
    E2b,
    E2bHobby,
    Daytona,
    Docker,
}

#[cfg(not(target_os = "linux"))]
fn serve(_: Platform) -> Result<(), Box<dyn Error>> {
    Err("it runs local sandboxes, which need Linux".into())
}

#[cfg(target_os = "linux")]
fn serve(platform: Platform) -> Result<(), Box<dyn Error>> {
    use std::io;

    use sandplug_sandbox::Home;
    use sandplug_standin::{daytona, e2b, engine::Engine};

    let home = env::var_os("SANDPLUG_HOME").filter(|folder| !folder.is_empty()).map(Home::at);
    let announce_and_wait = |variables| {
        println!("{}", serde_json::to_string(&variables)?);
        io::copy(&mut io::stdin(), &mut io::sink())?;
        Ok(())
    };
    match platform {
        Platform::E2b | Platform::E2bHobby => {
            let plan = if platform == Platform::E2b { e2b::Plan::Pro } else { e2b::Plan::Hobby };
            let builder = home.into_iter().fold(e2b::StandIn::builder(), e2b::StandInBuilder::home);
            let standin = builder.plan(plan).start()?;
            announce_and_wait(standin.env())
        }
        Platform::Daytona => {
            let builder = daytona::StandIn::builder();
            let standin = home.into_iter().fold(builder, daytona::StandInBuilder::home).start()?;
            announce_and_wait(standin.env())
        }
        Platform::Docker => {
            let engine = Engine::start().ok_or("this machine can't start an engine")?;
            announce_and_wait(engine.env())
        }
    }
}
