//! The selected flow as a graph, coloured by state, with keys that walk it.

use ratatui::buffer::Buffer;
use ratatui::layout::{Margin, Rect};
use ratatui::text::{Line, Span};

use super::Seat;
use super::target::Target;
use super::workloads::Listing;
use crate::console::board::Board;
use crate::console::config::action::Action;
use crate::console::config::keymap::Scope;
use crate::console::config::theme::{Role, Theme};
use crate::console::context::{Context, Hint};
use crate::console::graph::{Face, Graph, Shape, View};
use crate::console::widgets::{Border, draw_note, padded};
use crate::model::{Kind, Object, State, Time, Uid};
use crate::report::text::short_duration;
use crate::report::{self, GraphStep};

/// Of several steps, the one in the earliest of these states speaks for all.
const URGENCY: [State; 9] = [
    State::Failed,
    State::Running,
    State::Stopping,
    State::Queued,
    State::Suspended,
    State::Cancelled,
    State::Waiting,
    State::Succeeded,
    State::Skipped,
];

fn urgency(step: &GraphStep) -> usize {
    URGENCY.iter().take_while(|&&state| state != step.standing.state).count()
}

struct Shown {
    flow: report::Graph,
    graph: Graph,
    node: usize,
    scroll: (usize, usize),
}

impl Shown {
    fn steps(&self, node: usize) -> impl Iterator<Item = &GraphStep> + Clone {
        self.graph.nodes[node].steps.iter().map(|&step| &self.flow.steps[step])
    }

    fn speaker(&self, node: usize) -> &GraphStep {
        self.steps(node).min_by_key(|step| urgency(step)).expect("a node holds at least one step")
    }

    fn face(&self, node: usize, now: Time, theme: &Theme) -> Face {
        let standing = &self.speaker(node).standing;
        let time = standing.started.map(|started| short_duration(standing.finished.unwrap_or(now) - started));
        let detail = match (standing.state, standing.exit_code) {
            _ if self.graph.nodes[node].steps.len() > 1 => {
                let counts = tally(self.steps(node)).map(|(state, count)| format!("{count}{}", theme.glyph(state)));
                counts.collect::<Vec<_>>().join(" ")
            }
            (State::Failed, Some(code)) => format!("exit {code}"),
            _ if standing.attempt > 1 => format!("try {}", standing.attempt),
            (State::Queued, _) => "queued".into(),
            _ => time.unwrap_or_default(),
        };
        Face { state: standing.state, detail, faded: false }
    }
}

/// How many steps are in each state that has any.
fn tally<'a>(steps: impl Iterator<Item = &'a GraphStep>) -> impl Iterator<Item = (State, usize)> {
    let mut counts = [0; URGENCY.len()];
    steps.for_each(|step| counts[urgency(step)] += 1);
    URGENCY.into_iter().zip(counts).filter(|(_, count)| *count > 0)
}

#[derive(Default)]
pub struct Flow {
    shown: Option<Shown>,
    /// Whether the graph was drawn with a selection that came from the list of steps.
    mirrors_list: bool,
    /// The target in Workloads when the graph last followed it.
    followed: Option<Target>,
}

/// The flow that `uid` is or belongs to. For a schedule that is its latest run.
fn flow_of(uid: Uid, board: &Board) -> Option<Uid> {
    let world = &board.world;
    let is_flow = |object: &&Object| matches!(object.kind(), Kind::Flow | Kind::JobFlow);
    let flow =
        std::iter::successors(world.object(uid), |object| world.object(object.meta().owner_uid()?)).find(is_flow)?;
    let latest_run = report::is_schedule(flow).then(|| world.children(flow.uid()).rfind(is_flow)).flatten();
    Some(latest_run.unwrap_or(flow).uid())
}

impl Flow {
    pub fn is_empty(&self) -> bool {
        self.shown.is_none()
    }

    /// Shows the selected workload if it has steps, else the last flow shown, else any.
    pub fn refresh(&mut self, selected: Option<&Target>, world_changed: bool, focused: bool, board: &Board) {
        let current = self.shown.as_ref().map(|shown| shown.flow.uid).filter(|&uid| board.world.object(uid).is_some());
        // While the user is in this pane, rows that move in Workloads must not swap the graph.
        let wanted = current
            .filter(|_| focused)
            .or_else(|| flow_of(selected?.uid, board))
            .or(current)
            .or_else(|| board.rows.iter().filter(|_| world_changed).find_map(|row| flow_of(row.uid, board)));
        let is_new = wanted != current;
        if is_new || world_changed {
            self.show(wanted.and_then(|uid| report::graph(&board.world, uid)), true);
        }
        let moved = self.followed.as_ref() != selected;
        self.followed = selected.cloned();
        let Some(shown) = self.shown.as_mut().filter(|_| is_new || (!focused && (moved || world_changed))) else {
            return;
        };
        // Left alone, the selection stays where the action is, and so does the scroll.
        let listed = selected.and_then(|target| target.step.as_ref()).map(|step| &step.name);
        let nodes = 0..shown.graph.nodes.len();
        let mirrored =
            nodes.clone().find(|&node| listed.is_some_and(|name| shown.steps(node).any(|step| step.name == *name)));
        self.mirrors_list = mirrored.is_some();
        shown.node = mirrored.or_else(|| nodes.min_by_key(|&node| urgency(shown.speaker(node)))).unwrap_or(0);
    }

    /// Shows this graph. The selection moves to the most urgent step, unless it `stays`.
    pub fn show(&mut self, flow: Option<report::Graph>, stays: bool) {
        let before = self.shown.take();
        self.shown = flow.filter(|flow| !flow.steps.is_empty()).map(|flow| {
            let (names, after) = flow.steps.iter().map(|step| (step.name.to_string(), step.after.clone())).unzip();
            let shape = Shape { names, after };
            match before.filter(|before| before.graph.shape == shape) {
                Some(before) => Shown { flow, ..before },
                None => Shown { flow, graph: Graph::new(shape), node: 0, scroll: (0, 0) },
            }
        });
        if let Some(shown) = self.shown.as_mut().filter(|_| !stays) {
            shown.node = (0..shown.graph.nodes.len()).min_by_key(|&node| urgency(shown.speaker(node))).unwrap_or(0);
        }
    }

    pub fn target(&self) -> Option<Target> {
        let shown = self.shown.as_ref()?;
        let speaker = shown.speaker(shown.node);
        let mut target = Target::step(shown.flow.uid, speaker);
        // A folded `each` stands for the step as it is written.
        if let Some(step) = &mut target.step
            && shown.steps(shown.node).count() > 1
            && shown.steps(shown.node).all(|step| step.group == speaker.group)
        {
            step.name = speaker.group.clone();
        }
        Some(target)
    }

    pub fn listing(&self, board: &Board) -> Option<Listing> {
        let shown = self.shown.as_ref()?;
        match &shown.graph.nodes[shown.node].steps[..] {
            [_] => Listing::inside(&self.target()?, board),
            steps => Some(Listing::Steps(shown.flow.uid, Some(steps.to_vec()))),
        }
    }

    pub fn act(&mut self, action: Action) -> bool {
        let Some(shown) = &mut self.shown else { return false };
        let (graph, node, count) = (&shown.graph, shown.node, shown.graph.nodes.len());
        let mut failures = (1..=count)
            .map(|step| (node + step) % count)
            .filter(|&other| shown.speaker(other).standing.state == State::Failed);
        let next = match action {
            Action::Left | Action::Right => graph.along_edge(node, action == Action::Right),
            Action::Up | Action::Down => graph.across(node, action == Action::Down),
            Action::First | Action::Last => graph.end(action == Action::Last),
            Action::NextFailure => failures.next(),
            Action::PreviousFailure => failures.rfind(|&other| other != node),
            _ => return false,
        };
        shown.node = next.unwrap_or(node);
        true
    }

    pub fn draw_at(&mut self, now: Time, seat: Seat, buf: &mut Buffer, cx: &Context) {
        let theme = &cx.theme;
        let Some(shown) = &mut self.shown else {
            let area =
                Border { title: seat.title, focused: seat.focused, ..Border::default() }.draw(seat.area, buf, theme);
            let how = if cx.ops.read_only().is_some() {
                String::new()
            } else {
                format!(" Press {} and pick a file that has a Flow.", cx.key(Action::Submit))
            };
            return draw_note(&format!("No flow to draw.{how}"), area, buf, theme);
        };
        let inner = seat.area.inner(Margin::new(1, 1));
        // The padding is given up when that is all it takes to show the whole graph.
        let overhang = shown.graph.fitting(inner.as_size()).width.saturating_sub(padded(inner).width.into());
        let room = if (1..=2).contains(&overhang) { inner } else { padded(inner) };
        let picture = shown.graph.fitting(room.as_size());
        let spare = room.height.saturating_sub(picture.height.try_into().unwrap_or(u16::MAX));
        let area = Rect { y: room.y + (spare / 2).min(2), height: room.height - (spare / 2).min(2), ..room };
        shown.scroll = shown.graph.scroll_to(picture, shown.node, area, shown.scroll);
        let view = View {
            area,
            scroll: shown.scroll,
            selected: (seat.focused || self.mirrors_list).then_some(shown.node),
            theme,
        };

        let spaced = |spans: Vec<Span<'static>>| {
            spans.into_iter().flat_map(|span| [Span::raw("  "), span]).skip(1).collect::<Line<'_>>()
        };
        let mut counts: Vec<_> = tally(shown.flow.steps.iter())
            .filter(|(state, _)| *state != State::Succeeded)
            .map(|(state, count)| theme.badge(state, count))
            .collect();
        counts.push(format!("{}/{} done", shown.flow.parts.done, shown.flow.parts.total).into());
        let beyond = shown
            .graph
            .hidden(picture, &view)
            .into_iter()
            .zip(["←", "→", "↑", "↓"])
            .filter(|(nodes, _)| !nodes.is_empty());
        let beyond = beyond.map(|(nodes, arrow)| {
            match nodes.iter().filter(|&&node| shown.speaker(node).standing.state == State::Failed).count() {
                0 => Span::raw(format!("{arrow} {}", nodes.len())),
                failed => theme.span(Role::Failed, format!("{arrow} {}, {failed} failed", nodes.len())),
            }
        });
        let footer_corner: Line<'_> = spaced(beyond.collect());
        let mut hints: Vec<Hint<'_>> =
            vec![(&[Action::Left, Action::Right], "follow an edge"), (&[Action::Up, Action::Down], "across")];
        if shown.flow.steps.iter().any(|step| step.standing.state == State::Failed) {
            hints.push((&[Action::NextFailure], "next failure"));
        }
        let footer = cx.hints(
            Scope::Flow,
            &hints,
            if seat.focused { room.width.saturating_sub(footer_corner.width() as u16 + 6) } else { 0 },
        );
        let title = format!("{}: {}", seat.title, shown.flow.name);
        Border { title, corner: spaced(counts), footer, footer_corner, focused: seat.focused }
            .draw(seat.area, buf, theme);

        let lineage = seat.focused.then(|| shown.graph.lineage(shown.node));
        let face = |node: usize| Face {
            faded: lineage.as_ref().is_some_and(|related| !related[node]),
            ..shown.face(node, now, theme)
        };
        shown.graph.draw(picture, &view, buf, face);
    }
}

impl Flow {
    pub fn seek(&mut self, _: Uid, _: &str, _: &Board) {}

    pub fn click(&mut self, _: ratatui::layout::Position) -> bool {
        false
    }
}
