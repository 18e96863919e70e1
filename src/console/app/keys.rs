//! From a key or a click to an action, and from the reply to that action to what happens.

use std::time::{Duration, Instant};

use crossterm::event::{Event, KeyEventKind, MouseButton, MouseEvent, MouseEventKind};
use ratatui::layout::Position;

use super::{App, Request};
use crate::console::bars::Notice;
use crate::console::config::action::{Action, Group};
use crate::console::config::keymap::{Key, Scope};
use crate::console::context::Reply;
use crate::console::errand::Errand;
use crate::console::text::cut;
use crate::console::views::help::Help;
use crate::console::views::history::History;
use crate::console::views::metrics::Metrics;
use crate::console::views::palette::Palette;
use crate::console::views::submit::Submit;
use crate::console::views::trends::Trends;
use crate::report::text::count;

const DOUBLE_CLICK: Duration = Duration::from_millis(400);

impl App {
    pub fn handle(&mut self, event: &Event, arrived: Instant) {
        let scope = self.views.last().map_or_else(|| self.overview.scope(), |view| view.scope());
        let key = match event {
            Event::Resize(..) => return self.requests.push(Request::Repaint),
            Event::Mouse(mouse) => return self.point(*mouse, arrived),
            Event::Key(key) if key.kind == KeyEventKind::Release => return,
            Event::Key(key) => Some(Key::from(*key)),
            _ => None,
        };
        let in_overview = self.views.is_empty() && scope != Scope::Form;
        let command =
            self.cx.keymap.commands().iter().find(|command| in_overview && key.is_some() && command.key == key);
        match (key.and_then(|key| self.cx.keymap.action(scope, key)), command, self.views.last_mut()) {
            (Some(action), ..) => self.press(action, "", arrived),
            (None, Some(command), _) => self.run_command(&command.name.clone()),
            (None, None, Some(view)) => view.type_in(event),
            (None, None, None) => self.overview.type_in(event, &self.cx),
        }
        self.take_posted();
    }

    fn point(&mut self, mouse: MouseEvent, arrived: Instant) {
        let at = Position::new(mouse.column, mouse.row);
        let wheel = if mouse.kind == MouseEventKind::ScrollUp { Action::Up } else { Action::Down };
        let reply = match (mouse.kind, self.views.last_mut()) {
            (MouseEventKind::ScrollUp | MouseEventKind::ScrollDown, Some(view)) => view.act(wheel, arrived, &self.cx),
            (MouseEventKind::ScrollUp | MouseEventKind::ScrollDown, None) => {
                return self.overview.scroll(at, wheel, &self.cx);
            }
            (MouseEventKind::Down(MouseButton::Left), Some(view)) => view.click(at, &self.cx),
            (MouseEventKind::Down(button), None) => {
                let before = self.last_click.replace((at, arrived));
                let is_double = before.is_some_and(|(place, time)| place == at && arrived - time < DOUBLE_CLICK);
                self.notice = None;
                match (self.overview.click(at, &self.cx), button) {
                    (true, MouseButton::Right) => self.press(Action::Menu, "", arrived),
                    (true, MouseButton::Left) if is_double => {
                        self.last_click = None;
                        self.press(Action::Open, "", arrived);
                    }
                    _ => {}
                }
                return;
            }
            _ => return,
        };
        self.reply(reply);
    }

    /// `argument` is what was typed after the action's name in the palette.
    pub(super) fn press(&mut self, action: Action, argument: &str, arrived: Instant) {
        if let Some(Notice::Warnings(warnings)) = self.notice.take()
            && action == Action::Help
        {
            return self.tell("Warnings", warnings.join("\n\n"));
        }
        let reply = match self.views.last_mut() {
            Some(view) => view.act(action, arrived, &self.cx),
            None => self.overview.act(action, argument, &self.cx),
        };
        let reply = if let Reply::Ignored = reply { self.anywhere(action) } else { reply };
        self.reply(reply);
    }

    /// What an action does when the pane or view has no meaning of its own for it.
    fn anywhere(&mut self, action: Action) -> Reply {
        let (cx, at_bottom) = (&self.cx, self.views.is_empty());
        let in_dialog = self.views.last().is_some_and(|view| !view.is_page());
        let mut request = |request| {
            self.requests.push(request);
            Reply::Handled
        };
        match action {
            Action::Quit => request(Request::Quit),
            Action::Close if at_bottom => request(Request::Quit),
            Action::Repaint => request(Request::Repaint),
            Action::Shell => request(Request::Shell),
            Action::Back if at_bottom => match self.rewind.act(action, None, cx) {
                Reply::Ignored => self.overview.go_home(cx),
                reply => reply,
            },
            Action::Back | Action::Close => Reply::Close,
            Action::Help => Reply::open(Help::default()),
            Action::Metrics => Reply::open(Metrics::default()),
            Action::Refresh => {
                self.follower.unpark();
                cx.ops.place().cluster().into_iter().for_each(|cluster| cluster.reconnect());
                self.overview.try_again(cx);
                Reply::Handled
            }
            _ if action.changes()
                && let Err(refusal) = cx.permit(action.name()) =>
            {
                Reply::Refuse(refusal)
            }
            _ if in_dialog => Reply::Handled,
            _ if action.group() == Group::Rewind => self.rewind.act(action, self.overview.selected(), cx),
            Action::Submit => Reply::Open(self.draft.take().unwrap_or_else(|| Box::new(Submit::default()))),
            Action::Palette => Reply::open(Palette::new(self.overview.offers(cx), cx)),
            Action::Problems => self.problems.open(),
            Action::History => Reply::open(History::default()),
            Action::Trends => Reply::open(Trends::new(cx)),
            _ => Reply::Handled,
        }
    }

    pub(super) fn reply(&mut self, reply: Reply) {
        match reply {
            Reply::Handled | Reply::Ignored => {}
            Reply::Close => self.close(),
            Reply::Open(view) => self.views.push(view),
            Reply::Replace(view) => {
                self.close();
                self.views.push(view);
            }
            Reply::Write(write) => self.write(vec![(String::new(), write)]),
            Reply::Writes(writes) => self.write(writes),
            Reply::Refuse(reason) => self.notice = Some(Notice::Failed(reason)),
            Reply::Say(text) => self.notice = Some(Notice::Done(text)),
            Reply::Bell(text) => {
                self.notice = Some(Notice::News(text));
                self.requests.push(Request::Bell);
            }
            Reply::Copy(text) => {
                let lines = text.lines().count();
                let what = if lines > 1 { count(lines, "line") } else { cut(&text, 200) };
                self.notice = Some(Notice::Done(format!("Copied {what}")));
                self.requests.push(Request::Copy(text));
            }
            Reply::Show(spot, then) => {
                self.close_all();
                let shown = self.overview.show(&spot, &self.cx);
                self.reply(then.map_or(shown, |action| Reply::Act(spot, action)));
            }
            Reply::Act(spot, action) => {
                let reply = self.overview.act_on(&spot, action, &self.cx);
                self.reply(reply);
            }
            Reply::Edit { file_name, text } => self.requests.push(Request::Errand(Errand::Edit { file_name, text })),
            Reply::Order(order) => {
                self.close();
                self.carry_out(order);
            }
        }
    }
}
