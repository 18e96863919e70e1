//! `config.toml`.

use batchdeck::model::diagnostic::Diagnostic;
use batchdeck::settings::{Ending, Folders, Settings};

use super::assert_only;

fn load(text: Option<&str>) -> Result<Settings, Diagnostic> {
    let folder = tempfile::tempdir().unwrap();
    let folders = Folders { config: folder.path().into(), state: folder.path().into() };
    if let Some(text) = text {
        std::fs::write(folders.settings_file(), text).unwrap();
    }
    Settings::load(&folders)
}

#[test]
fn any_table_can_turn_read_only_on_and_none_can_turn_it_off() {
    assert!(!load(None).unwrap().is_read_only(Some("prod"), None));
    let tables =
        "[contexts.prod]\nread_only = true\n[contexts.dev]\nread_only = false\n[profiles.live]\nread_only = true";
    let settings = load(Some(tables)).unwrap();
    assert!(settings.is_read_only(Some("prod"), None) && settings.is_read_only(Some("dev"), Some("live")));
    assert!(!settings.is_read_only(Some("dev"), Some("prod")) && !settings.is_read_only(None, None));
    assert!(load(Some(&format!("\u{feff}read_only = true\r\n{tables}"))).unwrap().is_read_only(Some("dev"), None));
}

#[test]
fn a_context_has_its_own_theme() {
    let settings = load(Some("theme = 'dark'\n[contexts.prod]\ntheme = 'light'")).unwrap();
    assert_eq!([settings.theme_for(Some("prod")), settings.theme_for(Some("dev"))], [Some("light"), Some("dark")]);
}

#[test]
fn a_hook_is_a_shell_line_or_a_list() {
    let hooks =
        load(Some("[[hooks]]\nrun = 'echo $A'\n[[hooks]]\nrun = ['page', 'me']\non = ['Failed']")).unwrap().hooks;
    assert_eq!(hooks[0].run, ["sh", "-c", "echo $A"]);
    assert_eq!(hooks[1].run, ["page", "me"]);
    assert_eq!([0, 1].map(|index| hooks[index].runs_on(Ending::Succeeded)), [true, false]);
}

#[test]
fn a_mistake_has_its_line_and_the_nearest_name() {
    let cases = [
        ("\nreadonly = true", "config.toml:2:1: unknown key `readonly` (did you mean `read_only`?)"),
        ("[contexts.prod]\nread-only = true", "did you mean `read_only`?"),
        ("read_only = 'yes'", "expected a boolean"),
        ("[[hooks]]\nrun = []", "needs a command"),
        ("[[hooks]]\nrun = 'x'\non = ['failed']", "did you mean `Failed`?"),
        ("theme = dark", "config.toml:1:9"),
    ];
    for (text, words) in cases {
        assert_only(&[load(Some(text)).unwrap_err()], words);
    }
}
