//! Folds wide fan-outs: more than four steps with the same parents and children become one node.

use rustc_hash::FxHashMap;

const MOST_UNFOLDED: usize = 4;

/// What a layout depends on. States are not part of it, so a change of state moves nothing.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Shape {
    pub names: Vec<String>,
    /// For each step, the steps that it runs after.
    pub after: Vec<Vec<usize>>,
}

/// One step, or a folded group of them.
#[derive(Debug)]
pub struct Node {
    pub name: String,
    pub steps: Vec<usize>,
    pub parents: Vec<usize>,
    pub children: Vec<usize>,
}

/// The nodes in the order of the manifest.
pub fn fold(shape: &Shape) -> Vec<Node> {
    let count = shape.after.len();
    let parents: Vec<_> = shape.after.iter().map(|after| distinct(after.iter().copied())).collect();
    let mut children = vec![Vec::new(); count];
    for (step, after) in parents.iter().enumerate() {
        after.iter().for_each(|&parent| children[parent].push(step));
    }
    let mut siblings: FxHashMap<_, Vec<usize>> = FxHashMap::default();
    for step in 0..count {
        siblings.entry((&parents[step], &children[step])).or_default().push(step);
    }
    let mut groups: Vec<Vec<usize>> = Vec::new();
    for steps in siblings.into_values() {
        if steps.len() > MOST_UNFOLDED {
            groups.push(steps);
        } else {
            groups.extend(steps.into_iter().map(|step| vec![step]));
        }
    }
    groups.sort_unstable_by_key(|steps| steps[0]);
    let mut node_of = vec![0; count];
    for (node, steps) in groups.iter().enumerate() {
        steps.iter().for_each(|&step| node_of[step] = node);
    }
    let nodes_of = |steps: &[usize]| distinct(steps.iter().map(|&step| node_of[step]));
    groups
        .into_iter()
        .map(|steps| Node {
            name: name(shape, &steps),
            parents: nodes_of(&parents[steps[0]]),
            children: nodes_of(&children[steps[0]]),
            steps,
        })
        .collect()
}

fn distinct(items: impl Iterator<Item = usize>) -> Vec<usize> {
    let mut items: Vec<_> = items.collect();
    items.sort_unstable();
    items.dedup();
    items
}

/// A group is named by what its members' names share.
fn name(shape: &Shape, steps: &[usize]) -> String {
    let mut stem = shape.names[steps[0]].as_str();
    if steps.len() == 1 {
        return stem.to_owned();
    }
    for name in steps.iter().map(|&step| &shape.names[step]) {
        let shared = stem.chars().zip(name.chars()).take_while(|(a, b)| a == b).map(|(c, _)| c.len_utf8()).sum();
        stem = &stem[..shared];
    }
    let stem = stem.trim_end_matches(|c: char| c.is_ascii_digit()).trim_end_matches(|c: char| !c.is_alphanumeric());
    format!("{} ×{}", if stem.is_empty() { "steps" } else { stem }, steps.len())
}
