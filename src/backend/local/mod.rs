//! This machine: a SQLite store, and pods as real processes.

mod folder;
pub mod machine;

pub use folder::StateFolder;
