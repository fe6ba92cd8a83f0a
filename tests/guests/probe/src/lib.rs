//! A test plugin that makes any host call on request.
