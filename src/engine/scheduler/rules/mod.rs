//! A pod's rules about where it may run, apart from room.
//!
//! Those that look only at a node are answered once for every node, when the rules are first
//! seen. Those that look at other pods are answered at each placement, by a [`Survey`].

mod neighbours;
mod node;
mod survey;
mod volumes;

use serde::Serialize;

use self::{neighbours::Neighbours, volumes::Volumes};
pub use self::{
    neighbours::selects as selects_labels,
    node::{Mismatch, may_run_on, meets, tolerates},
    survey::{Company, Survey},
    volumes::assume_volumes,
};
use super::{
    cache::{NodeId, Nodes, Obstacle},
    config::Predicate,
    plugins::Plugins,
};
use crate::model::{Labels, Name, Reason, World, is_default, k8s};

/// The parts of a pod that its rules come from. Pods with equal keys share their rules.
#[derive(Default, PartialEq, Serialize)]
pub struct RulesKey<'a> {
    node_name: Option<&'a str>,
    node_selector: Option<&'a std::collections::BTreeMap<String, String>>,
    node_affinity: Option<&'a k8s::NodeAffinity>,
    tolerations: &'a [k8s::Toleration],
    gates: &'a [k8s::PodSchedulingGate],
    together: Option<&'a k8s::PodAffinity>,
    apart: Option<&'a k8s::PodAntiAffinity>,
    spread: &'a [k8s::TopologySpreadConstraint],
    /// Protocol, address and number.
    ports: Vec<(&'a str, &'a str, i32)>,
    claims: Vec<&'a str>,
    /// Only where the rules refer to them.
    namespace: Name,
    labels: Labels,
}

impl<'a> RulesKey<'a> {
    /// Leaves out what the configuration has turned off.
    pub fn new(spec: &'a k8s::PodSpec, namespace: &Name, labels: impl FnOnce() -> Labels, plugins: &Plugins) -> Self {
        let on = |predicate| plugins.checks(predicate);
        let affinity = spec.affinity.as_ref();
        let mut key = Self {
            node_name: spec.node_name.as_deref().filter(|name| !name.is_empty()),
            node_selector: spec.node_selector.as_ref(),
            node_affinity: affinity.and_then(|affinity| affinity.node_affinity.as_ref()),
            tolerations: spec.tolerations.as_deref().unwrap_or_default(),
            gates: spec.scheduling_gates.as_deref().unwrap_or_default(),
            ..Self::default()
        };
        if let Some(affinity) = affinity.filter(|_| on(Predicate::PodAffinity)) {
            (key.together, key.apart) = (affinity.pod_affinity.as_ref(), affinity.pod_anti_affinity.as_ref());
        }
        if on(Predicate::PodTopologySpread) {
            key.spread = spec.topology_spread_constraints.as_deref().unwrap_or_default();
        }
        if on(Predicate::NodePorts) {
            let sidecars =
                spec.init_containers.iter().flatten().filter(|init| crate::model::resources::is_sidecar(init));
            for port in spec.containers.iter().chain(sidecars).flat_map(|container| container.ports.iter().flatten()) {
                let number = port.host_port.or((spec.host_network == Some(true)).then_some(port.container_port));
                let address = port.host_ip.as_deref().filter(|&address| address != "0.0.0.0").unwrap_or("");
                key.ports.extend(
                    number
                        .filter(|&number| number > 0)
                        .map(|number| (port.protocol.as_deref().unwrap_or("TCP"), address, number)),
                );
            }
        }
        if on(Predicate::VolumeBinding) {
            let claims = spec.volumes.iter().flatten().filter_map(|volume| volume.persistent_volume_claim.as_ref());
            key.claims = claims.map(|claim| claim.claim_name.as_str()).collect();
        }
        let selects_pods = key.together.is_some() || key.apart.is_some() || !key.spread.is_empty();
        if selects_pods || !key.claims.is_empty() {
            key.namespace = namespace.clone();
        }
        if selects_pods {
            key.labels = labels();
        }
        key
    }

    pub fn text(&self) -> String {
        if is_default(self) { String::new() } else { serde_json::to_string(self).unwrap_or_default() }
    }
}

pub struct Rules {
    /// Why each node is ruled out, if it is.
    pub mismatch: Vec<Option<Mismatch>>,
    /// The points that each node gets from preferences. Empty if there are none.
    preference: Vec<f32>,
    pub neighbours: Neighbours,
    volumes: Volumes,
    /// What keeps these pods from being placed at all.
    pub obstacle: Option<Obstacle>,
}

impl Rules {
    pub fn new(key: RulesKey, world: &World, nodes: &Nodes, plugins: &Plugins) -> Self {
        let (volumes, missing_claim) = match Volumes::new(&key, world, nodes) {
            Ok(volumes) => (volumes, None),
            Err(obstacle) => (Volumes::default(), Some(obstacle)),
        };
        let gate = key
            .gates
            .first()
            .map(|gate| Obstacle::new(Reason::Admission, format!("Scheduling gate {} is still set.", gate.name)));
        let mismatch: Vec<_> = nodes
            .iter()
            .enumerate()
            .map(|(id, node)| {
                node::mismatch(&key, node, plugins).or_else(|| (!volumes.reach(id)).then_some(Mismatch::Volume))
            })
            .collect();
        Self {
            preference: node::preferences(&key, nodes, &mismatch, plugins),
            neighbours: Neighbours::new(&key, world, nodes),
            mismatch,
            volumes,
            obstacle: gate.or(missing_claim),
        }
    }

    #[inline]
    pub fn allows(&self, node: NodeId) -> bool {
        self.mismatch[node].is_none()
    }

    #[inline]
    pub fn preference(&self, node: NodeId) -> f64 {
        self.preference.get(node).map_or(0.0, |&points| points.into())
    }

    pub fn has_unbound_volumes(&self) -> bool {
        self.volumes.has_unbound()
    }

    /// Whether other pods bear on where these may go.
    pub fn depends_on_pods(&self) -> bool {
        !self.neighbours.is_empty() || self.volumes.has_unbound()
    }
}
