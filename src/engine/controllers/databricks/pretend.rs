//! Stands in for the workspace in a simulation. A run lasts and ends as its annotations say.

use super::{Answer, Call, Sighting, answered, next_call};
use crate::engine::controllers::Pass;
use crate::model::{
    Kind, Object, Run, Span, State,
    databricks::Intent,
    validate::{DURATION, EXIT_CODE},
};

/// Answers the call that an object needs.
pub fn pretend(pass: &mut Pass<'_>, object: &Object) {
    let Some(call) = next_call(pass.world, object) else { return };
    let answer = match (call, object) {
        (Call::Prepare, _) => Answer::Prepared(Intent::default()),
        (Call::Send | Call::Repair, _) => Answer::Made(i64::from(object.uid().0.as_u128() as u32)),
        (Call::Read, Object::Run(run)) => Answer::Run(sighting(pass, run)),
        _ => Answer::Done,
    };
    pass.effects.extend(answered(pass.world, object, call, answer, pass.now));
}

fn sighting(pass: &mut Pass<'_>, run: &Run) -> Sighting {
    let (world, status) = (pass.world, &run.status);
    let annotation = |key| {
        let mut chain = std::iter::successors(Some(&run.meta), |meta| Some(world.object(meta.owner_uid()?)?.meta()));
        chain.find_map(|meta| meta.annotations.value(key))
    };
    let end = annotation(DURATION).and_then(|text| text.parse::<Span>().ok()).map(|span| status.since + span);
    let (state, exit_code) = match end.filter(|_| status.state == State::Running) {
        _ if status.cancel.is_some() => (State::Cancelled, None),
        Some(end) if end <= pass.now => {
            let code = annotation(EXIT_CODE).and_then(|codes| codes.split(',').take(status.attempt() as usize).last());
            let code = code.and_then(|code| code.trim().parse().ok()).unwrap_or(0);
            (if code == 0 { State::Succeeded } else { State::Failed }, Some(code))
        }
        end => {
            end.into_iter().for_each(|end| pass.agenda.wake_at(Kind::Run, run.uid(), end));
            (State::Running, None)
        }
    };
    let message = exit_code.filter(|&code| code != 0).map(|code| format!("exit {code}").into()).unwrap_or_default();
    Sighting { state, exit_code, message, started: Some(pass.now), ..Sighting::default() }
}
