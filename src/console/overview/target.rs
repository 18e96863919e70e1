//! What is selected, and what each key does to it. A key means the same in every pane.

use crate::console::board::Board;
use crate::console::config::action::Action;
use crate::console::context::{Context, Hint, Reply};
use crate::console::views::confirm::{Choice, Confirm};
use crate::console::views::logs::Logs;
use crate::console::views::output::Output;
use crate::console::views::page::Page;
use crate::console::views::why::Why;
use crate::model::queue::QueueState;
use crate::model::{Name, Object, Run, State, Step, Uid};
use crate::ops::{self, databricks::run_of, databricks::whereabouts};
use crate::report::{self, GraphStep};

#[derive(Clone, Debug, PartialEq)]
pub struct Target {
    /// What actions hit. For a step that is its flow.
    pub uid: Uid,
    pub step: Option<StepTarget>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct StepTarget {
    pub name: Name,
    /// None until the step has a record.
    pub record: Option<Uid>,
    pub state: State,
    pub note: String,
}

impl Target {
    pub fn object(uid: Uid) -> Target {
        Target { uid, step: None }
    }

    pub fn step(flow: Uid, step: &GraphStep) -> Target {
        let step = StepTarget {
            name: step.name.clone(),
            record: step.uid,
            state: step.standing.state,
            note: step.note.clone(),
        };
        Target { uid: flow, step: Some(step) }
    }

    /// What views look at.
    pub fn seen(&self) -> Option<Uid> {
        self.step.as_ref().map_or(Some(self.uid), |step| step.record)
    }

    /// The Run that it is or, for a step, has made.
    pub fn run<'a>(&self, board: &'a Board) -> Option<&'a Run> {
        run_of(&board.world, &self.seen()?.into())
    }

    fn is_paused(&self, board: &Board) -> bool {
        match board.world.object(self.uid) {
            Some(Object::Queue(queue)) => queue.status.state != QueueState::Open,
            Some(Object::Node(node)) => node.is_cordoned(),
            object => object.is_some_and(|object| report::standing(&board.world, object).state == State::Suspended),
        }
    }

    fn has_failed_steps(&self, board: &Board) -> bool {
        board.world.owned::<Step>(self.uid).any(|step| matches!(step.status.state, State::Failed | State::Cancelled))
    }

    /// The likelier choice comes first.
    fn retries(&self, board: &Board) -> Vec<Choice> {
        let choice = |label: &str, step| Choice::action(label, ops::Action::Retry { step }, vec![self.uid]);
        let mut choices = vec![choice("failed steps", None)];
        if let Some(step) = &self.step {
            let place = usize::from(step.state != State::Succeeded && self.has_failed_steps(board));
            choices.insert(place, choice(&format!("{} and what follows", step.name), Some(step.name.clone())));
        }
        choices
    }

    pub fn act(&self, action: Action, cx: &Context) -> Reply {
        let ask = |action| Confirm::ask(vec![Choice::action("", action, vec![self.uid])], cx);
        let is_work = cx.board.world.object(self.uid).is_some_and(|object| !object.kind().is_configuration());
        if let Some(run) = self.run(&cx.board).filter(|_| matches!(action, Action::Logs | Action::Copy)) {
            return match whereabouts(run) {
                Some((destination, id)) if action == Action::Logs => {
                    Reply::open(Output::new(id, None).in_workspace(destination))
                }
                Some(_) if !run.status.url.is_empty() => Reply::Copy(report::text::plain(&run.status.url).into_owned()),
                _ => Reply::Refuse("It has no run in Databricks yet.".into()),
            };
        }
        match (action, self.seen(), &self.step) {
            (Action::Cancel, ..) => ask(ops::Action::Cancel),
            (Action::Delete, ..) => ask(ops::Action::Delete),
            (Action::Suspend, ..) => {
                ask(if self.is_paused(&cx.board) { ops::Action::Resume } else { ops::Action::Suspend })
            }
            (Action::Retry, ..) => Confirm::ask(self.retries(&cx.board), cx),
            (Action::Logs | Action::Why, ..) if !is_work => {
                Reply::Refuse(format!("That key is for work. {} lists the work here.", cx.key(Action::Open)))
            }
            (Action::Logs | Action::Why, None, Some(step)) => {
                let cause = if step.note.is_empty() { String::new() } else { format!(": {}", step.note) };
                Reply::Refuse(format!("Step {} has not started{cause}.", step.name))
            }
            (Action::Logs, Some(uid), _) => Reply::open(Logs::new(uid, cx)),
            (Action::Why, Some(uid), _) => Reply::open(Why::new(uid)),
            (Action::Describe, uid, _) => Reply::open(Page::describe(uid.unwrap_or(self.uid), cx)),
            (Action::Yaml, uid, _) => {
                // A step's record is bookkeeping. What people want to read is its job, or else its flow.
                let job = uid.and_then(|uid| cx.board.world.get::<Step>(uid)?.status.job);
                Reply::open(Page::yaml(job.filter(|&job| cx.board.world.object(job).is_some()).unwrap_or(self.uid), cx))
            }
            _ => Reply::Ignored,
        }
    }

    /// The keys that would do something, most useful first.
    pub fn hints(&self, board: &Board) -> Vec<Hint<'static>> {
        let Some(object) = board.world.object(self.uid) else { return Vec::new() };
        let pause = |words: [&'static str; 2]| -> Hint<'static> {
            (&[Action::Suspend], words[usize::from(self.is_paused(board))])
        };
        let mut hints: Vec<Hint<'static>> = Vec::new();
        match object {
            Object::Queue(_) => hints.extend([pause(["close", "open"]), (&[Action::Open], "its work")]),
            Object::Node(_) => hints.extend([pause(["cordon", "uncordon"]), (&[Action::Open], "its work")]),
            _ => {
                let state = report::standing(&board.world, object).state;
                hints.extend::<[Hint<'static>; 2]>([(&[Action::Why], "why"), (&[Action::Logs], "logs")]);
                let step_is_done = self.step.as_ref().is_some_and(|step| step.state.is_finished());
                if matches!(state, State::Failed | State::Cancelled) || step_is_done || self.has_failed_steps(board) {
                    hints.push((&[Action::Retry], "retry"));
                }
                if state.is_finished() {
                    hints.push((&[Action::Delete], "delete"));
                } else {
                    hints.push((&[Action::Cancel], "cancel"));
                    hints.extend((!matches!(object, Object::Run(_))).then(|| pause(["suspend", "resume"])));
                }
                let has_steps = self.step.is_none() && object.flow_status().is_some();
                hints.push((
                    &[Action::Open],
                    if self.run(board).is_some() {
                        "tasks"
                    } else if report::is_schedule(object) {
                        "runs"
                    } else if has_steps {
                        "steps"
                    } else {
                        "pods"
                    },
                ));
            }
        }
        hints.extend::<[Hint<'static>; 2]>([(&[Action::Describe], "describe"), (&[Action::Yaml], "YAML")]);
        hints
    }
}
