//! `desktop`: a sandbox's screen, mouse and keyboard.

use sandplug_sandbox::{
    Failure, Result,
    desktop::{Button, Input, Point, STREAM_PORT, Window},
};
use serde_json::{Value, json};
use wasmtime::component::Resource;

use super::{HostResult, InstanceState, check_answer, wit::desktop as wit};
use crate::gate::SandboxHandle;

type Sandbox = Resource<SandboxHandle>;

impl InstanceState {
    async fn give(&mut self, sandbox: Sandbox, input: Input) -> HostResult<()> {
        input.check()?;
        let desktop = self
            .gate
            .desktop()
            .admit("desktop.input", self.table.get(&sandbox)?, json!(input))
            .await?;
        Ok(self.gate.wait(desktop.send(&input)).await?)
    }
}

impl wit::Host for InstanceState {
    async fn start(&mut self, sandbox: Sandbox, width: u32, height: u32) -> HostResult<()> {
        let desktop = self
            .gate
            .desktop()
            .admit("desktop.start", self.table.get(&sandbox)?, json!([width, height]))
            .await?;
        Ok(self.gate.wait(desktop.start(Point { x: width, y: height })).await?)
    }

    async fn stop(&mut self, sandbox: Sandbox) -> HostResult<()> {
        let desktop = self
            .gate
            .desktop()
            .admit("desktop.stop", self.table.get(&sandbox)?, Value::Null)
            .await?;
        Ok(self.gate.wait(desktop.stop()).await?)
    }

    async fn size(&mut self, sandbox: Sandbox) -> HostResult<Option<wit::Point>> {
        let desktop = self
            .gate
            .desktop()
            .admit("desktop.size", self.table.get(&sandbox)?, Value::Null)
            .await?;
        Ok(self.gate.wait(desktop.size()).await?.map(Into::into))
    }

    async fn screenshot(&mut self, sandbox: Sandbox) -> HostResult<Vec<u8>> {
        let desktop = self
            .gate
            .desktop()
            .admit("desktop.screenshot", self.table.get(&sandbox)?, Value::Null)
            .await?;
        let png = self.gate.wait(desktop.screenshot()).await?;
        Ok(check_answer(png.len()).and(Ok(png))?)
    }

    async fn pointer(&mut self, sandbox: Sandbox) -> HostResult<wit::Point> {
        let desktop = self
            .gate
            .desktop()
            .admit("desktop.pointer", self.table.get(&sandbox)?, Value::Null)
            .await?;
        Ok(self.gate.wait(desktop.pointer()).await?.into())
    }

    async fn windows(&mut self, sandbox: Sandbox) -> HostResult<Vec<wit::Window>> {
        let desktop = self
            .gate
            .desktop()
            .admit("desktop.windows", self.table.get(&sandbox)?, Value::Null)
            .await?;
        Ok(self.gate.wait(desktop.windows()).await?.into_iter().map(Into::into).collect())
    }

    async fn start_stream(&mut self, sandbox: Sandbox) -> HostResult<wit::PortUrl> {
        let desktop = self
            .gate
            .desktop()
            .admit("desktop.start-stream", self.table.get(&sandbox)?, Value::Null)
            .await?;
        let way = self.gate.ports().url(self.table.get(&sandbox)?, STREAM_PORT).await?;
        let page = self.gate.wait(desktop.start_stream()).await?;
        Ok(wit::PortUrl { url: way.url + &page, headers: way.headers })
    }

    async fn stop_stream(&mut self, sandbox: Sandbox) -> HostResult<()> {
        let desktop = self
            .gate
            .desktop()
            .admit("desktop.stop-stream", self.table.get(&sandbox)?, Value::Null)
            .await?;
        Ok(self.gate.wait(desktop.stop_stream()).await?)
    }

    async fn move_mouse(&mut self, sandbox: Sandbox, x: u32, y: u32) -> HostResult<()> {
        self.give(sandbox, Input::Move(Point { x, y })).await
    }

    async fn click(&mut self, sandbox: Sandbox, x: u32, y: u32, button: String) -> HostResult<()> {
        self.give(sandbox, Input::Click(Point { x, y }, button_of(&button)?)).await
    }

    async fn double_click(&mut self, sandbox: Sandbox, x: u32, y: u32) -> HostResult<()> {
        self.give(sandbox, Input::DoubleClick(Point { x, y }, Button::Left)).await
    }

    async fn hold(&mut self, sandbox: Sandbox, button: String) -> HostResult<()> {
        self.give(sandbox, Input::Hold(button_of(&button)?)).await
    }

    async fn release(&mut self, sandbox: Sandbox, button: String) -> HostResult<()> {
        self.give(sandbox, Input::Release(button_of(&button)?)).await
    }

    async fn drag(
        &mut self,
        sandbox: Sandbox,
        x: u32,
        y: u32,
        to_x: u32,
        to_y: u32,
    ) -> HostResult<()> {
        self.give(sandbox, Input::Drag(Point { x, y }, Point { x: to_x, y: to_y })).await
    }

    async fn scroll(&mut self, sandbox: Sandbox, x: u32, y: u32, steps: i32) -> HostResult<()> {
        self.give(sandbox, Input::Scroll(Point { x, y }, steps)).await
    }

    async fn type_text(&mut self, sandbox: Sandbox, content: String) -> HostResult<()> {
        self.give(sandbox, Input::Type(content)).await
    }

    async fn press(&mut self, sandbox: Sandbox, keys: String) -> HostResult<()> {
        self.give(sandbox, Input::Press(keys)).await
    }

    async fn launch(&mut self, sandbox: Sandbox, argv: Vec<String>) -> HostResult<()> {
        Ok(self.gate.desktop().launch(self.table.get(&sandbox)?, &argv).await?)
    }
}

fn button_of(name: &str) -> Result<Button> {
    match name {
        "left" => Ok(Button::Left),
        "middle" => Ok(Button::Middle),
        "right" => Ok(Button::Right),
        _ => Err(Failure::invalid(
            "desktop.input",
            "the mouse button must be `left`, `middle` or `right`",
        )),
    }
}

impl From<Point> for wit::Point {
    fn from(Point { x, y }: Point) -> Self {
        Self { x, y }
    }
}

impl From<Window> for wit::Window {
    fn from(Window { id, title, x, y, width, height, is_active, .. }: Window) -> Self {
        Self { id, title, x, y, width, height, is_active }
    }
}
