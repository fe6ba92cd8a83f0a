//! The desktop, by Daytona's computer-use routes.

use std::time::Duration;

use base64::{Engine, prelude::BASE64_STANDARD};
use reqwest::Method;
use sandplug_remote::http::{Replay, reason};
use sandplug_sandbox::{
    Desktop, Failure, FailureKind, Result, async_trait,
    desktop::{Input, Point, Window, check_size, not_running},
    feature,
};
use serde::{
    Deserialize,
    de::{DeserializeOwned, IgnoredAny},
};
use serde_json::{Value, json};

use crate::{http::DAYTONA, toolbox::Toolbox};

const SIZES: [(u32, u32); 3] = [(1024, 768), (1280, 720), (1920, 1080)];
const START_TIME: Duration = Duration::from_mins(2);

pub(crate) struct ComputerUse(pub(crate) Toolbox);

#[derive(Deserialize)]
struct Status {
    desktop: String,
    cause: Option<Cause>,
}

#[derive(Deserialize)]
struct Cause {
    message: String,
}

#[derive(Deserialize)]
struct Displays {
    displays: Vec<Display>,
}

#[derive(Deserialize)]
struct Display {
    width: u32,
    height: u32,
}

#[derive(Deserialize)]
struct Windows {
    windows: Vec<Listed>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Listed {
    id: u64,
    title: String,
    x: i32,
    y: i32,
    width: u32,
    height: u32,
    is_active: bool,
}

impl From<Listed> for Window {
    fn from(listed: Listed) -> Self {
        let mut it = Self::default();
        (it.id, it.title, it.is_active) = (listed.id.to_string(), listed.title, listed.is_active);
        (it.x, it.y, it.width, it.height) = (listed.x, listed.y, listed.width, listed.height);
        it
    }
}

#[derive(Deserialize)]
struct Screenshot {
    screenshot: String,
}

impl ComputerUse {
    async fn status(&self) -> Result<Status> {
        Ok(self.0.call(self.0.request(Method::GET, "/computeruse/status"), Replay::Safe).await?)
    }

    /// With a body, it is a POST.
    async fn call<T: DeserializeOwned>(&self, route: &str, body: Option<Value>) -> Result<T> {
        let route = format!("/computeruse/{route}");
        let answer = match body {
            Some(body) => {
                self.0.call(self.0.request(Method::POST, &route).json(&body), Replay::Unsafe).await
            }
            None => self.0.call(self.0.request(Method::GET, &route), Replay::Safe).await,
        };
        match answer {
            // What these routes say without a desktop is not published.
            Err(_) if self.status().await?.desktop != "ready" => Err(not_running()),
            answer => Ok(answer?),
        }
    }

    async fn await_start(&self) -> Result<()> {
        loop {
            match self.status().await? {
                Status { cause: Some(Cause { message }), .. } => {
                    let message = format!("the desktop failed: {}", reason(0, &message, None));
                    return Err(Failure::new(FailureKind::Failed, "desktop.failed", message));
                }
                Status { desktop, .. } if desktop != "starting" => return Ok(()),
                _ => tokio::time::sleep(Duration::from_millis(200)).await,
            }
        }
    }
}

#[async_trait]
impl Desktop for ComputerUse {
    async fn start(&self, size: Point) -> Result<()> {
        if !SIZES.contains(&(size.x, size.y)) {
            let message = "on Daytona, the desktop's size must be 1024x768, 1280x720 or 1920x1080";
            return Err(Failure::new(FailureKind::Unsupported, "desktop.size", message));
        }
        if self.size().await?.is_none() {
            let body = json!({ "resolution": { "width": size.x, "height": size.y } });
            let request = self.0.request(Method::POST, "/computeruse/start").json(&body);
            let IgnoredAny = self.0.call(request, Replay::Safe).await?;
            DAYTONA.within(START_TIME, self.await_start()).await??;
        }
        // An older guest ignores the size.
        check_size(size, self.size().await?)
    }

    async fn stop(&self) -> Result<()> {
        if self.status().await?.desktop != "not_started" {
            let IgnoredAny = self
                .0
                .call(self.0.request(Method::POST, "/computeruse/stop"), Replay::Safe)
                .await?;
        }
        Ok(())
    }

    async fn size(&self) -> Result<Option<Point>> {
        if self.status().await?.desktop != "ready" {
            return Ok(None);
        }
        let Displays { displays } = self.call("display/info", None).await?;
        Ok(displays.first().map(|display| Point { x: display.width, y: display.height }))
    }

    async fn screenshot(&self) -> Result<Vec<u8>> {
        let Screenshot { screenshot } = self.call("screenshot", None).await?;
        BASE64_STANDARD
            .decode(screenshot)
            .map_err(|_| DAYTONA.malformed("a screenshot that is not base64"))
    }

    async fn send(&self, input: &Input) -> Result<()> {
        input.check()?;
        let (route, body) = match input {
            Input::Move(at) => ("mouse/move", json!(at)),
            Input::Click(at, button) | Input::DoubleClick(at, button) => {
                let double = matches!(input, Input::DoubleClick(..));
                ("mouse/click", json!({ "x": at.x, "y": at.y, "button": button, "double": double }))
            }
            Input::Drag(from, to) => (
                "mouse/drag",
                json!({ "startX": from.x, "startY": from.y, "endX": to.x, "endY": to.y }),
            ),
            Input::Scroll(at, steps) => {
                let direction = if *steps < 0 { "up" } else { "down" };
                (
                    "mouse/scroll",
                    json!({ "x": at.x, "y": at.y, "direction": direction, "amount": steps.unsigned_abs() }),
                )
            }
            Input::Type(text) => ("keyboard/type", json!({ "text": text })),
            Input::Press(keys) if keys.contains('+') => {
                ("keyboard/hotkey", json!({ "keys": keys }))
            }
            Input::Press(key) => ("keyboard/key", json!({ "key": key })),
            _ => return Err(Failure::unsupported(feature::DESKTOP_HOLD, "drag instead")),
        };
        self.call(route, Some(body)).await.map(|IgnoredAny| ())
    }

    async fn pointer(&self) -> Result<Point> {
        self.call("mouse/position", None).await
    }

    async fn windows(&self) -> Result<Vec<Window>> {
        let Windows { windows } = self.call("display/windows", None).await?;
        Ok(windows.into_iter().filter(|it| !it.title.is_empty()).map(Into::into).collect())
    }
}
