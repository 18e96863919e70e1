//! A typed command as a submission of one Volcano job.

use super::{Submission, SubmitOptions, names};
use crate::model::flow::{CommandJob, command_job};
use crate::model::manifest;
use crate::model::resources::{CPU, GPU, MEMORY};
use crate::model::{Job, Meta, Name, Quantity, Span, diagnostic::Diagnostics, meta::DEFAULT};
use crate::ops::{OpsError, Result};

/// A typed command. What is unset takes its default.
#[derive(Clone, Debug, Default)]
pub struct RunRequest {
    /// The program and its arguments.
    pub command: Vec<String>,
    pub name: Option<Name>,
    pub queue: Option<Name>,
    pub cpu: Option<Quantity>,
    pub memory: Option<Quantity>,
    pub gpu: Option<Quantity>,
    pub replicas: Option<u32>,
    pub priority: Option<Name>,
    pub env: Vec<(String, String)>,
    /// References to the workloads that must succeed first.
    pub after: Vec<String>,
    pub retries: u32,
    pub timeout: Option<Span>,
    pub image: Option<String>,
    /// Where it runs, if not in the folder that it is submitted from.
    pub folder: Option<String>,
}

impl Submission {
    pub fn from_command(request: &RunRequest, options: SubmitOptions) -> Result<Self> {
        let request = request.clone();
        if request.command.first().is_none_or(String::is_empty) {
            return Err(OpsError::Usage("there is no command to run".into()));
        }
        if request.timeout == Some(Span::ZERO) {
            return Err(OpsError::Usage("a timeout of 0 would stop it at once; leave it out for no limit".into()));
        }
        let mut meta = Meta::named(
            options.namespace.clone().or(options.home.clone()).unwrap_or(DEFAULT.into()),
            request.name.unwrap_or_default(),
        );
        if meta.name.is_empty() {
            meta.generate_name = names::prefix_for(&request.command);
        }
        let requests = [(CPU, request.cpu), (MEMORY, request.memory), (GPU, request.gpu)];
        let (spec, annotations) = command_job(CommandJob {
            argv: request.command,
            image: request.image.unwrap_or_default(),
            env: request.env.into_iter().map(|(name, value)| (name.into(), value)).collect(),
            requests: requests.into_iter().filter_map(|(resource, amount)| Some((resource, amount?))).collect(),
            replicas: request.replicas,
            queue: request.queue.unwrap_or_default(),
            priority: request.priority.unwrap_or_default(),
            retries: request.retries,
            working_dir: request.folder.unwrap_or_default(),
            timeout: request.timeout,
        });
        meta.annotations = annotations;
        let admitted = manifest::admit(Job::new(meta, spec).into(), &options.for_loading());
        let mut loaded = admitted.map_err(in_terms_of_flags)?;
        loaded.warnings = in_terms_of_flags(loaded.warnings);
        let after = request.after.iter().map(|reference| reference.parse()).collect::<Result<_>>()?;
        Ok(Self { after, ..Self::of(loaded, options) })
    }
}

/// The user wrote flags, and has never seen the job that the fields are in.
fn in_terms_of_flags(mut found: Diagnostics) -> Diagnostics {
    const FLAGS: [(&str, &str); 10] = [
        ("metadata.namespace", "--namespace"),
        ("metadata.name", "--name"),
        ("spec.queue", "--queue"),
        ("priorityClassName", "--priority"),
        ("replicas", "--replicas"),
        (GPU, "--gpu"),
        (MEMORY, "--memory"),
        (CPU, "--cpu"),
        (".env", "--env"),
        (".image", "--image"),
    ];
    for diagnostic in &mut found.0 {
        if let Some((_, flag)) = FLAGS.iter().find(|(part, _)| diagnostic.field.contains(part)) {
            diagnostic.field = (*flag).into();
        }
    }
    // A GPU is both a request and a limit.
    found.0.dedup_by(|a, b| (&a.field, &a.message) == (&b.field, &b.message));
    found
}
