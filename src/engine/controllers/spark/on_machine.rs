//! An application on this machine: one pod on the host, in which `spark-submit` runs a local master.
//!
//! The pod asks for what the driver and the first executors would together. The master gets a thread
//! for each of those CPUs, and the one JVM gets all their heaps.

use std::sync::Arc;

use super::{blueprint::hash, start::Launch};
use crate::model::{
    Resources,
    flow::{literal, literal_variable},
    k8s,
    pod::PodTemplate,
    resources::{CPU, MEMORY},
    spark::{Fault, LOCAL_MASTER, Language, Role, UI_ADDRESS},
};

const LOOPBACK: &str = "127.0.0.1";
/// Each attempt's UI gets a port from here, below those that the kernel hands out.
const UI_PORTS: std::ops::Range<u64> = 14_040..20_000;
/// The properties that `spark-submit` has flags for.
const FLAGS: [(&str, &str); 7] = [
    ("spark.jars", "--jars"),
    ("spark.files", "--files"),
    ("spark.submit.pyFiles", "--py-files"),
    ("spark.archives", "--archives"),
    ("spark.jars.packages", "--packages"),
    ("spark.jars.excludes", "--exclude-packages"),
    ("spark.jars.repositories", "--repositories"),
];
/// What the properties start with that mean nothing to a local master, or that the pod's size settles.
const DROPPED: [&str; 10] = [
    "spark.kubernetes.",
    "spark.master",
    "spark.submit.deployMode",
    "spark.dynamicAllocation.",
    "spark.driver.resource.",
    "spark.executor.resource.",
    "spark.task.resource.",
    "spark.executor.instances",
    "spark.executor.cores",
    "spark.executor.memory",
];

pub fn driver(launch: &Launch<'_>) -> Result<PodTemplate, Fault> {
    let (submission, sizes) = (&launch.submission, &launch.blueprint.sizes);
    let requests = submission.requests(sizes)?;
    let master = format!("local[{}]", (requests.get(CPU).milli() / 1000).max(1));
    let mut conf = submission.conf();
    conf.retain(|key, _| !DROPPED.iter().any(|start| key.starts_with(start)));
    let heap = sizes.driver.heap + sizes.executor.heap * u64::from(sizes.executors);
    conf.insert("spark.driver.memory".into(), format!("{heap}m"));
    let own_port =
        UI_PORTS.start + hash(&format!("{}{}", launch.app.uid(), launch.app_id)) % (UI_PORTS.end - UI_PORTS.start);
    let port = conf.entry("spark.ui.port".into()).or_insert_with(|| own_port.to_string()).clone();

    let mut words = vec!["--master".into(), master.clone(), "--deploy-mode".into(), "client".into()];
    let name = conf.remove("spark.app.name").unwrap_or_else(|| launch.app.meta().base_name().into());
    let class = if submission.language() == Language::Jvm { submission.main_class.clone() } else { String::new() };
    let lists = FLAGS.map(|(key, flag)| {
        (flag, conf.remove(key).unwrap_or_default().split(',').map(real_path).collect::<Vec<_>>().join(","))
    });
    let options = [("--name", name), ("--class", class), ("--proxy-user", submission.proxy_user.clone())];
    for (flag, value) in options.into_iter().chain(lists).filter(|(_, value)| !value.is_empty()) {
        words.extend([flag.into(), value]);
    }
    words.extend(conf.iter().flat_map(|(key, value)| ["--conf".into(), format!("{key}={value}")]));
    words.push(real_path(&submission.main_file).into());
    words.extend(submission.arguments.iter().cloned());

    let PodTemplate { mut metadata, spec: own } = launch.pod(Role::Driver)?;
    metadata.annotations.set(LOCAL_MASTER, master);
    if submission.get("spark.ui.enabled").is_none() || submission.is_on("spark.ui.enabled") {
        metadata.annotations.set(UI_ADDRESS, format!("{LOOPBACK}:{port}"));
    }
    let devices: Resources =
        requests.iter().filter(|(name, _)| name.contains('/')).map(|(name, amount)| (name.clone(), amount)).collect();
    let counted = requests.iter().filter(|(name, _)| [CPU, MEMORY].contains(&name.as_str())).chain(devices.iter());
    let container = k8s::Container {
        name: Role::Driver.container().into(),
        command: Some(vec!["spark-submit".into()]),
        args: Some(words.iter().map(|word| literal(word)).collect()),
        env: Some(variables(launch, &own.containers[0])),
        env_from: own.containers[0].env_from.clone(),
        resources: Some(k8s::ResourceRequirements {
            requests: Some(counted.map(|(name, amount)| (name.clone(), amount)).collect::<Resources>().to_text()),
            limits: (!devices.is_empty()).then(|| devices.to_text()),
            ..Default::default()
        }),
        ..Default::default()
    };
    let spec = k8s::PodSpec {
        containers: vec![container],
        restart_policy: own.restart_policy.clone(),
        node_selector: own.node_selector.clone(),
        affinity: own.affinity.clone(),
        tolerations: own.tolerations.clone(),
        priority_class_name: own.priority_class_name.clone(),
        termination_grace_period_seconds: own.termination_grace_period_seconds,
        ..Default::default()
    };
    Ok(PodTemplate { metadata, spec: Arc::new(spec) })
}

/// Nothing outside this machine has business with a local master, so it listens on loopback unless told otherwise.
fn variables(launch: &Launch<'_>, own: &k8s::Container) -> Vec<k8s::EnvVar> {
    let of_properties = launch.submission.under(Role::Driver.variable_prefix());
    let first = [literal_variable("SPARK_LOCAL_IP", LOOPBACK)].into_iter().chain(own.env.iter().flatten().cloned());
    let mut variables: Vec<k8s::EnvVar> = Vec::new();
    for variable in first.chain(of_properties.map(|(name, value)| literal_variable(name, value))) {
        variables.retain(|earlier| earlier.name != variable.name);
        variables.push(variable);
    }
    variables
}

/// `local://` means the machine that Spark runs on, which is this one.
fn real_path(location: &str) -> &str {
    let path = location.strip_prefix("local://").or_else(|| location.strip_prefix("local:"));
    path.filter(|path| !path.starts_with('-')).unwrap_or(location)
}
