//! YAML and JSON text to a [`Tree`]: anchors, merge keys, duplicate keys and the limits on size.
//!
//! A broken document is reported and left out, and reading goes on with the next one.

use std::ops::Range;
use std::sync::Arc;

use granit_parser::{ErrorKind, Event, Marker, Parser, ScalarStyle, ScanError};
use rustc_hash::FxHashMap;
use serde::de::IgnoredAny;

use super::tree::{NodeId, Shape, Slot, Tree};
use crate::model::diagnostic::{Diagnostic, Diagnostics, Source};
use crate::model::validate::MAX_STEPS;

const MAX_DEPTH: usize = 128;
const MAX_ALIASED_NODES: usize = 1_000_000;
/// Aliases may not make more text than a file may hold.
const MAX_ALIASED_BYTES: usize = super::input::MAX_BYTES;

pub fn parse(source: &Arc<Source>, found: &mut Diagnostics) -> Tree {
    let (roots, slots, children, texts) = Default::default();
    let tree = Tree { source: source.clone(), roots, slots, children, texts };
    let mut builder = Builder { tree, found, open: Vec::new(), pending: Vec::new(), aliased: Weight::default() };
    for mut range in json_values(&source.text).unwrap_or_else(|| std::iter::once(0..source.text.len()).collect()) {
        while let Err((offset, error)) = builder.read(&source.text, range.clone()) {
            builder.found.push(*error);
            let offset = source.text.ceil_char_boundary(offset.min(range.end));
            match source.text[offset..range.end].find("\n---") {
                Some(length) if builder.aliases_fit() => range.start = offset + length + 1,
                _ => break,
            }
        }
    }
    builder.tree
}

/// The ranges of JSON objects that follow each other with no `---`, as `jq` prints them.
fn json_values(text: &str) -> Option<Vec<Range<usize>>> {
    text.trim_start().strip_prefix('{')?;
    let mut values = serde_json::Deserializer::from_str(text).into_iter::<IgnoredAny>();
    let mut ranges = Vec::new();
    loop {
        let start = text.len() - text[values.byte_offset()..].trim_start().len();
        match values.next() {
            Some(value) => ranges.push(value.ok().map(|_| start..values.byte_offset())?),
            None => return Some(ranges),
        }
    }
}

/// The size of a node once its aliases are expanded.
#[derive(Clone, Copy, Default)]
struct Weight {
    nodes: usize,
    bytes: usize,
    depth: usize,
}

impl Weight {
    fn add(&mut self, other: Weight) {
        *self = Weight {
            nodes: self.nodes + other.nodes,
            bytes: self.bytes + other.bytes,
            depth: self.depth.max(other.depth),
        };
    }
}

/// A list or map whose end has not been read yet.
struct Open {
    shape: Shape,
    start: usize,
    anchor: usize,
    /// Where its children begin in [`Builder::pending`].
    first: usize,
    weight: Weight,
}

struct Builder<'a> {
    tree: Tree,
    found: &'a mut Diagnostics,
    open: Vec<Open>,
    pending: Vec<NodeId>,
    aliased: Weight,
}

impl Builder<'_> {
    /// Adds the documents in `range`. An error comes with the offset that reading had reached.
    fn read(&mut self, text: &str, range: Range<usize>) -> Result<(), (usize, Box<Diagnostic>)> {
        self.open.clear();
        self.pending.clear();
        let source = self.tree.source.clone();
        let offset = |marker: &Marker| range.start + marker.byte_offset().unwrap_or(0);
        let fail = |error: Diagnostic, span: Range<usize>| (span.start, Box::new(error.at(&source, span)));
        let options = granit_parser::options! { emit_comments: false, block_scalar_eof_without_line_feed: true };
        let mut anchors: FxHashMap<usize, (NodeId, Weight)> = FxHashMap::default();
        for event in Parser::new_from_str_with_options(&text[range.clone()], options) {
            let (event, span) = event.map_err(|error| {
                let at = offset(error.marker());
                fail(syntax_error(&error), at..at + 1)
            })?;
            let span = offset(&span.start)..offset(&span.end);
            let (id, weight, anchor) = match event {
                Event::Scalar(value, style, anchor, tag) => {
                    let plain = match tag.as_ref().and_then(|tag| tag.core_suffix()) {
                        Some(name) => name != "str",
                        None => style == ScalarStyle::Plain,
                    };
                    let start = self.tree.texts.len();
                    // The parser spells a missing value `~`, which was not written.
                    self.tree.texts.push_str(if value == "~" && !text[span.clone()].contains('~') && plain {
                        ""
                    } else {
                        &value
                    });
                    let shape = if plain { Shape::Plain } else { Shape::Quoted };
                    let id = self.add(shape, span.clone(), start..self.tree.texts.len());
                    (id, Weight { nodes: 1, bytes: value.len(), depth: 0 }, anchor)
                }
                Event::SequenceStart(_, anchor, _) | Event::MappingStart(_, anchor, _) => {
                    if self.open.len() == MAX_DEPTH {
                        return Err(fail(too_deep(), span));
                    }
                    let shape = if matches!(event, Event::MappingStart(..)) { Shape::Map } else { Shape::List };
                    let (first, weight) = (self.pending.len(), Weight::default());
                    self.open.push(Open { shape, start: span.start, anchor, first, weight });
                    continue;
                }
                Event::SequenceEnd | Event::MappingEnd => {
                    let Some(open) = self.open.pop() else { continue };
                    let weight = Weight { nodes: open.weight.nodes + 1, depth: open.weight.depth + 1, ..open.weight };
                    (self.close(&open, span.end), weight, open.anchor)
                }
                Event::Alias(anchor) => {
                    let Some(&(id, weight)) = anchors.get(&anchor) else {
                        let error = Diagnostic::error("this alias is inside its own anchor");
                        return Err(fail(error.help("a value cannot contain itself; write it out"), span));
                    };
                    self.aliased.add(weight);
                    if !self.aliases_fit() {
                        let error = Diagnostic::error("aliases expand past the limit of 1,000,000 nodes or 256 MiB");
                        return Err(fail(error.help("use fewer aliases, or split the file"), span));
                    }
                    if self.open.len() + weight.depth > MAX_DEPTH {
                        return Err(fail(too_deep(), span));
                    }
                    (id, weight, 0)
                }
                _ => continue,
            };
            if anchor != 0 {
                anchors.insert(anchor, (id, weight));
            }
            match self.open.last_mut() {
                Some(parent) => {
                    parent.weight.add(weight);
                    self.pending.push(id);
                    if self.has_too_many_steps() {
                        let error = Diagnostic::error("the flow has more steps than the limit of 100,000");
                        return Err(fail(error.help("split it into several flows"), self.tree.node(id).span()));
                    }
                }
                None if self.tree.node(id).is_null() => {}
                None => self.tree.roots.push(id),
            }
        }
        Ok(())
    }

    /// Validation would say so too, but only after millions of them had been read.
    fn has_too_many_steps(&self) -> bool {
        let [_, _, list] = &self.open[..] else { return false };
        let key = || self.pending.get(list.first.wrapping_sub(1)).and_then(|&key| self.tree.node(key).text());
        list.shape == Shape::List && self.pending.len() - list.first > MAX_STEPS && key() == Some("steps")
    }

    fn aliases_fit(&self) -> bool {
        self.aliased.nodes <= MAX_ALIASED_NODES && self.aliased.bytes <= MAX_ALIASED_BYTES
    }

    fn add(&mut self, shape: Shape, span: Range<usize>, content: Range<usize>) -> NodeId {
        // The limit on a file's size keeps every offset within 32 bits.
        let narrow = |range: Range<usize>| range.start as u32..range.end as u32;
        self.tree.slots.push(Slot { shape, span: narrow(span), content: narrow(content) });
        self.tree.slots.len() as NodeId - 1
    }

    fn close(&mut self, open: &Open, end: usize) -> NodeId {
        let start = self.tree.children.len();
        if open.shape == Shape::Map && !self.has_few_distinct_keys(open.first) {
            let entries = self.merge(open.first);
            self.tree.children.extend(entries.as_flattened());
        } else {
            self.tree.children.extend(&self.pending[open.first..]);
        }
        self.pending.truncate(open.first);
        self.add(open.shape, open.start..end, start..self.tree.children.len())
    }

    /// Whether the pending map can be kept as written. Nearly all can, and this needs no table.
    fn has_few_distinct_keys(&self, first: usize) -> bool {
        let keys = || self.pending[first..].iter().step_by(2).map(|&id| self.tree.node(id).text());
        keys().len() <= 16
            && keys()
                .enumerate()
                .all(|(index, key)| !matches!(key, None | Some("<<")) && !keys().take(index).any(|other| other == key))
    }

    /// The entries of the pending map: its own, then those that `<<` brings and it does not have.
    fn merge(&mut self, first: usize) -> Vec<[NodeId; 2]> {
        let (mut entries, mut merged) = (Vec::new(), Vec::new());
        let mut names = std::collections::HashSet::new();
        for pair in self.pending[first..].chunks_exact(2) {
            let (key, value) = (self.tree.node(pair[0]), self.tree.node(pair[1]));
            match key.text() {
                Some("<<") if key.shape() == Shape::Plain => match value.shape() {
                    Shape::List => merged.extend(value.items()),
                    _ => merged.push(value),
                },
                Some(name) if names.insert(name) => entries.push([key.id, value.id]),
                Some(name) => self.found.push(key.point(duplicate_key(name))),
                None => {
                    let error = Diagnostic::error(format!("a key must be a string, not {}", key.describe()));
                    self.found.push(
                        key.point(error.help("if this is a `{{ … }}` placeholder, fill it in or put it in quotes")),
                    );
                }
            }
        }
        for map in merged {
            if map.shape() != Shape::Map {
                let error = Diagnostic::error(format!("`<<` merges maps, but this is {}", map.describe()));
                self.found.push(map.point(error.help("write `<<: *name`, where `&name` marks a map")));
            }
            let fresh = map.entries().filter(|(key, _)| key.text().is_some_and(|name| names.insert(name)));
            entries.extend(fresh.map(|(key, value)| [key.id, value.id]));
        }
        entries
    }
}

fn duplicate_key(name: &str) -> Diagnostic {
    Diagnostic::error(format!("the key `{name}` appears twice")).help(match name {
        "apiVersion" | "kind" | "metadata" | "spec" => "remove one, or put a line of `---` between two documents",
        _ => "remove one, or start a new list item with `- `",
    })
}

fn too_deep() -> Diagnostic {
    Diagnostic::error(format!("this is nested past the limit of {MAX_DEPTH} levels")).help("flatten it")
}

fn syntax_error(error: &ScanError) -> Diagnostic {
    use ErrorKind::*;
    let help = match error.kind() {
        RecursionLimitExceeded => return too_deep(),
        TabNotAllowed | TabInBlockIndentation | TabInIndentation | TabInPlainScalar | TabAtBlockScalarStart => {
            "indent with spaces, not tabs"
        }
        UnknownAnchor => {
            "define the anchor with `&name` earlier in this document, or quote a value that starts with `*`"
        }
        UnclosedQuotedScalar | DocumentIndicatorInQuotedScalar | InvalidQuotedScalarIndent => "close the quote",
        UnknownQuotedScalarEscape => "use single quotes, or double the backslash",
        InvalidTrailingSingleQuotedScalar | InvalidTrailingDoubleQuotedScalar | UnexpectedCharacter { .. } => {
            "put the whole value in single quotes"
        }
        UnclosedFlowCollection { .. }
        | MismatchedFlowCollectionEnd { .. }
        | MisplacedFlowCollectionEnd
        | UnexpectedEofFlowMapping
        | UnexpectedEofFlowSequence
        | ExpectedFlowMappingSeparator
        | ExpectedFlowSequenceSeparator => "check the brackets and commas, and quote a value that holds any",
        _ => "check the indentation here and on the line above, and quote a value that holds `: ` or ` #`",
    };
    Diagnostic::error(format!("this is not valid YAML: {}", error.info())).help(help)
}
