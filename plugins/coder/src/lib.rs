//! A coding agent.
