//! References: how users name an object, and which object they mean.

use std::{fmt, str::FromStr};

use super::{OpsError, Result, Target};
use crate::model::diagnostic::closest;
use crate::model::{Kind, Name, Object, World, meta::DEFAULT};
use crate::report;

/// Where names are looked up.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Namespaces {
    One(Name),
    All,
}

impl Namespaces {
    pub fn contains(&self, object: &Object) -> bool {
        match self {
            Self::One(namespace) => !object.kind().is_namespaced() || object.meta().namespace == *namespace,
            Self::All => true,
        }
    }
}

/// `NAME`, `KIND/NAME`, `KIND.GROUP/NAME` or `flow/NAME/STEP`. A name may end in `@N`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Reference {
    /// Unset means any workload.
    pub kind: Option<Kind>,
    pub name: Name,
    pub step: Option<Name>,
}

impl FromStr for Reference {
    type Err = OpsError;

    fn from_str(text: &str) -> Result<Self> {
        let parts: Vec<&str> = text.split('/').collect();
        let (kind, name, step) = match parts[..] {
            _ if parts.contains(&"") => return Err(malformed(text)),
            [name] => (None, name, None),
            // A valid reference, to a kind that only a cluster holds.
            ["job" | "job.batch", name] => {
                let hint = format!("`job` is Kubernetes' own Job; Volcano's is vcjob/{name}");
                return Err(OpsError::NotFound(format!("{text} does not exist: {hint}")));
            }
            [kind, name] => (Some(parse_kind(kind)?), name, None),
            [kind, name, step] => match parse_kind(kind)? {
                flow @ (Kind::Flow | Kind::JobFlow) => (Some(flow), name, Some(step.into())),
                other => return Err(OpsError::Usage(format!("`{text}` names a step, but a {other} has none"))),
            },
            _ => return Err(malformed(text)),
        };
        Ok(Self { kind, name: name.into(), step })
    }
}

fn malformed(text: &str) -> OpsError {
    OpsError::Usage(format!("`{text}` is not a reference; write NAME, KIND/NAME or flow/NAME/STEP"))
}

impl fmt::Display for Reference {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let kind = self.kind.map(|kind| format!("{kind}/")).unwrap_or_default();
        let step = self.step.as_ref().map(|step| format!("/{step}")).unwrap_or_default();
        write!(f, "{kind}{}{step}", self.name)
    }
}

impl Reference {
    /// The one object or step that this means.
    pub fn resolve(&self, world: &World, within: &Namespaces) -> Result<Target> {
        let namesakes = || world.objects().filter(|object| object.meta().name == self.name);
        let found: Vec<&Object> =
            namesakes().filter(|object| self.has_kind(world, object) && within.contains(object)).collect();
        match found[..] {
            [object] => Target { uid: object.uid(), step: self.step.clone() }.checked(world),
            [] => {
                let near: Vec<String> =
                    namesakes().filter(|object| object.kind() != Kind::Step).map(|near| spell(near, within)).collect();
                Err(self.missing(within, &near))
            }
            _ => {
                let choices: String = found.iter().map(|choice| format!("\n  {}", spell(choice, within))).collect();
                Err(OpsError::Usage(format!("`{self}` is ambiguous; write one of these:{choices}")))
            }
        }
    }

    fn has_kind(&self, world: &World, object: &Object) -> bool {
        self.kind.map_or_else(|| report::is_workload(world, object), |kind| kind == object.kind())
    }

    fn missing(&self, within: &Namespaces, near: &[String]) -> OpsError {
        let mut message = match self.kind {
            Some(kind) => format!("{kind}/{} does not exist", self.name),
            None => format!("no workload is named `{}`", self.name),
        };
        if let Namespaces::One(namespace) = within
            && namespace != DEFAULT
            && self.kind.is_none_or(Kind::is_namespaced)
        {
            message += &format!(" in namespace {namespace}");
        }
        if !near.is_empty() {
            message += &format!("; did you mean {}?", near.join(" or "));
        }
        OpsError::NotFound(message)
    }
}

/// What to type for an object, with `-n` where that is needed.
fn spell(object: &Object, within: &Namespaces) -> String {
    if !object.kind().is_namespaced() || *within != Namespaces::All && within.contains(object) {
        return object.reference();
    }
    format!("{} -n {}", object.reference(), object.meta().namespace)
}

/// Reads a kind as kubectl would: its word, a plural, a short name, or `KIND.GROUP`, in any case.
pub fn parse_kind(text: &str) -> Result<Kind> {
    let lower = text.to_ascii_lowercase();
    let (word, group) = lower.split_once('.').map_or((&*lower, None), |(word, group)| (word, Some(group)));
    let is_form_of = |name: &str| word.strip_prefix(name).is_some_and(|end| ["", "s", "es"].contains(&end));
    let is_meant = |kind: &Kind| {
        let is_own_word = is_form_of(kind.word()) || short_name(*kind) == Some(word);
        let Some(group) = group else { return is_own_word };
        let (own_group, version) = kind.api_version().split_once('/').unwrap_or(("core", kind.api_version()));
        let group = group.strip_prefix(version).and_then(|rest| rest.strip_prefix('.')).unwrap_or(group);
        group == own_group && (is_own_word || is_form_of(&kind.manifest_kind().to_ascii_lowercase()))
    };
    // A step is reached through its flow.
    let kinds = || Kind::ALL.iter().copied().filter(|kind| *kind != Kind::Step);
    kinds().find(is_meant).ok_or_else(|| {
        let words: Vec<&str> = kinds().map(Kind::word).collect();
        let near = if is_form_of("job") { Some(Kind::Job.word()) } else { closest(word, words.iter().copied()) };
        let hint = near
            .map_or_else(|| format!("the kinds are {}", words.join(", ")), |near| format!("did you mean `{near}`?"));
        OpsError::Usage(format!("`{text}` is not a kind that this place holds; {hint}"))
    })
}

fn short_name(kind: Kind) -> Option<&'static str> {
    Some(match kind {
        Kind::Job => "vj",
        Kind::CronJob => "cronvj",
        Kind::JobFlow => "jf",
        Kind::JobTemplate => "jt",
        Kind::Queue => "q",
        Kind::PodGroup => "pg",
        Kind::Pod => "po",
        Kind::Node => "no",
        Kind::Namespace => "ns",
        Kind::ConfigMap => "cm",
        Kind::PriorityClass => "pc",
        Kind::Volume => "pv",
        Kind::Claim => "pvc",
        _ => return None,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_spelling_of_a_reference_reads_the_same() {
        let cases = [
            ("train", "train"),
            ("train@2", "train@2"),
            ("vcjobs/train", "vcjob/train"),
            ("vj/train", "vcjob/train"),
            ("Job.batch.volcano.sh/train", "vcjob/train"),
            ("jobs.v1alpha1.batch.volcano.sh/train", "vcjob/train"),
            ("cronjob.batch.volcano.sh/tick", "cronvcjob/tick"),
            ("priorityclasses/high", "priorityclass/high"),
            ("flow.batchdeck.io/nightly@1/fetch", "flow/nightly@1/fetch"),
        ];
        for (text, canonical) in cases {
            assert_eq!(text.parse::<Reference>().unwrap().to_string(), canonical);
        }
        for text in ["", "/", "vcjob/", "/a", "vcjob/a/b", "flow/a/b/c", "flwo/a", "vcjob.example.com/a", "step/a"] {
            assert!(matches!(text.parse::<Reference>(), Err(OpsError::Usage(_))), "{text}");
        }
    }
}
