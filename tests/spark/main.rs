//! Spark applications: their sizes, their life in a simulation, behind a lagging cache, on this machine
//! and on a real API server.

#[path = "../support/cluster.rs"]
mod cluster;
#[path = "../support/stage.rs"]
mod stage;
#[path = "../support/mod.rs"]
mod support;

mod api_server;
mod build;
mod faults;
mod lagging;
mod lifecycle;
mod machine;
mod manifests;
mod steps;
mod table;
