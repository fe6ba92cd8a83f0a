//! `sandplug._native`: the bridge, for the Python in `../sandplug`.

use std::sync::Arc;

use pyo3::prelude::*;
use sandplug_bridge as bridge;

type Event = (&'static str, String, Option<Handle>);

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

    fn make(&self, py: Python<'_>, request: &str, listener: Py<PyAny>) -> Event {
        convert(py.detach(|| self.0.make(request, listen(listener))))
    }

    fn begin(&self, request: String, handles: Vec<Handle>, listener: Py<PyAny>) -> Handle {
        let handles: Vec<_> = handles.into_iter().map(|handle| handle.0).collect();
        Handle(self.0.begin(request, &handles, listen(listener)))
    }

    fn shut_down(&self, py: Python<'_>) {
        py.detach(|| self.0.shut_down());
    }
}

fn convert(event: bridge::Event) -> Event {
    (event.kind, event.json, event.handle.map(Handle))
}

fn listen(listener: Py<PyAny>) -> bridge::Listener {
    // It fails only if its event loop has closed, and then nobody waits for the event.
    Arc::new(move |event| {
        Python::try_attach(|py| drop(listener.call1(py, (convert(event),))));
    })
}

#[pymodule(name = "_native")]
mod native {
    #[pymodule_export]
    use super::{Bridge, Handle};
}
