//! A plugin's calls to the host as rows. The many calls of one command or request make one row.

use std::{cell::RefCell, rc::Rc};

use sandplug::recording::Value;

use super::{
    entry::{Entry, NO_END, Status},
    handles::{Activity, Handles, Resource, Role, handles_in},
    import::Import,
    outcomes::{add_answer, add_progress, append_line, bytes_of, fail, text_of, unwrapped},
    text::line,
    timeline::{Row, Timeline},
};

/// They only wait, or ask about what another row shows. They get a row only if they fail.
const QUIET: [&str; 11] = [
    "get-settings",
    "wait-any",
    "subscribe",
    "subscribe-exit",
    "id",
    "supports",
    "provider",
    "release",
    "take-failure",
    "sandbox-info",
    "metrics",
];

#[derive(Default)]
pub(super) struct HostCalls {
    handles: Handles,
    sandboxes: u64,
    last_request: Option<Row>,
    last_stdio: Option<Row>,
}

impl HostCalls {
    pub(super) fn add(&mut self, import: &Import, timeline: &mut Timeline) {
        let handles = handles_in(import.arguments);
        let known = || handles.iter().filter_map(|handle| self.handles.get(*handle));
        let place = known().map(|it| &it.place).find(|it| !it.is_empty());
        let mut made = Resource {
            place: place.cloned().unwrap_or_default(),
            role: known().next().map(|first| first.role.clone()).unwrap_or_default(),
        };
        let mut draft = None;
        match (&made.role, import.name) {
            (_, "[constructor]outgoing-request") => {
                made.role = start_activity(import, import.entry("http", "GET"), timeline);
            }
            (_, "get-stdout") => made.role = Role::Stdio("stdout"),
            (_, "get-stderr") => made.role = Role::Stdio("stderr"),
            (_, "[static]command.shell") => draft = Some(new_draft(import)),
            (_, name) if name.starts_with("[constructor]") => draft = Some(new_draft(import)),
            (Role::Stdio(label), _) => self.add_stdio(import, label, timeline),
            (Role::Activity(activity), name) if name != "wait-any" => {
                let activity = &mut activity.borrow_mut();
                let row = activity.row(import.at, timeline);
                timeline.edit(row, |entry| continue_activity(import, activity, entry));
                self.last_request = (activity.kind == "http").then_some(row).or(self.last_request);
            }
            _ => self.add_other(import, &handles, &mut made, timeline),
        }
        for handle in import.result.map(handles_in).unwrap_or_default() {
            let place = self.new_place(import).unwrap_or_else(|| made.place.clone());
            self.handles.insert(handle, Resource { place, role: made.role.clone() });
            if let Some(draft) = draft.take() {
                self.handles.put_draft(handle, draft);
            }
        }
    }

    /// A name for the sandbox that a handle from this function leads to.
    fn new_place(&mut self, import: &Import) -> Option<String> {
        let name = match (import.area(), import.name) {
            ("sandboxes", "create" | "start-create") | ("snapshots", "fork") => {
                self.sandboxes += 1;
                &self.sandboxes.to_string()
            }
            ("sandboxes", "open" | "lent") | ("kept", "claim-key") => {
                text_of(import.fields().next().map(|field| &field.1))
            }
            _ => return None,
        };
        Some(line(format_args!("sandbox {name}")))
    }

    fn add_stdio(&mut self, import: &Import, label: &'static str, timeline: &mut Timeline) {
        let bytes = bytes_of(import.arguments.field("contents"));
        if !bytes.is_empty() {
            let row = self.last_stdio.filter(|row| timeline.is_last(*row));
            let row = row.unwrap_or_else(|| timeline.add(import.entry("print", "")));
            timeline.edit(row, |entry| entry.append(label, bytes));
            self.last_stdio = Some(row);
        }
    }

    fn add_other(
        &mut self,
        import: &Import,
        handles: &[u32],
        made: &mut Resource,
        timeline: &mut Timeline,
    ) {
        let (resource, verb) = import.resource_and_verb();
        let is_setter = import.result.is_some() && import.answer().is_none();
        let is_quiet = import.is_ambient
            || import.interface.starts_with("wasi:")
            || matches!(verb, "lent" | "list-refusals") && import.found_nothing()
            || QUIET.contains(&verb)
            || QUIET.contains(&resource);
        if import.area() == "reporting" {
            let kind =
                if verb == "log" { format!("log {}", import.text("level")) } else { verb.into() };
            let mut entry = import.entry(&kind, "");
            entry.set_title("message", import.text("message"));
            timeline.add(entry);
        } else if let ("take-failure", Some(failure @ Value::Record(_)), Some(row)) =
            (verb, import.answer().map(unwrapped), self.last_request)
        {
            // It has the reason that WASI's own error has no room for.
            timeline.edit(row, |entry| fail(entry, failure));
        } else if let Some(&handle) = handles.first().filter(|_| is_setter)
            && let Some(mut draft) = self.handles.take_draft(handle)
        {
            if verb == "set-env" {
                let variable =
                    line(format_args!("{}={}", import.text("name"), import.text("value")));
                draft.append("env", (variable + " ").as_bytes());
            } else {
                append_line(&mut draft, "options", import);
            }
            import.attach_arguments(&mut draft, "stdin");
            self.handles.put_draft(handle, draft);
        } else if !is_quiet || import.has_failed() && !import.is_ambient {
            let entry = Entry { place: made.place.clone(), ..self.own_row(import, handles) };
            let goes_on = entry.outcome == NO_END;
            let role = start_activity(import, entry, timeline);
            made.role = if goes_on { role } else { Role::Other };
        }
    }

    fn own_row(&mut self, import: &Import, handles: &[u32]) -> Entry {
        let (kind, goes_on) = match (import.area(), import.resource_and_verb().1) {
            ("processes", "run") => ("command", false),
            ("processes", "spawn" | "attach" | "replay") => ("command", true),
            ("terminals", "open" | "attach") => ("terminal", true),
            ("interpreter", "start-cell") => ("cell", true),
            ("files", "open-reader" | "open-writer") => ("file", true),
            ("files", _) => ("file", false),
            ("sandboxes", _) => ("sandbox", false),
            (area, _) => (area, false),
        };
        let mut entry = import.entry(kind, import);
        let drafts = handles.iter().filter_map(|handle| self.handles.take_draft(*handle));
        if let Some(draft) = drafts.reduce(|first, _| first) {
            entry.parts = draft.parts;
            entry.title = if draft.title.is_empty() { entry.title } else { draft.title };
        }
        import.attach_arguments(&mut entry, "content");
        entry.took = Some(import.took);
        match import.answer() {
            _ if import.has_failed() => import.add_failure(&mut entry),
            _ if goes_on => (entry.outcome, entry.took) = (NO_END.into(), None),
            Some(output) if kind == "command" => _ = add_progress(&mut entry, "", output),
            Some(answer) => add_answer(&mut entry, answer),
            None => {}
        }
        if import.name == "list-refusals" && !import.has_failed() {
            entry.end(Status::Denied, "connections were denied");
        }
        entry
    }
}

/// Its title is the text of a command or a cell, and empty for other options.
fn new_draft(import: &Import) -> Entry {
    let mut draft = Entry::default();
    match (import.name, import.arguments.field("args")) {
        ("[constructor]command", Some(Value::List(arguments))) => {
            let words = arguments.iter().map(|argument| text_of(Some(argument)));
            let words = [import.text("program")].into_iter().chain(words);
            let quoting = shlex::Quoter::new().allow_nul(true);
            draft.set_title("script", &quoting.join(words).unwrap_or_default());
        }
        ("[static]command.shell", _) => draft.set_title("script", import.text("script")),
        ("[constructor]cell-options", _) => draft.set_title("code", import.text("code")),
        _ if import.fields().any(|field| !matches!(field.1, Value::Handle(_))) => {
            append_line(&mut draft, "options", import);
        }
        _ => {}
    }
    draft
}

fn start_activity(import: &Import, entry: Entry, timeline: &mut Timeline) -> Role {
    let (kind, title) = (entry.kind.clone(), entry.title.clone());
    let address = ["GET", "https", "", ""].map(String::from);
    let activity =
        Activity { row: timeline.add(entry), started_at: import.at, kind, title, address };
    Role::Activity(Rc::new(RefCell::new(activity)))
}

fn continue_activity(import: &Import, activity: &mut Activity, entry: &mut Entry) {
    let (verb, answer) = (import.resource_and_verb().1, import.answer().map(unwrapped));
    let [sent, received] = match activity.kind.as_str() {
        "http" => ["request", "response"],
        "file" => ["content"; 2],
        _ => ["stdin", "stdout"],
    };
    let setters = ["set-method", "set-scheme", "set-authority", "set-path-with-query"];
    let setting = activity.address.iter_mut().zip(setters).find(|it| it.1 == verb);
    entry.is_redacted |= import.is_redacted;
    let mut has_ended = true;
    match (setting, verb, answer) {
        _ if import.has_failed() => import.add_failure(entry),
        (Some((setting, _)), ..) => {
            *setting = line(text_of(import.fields().last().map(|field| &field.1)));
            let [method, scheme, authority, path] = &activity.address;
            let (method, scheme) = (method.to_uppercase(), scheme.to_lowercase());
            activity.title = line(format_args!("{method} {scheme}://{authority}{path}"));
            entry.title.clone_from(&activity.title);
            (entry.outcome, has_ended) = (NO_END.into(), false);
        }
        (_, "status", Some(Value::Unsigned(status))) => {
            entry.end(if *status < 400 { Status::Fine } else { Status::Failed }, status);
        }
        (_, _, Some(Value::Bytes(bytes))) => {
            entry.append(received, bytes);
            if activity.kind == "file" {
                entry.outcome.clear();
            }
        }
        (_, "finish", Some(Value::Unsigned(_))) => entry.outcome.clear(),
        (_, "send-signal" | "interrupt" | "detach" | "resize", _) => {
            append_line(entry, "actions", import);
            has_ended = false;
        }
        _ => {
            import.attach_arguments(entry, sent);
            has_ended = answer.is_some_and(|answer| add_progress(entry, "", answer));
        }
    }
    if has_ended {
        entry.took = import.at.saturating_add(import.took).checked_sub(activity.started_at);
    }
}
