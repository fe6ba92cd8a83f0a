//! The macros of sandplug-guest.
