//! Finds the host and the way to sign in, from the environment and `.databrickscfg`.

use std::{
    collections::BTreeMap,
    net::IpAddr,
    path::{Path, PathBuf},
};

use ini::{Ini, ParseOption};
use reqwest::Url;

use super::{Error, Fault, Options, Result};
use crate::model::manifest;

/// Environment variables whose values must never be stored or shown.
pub const SECRET_VARIABLES: [&str; 4] =
    ["DATABRICKS_TOKEN", "DATABRICKS_CLIENT_SECRET", "DATABRICKS_PASSWORD", "ARM_CLIENT_SECRET"];

/// A profile's key, its variable if it has one, and the family of credentials that it belongs to.
const KEYS: [(&str, &str, Option<&str>); 19] = [
    ("host", "DATABRICKS_HOST", None),
    ("auth_type", "DATABRICKS_AUTH_TYPE", None),
    ("workspace_id", "DATABRICKS_WORKSPACE_ID", None),
    ("discovery_url", "DATABRICKS_DISCOVERY_URL", None),
    ("databricks_cli_path", "DATABRICKS_CLI_PATH", None),
    ("group_id", "DATABRICKS_GROUP_ID", None),
    ("scopes", "", None),
    ("token", "DATABRICKS_TOKEN", Some("pat")),
    ("client_secret", "DATABRICKS_CLIENT_SECRET", Some("oauth")),
    ("client_id", "DATABRICKS_CLIENT_ID", Some("oauth")),
    ("azure_client_secret", "ARM_CLIENT_SECRET", Some("azure")),
    ("azure_client_id", "ARM_CLIENT_ID", Some("azure")),
    ("azure_tenant_id", "ARM_TENANT_ID", Some("azure")),
    ("azure_workspace_resource_id", "DATABRICKS_AZURE_RESOURCE_ID", Some("azure")),
    ("azure_use_msi", "ARM_USE_MSI", Some("azure")),
    ("username", "DATABRICKS_USERNAME", Some("basic")),
    ("password", "DATABRICKS_PASSWORD", Some("basic")),
    ("google_credentials", "GOOGLE_CREDENTIALS", Some("google")),
    ("google_service_account", "DATABRICKS_GOOGLE_SERVICE_ACCOUNT", Some("google")),
];

/// What may be shown about the way to a workspace.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Connection {
    /// Like `https://example.cloud.databricks.com`.
    pub host: String,
    /// A variable's name, or `profile NAME`.
    pub host_from: String,
    /// The `auth_type`.
    pub method: &'static str,
    pub credential_from: String,
    pub profile: Option<String>,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Method {
    Token,
    Machine,
    AzureSecret,
    AzureCli,
    Cli,
}

/// Each method's `auth_type`, and the keys that it needs.
const METHODS: [(Method, &str, &[&str]); 5] = [
    (Method::Token, "pat", &["token"]),
    (Method::Machine, "oauth-m2m", &["client_secret", "client_id"]),
    (Method::AzureSecret, "azure-client-secret", &["azure_client_secret", "azure_client_id"]),
    (Method::AzureCli, "azure-cli", &[]),
    (Method::Cli, "databricks-cli", &[]),
];

/// Each key's value, and where it came from.
type Values = BTreeMap<&'static str, (String, String)>;

pub(super) struct Config {
    pub url: Url,
    /// To be tried in this order.
    pub methods: Vec<Method>,
    pub shown: Connection,
    values: Values,
}

fn wrong(message: String) -> Error {
    Error::new(Fault::Misconfigured, message)
}

impl Config {
    pub fn find(options: &Options) -> Result<Self> {
        let variable = |name: &str| options.variable(name);
        let mut values: Values =
            KEYS.iter().filter_map(|&(key, name, _)| Some((key, (variable(name)?.into(), name.into())))).collect();
        let named = options.profile.as_deref().or(variable("DATABRICKS_CONFIG_PROFILE"));
        let direct =
            KEYS.iter().any(|(key, _, family)| values.contains_key(key) && (*key == "host" || family.is_some()));
        let file = if named.is_some() || !direct { Profiles::read(options)? } else { None };
        let profile = file.as_ref().map(|file| file.fill(named, &mut values)).transpose()?.flatten();
        let Some((host, host_from)) = values.get("host").cloned() else {
            let variables = "set DATABRICKS_HOST and DATABRICKS_TOKEN";
            let advice = format!("{variables}, or run `databricks auth login` and pass --profile");
            let others = file.filter(|_| profile.is_none()).map(|file| file.names().join(", ")).unwrap_or_default();
            let message = match named {
                Some(name) => format!("the Databricks profile `{name}` gives no host; {advice}"),
                None if others.is_empty() => format!("no Databricks workspace is set up; {advice}"),
                None => format!("no Databricks profile is chosen; pass --profile with one of {others}, or {variables}"),
            };
            return Err(Error::new(Fault::NotConfigured, message));
        };
        let url = safe_url(&host, &format!("the host from {host_from}"))?;
        let pasted = url.query_pairs().find(|(key, id)| key == "w" || (key == "o" && id.parse::<u64>().is_ok()));
        if let Some((_, id)) = pasted {
            values.entry("workspace_id").or_insert((id.into(), host_from.clone()));
        }
        let methods = methods(&values, &url)?;
        let (_, method, needs) = METHODS[methods[0] as usize];
        if let Some(key) = needs.iter().find(|key| !values.contains_key(*key)) {
            return Err(wrong(format!("signing in to Databricks by {method} needs `{key}`, which is not set")));
        }
        // Signing in as oneself in place of the group would act with other rights than were asked for.
        if let Some((_, from)) = values.get("group_id").filter(|_| methods[0] != Method::Machine) {
            return Err(wrong(format!("{from} names a group to act as, which batchdeck can do only by oauth-m2m")));
        }
        let credential_from = needs.first().map_or("a command-line login".into(), |key| values[key].1.clone());
        let shown =
            Connection { host: url.origin().ascii_serialization(), host_from, method, credential_from, profile };
        Ok(Self { url, methods, shown, values })
    }

    pub fn get(&self, key: &str) -> Option<&str> {
        self.values.get(key).map(|(value, _)| value.as_str())
    }
}

impl Options {
    fn variable(&self, name: &str) -> Option<&str> {
        self.environment.get(name).map(|value| value.trim()).filter(|value| !value.is_empty())
    }

    /// The names in `.databrickscfg`, if it can be read.
    pub fn profiles(&self) -> Vec<String> {
        Profiles::read(self).ok().flatten().map(|file| file.names()).unwrap_or_default()
    }
}

/// The section of the file that is no profile.
const SETTINGS: &str = "__settings__";

struct Profiles {
    path: PathBuf,
    ini: Ini,
}

impl Profiles {
    /// None if there is no such file.
    fn read(options: &Options) -> Result<Option<Self>> {
        let file = options.variable("DATABRICKS_CONFIG_FILE").unwrap_or("~/.databrickscfg");
        let path = match file.strip_prefix("~/") {
            Some(rest) => options.variable("HOME").map(|home| PathBuf::from(home).join(rest)),
            None => Some(file.into()),
        };
        let Some(path) = path.filter(|path| path.try_exists().unwrap_or(true)) else { return Ok(None) };
        let file = path.display();
        // Only the cause is passed on: the rest of a diagnostic quotes the line, and with it a secret.
        let source =
            manifest::read(&Path::new(".").join(&path)).map_err(|fault| wrong(format!("{file}: {}", fault.message)))?;
        let plain = ParseOption { enabled_quote: false, enabled_escape: false, ..ParseOption::default() };
        // The parser's own message may quote the line too.
        let ini = Ini::load_from_str_opt(&source.text, plain)
            .map_err(|error| wrong(format!("{file}:{}: expected `[profile]` or `key = value`", error.line)))?;
        Ok(Some(Self { path, ini }))
    }

    fn names(&self) -> Vec<String> {
        self.ini.sections().flatten().filter(|name| *name != SETTINGS).map(String::from).collect()
    }

    /// Fills in what the environment left unset, and returns the name of the profile, if there is one.
    fn fill(&self, named: Option<&str>, values: &mut Values) -> Result<Option<String>> {
        let chosen = named.or(self.ini.get_from(Some(SETTINGS), "default_profile").filter(|name| !name.is_empty()));
        let name = chosen.unwrap_or("DEFAULT");
        let Some(section) = self.ini.section(Some(name)).filter(|_| name != SETTINGS) else {
            let (file, known) = (self.path.display(), self.names().join(", "));
            return chosen.map_or(Ok(None), |_| Err(wrong(format!("{file} has no profile `{name}`; it has: {known}"))));
        };
        for (key, ..) in KEYS {
            if let Some((_, value)) = section.iter().find(|(k, value)| k.eq_ignore_ascii_case(key) && !value.is_empty())
            {
                values.entry(key).or_insert((value.into(), format!("profile {name}")));
            }
        }
        Ok(Some(name.into()))
    }
}

fn methods(values: &Values, url: &Url) -> Result<Vec<Method>> {
    let unsupported = |name: &str| {
        let known = METHODS.map(|(_, name, _)| name).join(", ");
        wrong(format!("signing in to Databricks by `{name}` is not supported; set auth_type to one of {known}"))
    };
    if let Some((name, _)) = values.get("auth_type") {
        return METHODS.iter().find(|method| method.1 == name).map(|m| vec![m.0]).ok_or_else(|| unsupported(name));
    }
    let mut families: Vec<_> = KEYS.iter().filter(|key| values.contains_key(key.0)).filter_map(|key| key.2).collect();
    families.dedup();
    let azure = [".azuredatabricks.net", ".databricks.azure.us", ".databricks.azure.cn"]
        .iter()
        .any(|suffix| url.host_str().is_some_and(|host| host.ends_with(suffix)));
    Ok(match families[..] {
        ["pat"] => vec![Method::Token],
        ["oauth"] => vec![Method::Machine],
        ["azure"] if values.contains_key("azure_client_secret") => vec![Method::AzureSecret],
        ["azure"] if values.get("azure_use_msi").is_some_and(|(on, _)| on == "true") => Err(unsupported("azure-msi"))?,
        ["azure"] => vec![Method::AzureCli, Method::Cli],
        [] if azure => vec![Method::AzureCli, Method::Cli],
        [] => vec![Method::Cli],
        [other] => Err(unsupported(other))?,
        _ => Err(wrong(format!(
            "more than one kind of Databricks credential is set ({}); unset one, or choose with DATABRICKS_AUTH_TYPE",
            families.join(", ")
        )))?,
    })
}

pub(super) fn is_loopback(url: &Url) -> bool {
    let host = url.host_str().unwrap_or_default();
    host == "localhost" || host.trim_matches(['[', ']']).parse::<IpAddr>().is_ok_and(|ip| ip.is_loopback())
}

/// A URL that a credential may travel to. The error does not repeat `text`, which may be a misplaced secret.
pub(super) fn safe_url(text: &str, what: &str) -> Result<Url> {
    let full = if text.contains("://") { text.into() } else { format!("https://{text}") };
    let url = Url::parse(&full).map_err(|error| wrong(format!("{what} is not a URL: {error}")))?;
    if !url.username().is_empty() || url.password().is_some() {
        Err(wrong(format!("{what} must not hold a user name or password")))
    } else if url.scheme() == "https" || (url.scheme() == "http" && is_loopback(&url)) {
        Ok(url)
    } else {
        Err(wrong(format!("{what} must use https; plain http is for loopback addresses only")))
    }
}
