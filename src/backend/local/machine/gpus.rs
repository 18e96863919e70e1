//! The GPUs that `nvidia-smi` lists, which node each belongs to, and which are filled by others.
//!
//! A device is named as `CUDA_VISIBLE_DEVICES` names it: by its number in `nvidia-smi`, or in the
//! words of the `CUDA_VISIBLE_DEVICES` that this process was started with.

use std::collections::BTreeSet;
use std::env;
use std::process::Command;
use std::time::Duration;

use smol_str::ToSmolStr;

use super::tool;
use crate::engine::Effect;
use crate::model::node::NodeStatus;
use crate::model::resources::GPU;
use crate::model::{Name, Node, Pod, Span, Time, World};

/// A desktop keeps some memory on its GPU, so a little use does not count as filling it.
const FILLED_SHARE: u64 = 5;
const FILLED_MEBIBYTES: u64 = 4096;

/// How long the driver may take to free the memory of a pod that has ended.
const SETTLING: Span = Span::seconds(3);

/// More than any machine has. It bounds the numbers made up for a slice that claims millions.
const MOST_DEVICES: usize = 4096;

/// One reading of this machine's GPUs.
#[derive(Clone, Debug, Default)]
pub struct Gpus {
    /// What `nvidia-smi` lists and we may use, or `None` if it lists nothing.
    devices: Option<Vec<Device>>,
    /// The entries of our own `CUDA_VISIBLE_DEVICES`.
    allowed: Option<Vec<Name>>,
    taken: Time,
}

#[derive(Clone, Debug)]
struct Device {
    name: Name,
    uuid: String,
    filled: bool,
}

impl Gpus {
    /// Runs `nvidia-smi`, or the program in `BATCHDECK_NVIDIA_SMI`, if there is one. That can take seconds.
    pub fn survey() -> Self {
        let taken = jiff::Timestamp::now().into();
        let program = tool::chosen(env::var_os("BATCHDECK_NVIDIA_SMI"), &["nvidia-smi"], env::var_os("PATH"));
        let query = ["--query-gpu=index,uuid,memory.used,memory.total", "--format=csv,noheader,nounits"];
        let listing = program.and_then(|program| tool::ask(Command::new(program).args(query), Duration::from_secs(15)));
        Self::read(&listing.unwrap_or_default(), env::var("CUDA_VISIBLE_DEVICES").ok().as_deref(), taken)
    }

    fn read(listing: &str, visible: Option<&str>, taken: Time) -> Self {
        let all: Vec<Device> = listing.lines().filter_map(Device::parse).collect();
        // As in CUDA, an entry that is not valid ends the list.
        let allowed: Option<Vec<Name>> = visible.map(|list| {
            let mut seen = BTreeSet::new();
            let entries = list.split(',').map(str::trim).take_while(|entry| {
                entry.parse::<u32>().is_ok() || entry.starts_with("GPU-") || entry.starts_with("MIG-")
            });
            entries.filter(|entry| seen.insert(*entry)).map(Name::new).collect()
        });
        let devices = (!all.is_empty()).then(|| match &allowed {
            Some(entries) => entries.iter().map_while(|entry| Device::named(entry, &all)).collect(),
            None => all,
        });
        Self { devices, allowed, taken }
    }

    /// Whether there is any device to watch.
    pub fn any(&self) -> bool {
        self.listed().next().is_some()
    }

    pub(super) fn listed(&self) -> impl Iterator<Item = Name> {
        self.devices.iter().flatten().map(|device| device.name.clone())
    }

    pub(super) fn filled(&self) -> impl Iterator<Item = Name> {
        self.devices.iter().flatten().filter(|device| device.filled).map(|device| device.name.clone())
    }

    /// The devices for slices that name none. If `nvidia-smi` lists nothing, the slices are believed.
    pub fn pool(&self, world: &World) -> Vec<Name> {
        let mut pool = match (&self.devices, &self.allowed) {
            (Some(_), _) => self.listed().collect(),
            (None, Some(allowed)) => allowed.clone(),
            (None, None) => (0..MOST_DEVICES).map(|number| number.to_smolstr()).collect(),
        };
        pool.retain(|device| world.all::<Node>().all(|node| !node.status.gpus.contains(device)));
        pool
    }

    /// The devices of a node: those that it names, or else its turn at the pool.
    pub fn of_node(&self, world: &World, node: &Node) -> Vec<Name> {
        if !node.status.gpus.is_empty() {
            return node.status.gpus.clone();
        }
        let count = |node: &Node| node.allocatable().get(GPU).units().clamp(0, MOST_DEVICES as i64) as usize;
        let earlier = world.all::<Node>().take_while(|other| other.uid() != node.uid());
        let dealt = earlier.filter(|other| other.status.gpus.is_empty()).map(count).sum();
        self.pool(world).into_iter().skip(dealt).take(count(node)).collect()
    }

    /// Brings each node's `busy_gpus` up to date: those that are filled, and by no pod of ours.
    pub fn withhold(&self, world: &World) -> Vec<Effect> {
        // A survey that failed says nothing about who uses what.
        if self.devices.is_none() {
            return Vec::new();
        }
        let holds = |pod: &&Pod| pod.status.finished.is_none_or(|finished| finished + SETTLING > self.taken);
        let ours: BTreeSet<&Name> = world.all::<Pod>().filter(holds).flat_map(|pod| &pod.status.gpus).collect();
        let theirs: BTreeSet<Name> = self.filled().filter(|device| !ours.contains(device)).collect();
        let update = |node: &Node| {
            let busy_gpus: Vec<_> = self.of_node(world, node).into_iter().filter(|gpu| theirs.contains(gpu)).collect();
            (busy_gpus != node.status.busy_gpus)
                .then(|| Effect::status(node, NodeStatus { busy_gpus, ..node.status.clone() }))
        };
        world.all::<Node>().filter_map(update).collect()
    }
}

impl Device {
    fn parse(line: &str) -> Option<Self> {
        let [index, uuid, used, total] = line.split(',').map(str::trim).collect::<Vec<_>>()[..] else { return None };
        index.parse::<u32>().ok()?;
        // Some devices answer `[N/A]` for their memory.
        let memory = used.parse::<u64>().ok().zip(total.parse::<u64>().ok());
        let filled = memory.is_some_and(|(used, total)| used > FILLED_MEBIBYTES.min(total / FILLED_SHARE));
        Some(Self { name: index.into(), uuid: uuid.into(), filled })
    }

    /// The device that an entry of `CUDA_VISIBLE_DEVICES` means. `nvidia-smi` is not asked about MIG parts.
    fn named(entry: &Name, all: &[Self]) -> Option<Self> {
        if entry.starts_with("MIG-") {
            return Some(Self { name: entry.clone(), uuid: entry.to_string(), filled: false });
        }
        let device = all.iter().find(|device| device.name == *entry || device.uuid.starts_with(entry.as_str()))?;
        Some(Self { name: entry.clone(), ..device.clone() })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{Meta, Object, Quantity, Uid, k8s, pod::PodDef};

    const LISTING: &str = "0, GPU-aa11, 900, 8192\n1, GPU-bb22, 7000, 8192\n2, GPU-cc33, 9000, 81559\n\
                           3, GPU-dd44, [N/A], [N/A]\nUnable to determine the device handle for GPU4\n";

    fn slice(number: u128, gpus: i64) -> Node {
        let meta = Meta { uid: Uid::from_number(number), ..Meta::named("", format!("n{number}")) };
        let mut node = Node::new(meta, k8s::NodeSpec::default());
        node.status.allocatable.set(GPU, Quantity::from_units(gpus));
        node
    }

    #[test]
    fn only_the_visible_devices_are_listed() {
        let cases: [(Option<&str>, &[&str]); 7] = [
            (None, &["0", "1", "2", "3"]),
            (Some(""), &[]),
            (Some("-1"), &[]),
            (Some("3, 1,3"), &["3", "1"]),
            (Some("0,9,1"), &["0"]),
            (Some("GPU-cc"), &["GPU-cc"]),
            (Some("MIG-1234"), &["MIG-1234"]),
        ];
        for (visible, expected) in cases {
            assert_eq!(Gpus::read(LISTING, visible, Time(0)).listed().collect::<Vec<_>>(), expected, "{visible:?}");
        }
    }

    #[test]
    fn slices_share_out_the_devices_and_are_believed_when_none_is_listed() {
        let (first, second) = (slice(1, 1), slice(2, 2));
        let world: World = [first, second.clone()].into_iter().map(Object::from).collect();
        for (listing, visible, expected) in
            [(LISTING, Some("3,0"), &["0"][..]), ("", None, &["1", "2"]), ("", Some("4,5,6"), &["5", "6"])]
        {
            assert_eq!(Gpus::read(listing, visible, Time(0)).of_node(&world, &second), expected);
        }
    }

    #[test]
    fn a_filled_device_is_withheld_unless_a_pod_holds_it() {
        let node = slice(1, 4);
        let mut pod = Pod::new(Meta { uid: Uid::from_number(2), ..Meta::named("default", "p") }, PodDef::default());
        pod.status.gpus = vec!["2".into()];
        let world: World = [Object::from(node.clone()), pod.into()].into_iter().collect();
        let status = NodeStatus { busy_gpus: vec!["1".into()], ..node.status.clone() };
        assert_eq!(Gpus::read(LISTING, None, Time(0)).withhold(&world), [Effect::status(&node, status)]);
    }
}
