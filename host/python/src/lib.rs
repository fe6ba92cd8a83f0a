//! `sandplug._native`: the bridge, for the Python in `../sandplug`.

use std::{ffi::OsString, io::Write, sync::Arc};

use pyo3::{prelude::*, pybacked::PyBackedBytes, types::PyBytes};
use sandplug_bridge as bridge;

type Event = (&'static str, String, Option<Handle>, Vec<Py<PyBytes>>);

#[pyclass(frozen, from_py_object)]
#[derive(Clone)]
struct Handle(bridge::Handle);

#[pymethods]
impl Handle {
    fn cancel(&self) {
        self.0.cancel();
    }

    fn answer(&self, json: String) {
        self.0.answer(json);
    }
}

#[pyclass(frozen)]
struct Bridge(bridge::Bridge);

#[pymethods]
impl Bridge {
    #[new]
    fn new() -> PyResult<Self> {
        Ok(Self(bridge::Bridge::new()?))
    }

    fn make(&self, py: Python<'_>, request: &str, listener: Py<PyAny>) -> PyResult<Event> {
        convert(py, py.detach(|| self.0.make(request, listen(listener))))
    }

    fn begin(
        &self,
        request: String,
        handles: Vec<Handle>,
        content: Option<PyBackedBytes>,
        listener: Py<PyAny>,
    ) -> Handle {
        let handles: Vec<_> = handles.into_iter().map(|handle| handle.0).collect();
        Handle(self.0.begin(
            request,
            &handles,
            content.map(bridge::Bytes::from_owner),
            listen(listener),
        ))
    }

    fn shut_down(&self, py: Python<'_>) {
        py.detach(|| self.0.shut_down());
    }
}

#[pyfunction]
fn run_command(py: Python<'_>, arguments: Vec<OsString>, own_command: Vec<OsString>) {
    py.detach(|| bridge::run_command(arguments, own_command));
}

fn convert(py: Python<'_>, event: bridge::Event) -> PyResult<Event> {
    let copy = |content: &bridge::Bytes| {
        let fill = |mut room: &mut [u8]| Ok(room.write_all(content)?);
        Ok(PyBytes::new_with(py, content.len(), fill)?.unbind())
    };
    let contents = event.contents.iter().map(copy).collect::<PyResult<_>>()?;
    Ok((event.kind, event.json, event.handle.map(Handle), contents))
}

fn listen(listener: Py<PyAny>) -> bridge::Listener {
    // It fails only if its event loop has closed, and then nobody waits for the event.
    Arc::new(move |event| {
        Python::try_attach(|py| {
            // With no memory for its content, its request must still end.
            let event = convert(py, event).or_else(|_| convert(py, bridge::Event::out_of_memory()));
            drop(event.and_then(|event| listener.call1(py, (event,))));
        });
    })
}

#[pymodule(name = "_native")]
mod native {
    #[pymodule_export]
    use super::{Bridge, Handle, run_command};
}
