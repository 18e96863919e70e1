//! Which work on a cluster is this engine's: all that no live upstream controller does.

use std::{collections::BTreeSet, time::Duration};

use futures_util::future::try_join;
use tokio::time::sleep;

use crate::{
    backend::kubernetes::{Api, Fault, FaultKind, Presence},
    engine::{Duties, Site},
    model::{Kind, Name},
};

/// How often the engine looks for new CRDs and controllers.
pub const SURVEY_EVERY: Duration = Duration::from_secs(15);
const OWN_NAME: &str = "batchdeck";
/// The API server as every pod can reach it.
const MASTER: &str = "https://kubernetes.default.svc:443";

const VOLCANO: &[Kind] = &[Kind::Job, Kind::CronJob, Kind::JobFlow, Kind::JobTemplate, Kind::Queue, Kind::Command];
const KUEUE: &[Kind] = &[Kind::Workload, Kind::ClusterQueue, Kind::LocalQueue, Kind::Cohort, Kind::AdmissionCheck];
const KUBEFLOW: &[Kind] = &[Kind::SparkApp, Kind::ScheduledSparkApp];
const APACHE: &[Kind] = &[Kind::ApacheSparkApp];
const OWN: &[Kind] = &[Kind::Flow, Kind::Run, Kind::Djob];

fn controllable() -> impl Iterator<Item = Kind> {
    [VOLCANO, OWN, KUBEFLOW, APACHE, KUEUE].into_iter().flatten().copied()
}

/// The kinds whose controller this engine runs.
pub fn controlled(duties: &Duties) -> impl Iterator<Item = Kind> {
    controllable().filter(|kind| duties.serves(*kind))
}

pub struct Surveyor {
    api: Api,
    names: Vec<Name>,
    /// Kinds that this user may not watch across the cluster.
    forbidden: BTreeSet<Kind>,
}

impl Surveyor {
    pub fn new(api: &Api, names: &[Name]) -> Self {
        Self { api: api.clone(), names: names.to_vec(), forbidden: BTreeSet::new() }
    }

    /// The duties, and a few sentences that give them to a person.
    pub async fn survey(&self) -> Result<(Duties, Vec<String>), Fault> {
        let (served, live) = try_join(self.api.discover(), self.api.controllers()).await?;
        // The engine writes only the version that it knows.
        let has_crd = |kind: &Kind| served.of(*kind).is_some_and(|at| at.api_version == kind.api_version());
        let absent: BTreeSet<Kind> =
            Kind::ALL.iter().copied().filter(|kind| *kind != Kind::Step && !has_crd(kind)).collect();
        let mut duties = Duties {
            site: Site::Cluster { master: MASTER.into() },
            scheduler_names: vec![OWN_NAME.into()],
            left: [Kind::BatchJob].into(),
            missing: &absent | &self.forbidden,
        };
        let mut notes = Vec::new();
        let upstream = [
            ("Volcano's controller", live.volcano_controllers, VOLCANO),
            ("Volcano's scheduler", live.volcano_scheduler, &[Kind::Queue]),
            ("Kubeflow's Spark operator", live.spark_kubeflow, KUBEFLOW),
            ("Apache's Spark operator", live.spark_apache, APACHE),
            ("Kueue", live.kueue, KUEUE),
        ];
        for (who, presence, kinds) in upstream.into_iter().filter(|(_, presence, _)| *presence != Presence::Absent) {
            let theirs: Vec<Kind> = kinds.iter().copied().filter(|kind| duties.serves(*kind)).collect();
            let why =
                if presence == Presence::Live { "is live" } else { "may be live (this user may not list Deployments)" };
            notes.extend(sentence(&format!("{who} {why}, and is left"), theirs.iter().copied()));
            duties.left.extend(theirs);
        }
        for name in &self.names {
            if name == "volcano" && live.volcano_scheduler == Presence::Live {
                notes.push("Volcano's scheduler is live, and is left the pods that name it.".into());
            } else if !duties.scheduler_names.contains(name) {
                duties.scheduler_names.push(name.clone());
            }
        }
        notes.insert(0, format!("It schedules the pods that name: {}.", duties.scheduler_names.join(", ")));
        notes.splice(1..1, sentence("It runs the controllers of", controlled(&duties)));
        notes.extend(sentence("The cluster has no CRD for", controllable().filter(|kind| absent.contains(kind))));
        notes.extend(sentence("It may not watch, and does without", self.forbidden.iter().copied()));
        Ok((duties, notes))
    }

    /// Returns once the duties are no longer these.
    pub async fn changed(&self, duties: &Duties) {
        loop {
            sleep(SURVEY_EVERY).await;
            if self.survey().await.is_ok_and(|(found, _)| found != *duties) {
                return;
            }
        }
    }

    /// Notes a kind that may not be watched. No engine can do without pods or nodes.
    pub fn do_without(&mut self, kind: Kind) -> Result<(), Fault> {
        if matches!(kind, Kind::Pod | Kind::Node) {
            let message = format!(
                "this user may not watch {kind}s across the cluster; give it the engine's role, which `batchdeck install` prints"
            );
            return Err(Fault::new(FaultKind::Forbidden, message));
        }
        self.forbidden.insert(kind);
        Ok(())
    }
}

fn sentence(start: &str, kinds: impl Iterator<Item = Kind>) -> Option<String> {
    let words: Vec<&str> = kinds.map(Kind::key).collect();
    (!words.is_empty()).then(|| format!("{start}: {}.", words.join(", ")))
}
