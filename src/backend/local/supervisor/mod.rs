//! The supervisor.

use std::collections::BTreeMap;

use super::{PodStore, StateFolder};
use crate::{
    backend::{Result, Usage},
    model::Uid,
};

pub fn run(_store: PodStore) -> Result<()> {
    todo!()
}

pub fn usage(_folder: &StateFolder) -> BTreeMap<Uid, Usage> {
    todo!()
}
