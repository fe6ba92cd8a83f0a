//! The computer-use routes, in front of a real X server.

use base64::{Engine, prelude::BASE64_STANDARD};
use sandplug_sandbox::{
    Desktop, Failure,
    desktop::{Button, Input, Point},
};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{ToolboxRequest, desktop_extras};
use crate::daytona::{
    Refusal,
    wire::{Outcome, body, ok},
};

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Request {
    #[serde(alias = "startX")]
    x: u32,
    #[serde(alias = "startY")]
    y: u32,
    end_x: u32,
    end_y: u32,
    button: String,
    double: bool,
    direction: String,
    amount: Option<i32>,
    text: String,
    #[serde(alias = "keys")]
    key: String,
    modifiers: Vec<String>,
    resolution: Option<Resolution>,
}

#[derive(Deserialize)]
struct Resolution {
    width: u32,
    height: u32,
}

impl From<Failure> for Refusal {
    fn from(failure: Failure) -> Self {
        if failure.code() == "desktop.not-running" {
            Self::conflict(failure)
        } else {
            Self::bad(failure)
        }
    }
}

pub(super) async fn serve(visit: &ToolboxRequest<'_>, route: &str, name: &str) -> Outcome {
    let desktop = visit.daemon.guest.desktop()?;
    if ["process", "a11y", "recordings"].iter().any(|area| route.starts_with(area)) {
        return ok(desktop_extras::serve(visit, &*desktop, route, name).await?);
    }
    let request: Request = body(visit.call).await?;
    ok(match route {
        "status" => match desktop.size().await? {
            Some(size) => {
                json!({ "desktop": "ready", "status": "active", "resolution": { "width": size.x, "height": size.y } })
            }
            None => json!({ "desktop": "not_started", "status": "inactive" }),
        },
        "start" => {
            let size = request
                .resolution
                .map_or(Point { x: 1024, y: 768 }, |it| Point { x: it.width, y: it.height });
            desktop.start(size).await.map(|()| json!({ "message": "started", "status": {} }))?
        }
        "stop" => desktop.stop().await.map(|()| json!({ "message": "stopped", "status": {} }))?,
        "screenshot" => {
            let png = desktop.screenshot().await?;
            json!({ "screenshot": BASE64_STANDARD.encode(&png), "sizeBytes": png.len() })
        }
        "display/info" => {
            let display = |it: Point| json!({ "id": 0, "x": 0, "y": 0, "width": it.x, "height": it.y, "isActive": true });
            json!({ "displays": desktop.size().await?.map(display).as_slice() })
        }
        "display/windows" => json!({ "windows": windows(&*desktop).await? }),
        "mouse/position" => json!(desktop.pointer().await?),
        _ => {
            desktop.send(&input(route, request)?).await?;
            if route == "mouse/scroll" {
                json!({ "success": true })
            } else {
                json!(desktop.pointer().await?)
            }
        }
    })
}

pub(super) async fn windows(desktop: &dyn Desktop) -> Outcome<Vec<Value>> {
    let view = |it: sandplug_sandbox::desktop::Window| json!({ "id": it.id.parse::<u64>().ok(), "title": it.title, "x": it.x, "y": it.y, "width": it.width, "height": it.height, "isActive": it.is_active });
    Ok(desktop.windows().await?.into_iter().map(view).collect())
}

fn input(route: &str, request: Request) -> Outcome<Input> {
    let at = Point { x: request.x, y: request.y };
    let button = match request.button.as_str() {
        "" | "left" => Button::Left,
        "middle" => Button::Middle,
        "right" => Button::Right,
        _ => return Err(Refusal::bad("unknown button")),
    };
    Ok(match (route, request.direction.as_str()) {
        ("mouse/move", _) => Input::Move(at),
        ("mouse/click", _) if request.double => Input::DoubleClick(at, button),
        ("mouse/click", _) => Input::Click(at, button),
        ("mouse/drag", _) => Input::Drag(at, Point { x: request.end_x, y: request.end_y }),
        ("mouse/scroll", "up") => Input::Scroll(at, -request.amount.unwrap_or(1)),
        ("mouse/scroll", "down") => Input::Scroll(at, request.amount.unwrap_or(1)),
        ("mouse/scroll", _) => return Err(Refusal::bad("direction is up or down")),
        ("keyboard/type", _) => Input::Type(request.text),
        _ => Input::Press([request.modifiers, vec![request.key]].concat().join("+")),
    })
}
