//! The nodes, each with gauges of what is asked of it, and what its pods really use.

use ratatui::buffer::Buffer;
use ratatui::text::Line;

use super::Seat;
use super::target::Target;
use super::workloads::Listing;
use crate::console::board::Board;
use crate::console::config::action::Action;
use crate::console::config::theme::{Role, Theme};
use crate::console::context::Context;
use crate::console::text::{measured, share};
use crate::console::widgets::{Border, Column, Cursor, List, draw_note, gauge};
use crate::model::Uid;
use crate::model::resources::{CPU, GPU, MEMORY};
use crate::report::NodeRow;
use crate::report::text::some_of;

/// Above this, GPUs are counted and not drawn one to a cell.
const MOST_GPU_CELLS: usize = 16;

#[derive(Default)]
pub struct Nodes {
    uids: Vec<Uid>,
    cursor: Cursor,
}

fn gpu_count(node: &NodeRow) -> usize {
    usize::try_from(node.allocatable.get(GPU).units()).unwrap_or(0) + node.foreign_gpus
}

/// One cell for each GPU. `?` is one that a process outside batchdeck is using.
fn gpus(node: &NodeRow, theme: &Theme) -> Line<'static> {
    let (used, total) = (node.used.get(GPU), node.allocatable.get(GPU));
    match gpu_count(node) {
        0 => theme.span(Role::Dim, "-").into(),
        count if count > MOST_GPU_CELLS => share(GPU, used, total).into(),
        count => {
            let mut cells = gauge(used.milli() as f64, total.milli() as f64, count - node.foreign_gpus, theme);
            cells.push_span(theme.span(Role::Reserved, "?".repeat(node.foreign_gpus)));
            cells
        }
    }
}

impl Nodes {
    pub fn refresh(&mut self, board: &Board) {
        self.uids = board.nodes.iter().map(|node| node.uid).collect();
        self.cursor.follow(&self.uids);
    }

    pub fn target(&self) -> Option<Target> {
        self.cursor.uid.map(Target::object)
    }

    pub fn listing(&self, board: &Board) -> Option<Listing> {
        board.nodes.get(self.cursor.index).map(|node| Listing::Node(node.name.clone()))
    }

    pub fn act(&mut self, action: Action) -> bool {
        self.cursor.act(action, &self.uids)
    }

    pub fn draw(&mut self, seat: Seat, buf: &mut Buffer, cx: &Context) {
        let Context { board, theme, .. } = cx;
        let nodes = &board.nodes;
        let page = usize::from(seat.area.height.saturating_sub(2));
        let header = page > nodes.len() || page > 5;
        let count = |word: &str, is: fn(&NodeRow) -> bool| {
            Some(nodes.iter().filter(|node| is(node)).count())
                .filter(|&count| count > 0)
                .map(|count| format!("{count} {word}"))
        };
        let footer = [count("not ready", |node| !node.ready), count("cordoned", |node| node.cordoned)]
            .into_iter()
            .flatten()
            .collect::<Vec<_>>()
            .join(", ");
        let name = |node: &NodeRow| match (node.ready, node.cordoned) {
            (false, _) => theme.span(Role::Failed, format!("{} {}", node.name, theme.glyph(Role::Failed))),
            (_, true) => theme.span(Role::Suspended, format!("{} {}", node.name, theme.glyph(Role::Suspended))),
            _ => theme.span(Role::Text, node.name.as_str()),
        };
        let place =
            if nodes.len() + usize::from(header) > page { self.cursor.place(nodes.len()) } else { String::new() };
        let widest = |width: &dyn Fn(&NodeRow) -> usize| nodes.iter().map(width).max().unwrap_or(0);
        let gpu_width = widest(&|node| Some(gpu_count(node)).filter(|&count| count <= MOST_GPU_CELLS).unwrap_or(7));
        let border = Border {
            title: seat.title,
            corner: theme
                .span(
                    Role::Dim,
                    if header {
                        "requested"
                    } else if gpu_width > 0 {
                        "GPU, CPU, memory"
                    } else {
                        "CPU, memory"
                    },
                )
                .into(),
            footer: theme.span(Role::Suspended, footer).into(),
            footer_corner: place.into(),
            focused: seat.focused,
        };
        let area = border.draw(seat.area, buf, theme);
        if nodes.is_empty() && board.is_loaded() {
            return draw_note("No node has been recorded yet.", area, buf, theme);
        }

        let name_width = widest(&|node| name(node).width()).min(usize::from(area.width) / 3);
        // The two gauges share what the names, the GPUs and their own figures leave.
        let spare = usize::from(area.width)
            .saturating_sub(3 + name_width.max(4) + if gpu_width > 0 { gpu_width + 2 } else { 0 } + 2 * 7);
        let bar = Some((spare / 2).min(if seat.zoomed { spare / 16 } else { 12 }).min(12))
            .filter(|&bar| bar >= 3)
            .unwrap_or(0);
        let figure_width =
            |resource| widest(&|node| share(resource, node.used.get(resource), node.allocatable.get(resource)).len());
        let figures = if seat.zoomed { [figure_width(CPU), figure_width(MEMORY)] } else { [4, 4] };
        let columns = vec![
            Some(Column::left("NAME", name_width)),
            (gpu_width > 0).then(|| Column::left("GPU", gpu_width)),
            Some(Column::left("CPU", bar + bar.min(1) + figures[0]).optional(4)),
            Some(Column::left("MEM", bar + bar.min(1) + figures[1]).optional(3)),
            seat.zoomed.then(|| Column::left("MEASURED", 15).optional(2)),
            Some(Column::left("NOTE", 8).optional(1)),
        ];
        let list = List {
            columns,
            count: nodes.len(),
            cursor: &mut self.cursor,
            header,
            focused: seat.focused,
            marked: false,
        };
        list.draw(area, buf, theme, |index| {
            let node = &nodes[index];
            let meter = |resource: &str, width: usize| {
                let fullness = node.fullness(resource).unwrap_or(0.0);
                let exact = share(resource, node.used.get(resource), node.allocatable.get(resource));
                let figure = if seat.zoomed { exact } else { format!("{:.0}%", fullness * 100.0) };
                let mut line = gauge(fullness, 1.0, bar, theme);
                line.push_span(format!("{}{figure:>width$}", if bar > 0 { " " } else { "" }));
                line
            };
            let usage = board.usage_of_pods(node.holders.iter().flat_map(|holder| holder.pods.iter().copied()));
            let holders: Vec<_> = node.holders.iter().filter(|_| seat.zoomed).map(|holder| &holder.reference).collect();
            let gap = if node.note.is_empty() { "" } else { " " };
            let note = vec![
                theme.span(Role::Suspended, format!("{}{gap}", node.note)),
                theme.span(Role::Dim, some_of(&holders, 4)),
            ];

            vec![
                name(node).into(),
                gpus(node, theme),
                meter(CPU, figures[0]),
                meter(MEMORY, figures[1]),
                usage.map_or("-".into(), measured).into(),
                note.into(),
            ]
        });
    }
}
