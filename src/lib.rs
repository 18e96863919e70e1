//! batchdeck: a terminal console for batch work, with a gang scheduler and a flow engine inside.
//!
//! The binary is the product. This library exists for `main`, the tests and the benchmarks, and
//! is no stable interface. Each module imports only those below it in `docs/architecture.md`.
#![doc(hidden)]

pub mod backend;
pub mod cli;
pub mod console;
pub mod databricks;
pub mod engine;
pub mod metrics;
pub mod model;
pub mod ops;
pub mod report;
pub mod runtime;
#[cfg(test)]
mod seeded;
pub mod settings;
