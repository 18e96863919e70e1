//! The first screen: which pane has the focus, where each goes, and how they lead to one another.

mod flow;
mod nodes;
mod queues;
mod runs;
mod selection;
mod target;
mod workloads;

use std::sync::{Arc, Weak};

use ratatui::buffer::Buffer;
use ratatui::layout::Constraint::{Fill, Length};
use ratatui::layout::{Layout, Rect};
use ratatui::text::Line;
use ratatui::widgets::Widget;

use super::config::action::Action;
use super::config::keymap::Scope;
use super::config::theme::Role;
use super::context::{Context, Hint, Reply};
use crate::model::{Uid, World};
use target::Target;
use workloads::Listing;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
enum Pane {
    Queues,
    Nodes,
    #[default]
    Workloads,
    Flow,
    Databricks,
}

const PANES: [(Pane, Action); 5] = [
    (Pane::Queues, Action::Queues),
    (Pane::Nodes, Action::Nodes),
    (Pane::Workloads, Action::Workloads),
    (Pane::Flow, Action::Flow),
    (Pane::Databricks, Action::Databricks),
];

/// What a pane is told when it draws.
struct Seat {
    area: Rect,
    /// Its key and its name.
    title: String,
    focused: bool,
    zoomed: bool,
}

#[derive(Default)]
pub struct Overview {
    focus: Pane,
    zoomed: bool,
    queues: queues::Queues,
    nodes: nodes::Nodes,
    workloads: workloads::Workloads,
    flow: flow::Flow,
    runs: runs::Runs,
    /// Whether the selection is a Databricks run, whose tasks Flow then shows.
    on_run: bool,
    selection: selection::Selection,
    /// For each listing opened in Workloads, the pane that Esc returns to.
    openers: Vec<Pane>,
    /// A workload to select as soon as it is on the board.
    sought: Option<Uid>,
    /// The world that the panes were last built from.
    seen: Weak<World>,
}

impl Overview {
    /// Looks for Databricks credentials, which reads one small file and sends nothing.
    pub fn new(cx: &Context) -> Overview {
        let mut overview = Overview::default();
        overview.runs.connect(cx.ops.databricks().name(), cx);
        overview
    }

    pub fn seek_run(&mut self, run: Uid) {
        self.runs.seek(run);
    }

    pub fn seek(&mut self, workload: Option<Uid>) {
        (self.sought, self.seen) = (workload, Weak::new());
    }

    pub fn scope(&self) -> Scope {
        if self.focus == Pane::Flow { Scope::Flow } else { Scope::List }
    }

    pub fn refresh(&mut self, cx: &Context) {
        let world = Arc::downgrade(&cx.board.world);
        let changed = !std::mem::replace(&mut self.seen, world).ptr_eq(&self.seen);
        if changed {
            if let Some(uid) = self.sought.take_if(|uid| cx.board.world.object(*uid).is_some()) {
                self.workloads.show(uid);
                self.openers.clear();
                self.focus = Pane::Workloads;
            }
            self.queues.refresh(&cx.board);
            self.nodes.refresh(&cx.board);
            self.workloads.refresh(&cx.board);
            self.openers.truncate(self.workloads.depth());
        }
        self.follow_selection(changed, cx);
        self.selection.refresh(self.target(cx), cx);
    }

    fn follow_selection(&mut self, changed: bool, cx: &Context) {
        let (selected, in_graph) = (self.workloads.target(), self.focus == Pane::Flow);
        self.on_run = self.focus == Pane::Databricks || (self.on_run && in_graph && self.runs.is_connected());
        self.runs.refresh(self.on_run, in_graph, cx);
        self.flow.refresh(selected.as_ref(), changed, in_graph && !self.on_run, &cx.board);
    }

    fn target(&self, cx: &Context) -> Option<Target> {
        match self.focus {
            Pane::Queues => self.queues.target(&cx.board),
            Pane::Nodes => self.nodes.target(),
            Pane::Workloads => self.workloads.target(),
            Pane::Flow if !self.on_run => self.flow.target(),
            Pane::Flow | Pane::Databricks => None,
        }
    }

    pub fn act(&mut self, action: Action, cx: &Context) -> Reply {
        let count = PANES.len() - usize::from(!self.runs.is_connected() && self.focus != Pane::Databricks);
        let turn = |by: usize| PANES[(self.focus as usize + by) % count].0;
        match action {
            Action::NextPane => self.focus = turn(1),
            Action::PreviousPane => self.focus = turn(count - 1),
            _ if let Some(&(pane, _)) = PANES.iter().find(|(_, key)| *key == action) => self.focus = pane,
            Action::Zoom => self.zoomed = !self.zoomed,
            Action::Refresh => self.runs.try_again(cx),
            Action::Open if self.focus == Pane::Databricks => self.focus = Pane::Flow,
            Action::Open if self.on_run => return self.runs.act(Action::Logs, true, cx),
            Action::Back | Action::Close if self.on_run && self.focus == Pane::Flow => self.focus = Pane::Databricks,
            Action::Open if let Some(run) = self.target(cx).and_then(|target| target.run(&cx.board)) => {
                if !self.runs.select(run.status.run_id) {
                    return Reply::Refuse("It is not among the runs that the Databricks pane lists.".into());
                }
                (self.focus, self.on_run) = (Pane::Flow, true);
            }
            Action::Open => self.open(cx),
            Action::Back | Action::Close if self.focus == Pane::Workloads && !self.openers.is_empty() => {
                self.workloads.leave(&cx.board);
                self.focus = self.openers.pop().unwrap_or_default();
            }
            Action::Back | Action::Close if self.zoomed => self.zoomed = false,
            Action::Back => self.focus = Pane::Workloads,
            _ if self.on_run => match self.runs.act(action, self.focus == Pane::Flow, cx) {
                Reply::Handled => {}
                reply => return reply,
            },
            _ => {
                let moved = match self.focus {
                    Pane::Queues => self.queues.act(action, &cx.board),
                    Pane::Nodes => self.nodes.act(action),
                    Pane::Workloads => self.workloads.act(action),
                    Pane::Flow => self.flow.act(action),
                    Pane::Databricks => false,
                };
                if !moved {
                    return self.target(cx).map_or(Reply::Ignored, |target| target.act(action, cx));
                }
            }
        }
        self.sought = None;
        // Several keys can come before the next frame, and each must find the right flow.
        self.follow_selection(false, cx);
        Reply::Handled
    }

    /// Lists what is inside the selection, in Workloads.
    fn open(&mut self, cx: &Context) {
        let listing = match self.focus {
            Pane::Queues => self.queues.listing(&cx.board),
            Pane::Nodes => self.nodes.listing(&cx.board),
            Pane::Workloads => self.workloads.target().and_then(|target| Listing::inside(&target, &cx.board)),
            Pane::Flow => self.flow.listing(&cx.board),
            Pane::Databricks => None,
        };
        let Some(listing) = listing else { return };
        while self.focus != Pane::Workloads && self.openers.pop().is_some() {
            self.workloads.leave(&cx.board);
        }
        self.workloads.enter(listing, &cx.board);
        self.openers.push(std::mem::take(&mut self.focus));
    }

    /// The selection in one line, for screens that have no room for its panel.
    pub fn summary(&self, width: u16, cx: &Context) -> Line<'static> {
        if self.on_run {
            self.runs.summary(self.focus == Pane::Flow, width, cx)
        } else {
            self.selection.summary(width, cx)
        }
    }

    pub fn hints(&self, cx: &Context) -> Vec<Hint<'static>> {
        if self.on_run {
            return self.runs.hints(self.focus == Pane::Flow, cx);
        }
        let mut hints: Vec<Hint<'static>> = Vec::new();
        if self.focus == Pane::Workloads && !self.openers.is_empty() {
            hints.push((&[Action::Back], "back"));
        }
        hints.extend(self.target(cx).into_iter().flat_map(|target| target.hints(&cx.board)));
        let rarer =
            |first: Action, hints: &[Hint<'_>]| hints.iter().take_while(|(actions, _)| actions[0] != first).count();
        hints.insert(rarer(Action::Open, &hints), (&[Action::Submit], "submit"));
        hints.insert(rarer(Action::Describe, &hints), (&[Action::Zoom], if self.zoomed { "unzoom" } else { "zoom" }));
        hints.push((&[Action::NextPane], "pane"));
        hints.retain(|(actions, _)| !actions[0].changes() || cx.ops.read_only().is_none());
        hints
    }

    fn title(pane: Pane, cx: &Context) -> String {
        let key = cx.keymap.label(Scope::List, PANES[pane as usize].1);
        key.map_or_else(|| format!("{pane:?}"), |key| format!("{key} {pane:?}"))
    }

    fn draw_pane(&mut self, pane: Pane, area: Rect, buf: &mut Buffer, cx: &Context) {
        let seat = Seat { area, title: Self::title(pane, cx), focused: pane == self.focus, zoomed: self.zoomed };
        match pane {
            Pane::Queues => self.queues.draw(seat, buf, cx),
            Pane::Nodes => self.nodes.draw(seat, buf, cx),
            Pane::Workloads => self.workloads.draw(seat, buf, cx),
            Pane::Flow if self.on_run && self.runs.is_connected() => self.runs.draw_tasks(seat, buf, cx),
            Pane::Flow => self.flow.draw_at(cx.board.now, seat, buf, cx),
            Pane::Databricks => self.runs.draw(seat, buf, cx),
        }
    }

    /// Sizes follow the screen and the number of queues and nodes, never the selected row.
    pub fn draw(&mut self, area: Rect, buf: &mut Buffer, cx: &Context) {
        self.selection.hide();
        if area.width < 80 || area.height < 20 {
            let [tabs, rest] = Layout::vertical([Length(1), Fill(1)]).areas(area);
            let role = |pane| if pane == self.focus { Role::Selection } else { Role::Dim };
            Line::from_iter(PANES.map(|(pane, _)| cx.theme.span(role(pane), format!(" {} ", Self::title(pane, cx)))))
                .render(tabs, buf);
            return self.draw_pane(self.focus, rest, buf, cx);
        }
        if self.zoomed {
            return self.draw_pane(self.focus, area, buf, cx);
        }
        let rows = |count: usize, most: u16| count.clamp(1, most.max(1).into()) as u16 + 2;
        let (queue_count, node_count) = (queues::count(&cx.board), cx.board.nodes.len());
        let is_connected = self.runs.is_connected();
        let wide = area.width >= 120 && area.height >= 26;
        let (queues, nodes, mut main);
        if wide {
            let (side, panel);
            [side, main] = Layout::horizontal([Length((area.width * 3 / 10).clamp(40, 52)), Fill(1)]).areas(area);
            let most = area.height / 3 - 2;
            let heights = [Length(rows(queue_count + 1, most)), Length(rows(node_count + 1, most)), Fill(1)];
            [queues, nodes, panel] = Layout::vertical(heights).areas(side);
            if self.on_run {
                self.runs.draw_panel(self.focus == Pane::Flow, panel, buf, cx);
            } else {
                self.selection.draw_panel(panel, buf, cx);
            }
        } else {
            let top;
            [top, main] = Layout::vertical([
                Length(rows(queue_count.max(node_count), area.height / if is_connected { 7 } else { 5 })),
                Fill(1),
            ])
            .areas(area);
            [queues, nodes] = Layout::horizontal([Fill(1), Fill(1)]).areas(top);
        }
        if wide && main.height >= 40 {
            let tail;
            [main, tail] =
                Layout::vertical([Fill(1), Length(main.height / if is_connected { 5 } else { 4 })]).areas(main);
            if self.on_run { self.runs.draw_tail(tail, buf, cx) } else { self.selection.draw_tail(tail, buf, cx) }
        }
        let (flow_height, runs_height) = match (is_connected, self.focus) {
            // The list that is in use gets the room.
            (true, _) if self.on_run => (main.height / 3, main.height * 4 / 9),
            (true, _) => (main.height / 3, main.height / 4),
            (false, focus) => ((main.height * 2 / 5).max(6), if focus == Pane::Databricks { 5 } else { 1 }),
        };
        let flow_height = if self.flow.is_empty() && !(self.on_run && is_connected) { 3 } else { flow_height };
        let [workloads, flow, runs] = Layout::vertical([Fill(1), Length(flow_height), Length(runs_height)]).areas(main);
        for ((pane, _), area) in PANES.into_iter().zip([queues, nodes, workloads, flow, runs]) {
            self.draw_pane(pane, area, buf, cx);
        }
    }
}
