//! The flags that every command takes, and the place that they choose.

use std::path::PathBuf;

use super::{failure::Result, values};
use crate::model::{Name, meta::DEFAULT};
use crate::ops::{Namespaces, Ops, databricks::Databricks};
use crate::settings::{Folders, Settings};
use crate::{databricks, runtime};

#[derive(clap::Args)]
#[command(next_help_heading = "Everywhere", next_display_order = 100)]
pub struct Globals {
    /// Where the store and the logs are [env: BATCHDECK_STATE_DIR]
    #[arg(long, global = true, value_name = "FOLDER")]
    state_dir: Option<PathBuf>,
    /// The Databricks profile [env: DATABRICKS_CONFIG_PROFILE]
    #[arg(long, global = true, value_name = "NAME")]
    profile: Option<String>,
    /// The namespace [default: default]
    #[arg(short, long, global = true, value_name = "NAME", value_parser = values::name)]
    pub namespace: Option<Name>,
    /// Look in all namespaces
    #[arg(short = 'A', long, global = true)]
    all_namespaces: bool,
    /// Refuse every change, and start no engine [env: BATCHDECK_READ_ONLY=1]
    #[arg(long, global = true, alias = "readonly", overrides_with = "read_only")]
    read_only: bool,
    /// The form of the output; yaml is for `get`
    #[arg(short, long, global = true, value_name = "FORMAT")]
    pub output: Option<Format>,
}

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    Text,
    Json,
    Yaml,
}

impl Globals {
    pub fn is_json(&self) -> bool {
        self.output == Some(Format::Json)
    }

    pub fn namespaces(&self) -> Namespaces {
        match &self.namespace {
            _ if self.all_namespaces => Namespaces::All,
            namespace => Namespaces::One(namespace.clone().unwrap_or(DEFAULT.into())),
        }
    }

    pub fn folders(&self) -> Result<Folders> {
        Ok(Folders::find(self.state_dir.as_deref())?)
    }

    /// Opens this machine.
    pub fn open(&self) -> Result<Ops> {
        let folders = self.folders()?;
        self.open_with(&Settings::load(&folders)?, options(folders))
    }

    pub fn open_with(&self, settings: &Settings, options: runtime::Options) -> Result<Ops> {
        let read_only = self.read_only_origin(settings);
        let databricks = if options.demo {
            Databricks::demo()
        } else {
            let (profile, read_only) = (self.profile.clone(), read_only.is_some());
            let guarded = settings.profiles.keys().filter(|name| settings.is_read_only(None, Some(name)));
            let options = databricks::Options { profile, read_only, ..databricks::Options::from_environment() };
            Databricks::new(options, guarded.cloned().collect())
        };
        let place = runtime::open(&runtime::Options { read_only: read_only.is_some(), ..options })?;
        Ok(Ops::new(place, read_only).with_databricks(databricks))
    }

    /// Any source can turn read-only on, and none can turn it off.
    fn read_only_origin(&self, settings: &Settings) -> Option<&'static str> {
        // A value that is not plainly "no" counts as yes: a typo must not allow writes.
        let is_off = |value: &str| ["", "0", "false", "no", "off"].iter().any(|no| value.eq_ignore_ascii_case(no));
        let in_environment =
            std::env::var_os("BATCHDECK_READ_ONLY").is_some_and(|value| !value.to_str().is_some_and(is_off));
        let sources = [
            (self.read_only, "set by --read-only"),
            (in_environment, "set by BATCHDECK_READ_ONLY"),
            (settings.is_read_only(None, None), "set in config.toml"),
        ];
        sources.into_iter().find_map(|(is_on, origin)| is_on.then_some(origin))
    }
}

pub fn options(folders: Folders) -> runtime::Options {
    runtime::Options { state_dir: folders.state, config_dir: folders.config, ..runtime::Options::default() }
}
