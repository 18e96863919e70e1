//! The list of workloads, and of what is inside one. Every wait and failure has its cause on its row.

use std::sync::Arc;

use ratatui::buffer::Buffer;
use ratatui::text::Line;
use unicode_width::UnicodeWidthStr;

use super::Seat;
use super::target::Target;
use crate::console::board::Board;
use crate::console::config::action::Action;
use crate::console::config::theme::Role;
use crate::console::context::Context;
use crate::console::widgets::{Border, Column, Cursor, List, draw_note};
use crate::model::resources::{CPU, GPU, MEMORY};
use crate::model::{Kind, Name, Quantity, State, Uid};
use crate::report::text::{amount, bytes, short_duration};
use crate::report::{self, Row};

/// What the pane lists in place of all workloads.
pub enum Listing {
    /// Work in the first queue or those below it.
    Queues(Vec<Name>),
    Node(Name),
    /// The pods of a job or step, or the runs of a schedule.
    Members(Uid),
    /// All the steps of a flow in their order, or those at these positions with failures first.
    Steps(Uid, Option<Vec<usize>>),
}

impl Listing {
    pub fn inside(target: &Target, board: &Board) -> Option<Listing> {
        let object = board.world.object(target.seen()?)?;
        match object.kind() {
            Kind::Pod => None,
            Kind::Flow | Kind::JobFlow if !report::is_schedule(object) => Some(Listing::Steps(object.uid(), None)),
            _ => Some(Listing::Members(object.uid())),
        }
    }
}

#[derive(Default)]
pub struct Workloads {
    /// The listings that have been opened, each with the cursor of the list that it covers.
    opened: Vec<(Listing, Cursor)>,
    cursor: Cursor,
    rows: Arc<[Row]>,
    /// What the cursor holds for each row. A step may have no uid yet, so it goes by its position.
    keys: Vec<Uid>,
    /// The target of each row, while steps are listed.
    steps: Vec<Target>,
}

impl Workloads {
    pub fn depth(&self) -> usize {
        self.opened.len()
    }

    /// Returns to the top, with `uid` selected after the next refresh.
    pub fn show(&mut self, uid: Uid) {
        self.opened.clear();
        self.cursor.uid = Some(uid);
    }

    pub fn enter(&mut self, listing: Listing, board: &Board) {
        self.opened.push((listing, std::mem::take(&mut self.cursor)));
        self.refresh(board);
    }

    pub fn leave(&mut self, board: &Board) {
        if let Some((_, cursor)) = self.opened.pop() {
            self.cursor = cursor;
        }
        self.refresh(board);
    }

    pub fn refresh(&mut self, board: &Board) {
        let only = |keep: &dyn Fn(&Row) -> bool| board.rows.iter().filter(|row| keep(row)).cloned().collect();
        self.steps.clear();
        self.rows = match self.opened.last().map(|(listing, _)| listing) {
            Some(Listing::Members(uid) | Listing::Steps(uid, _)) if board.world.object(*uid).is_none() => {
                return self.leave(board);
            }
            Some(Listing::Steps(flow, chosen)) => {
                let (flow, chosen) = (*flow, chosen.clone());
                self.list_steps(flow, chosen, board);
                return self.cursor.follow(&self.keys);
            }
            Some(Listing::Members(uid)) => report::members(&board.world, *uid).into(),
            Some(Listing::Node(name)) => only(&|row| row.nodes.contains(name)),
            Some(Listing::Queues(names)) => {
                let is_in = |member| {
                    report::queue_of(&board.world, member).is_some_and(|queue| names.iter().any(|name| name == queue))
                };
                only(&|row| {
                    board
                        .world
                        .family(row.uid)
                        .into_iter()
                        .filter(|member| member.kind() != Kind::Pod || member.uid() == row.uid)
                        .any(is_in)
                })
            }
            None => board.rows.clone(),
        };
        self.keys = self.rows.iter().map(|row| row.uid).collect();
        self.cursor.follow(&self.keys);
    }

    fn list_steps(&mut self, flow: Uid, chosen: Option<Vec<usize>>, board: &Board) {
        let steps = report::graph(&board.world, flow).map(|graph| graph.steps).unwrap_or_default();
        let rows = report::members(&board.world, flow);
        let mut positions = chosen.clone().unwrap_or_else(|| (0..steps.len()).collect());
        positions.retain(|&position| position < steps.len());
        if chosen.is_some() {
            positions.sort_by_key(|&position| steps[position].standing.state != State::Failed);
        }
        self.rows = positions.iter().filter_map(|&position| rows.get(position).cloned()).collect();
        self.keys = positions.iter().map(|&position| Uid::from_number(position as u128)).collect();
        self.steps = positions.iter().map(|&position| Target::step(flow, &steps[position])).collect();
    }

    pub fn target(&self) -> Option<Target> {
        self.steps.get(self.cursor.index).cloned().or(self.cursor.uid.map(Target::object))
    }

    pub fn act(&mut self, action: Action) -> bool {
        self.cursor.act(action, &self.keys)
    }

    fn emptiness(&self, cx: &Context) -> String {
        let back = format!("{} goes back.", cx.key(Action::Back));
        match self.opened.last() {
            _ if !cx.board.is_loaded() => "Loading…".into(),
            Some((Listing::Members(_), _)) => format!("Nothing is here now. {back} The logs of earlier pods are kept."),
            Some(_) => format!("No work here. {back}"),
            None if cx.ops.read_only().is_some() => "No work yet.".into(),
            None => format!("No work yet. Press {} to submit a command or a file.", cx.key(Action::Submit)),
        }
    }

    pub fn draw(&mut self, seat: Seat, buf: &mut Buffer, cx: &Context) {
        let Context { board, theme, .. } = cx;
        let title = match self.opened.last().map(|(listing, _)| listing) {
            None => seat.title,
            Some(Listing::Queues(names)) => format!("{} › queue/{}", seat.title, names[0]),
            Some(Listing::Node(name)) => format!("{} › node/{name}", seat.title),
            Some(Listing::Members(uid) | Listing::Steps(uid, _)) => {
                format!("{} › {}", seat.title, board.reference(*uid))
            }
        };
        let rows = &self.rows;
        let footer_corner = self.cursor.place(rows.len()).into();
        let area =
            Border { title, footer_corner, focused: seat.focused, ..Border::default() }.draw(seat.area, buf, theme);
        if rows.is_empty() {
            return draw_note(&self.emptiness(cx), area, buf, theme);
        }

        let width = usize::from(area.width);
        let widest = |width: &dyn Fn(&Row) -> usize| rows.iter().map(width).max().unwrap_or(0);
        let optional = |text: &Option<Name>| text.as_deref().map_or(0, str::width).min(16);
        let has_gpus = board.queues.deserved.get(GPU) > Quantity::ZERO
            || rows.iter().any(|row| row.requests.get(GPU) > Quantity::ZERO);
        let are_pods = rows.iter().all(|row| row.kind == Kind::Pod) && !self.opened.is_empty();
        let node = |row: &Row| row.nodes.first().cloned();
        let many_namespaces = rows.iter().any(|row| row.namespace != rows[0].namespace);
        // Room for the measured figure is kept while there is none, so columns stay put when a pod starts.
        let beside =
            |resource, figure: usize| figure + 1 + widest(&|row| amount(resource, row.requests.get(resource)).len());
        let wide = |column: Column, keep| seat.zoomed.then(|| column.optional(keep));
        let columns =
            vec![
                Some(Column::left("NAME", widest(&|row| row.name.width()).clamp(10, (width / 3).clamp(10, 44)))),
                Some(if width < 56 { Column::left("", 1) } else { Column::left("STATE", 11) }),
                (seat.zoomed || many_namespaces).then(|| {
                    Column::left("NAMESPACE", widest(&|row| row.namespace.width()).min(16))
                        .optional(if many_namespaces { 10 } else { 1 })
                }),
                wide(Column::left("KIND", 9), 5),
                wide(Column::left("OWNER", widest(&|row| optional(&row.owner))), 4),
                (!are_pods).then(|| Column::left("QUEUE", widest(&|row| optional(&row.queue))).optional(13)),
                are_pods.then(|| Column::left("NODE", widest(&|row| optional(&node(row)))).optional(13)),
                wide(Column::left("PRIORITY", widest(&|row| optional(&row.priority))), 2),
                (!are_pods).then(|| {
                    Column::right("PARTS", widest(&|row| 2 * row.parts.total.max(1).ilog10() as usize + 3)).optional(12)
                }),
                has_gpus.then(|| Column::right("GPU", 3).optional(14)),
                Some(Column::right("CPU", beside(CPU, 4)).optional(if has_gpus { 8 } else { 11 })),
                Some(Column::right("MEMORY", beside(MEMORY, 5)).optional(7)),
                wide(Column::right("TRY", 3), 3),
                Some(Column::right("TIME", 5).optional(15)),
                Some(Column::left("NOTE", (width * 3 / 10).clamp(22, 36))),
            ];
        let list = List {
            columns,
            count: rows.len(),
            cursor: &mut self.cursor,
            header: true,
            focused: seat.focused,
            marked: true,
        };
        list.draw(area, buf, theme, |index| {
            let row = &rows[index];
            let text = |text: Option<&str>| {
                text.map_or_else(|| theme.span(Role::Dim, "-").into(), |text| Line::from(text.to_owned()))
            };
            let usage = board.usage_of(row.uid);
            let request = |resource: &str, used: Option<String>| {
                let asked = Some(row.requests.get(resource))
                    .filter(|&asked| asked > Quantity::ZERO)
                    .map(|asked| amount(resource, asked));
                match used {
                    Some(used) => Line::from(vec![
                        theme.span(Role::Used, used),
                        format!("/{}", asked.as_deref().unwrap_or("-")).into(),
                    ]),
                    None => text(asked.as_deref()),
                }
            };
            let never_ran = row.state.is_finished() && row.started.is_none();
            let note_role = match row.state {
                State::Failed | State::Queued => row.state.into(),
                State::Running => Role::Text,
                _ => Role::Dim,
            };
            vec![
                row.name.to_string().into(),
                if width < 56 {
                    theme.span(row.state, theme.glyph(row.state))
                } else {
                    theme.badge(row.state, row.state)
                }
                .into(),
                text(Some(&row.namespace)),
                text(Some(row.kind.word())),
                text(row.owner.as_deref()),
                text(row.queue.as_deref()),
                text(node(row).as_deref()),
                text(row.priority.as_deref()),
                text((row.parts.total > 0).then(|| format!("{}/{}", row.parts.done, row.parts.total)).as_deref()),
                request(GPU, None),
                request(CPU, usage.map(|usage| format!("{:.1}", usage.cpu))),
                request(MEMORY, usage.map(|usage| bytes(usage.memory))),
                text((row.attempt > 0).then(|| row.attempt.to_string()).as_deref()),
                text((!never_ran).then(|| short_duration(row.elapsed(board.now))).as_deref()),
                theme.span(note_role, row.note.as_str()).into(),
            ]
        });
    }
}
