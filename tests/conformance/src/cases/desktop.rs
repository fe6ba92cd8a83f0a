//! A real X server, with a real window.

use std::sync::Arc;

use sandplug_sandbox::{
    Desktop,
    FailureKind::{Conflict, Invalid},
    desktop::{Button, Input, Point, STREAM_PORT, launcher},
    feature,
};

use crate::{
    machine::{Machine, assert_fails, eventually},
    trial::Trial,
};

const SIZE: Point = Point { x: 1024, y: 768 };

async fn machine_with_desktop(trial: &Trial) -> Option<(Machine, Arc<dyn Desktop>)> {
    let machine = trial.machine().await;
    let desktop = machine.desktop().unwrap();
    let probe = "for it in Xvfb xdotool scrot xterm; do command -v $it || exit; done";
    (!machine.lacks(probe).await).then_some((machine, desktop))
}

pub(crate) async fn a_window_gets_what_is_typed(trial: &Trial) {
    let Some((machine, desktop)) = machine_with_desktop(trial).await else { return };
    assert_fails(desktop.screenshot().await, Conflict, "desktop.not-running");
    desktop.start(SIZE).await.unwrap();
    machine.stdout(launcher(["xterm", "-T", "a pad", "-e", "sh", "-c", "head -n 1 > typed"])).await;
    let has_pad = async || desktop.windows().await.unwrap().iter().any(|it| it.title == "a pad");
    eventually("the window is there", has_pad).await;

    let (text, inside) = ("--help $(a) `b` 'c\" ;", Point { x: 30, y: 20 });
    for input in [
        Input::Click(inside, Button::Left),
        Input::Type(text.into()),
        Input::Press("shift+x".into()),
    ] {
        desktop.send(&input).await.unwrap();
    }
    let picture = desktop.screenshot().await.unwrap();
    desktop.send(&Input::Press("enter".into())).await.unwrap();

    let typed = machine.sh("until [ -s typed ]; do sleep 0.05; done; cat typed").await;
    assert_eq!(typed, format!("{text}X\n"));
    assert_eq!(&picture[1..4], b"PNG");
    assert_eq!(picture[16..24], [SIZE.x.to_be_bytes(), SIZE.y.to_be_bytes()].concat());
}

pub(crate) async fn the_pointer_goes_where_it_is_sent_until_the_desktop_stops(trial: &Trial) {
    let Some((_machine, desktop)) = machine_with_desktop(trial).await else { return };
    for _ in 0..2 {
        desktop.start(SIZE).await.unwrap();
    }
    assert_eq!(desktop.size().await.unwrap(), Some(SIZE));
    let at = |n| Point { x: n, y: n + 1 };
    for (input, end) in [
        (Input::Move(at(1)), 1),
        (Input::Click(at(2), Button::Right), 2),
        (Input::DoubleClick(at(3), Button::Left), 3),
        (Input::Drag(at(4), at(50)), 50),
        (Input::Scroll(at(6), -2), 6),
    ] {
        desktop.send(&input).await.unwrap();
        assert_eq!(desktop.pointer().await.unwrap(), at(end), "{input:?}");
    }
    for input in [Input::Hold(Button::Left), Input::Release(Button::Left)] {
        match desktop.send(&input).await {
            outcome if trial.has(feature::DESKTOP_HOLD) => outcome.unwrap(),
            outcome => trial.assert_unsupported(outcome),
        }
    }
    assert_fails(desktop.send(&Input::Press("a exec b".into())).await, Invalid, "desktop.input");

    for _ in 0..2 {
        desktop.stop().await.unwrap();
    }
    assert_eq!(desktop.size().await.unwrap(), None);
}

pub(crate) async fn a_stream_is_served_until_it_is_stopped(trial: &Trial) {
    let Some((machine, desktop)) = machine_with_desktop(trial).await else { return };
    if machine.lacks("command -v x11vnc && command -v websockify").await {
        return;
    }
    desktop.start(SIZE).await.unwrap();
    let path = desktop.start_stream().await.unwrap();
    assert!(path.starts_with("/vnc.html?") && path.contains("password="), "{path}");
    assert_eq!(desktop.start_stream().await.unwrap(), path);
    let is_served = async || machine.ports().unwrap().list().await.unwrap().contains(&STREAM_PORT);
    assert!(is_served().await);

    desktop.stop_stream().await.unwrap();
    assert!(!is_served().await);
}
