//! Whether systemd-logind is set to end a user's processes when they log out.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

/// Where systemd looks for settings. An earlier folder beats a later one.
const FOLDERS: [&str; 4] = ["etc/systemd", "run/systemd", "usr/local/lib/systemd", "usr/lib/systemd"];

/// Whether what this process starts will be killed with its login session.
pub fn ends_processes_at_logout() -> bool {
    let variable = |name| std::env::var(name).ok();
    variable("XDG_SESSION_ID").and(variable("USER")).is_some_and(|user| kills(Path::new("/"), &user))
}

fn kills(root: &Path, user: &str) -> bool {
    let mut values = BTreeMap::new();
    for text in files(root).iter().filter_map(|file| fs::read_to_string(file).ok()) {
        for (key, value) in text.lines().filter_map(|line| line.split_once('=')) {
            values.insert(key.trim().to_owned(), value.trim().to_owned());
        }
    }
    let lists = |key: &str, unset: &str| {
        values.get(key).map_or(unset, String::as_str).split_whitespace().map(|name| name == user).reduce(|a, b| a || b)
    };
    // The installed file shows the built-in default as a comment.
    let setting = values.get("KillUserProcesses").or_else(|| values.get("#KillUserProcesses"));
    let is_on = setting.is_some_and(|value| ["yes", "y", "true", "t", "on", "1"].contains(&&*value.to_lowercase()));
    lists("KillExcludeUsers", "root") != Some(true) && lists("KillOnlyUsers", "").unwrap_or(is_on)
}

/// The main file, and then the drop-ins by name.
fn files(root: &Path) -> Vec<PathBuf> {
    let main = FOLDERS.iter().map(|folder| root.join(folder).join("logind.conf")).find(|file| file.exists());
    let folders = FOLDERS.iter().rev().filter_map(|folder| fs::read_dir(root.join(folder).join("logind.conf.d")).ok());
    let drop_ins: BTreeMap<_, _> = folders.flatten().flatten().map(|entry| (entry.file_name(), entry.path())).collect();
    main.into_iter()
        .chain(drop_ins.into_values().filter(|file| file.extension().is_some_and(|end| end == "conf")))
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_last_word_on_killing_decides() {
        let cases = [
            ("", "", "ada", false),
            ("#KillUserProcesses=no", "", "ada", false),
            ("#KillUserProcesses=yes", "", "ada", true),
            ("KillUserProcesses = Yes", "", "root", false),
            ("KillUserProcesses=yes", "KillUserProcesses=no", "ada", false),
            ("#KillUserProcesses=no", "KillUserProcesses=1", "ada", true),
            ("KillUserProcesses=yes\nKillExcludeUsers=bo ada", "", "ada", false),
            ("KillUserProcesses=yes\nKillOnlyUsers=bo", "", "ada", false),
            ("KillUserProcesses=no\nKillOnlyUsers=ada", "", "ada", true),
        ];
        for (main, drop_in, user, expected) in cases {
            let root = tempfile::tempdir().unwrap();
            let folder = root.path().join("etc/systemd");
            fs::create_dir_all(folder.join("logind.conf.d")).unwrap();
            fs::write(folder.join("logind.conf"), format!("[Login]\n{main}\n")).unwrap();
            fs::write(folder.join("logind.conf.d/site.conf"), drop_in).unwrap();
            assert_eq!(kills(root.path(), user), expected, "{main:?} then {drop_in:?} for {user}");
        }
    }
}
