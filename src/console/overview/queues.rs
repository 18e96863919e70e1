//! The queue tree, with what each queue uses against its share.

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::text::{Line, Span};
use ratatui::widgets::{StatefulWidget, Widget};
use tui_tree_widget::{Tree, TreeItem, TreeState};
use unicode_width::UnicodeWidthStr;

use super::Seat;
use super::target::Target;
use super::workloads::Listing;
use crate::console::board::Board;
use crate::console::config::action::Action;
use crate::console::config::theme::Role;
use crate::console::context::Context;
use crate::console::text::share;
use crate::console::widgets::{Border, Column, Table, gauge, highlight, moved};
use crate::model::queue::QueueState;
use crate::model::resources::{CPU, GPU, MEMORY};
use crate::model::{Name, Quantity, State};
use crate::report::text::{amount, resource_name, short_duration};
use crate::report::{self, QueueRow};

const BAR: usize = 6;

#[derive(Default)]
pub struct Queues {
    tree: TreeState<Name>,
    /// The paths that the user has folded. All others are open, new ones included.
    folded: Vec<Vec<Name>>,
    page: usize,
}

/// How many rows the tree has when it is all open. The root is the cluster, which the header shows.
pub fn count(board: &Board) -> usize {
    board.queues.flatten().len() - 1
}

impl Queues {
    /// The rows in view from the top, each with its path.
    fn visible<'a>(&self, board: &'a Board) -> Vec<(Vec<Name>, &'a QueueRow)> {
        let mut rows = Vec::new();
        let mut path: Vec<Name> = Vec::new();
        for (depth, queue) in board.queues.flatten().into_iter().skip(1) {
            path.truncate(depth - 1);
            let hidden = self.folded.iter().any(|folded| path.starts_with(folded));
            path.push(queue.name.clone());
            if !hidden {
                rows.push((path.clone(), queue));
            }
        }
        rows
    }

    fn selected<'a>(&self, board: &'a Board) -> Option<&'a QueueRow> {
        self.visible(board).into_iter().find(|(path, _)| path == self.tree.selected()).map(|(_, queue)| queue)
    }

    pub fn refresh(&mut self, board: &Board) {
        let visible = self.visible(board);
        self.tree.close_all();
        for (path, _) in visible.iter().filter(|(path, _)| !self.folded.contains(path)) {
            self.tree.open(path.clone());
        }
        if self.selected(board).is_none() {
            self.tree.select(visible.into_iter().next().map(|(path, _)| path).unwrap_or_default());
        }
    }

    pub fn target(&self, board: &Board) -> Option<Target> {
        self.selected(board)?.uid.map(Target::object)
    }

    pub fn listing(&self, board: &Board) -> Option<Listing> {
        let subtree = self.selected(board)?.flatten();
        Some(Listing::Queues(subtree.into_iter().map(|(_, queue)| queue.name.clone()).collect()))
    }

    pub fn act(&mut self, action: Action, board: &Board) -> bool {
        let visible = self.visible(board);
        let Some(at) = visible.iter().position(|(path, _)| path == self.tree.selected()) else { return false };
        let (path, queue) = &visible[at];
        match action {
            Action::Left if !queue.children.is_empty() && !self.folded.contains(path) => self.folded.push(path.clone()),
            Action::Left => drop(self.tree.select(path[..(path.len() - 1).max(1)].to_vec())),
            Action::Right => self.folded.retain(|folded| folded != path),
            _ => match moved(action, at, visible.len() - 1, self.page) {
                Some(at) => drop(self.tree.select(visible[at].0.clone())),
                None => return false,
            },
        }
        self.refresh(board);
        true
    }

    pub fn draw(&mut self, seat: Seat, buf: &mut Buffer, cx: &Context) {
        let Context { board, theme, .. } = cx;
        let resource = report::scarcest(&board.queues);
        let visible = self.visible(board);
        let page = usize::from(seat.area.height.saturating_sub(2));
        let more = if visible.len() > page { format!("{} more", visible.len() - page) } else { String::new() };
        let corner = theme.span(Role::Dim, format!("{} used/share", resource_name(&resource))).into();
        let border = Border {
            title: seat.title,
            corner,
            footer_corner: more.into(),
            focused: seat.focused,
            ..Border::default()
        };
        let mut area = border.draw(seat.area, buf, theme);

        let nested = board.queues.children.iter().any(|queue| !queue.children.is_empty());
        let indent = |depth: usize| 2 * depth + if nested { 2 } else { 0 };
        let used =
            |queue: &QueueRow, resource: &str| share(resource, queue.used.get(resource), queue.deserved.get(resource));
        let widest = |width: &dyn Fn(&[Name], &QueueRow) -> usize| {
            visible.iter().map(|(path, queue)| width(path, queue)).max().unwrap_or(0)
        };
        let header = page > visible.len() || seat.zoomed;
        let wide = |title, width, keep| seat.zoomed.then(|| Column::right(title, width).optional(keep));
        let others: Vec<_> = [GPU, CPU, MEMORY].into_iter().filter(|other| *other != resource).take(2).collect();
        let mut columns = vec![
            Some(Column::left(
                "NAME",
                widest(&|path, queue| indent(path.len() - 1) + queue.name.width()).min(usize::from(area.width) / 2),
            )),
            Some(Column::left("", BAR + 1).optional(8)),
            Some(Column::right(
                "USED",
                widest(&|_, queue| used(queue, &resource).len()).max(if resource == GPU { 5 } else { 7 }),
            )),
            header.then(|| Column::right("RUN", 3).optional(7)),
        ];
        columns.extend(others.iter().map(|other| {
            wide(
                if *other == MEMORY { "MEMORY" } else { resource_name(other) },
                widest(&|_, queue| used(queue, other).len()),
                4,
            )
        }));
        columns.extend([
            wide("LIMIT", 6, 6),
            wide("GUARANTEE", 6, 2),
            wide("WEIGHT", 3, 3),
            wide("OLDEST", 5, 1),
            Some(Column::left("", 4)),
        ]);
        let table = Table::fit(columns, usize::from(area.width).saturating_sub(2));
        let roomy = table.last_width() >= "o 99 queued".len();
        let cells = |queue: &QueueRow| {
            let (using, deserved) =
                (queue.used.get(&resource).milli() as f64, queue.deserved.get(&resource).milli() as f64);
            let mut bar = gauge(using, deserved, BAR, theme);
            bar.push_span(theme.span(Role::Reserved, if using > deserved && deserved > 0.0 { "+" } else { "" }));
            let or_none = |limit: Quantity| if limit == Quantity::ZERO { "-".into() } else { amount(&resource, limit) };
            let note = match queue.pending {
                _ if queue.state != QueueState::Open => {
                    theme.badge(State::Suspended, if roomy { "closed" } else { "" })
                }
                0 => Span::default(),
                pending => theme.badge(State::Queued, format!("{pending}{}", if roomy { " queued" } else { "" })),
            };
            let mut cells = vec![
                queue.name.to_string().into(),
                bar,
                used(queue, &resource).into(),
                queue.running.to_string().into(),
            ];
            cells.extend(others.iter().map(|other| Line::from(used(queue, other))));
            let oldest = queue.oldest_wait.map_or("-".into(), |since| short_duration(board.now - since));
            let limits = [
                or_none(queue.capability.get(&resource)),
                or_none(queue.guarantee.get(&resource)),
                queue.weight.to_string(),
                oldest,
            ];
            cells.extend(limits.map(Line::from).into_iter().chain([note.into()]));
            cells
        };
        if header && area.height > 0 {
            table.header(theme).render(Rect { x: area.x + 2, height: 1, ..area }.intersection(area), buf);
            area = Rect { y: area.y + 1, height: area.height - 1, ..area };
        }
        self.page = area.height.into();
        let items = items(&board.queues.children, 0, &|queue, depth| table.row(cells(queue), indent(depth)));
        let Ok(tree) = Tree::new(&items) else { return };
        let marker = format!("{} ", if seat.focused { theme.glyph(Role::Selection) } else { " " });
        let (open, closed) = if theme.ascii { ("- ", "+ ") } else { ("▾ ", "▸ ") };
        let tree = tree.highlight_symbol(&marker).node_open_symbol(open).node_closed_symbol(closed);
        StatefulWidget::render(tree.node_no_children_symbol(if nested { "  " } else { "" }), area, buf, &mut self.tree);
        let is_selected = |row: &Rect| self.tree.rendered_at(row.as_position()) == Some(self.tree.selected());
        if let Some(row) = area.rows().find(is_selected).filter(|_| seat.focused) {
            highlight(row, buf, theme);
        }
    }
}

fn items(
    queues: &[QueueRow],
    depth: usize,
    line: &dyn Fn(&QueueRow, usize) -> Line<'static>,
) -> Vec<TreeItem<'static, Name>> {
    let item = |queue: &QueueRow| {
        TreeItem::new(queue.name.clone(), line(queue, depth), items(&queue.children, depth + 1, line)).ok()
    };
    queues.iter().filter_map(item).collect()
}
