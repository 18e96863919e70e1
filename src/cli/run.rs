//! `batchdeck run`

use super::{Globals, failure::Result, submit, values};
use crate::model::{Name, Quantity, Span};
use crate::ops::{RunRequest, Submission};

#[derive(clap::Args)]
pub struct Args {
    /// The job's name [default: a new one, made from the command]
    #[arg(long, value_name = "N", value_parser = values::name)]
    name: Option<Name>,
    /// The queue [default: default]
    #[arg(long, value_name = "Q", value_parser = values::name)]
    queue: Option<Name>,
    /// CPUs that each member asks for, such as 2 or 500m [default: 1]
    #[arg(long, value_name = "C", allow_hyphen_values = true)]
    cpu: Option<Quantity>,
    /// Memory that each member asks for, such as 4Gi
    #[arg(long, value_name = "M", allow_hyphen_values = true)]
    memory: Option<Quantity>,
    /// GPUs that each member asks for
    #[arg(long, value_name = "G", allow_hyphen_values = true)]
    gpu: Option<Quantity>,
    /// Run a gang of R members, with RANK, WORLD_SIZE, MASTER_ADDR and MASTER_PORT set
    #[arg(long, value_name = "R", value_parser = clap::value_parser!(u32).range(1..))]
    replicas: Option<u32>,
    /// The name of a PriorityClass
    #[arg(long, value_name = "P", value_parser = values::name)]
    priority: Option<Name>,
    /// Set a variable; may be repeated
    #[arg(long, value_name = "K=V", value_parser = values::pair)]
    env: Vec<(String, String)>,
    /// Start only once this workload has succeeded; may be repeated
    #[arg(long, value_name = "REF")]
    after: Vec<String>,
    /// How many more times to run it if it fails
    #[arg(long, value_name = "N", default_value_t = 0)]
    retries: u32,
    /// Stop and fail an attempt that runs longer than this, such as 30m; also its estimate
    #[arg(long, value_name = "T", value_parser = values::span)]
    timeout: Option<Span>,
    /// Run it in a container of this image
    #[arg(long, value_name = "I")]
    image: Option<String>,
    /// Run it in this folder [default: the current one, or the image's]
    #[arg(long = "workdir", value_name = "FOLDER")]
    folder: Option<String>,
    #[command(flatten)]
    manner: submit::Manner,
    /// The program and its arguments. No shell reads them: for a pipe, write `sh -c '…'`
    #[arg(value_name = "COMMAND", required = true, trailing_var_arg = true)]
    command: Vec<String>,
}

pub fn run(globals: &Globals, args: Args) -> Result {
    let Args {
        name,
        queue,
        cpu,
        memory,
        gpu,
        replicas,
        priority,
        env,
        after,
        retries,
        timeout,
        image,
        folder,
        manner,
        command,
    } = args;
    let request = RunRequest {
        command,
        name,
        queue,
        cpu,
        memory,
        gpu,
        replicas,
        priority,
        env,
        after,
        retries,
        timeout,
        image,
        folder,
    };
    submit::deliver(&submit::open(globals, &manner)?, globals, &manner, |options| {
        Submission::from_command(&request, options)
    })
}
