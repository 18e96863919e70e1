//! A Kubernetes cluster as a place.

use std::{path::PathBuf, sync::Arc};

use super::Place;
use crate::model::Name;

/// Which cluster to open.
#[derive(Clone, Debug, Default)]
pub struct Choice {
    pub kubeconfig: Option<PathBuf>,
    pub context: Option<String>,
    pub namespace: Option<Name>,
    pub all_namespaces: bool,
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{0}")]
    Unreachable(String),
}

pub struct Cluster {}

pub fn open(_choice: &Choice, _read_only: bool) -> super::Result<Arc<dyn Place>> {
    Err(Error::Unreachable("no cluster".into()).into())
}
