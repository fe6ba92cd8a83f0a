//! Running, reading and editing for a model, as the first-party plugins share them.
//!
//! A model pays for every byte that it reads, so each result has to fit a [`ResultSize`]. Sizes
//! here are those of compact JSON, which is how a model gets a result.

mod edit;
mod excerpt;
mod read;
mod run;
mod size;
mod snapshot;

pub use edit::edit;
pub use excerpt::{Excerpt, render_all, shorten};
pub use read::{Window, read_bytes, read_lines, too_large};
pub use run::{Capture, Finished, Outcome, finish, run, run_live, shell, signal_name};
pub use size::{ResultSize, Settings, fitting_end, fitting_items, fitting_start, json_size};
pub use snapshot::{NEEDS_MEMORY, end_processes};
