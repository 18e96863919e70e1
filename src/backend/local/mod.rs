//! This machine: a SQLite store, and pods as real processes.

mod folder;

pub use folder::StateFolder;
