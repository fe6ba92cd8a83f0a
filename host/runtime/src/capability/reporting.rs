//! `reporting`: logs and progress.

use super::{InstanceState, failures::mirror, wit::reporting as wit};
use crate::{Level, Report};

mirror!(Level, wit::Level, [Debug, Info, Warn, Error]);

impl wit::Host for InstanceState {
    async fn log(&mut self, level: wit::Level, message: String) -> wasmtime::Result<()> {
        self.reporter.report(Report::Log { level: level.into(), message });
        Ok(())
    }

    async fn progress(
        &mut self,
        message: String,
        done: Option<f64>,
        total: Option<f64>,
    ) -> wasmtime::Result<()> {
        let [done, total] = [done, total].map(|amount| amount.filter(|amount| amount.is_finite()));
        self.reporter.report(Report::Progress { message, done, total });
        Ok(())
    }
}
