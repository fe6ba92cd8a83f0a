//! Shell, file and terminal tools for an agent.
