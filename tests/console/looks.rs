//! Themes, keymaps, and terminals without colour or Unicode.

use std::fs;

use vt100::Color;

use crate::support::Sandbox;
use crate::terminal::*;
use crate::{flow, job};

fn configure(sandbox: &Sandbox, file: &str, text: &str) {
    let path = sandbox.config().join(file);
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(path, text).unwrap();
}

#[test]
fn users_files_change_keys_hints_help_and_colours() {
    let sandbox = Sandbox::with_cpus(2);
    configure(&sandbox, "keymaps/default.toml", "[global]\ndelete = [\"ctrl-d\"]\n");
    configure(&sandbox, "themes/mine.toml", "[roles]\nsucceeded = { fg = 200, glyph = \"√\" }\n");
    configure(&sandbox, "config.toml", "theme = \"mine\"\n");
    job(&sandbox, "done", "true", "Succeeded");
    let mut console = Terminal::open(&sandbox, &[]);
    console.sees("ctrl-d delete").press("1");
    console.until_screen("the colour", |screen| {
        cell_of(screen, "√ Succeeded").is_some_and(|cell| cell.fgcolor() == Color::Idx(200))
    });
    console.press("?").sees_line(&["ctrl-d    delete"]).press(ESC).press("3\x04").sees("Delete vcjob/done?");
}

#[test]
fn a_broken_keymap_names_its_line_and_the_defaults_work() {
    let sandbox = Sandbox::with_cpus(2);
    configure(&sandbox, "keymaps/default.toml", "[global]\nhelp = [\"h\"]\nzom = [\"Z\"]\n");
    let mut console = Terminal::sized(&sandbox, &[], 160, 48);
    console
        .sees("default.toml:3")
        .sees("`zoom`?")
        .sees("The default keymap is in use.")
        .press(ESC)
        .press("?")
        .sees("Keys");
}

#[test]
fn ascii_and_no_color_hold_in_every_view() {
    let mut sandbox = Sandbox::with_cpus(2);
    sandbox.set_env("NO_COLOR", "1");
    let steps = [
        ("top", "", "true"),
        ("left", "top", "printf '\\033[31mred'; false"),
        ("right", "top", "true"),
        ("end", "left", "true"),
    ];
    sandbox.submit(&flow("plain", &steps));
    sandbox.wait_for_state("plain", "Failed");
    let mut console = Terminal::sized(&sandbox, &["--ascii", "--theme", "dark"], 160, 48);
    console.sees("v top").sees("X left").sees("_ end");
    let views = [
        ("l", "Logs: plain-left"),
        ("d", "Describe: "),
        ("w", "Why is"),
        ("r", "y retry"),
        ("s", "Submit to"),
        ("?", "Keys"),
        (ENTER, "> flow/plain"),
        ("4z", "unzoom"),
    ];
    for (keys, title) in views {
        console.press(keys).sees(title).until_screen("no colour", |screen| {
            let mut cells = (0..48).flat_map(|row| (0..160).filter_map(move |column| screen.cell(row, column)));
            cells.all(|cell| (cell.fgcolor(), cell.bgcolor()) == (Color::Default, Color::Default))
        });
        console.press(ESC).sees("q quit");
    }
    assert!(console.output().is_ascii());
}
