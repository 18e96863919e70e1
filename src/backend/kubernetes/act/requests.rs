//! Actions left for batchdeck's engine, as an annotation on their object.
//!
//! Most actions change statuses, and on a cluster only the engine writes those. So a user needs no right
//! but to patch the object, and two writers never race. The engine takes the annotation off when it is done.

use serde::{Deserialize, Serialize};

use super::Act;
use crate::engine::{Effect, controllers::actions::Setting};
use crate::model::{Event, Name, Object, Span, Time, World};

pub const REQUEST: &str = "batchdeck.io/request";
/// Why the last request was not carried out.
pub const REFUSAL: &str = "batchdeck.io/request-refused";

/// A request that no engine took up in this time is dropped: it would come as a surprise.
const LIFE: Span = Span::seconds(600);

#[derive(Serialize, Deserialize)]
struct Request {
    at: Time,
    #[serde(flatten)]
    verb: Verb,
}

#[derive(Serialize, Deserialize)]
#[serde(tag = "verb", rename_all = "lowercase")]
enum Verb {
    Cancel { step: Option<Name> },
    Retry { steps: Vec<Name>, downstream: bool },
    Suspend,
    Resume,
    Set { settings: Vec<Change> },
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Change {
    Queue(Name),
    Priority(Name),
    Weight(u32),
    Replicas(Option<Name>, u32),
}

/// The text of the annotation. To kill or delete, a client cancels and then deletes by itself.
pub(super) fn write(act: &Act, at: Time) -> String {
    let change = |setting: &Setting| match setting.clone() {
        Setting::Queue(queue) => Change::Queue(queue),
        Setting::Priority(priority) => Change::Priority(priority),
        Setting::Weight(weight) => Change::Weight(weight),
        Setting::Replicas { task, count } => Change::Replicas(task, count),
    };
    let verb = match act.clone() {
        Act::Cancel | Act::Kill | Act::Delete => Verb::Cancel { step: None },
        Act::CancelStep(step) => Verb::Cancel { step: Some(step) },
        Act::Retry { steps, downstream } => Verb::Retry { steps, downstream },
        Act::Suspend => Verb::Suspend,
        Act::Resume => Verb::Resume,
        Act::Set(settings) => Verb::Set { settings: settings.iter().map(change).collect() },
    };
    serde_json::json!(Request { at, verb }).to_string()
}

fn read(text: &str, now: Time) -> Result<Act, String> {
    let setting = |change| match change {
        Change::Queue(queue) => Setting::Queue(queue),
        Change::Priority(priority) => Setting::Priority(priority),
        Change::Weight(weight) => Setting::Weight(weight),
        Change::Replicas(task, count) => Setting::Replicas { task, count },
    };
    let request: Request =
        serde_json::from_str(text).map_err(|error| format!("the request cannot be read: {error}"))?;
    if now - request.at > LIFE {
        return Err(format!("the request of {} is too old to carry out", request.at));
    }
    Ok(match request.verb {
        Verb::Cancel { step } => step.map_or(Act::Cancel, Act::CancelStep),
        Verb::Retry { steps, downstream } => Act::Retry { steps, downstream },
        Verb::Suspend => Act::Suspend,
        Verb::Resume => Act::Resume,
        Verb::Set { settings } => Act::Set(settings.into_iter().map(setting).collect()),
    })
}

/// The effects of the request that an object carries, if it has one. The last takes the request off.
pub fn serve(world: &World, object: &Object, now: Time) -> Option<Vec<Effect>> {
    let act = read(object.meta().annotations.value(REQUEST)?, now);
    let outcome = act.and_then(|act| act.effects(world, object, now).map_err(|refusal| refusal.to_string()));
    let mut served = object.clone();
    let mut effects = outcome.unwrap_or_else(|why| {
        served.meta_mut().annotations.set(REFUSAL, why.as_str());
        vec![Effect::Record(Event::warning(object.uid(), now, "RequestRefused", why))]
    });
    // An update replaces the whole object, so the action's own must be the one that goes on.
    let own = effects.iter().rev().find_map(|effect| match effect {
        Effect::Update(changed) if changed.uid() == object.uid() => Some(changed.clone()),
        _ => None,
    });
    served = own.unwrap_or(served);
    served.meta_mut().annotations.unset(REQUEST);
    effects.push(Effect::Update(served));
    Some(effects)
}
