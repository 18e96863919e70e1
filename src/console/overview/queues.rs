//! The queue tree, with what each queue uses against its share.

use std::cmp::Ordering;
use std::collections::BTreeSet;
use std::hash::BuildHasher;
use std::sync::Arc;

use ratatui::buffer::Buffer;
use ratatui::text::{Line, Span};
use rustc_hash::FxBuildHasher;
use unicode_width::UnicodeWidthStr;

use super::Seat;
use super::listing::Listing;
use super::roster::{Frame, Keys, Roster, Rows, Sort};
use super::target::Target;
use crate::console::board::Board;
use crate::console::config::action::Action;
use crate::console::config::theme::Role;
use crate::console::context::Context;
use crate::console::task::Derived;
use crate::console::text::{natural, share};
use crate::console::views::trends::use_line;
use crate::console::widgets::{Column, gauge};
use crate::model::queue::QueueState;
use crate::model::resources::{CPU, GPU, MEMORY};
use crate::model::{Kind, Quantity, State, Uid};
use crate::report::QueueRow;
use crate::report::filter::{Filter, Subject};
use crate::report::text::{amount, plain, resource_name, short_duration};

pub const SORTS: &[&str] = &["NAME", "USED", "RUN", "PEND", "WEIGHT", "OLDEST"];
const KINDS: &[Kind] = &[Kind::Queue, Kind::ClusterQueue];
const BAR: usize = 6;
const TREND: usize = 20;

#[derive(Default)]
pub struct Queues {
    pub roster: Roster,
    /// The keys of the rows that the user has folded. All others are open, new ones included.
    folded: BTreeSet<Uid>,
    tree: Derived<Query, Tree>,
}

#[derive(Clone, PartialEq)]
struct Query {
    filter: Filter,
    sort: Sort,
    folded: BTreeSet<Uid>,
}

/// One row in view.
struct Branch {
    /// The way to its queue from the root, by position among siblings.
    path: Vec<usize>,
    /// What its siblings use of its share.
    lent: Quantity,
}

#[derive(Default)]
struct Tree {
    root: Arc<QueueRow>,
    branches: Vec<Branch>,
    keys: Arc<Keys>,
    name_width: usize,
    used_width: usize,
}

impl Tree {
    /// The root is the cluster, which the header shows.
    fn new(query: &Query, board: &Board) -> Tree {
        let mut tree = Tree { root: board.queues.clone(), ..Tree::default() };
        let mut keys = Keys { total: board.queues.flatten().len() - 1, ..Keys::default() };
        tree.grow(&board.queues, &mut Vec::new(), &mut Vec::new(), &mut keys, query, board);
        Tree { keys: Arc::new(keys), ..tree }
    }

    fn grow<'a>(
        &mut self,
        parent: &'a QueueRow,
        path: &mut Vec<usize>,
        names: &mut Vec<&'a str>,
        keys: &mut Keys,
        query: &Query,
        board: &Board,
    ) {
        let resource = board.resource.as_str();
        let spare = |queue: &QueueRow| (queue.deserved.get(resource).milli() - queue.used.get(resource).milli()).max(0);
        let all_spare: i128 = parent.children.iter().map(spare).sum();
        let borrowed: i128 = parent.children.iter().map(|queue| queue.borrowed(resource).milli()).sum();
        let mut children: Vec<_> = parent.children.iter().enumerate().collect();
        if !query.sort.column.is_empty() {
            children.sort_by(|(_, a), (_, b)| query.sort.direct(compare(query.sort.column, a, b, resource)));
        }
        for (at, queue) in children {
            path.push(at);
            names.push(&queue.name);
            let key =
                queue.uid.unwrap_or_else(|| Uid::from_number(u128::MAX - u128::from(FxBuildHasher.hash_one(&names))));
            let part = spare(queue) as f64 / all_spare.max(1) as f64;
            let lent = Quantity::from_milli((borrowed.min(all_spare) as f64 * part / 100.0).round() as i128 * 100);
            let before = self.branches.len();
            self.branches.push(Branch { path: path.clone(), lent });
            keys.uids.push(key);
            keys.targets.push(queue.uid.map(Target::object));
            if !query.folded.contains(&key) || !query.filter.is_empty() {
                self.grow(queue, path, names, keys, query, board);
            }
            let object = queue.uid.and_then(|uid| board.world.object(uid));
            let subject = Subject {
                name: &queue.name,
                note: if queue.state == QueueState::Open { "" } else { "closed" },
                queues: names.clone(),
                kind: object.map_or("", |object| object.kind().word()),
                namespace: object.map_or("", |object| &object.meta().namespace),
                labels: object.map(|object| &object.meta().labels),
                requests: Some(&queue.used),
                wait: queue.oldest_wait.map(|since| board.now - since),
                ..Subject::default()
            };
            // A queue stays for the sake of one below it that matches.
            if self.branches.len() == before + 1 && !query.filter.matches(&subject) {
                (self.branches.pop(), keys.uids.pop(), keys.targets.pop());
            } else {
                self.name_width = self.name_width.max(2 * (path.len() - 1) + queue.name.width());
                self.used_width = self.used_width.max(used(queue, resource).len());
            }
            (path.pop(), names.pop());
        }
    }

    fn queue(&self, index: usize) -> Option<&QueueRow> {
        Some(self.branches.get(index)?.path.iter().fold(&*self.root, |queue, &at| &queue.children[at]))
    }
}

fn compare(column: &str, a: &QueueRow, b: &QueueRow, resource: &str) -> Ordering {
    match column {
        "USED" => b.used.get(resource).cmp(&a.used.get(resource)),
        "RUN" => b.running.cmp(&a.running),
        "PEND" => b.pending.cmp(&a.pending),
        "WEIGHT" => b.weight.cmp(&a.weight),
        "OLDEST" => (a.oldest_wait.is_none(), a.oldest_wait).cmp(&(b.oldest_wait.is_none(), b.oldest_wait)),
        _ => natural(&a.name, &b.name),
    }
}

fn used(queue: &QueueRow, resource: &str) -> String {
    share(resource, queue.used.get(resource), queue.deserved.get(resource))
}

impl Queues {
    pub fn refresh(&mut self, cx: &Context) {
        let query = Query { filter: self.roster.filter.clone(), sort: self.roster.sort, folded: self.folded.clone() };
        if self.tree.refresh(&query, query.filter.is_timed(), cx, Tree::new) {
            self.roster.take(&self.tree.value.keys, &cx.board);
        }
        self.roster.is_behind = self.tree.query() != Some(&query);
    }

    /// Opens every fold, so that any queue can be selected.
    pub fn unfold(&mut self) {
        self.folded.clear();
    }

    pub fn listing(&self, board: &Board) -> Option<Listing> {
        let queue = self.tree.value.queue(self.roster.cursor.index)?;
        let name = queue.uid.map_or_else(|| queue.name.to_string(), |uid| board.reference(uid));
        Some(Listing::Queues(name, queue.flatten().into_iter().filter_map(|(_, queue)| queue.uid).collect()))
    }

    pub fn act(&mut self, action: Action) -> bool {
        let (tree, cursor) = (&self.tree.value, &mut self.roster.cursor);
        let (Some(queue), Some(key)) = (tree.queue(cursor.index), cursor.uid) else { return self.roster.act(action) };
        match action {
            Action::Left if !queue.children.is_empty() && self.folded.insert(key) => {}
            Action::Left => {
                let depth = tree.branches[cursor.index].path.len();
                if let Some(parent) = tree.branches[..cursor.index].iter().rposition(|above| above.path.len() < depth) {
                    (cursor.index, cursor.uid) = (parent, Some(tree.keys.uids[parent]));
                }
            }
            Action::Right => drop(self.folded.remove(&key)),
            _ => return self.roster.act(action),
        }
        true
    }

    pub fn draw(&mut self, seat: Seat, buf: &mut Buffer, cx: &Context) {
        let Context { board, theme, .. } = cx;
        let (resource, tree, folded) = (board.resource.as_str(), &self.tree.value, &self.folded);
        let corner = theme.span(Role::Dim, format!("{} used/share", plain(resource_name(resource))));
        let emptiness = "There is no queue.".into();
        let frame = Frame { kinds: KINDS, title: seat.title.clone(), corner, footer: Line::default(), emptiness };
        let Some(area) = self.roster.frame(frame, &seat, buf, cx) else { return };

        let nested = tree.root.children.iter().any(|queue| !queue.children.is_empty());
        let header = usize::from(area.height) > tree.branches.len() || area.height > 5;
        let wide = |title, width, keep| seat.zoomed.then(|| Column::right(title, width).optional(keep));
        let others: Vec<_> = [GPU, CPU, MEMORY].into_iter().filter(|other| *other != resource).take(2).collect();
        let name_width = (tree.name_width + if nested { 2 } else { 0 }).min(usize::from(area.width) * 2 / 5);
        let mut columns = vec![
            Some(Column::left("NAME", name_width)),
            Some(Column::left("", BAR + 1).optional(12)),
            Some(Column::right("USED", tree.used_width.max(5))),
            header.then(|| Column::right("RUN", 3).optional(11)),
            Some(if header { Column::right("PEND", 4) } else { Column::left("", 4) }),
        ];
        columns.extend(others.iter().map(|other| {
            let width = 2 * amount(other, tree.root.deserved.get(other)).len().max(3) + 2;
            let is_there = tree.root.deserved.get(other) > Quantity::ZERO;
            wide(if *other == MEMORY { "MEMORY" } else { resource_name(other) }, width, 6).filter(|_| is_there)
        }));
        columns.extend([
            wide("LIMIT", 5, 9),
            wide("GUARANTEE", 5, 2),
            wide("BORROWED", 5, 8),
            wide("LENT", 5, 7),
            wide("WEIGHT", 3, 3),
            wide("OLDEST", 5, 5),
            seat.zoomed.then(|| Column::left("LAST HOUR", TREND).optional(1)),
        ]);
        let roomy = !header && usize::from(area.width) >= name_width + tree.used_width.max(5) + 27;
        self.roster.draw(Rows { kinds: KINDS, area, columns, header }, &seat, buf, cx, |index| {
            let (Some(queue), branch) = (tree.queue(index), &tree.branches[index]) else { return Vec::new() };
            let fold = match queue.children.is_empty() {
                true => Span::raw(if nested { "  " } else { "" }),
                false => {
                    let role = if folded.contains(&tree.keys.uids[index]) { Role::Folded } else { Role::Tree };
                    theme.span(role, format!("{} ", theme.glyph(role)))
                }
            };
            let (using, deserved) =
                (queue.used.get(resource).milli() as f64, queue.deserved.get(resource).milli() as f64);
            let mut bar = gauge(using, deserved, BAR, theme);
            bar.push_span(theme.span(Role::Reserved, if using > deserved && deserved > 0.0 { "+" } else { "" }));
            let none = || Line::from(theme.span(Role::Dim, "-"));
            let or_none =
                |figure: Quantity| if figure == Quantity::ZERO { none() } else { amount(resource, figure).into() };
            let waiting = match queue.pending {
                _ if queue.state != QueueState::Open && roomy => theme.badge(State::Suspended, "closed"),
                pending if queue.state != QueueState::Open => theme.badge(State::Suspended, pending),
                0 => theme.span(Role::Dim, if header { "-" } else { "" }),
                pending => theme.badge(State::Queued, format!("{pending}{}", if roomy { " queued" } else { "" })),
            };
            let mut cells = vec![
                Line::from(vec!["  ".repeat(branch.path.len() - 1).into(), fold, queue.name.to_string().into()]),
                bar,
                used(queue, resource).into(),
                if queue.running == 0 { none() } else { queue.running.to_string().into() },
                waiting.into(),
            ];
            cells.extend(others.iter().map(|other| Line::from(used(queue, other))));
            cells.extend([
                or_none(queue.capability.get(resource)),
                or_none(queue.guarantee.get(resource)),
                or_none(queue.borrowed(resource)),
                or_none(branch.lent),
                queue.weight.to_string().into(),
                queue.oldest_wait.map_or_else(none, |since| short_duration(board.now - since).into()),
                if seat.zoomed { use_line(queue, resource, TREND, cx) } else { Line::default() },
            ]);
            cells
        });
    }
}
