//! Volume claims: the nodes that a bound claim's volume reaches, and a volume for each unbound one.
//!
//! An unbound claim that no existing volume could ever serve is taken to be provisioned on demand,
//! on any node.

use std::collections::BTreeMap;

use super::{RulesKey, neighbours, node};
use crate::{
    engine::scheduler::cache::{Cache, NodeId, Nodes, Obstacle, ShapeId},
    model::{Claim, Name, Reason, Resources, Uid, Volume, World},
};

const STORAGE: &str = "storage";

/// A volume that a claim could be bound to.
struct Offer {
    volume: Name,
    reach: Vec<bool>,
}

#[derive(Default)]
pub struct Volumes {
    /// The reach of the volume of each claim that has one.
    bound: Vec<Vec<bool>>,
    /// Each claim that has none, with the free volumes that suit it, smallest first.
    unbound: Vec<(Uid, Vec<Offer>)>,
}

/// The volume that each unbound claim will get.
pub type Assumed = BTreeMap<Uid, Name>;

impl Volumes {
    pub fn new(key: &RulesKey, world: &World, nodes: &Nodes) -> Result<Self, Obstacle> {
        let missing =
            |what: &str, name: &str| Obstacle::new(Reason::MissingReference, format!("{what} {name} does not exist."));
        let reach = |volume: &Volume| {
            let required = volume.spec.node_affinity.as_ref().and_then(|affinity| affinity.required.as_ref());
            nodes.iter().map(|node| required.is_none_or(|selector| node::selects(selector, node))).collect()
        };
        let mut volumes = Self::default();
        for name in &key.claims {
            let claim = world.find::<Claim>(&key.namespace, name).ok_or_else(|| missing("Volume claim", name))?;
            if let Some(name) = volume_of(claim) {
                volumes.bound.push(reach(world.find("", name).ok_or_else(|| missing("Persistent volume", name))?));
                continue;
            }
            let mut suitable: Vec<&Volume> = world.all().filter(|volume| suits(volume, claim)).collect();
            if !suitable.is_empty() {
                suitable.retain(|volume| world.all::<Claim>().all(|other| volume_of(other) != Some(&volume.meta.name)));
                suitable.sort_by_key(|volume| Resources::from_text(volume.spec.capacity.as_ref()).get(STORAGE));
                let offers =
                    suitable.into_iter().map(|volume| Offer { volume: volume.meta.name.clone(), reach: reach(volume) });
                volumes.unbound.push((claim.uid(), offers.collect()));
            }
        }
        Ok(volumes)
    }

    pub fn has_unbound(&self) -> bool {
        !self.unbound.is_empty()
    }

    pub fn reach(&self, node: NodeId) -> bool {
        self.bound.iter().all(|reach| reach[node]) && self.assume(node, &mut Assumed::new())
    }

    /// Gives each unbound claim a volume that the node reaches, if that can be done.
    pub fn assume(&self, node: NodeId, assumed: &mut Assumed) -> bool {
        self.unbound.iter().all(|(claim, offers)| {
            let open = |offer: &&Offer| match assumed.get(claim) {
                Some(volume) => *volume == offer.volume,
                None => assumed.values().all(|taken| *taken != offer.volume),
            };
            let offer = offers.iter().filter(open).find(|offer| offer.reach[node]);
            offer.map(|offer| assumed.insert(*claim, offer.volume.clone())).is_some()
        })
    }
}

/// The volumes that pods of these shapes take on these nodes, in that order.
pub fn assume_volumes(cache: &Cache, pods: impl Iterator<Item = (ShapeId, NodeId)>) -> Assumed {
    let mut assumed = Assumed::new();
    for (shape, node) in pods {
        cache.shapes.rules(shape).volumes.assume(node, &mut assumed);
    }
    assumed
}

fn volume_of(claim: &Claim) -> Option<&str> {
    claim.spec.volume_name.as_deref().filter(|name| !name.is_empty()).or(claim.status.volume.as_deref())
}

fn suits(volume: &Volume, claim: &Claim) -> bool {
    let (offered, wanted) = (&volume.spec, &claim.spec);
    let size =
        Resources::from_text(wanted.resources.as_ref().and_then(|resources| resources.requests.as_ref())).get(STORAGE);
    let reserved_for = offered.claim_ref.as_ref().map(|other| (other.namespace.as_deref(), other.name.as_deref()));
    offered.storage_class_name.as_deref().unwrap_or("") == wanted.storage_class_name.as_deref().unwrap_or("")
        && offered.volume_mode.as_deref().unwrap_or("Filesystem")
            == wanted.volume_mode.as_deref().unwrap_or("Filesystem")
        && Resources::from_text(offered.capacity.as_ref()).get(STORAGE) >= size
        && wanted
            .access_modes
            .iter()
            .flatten()
            .all(|mode| offered.access_modes.iter().flatten().any(|offered| offered == mode))
        && wanted
            .selector
            .as_ref()
            .is_none_or(|selector| neighbours::selects(selector, |key| volume.meta.labels.value(key)))
        && reserved_for.is_none_or(|other| other == (Some(&claim.meta.namespace), Some(&claim.meta.name)))
}
