//! Keys to actions, by scope. Help and hints are read from here, so they cannot drift.

use std::fmt;
use std::ops::Range;
use std::path::Path;

use crossterm::event::{KeyCode, KeyEvent, KeyModifiers};

use super::action::Action;
use super::{Problem, Shelf, Source};

const SHELF: Shelf = Shelf {
    folder: "keymaps",
    built_in: &[
        ("default", include_str!("../../../keymaps/default.toml")),
        ("k9s", include_str!("../../../keymaps/k9s.toml")),
    ],
};

/// Where a binding holds. Every scope but `Form` falls back on `Global`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scope {
    Global,
    List,
    Flow,
    Logs,
    Dialog,
    Form,
}

const SCOPES: [(&str, Scope); 6] = [
    ("global", Scope::Global),
    ("list", Scope::List),
    ("flow", Scope::Flow),
    ("logs", Scope::Logs),
    ("dialog", Scope::Dialog),
    ("form", Scope::Form),
];

/// A key with its modifiers, in the one spelling that files and terminals are both reduced to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Key(KeyCode, KeyModifiers);

impl From<KeyEvent> for Key {
    fn from(event: KeyEvent) -> Self {
        let unshifted = event.modifiers - KeyModifiers::SHIFT;
        let shifted = unshifted != event.modifiers;
        match event.code {
            KeyCode::Char(c) if shifted => Key(KeyCode::Char(c.to_ascii_uppercase()), unshifted),
            KeyCode::Tab if shifted => Key(KeyCode::BackTab, unshifted),
            KeyCode::BackTab => Key(KeyCode::BackTab, unshifted),
            code => Key(code, event.modifiers),
        }
    }
}

impl Key {
    fn parse(text: &str) -> Option<Key> {
        // crokey ignores case, and `G` is not `g`.
        if let Ok(c) = text.parse::<char>() {
            return Some(Key(KeyCode::Char(c), KeyModifiers::NONE));
        }
        let chord = crokey::parse(text).ok()?;
        let code = *chord.codes.first();
        (chord.codes.len() == 1).then(|| KeyEvent::new(code, chord.modifiers).into())
    }

    fn moves(self) -> bool {
        use KeyCode::{Down, End, Home, Left, PageDown, PageUp, Right, Up};
        matches!(self.0, Up | Down | Left | Right | Home | End | PageUp | PageDown)
    }
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (modifier, name) in
            [(KeyModifiers::CONTROL, "ctrl-"), (KeyModifiers::ALT, "alt-"), (KeyModifiers::SHIFT, "shift-")]
        {
            if self.1.contains(modifier) {
                f.write_str(name)?;
            }
        }
        match self.0 {
            KeyCode::Up => f.write_str("↑"),
            KeyCode::Down => f.write_str("↓"),
            KeyCode::Left => f.write_str("←"),
            KeyCode::Right => f.write_str("→"),
            KeyCode::BackTab => f.write_str("shift-Tab"),
            KeyCode::PageUp => f.write_str("PgUp"),
            KeyCode::PageDown => f.write_str("PgDn"),
            code => code.fmt(f),
        }
    }
}

struct Binding {
    scope: Scope,
    action: Action,
    key: Key,
    /// The file of the chain that made it, and the place in that file.
    origin: (usize, Range<usize>),
}

/// The live keys.
pub struct Keymap {
    /// Later files come later.
    bindings: Vec<Binding>,
}

impl Keymap {
    /// Loads a keymap. After an error it returns the default, with the error.
    pub fn load(config_dir: Option<&Path>, name: Option<&str>) -> (Keymap, Option<Problem>) {
        SHELF.load(config_dir, name, |chain| {
            let mut keymap = Keymap { bindings: Vec::new() };
            for (index, source) in chain.iter().enumerate() {
                keymap.read(index, source)?;
            }
            keymap.check(chain)?;
            Ok(keymap)
        })
    }

    /// What `key` does in `scope`.
    pub fn action(&self, scope: Scope, key: Key) -> Option<Action> {
        let within = |scope| self.bindings.iter().find(|b| b.scope == scope && b.key == key);
        let outer = || within(Scope::Global).filter(|_| scope != Scope::Form);
        within(scope).or_else(outer).map(|binding| binding.action)
    }

    /// The keys that really do `action` in `scope`, the inner scope's first.
    pub fn keys(&self, scope: Scope, action: Action) -> Vec<Key> {
        let mut keys = Vec::new();
        for within in [scope, Scope::Global] {
            for binding in self.bindings.iter().filter(|b| b.scope == within && b.action == action) {
                if self.action(scope, binding.key) == Some(action) && !keys.contains(&binding.key) {
                    keys.push(binding.key);
                }
            }
        }
        keys
    }

    /// The key to name in a hint.
    pub fn label(&self, scope: Scope, action: Action) -> Option<String> {
        self.keys(scope, action).first().map(Key::to_string)
    }

    fn read(&mut self, index: usize, source: &Source) -> Result<(), Problem> {
        for (section, entries) in source.parse()?.iter().filter(|(name, _)| name.get_ref() != "extends") {
            let Some(&(_, scope)) = SCOPES.iter().find(|(name, _)| name == section.get_ref()) else {
                return Err(source.unknown("scope", section, SCOPES.map(|(name, _)| name)));
            };
            for (name, keys) in source.table(entries)? {
                let Some(&action) = Action::ALL.iter().find(|action| action.name() == name.get_ref()) else {
                    return Err(source.unknown("action", name, Action::ALL.iter().map(|action| action.name())));
                };
                self.bindings.retain(|binding| (binding.scope, binding.action) != (scope, action));
                let keys = keys.get_ref().as_array().map_or(std::slice::from_ref(keys), |list| &list[..]);
                for value in keys {
                    let text = source.string(value)?;
                    let key = Key::parse(text).ok_or_else(|| {
                        source.problem(
                            value.span(),
                            format!("`{text}` is not a key; write it like `x`, `ctrl-d` or `pageup`"),
                        )
                    })?;
                    self.bindings.push(Binding { scope, action, key, origin: (index, value.span()) });
                }
            }
        }
        Ok(())
    }

    /// Refuses keymaps in which a slip of the hand could change something.
    fn check(&self, chain: &[Source]) -> Result<(), Problem> {
        for (position, binding) in self.bindings.iter().enumerate() {
            let Binding { key, action, scope, origin: (file, span) } = binding;
            let refuse = |cause: String| Err(chain[*file].problem(span.clone(), cause));
            let name = action.name();
            if (action.changes() || *action == Action::Confirm) && key.moves() {
                return refuse(format!("`{key}` is for moving, so it cannot {name}; choose another key"));
            }
            for earlier in self.bindings[..position].iter().filter(|b| b.key == *key && b.action != *action) {
                let other = earlier.action.name();
                if earlier.scope == *scope {
                    return refuse(format!(
                        "`{key}` is bound to both `{other}` and `{name}`; give one of them another key"
                    ));
                }
                let pair = [earlier.action, *action];
                if pair.contains(&Action::Confirm) && pair.iter().any(|action| action.changes()) {
                    return refuse(format!(
                        "`{key}` is both `{other}` and `{name}`, so pressing it twice would act; choose another key"
                    ));
                }
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::super::folder_with;
    use super::*;

    fn does(keymap: &Keymap, scope: Scope, key: &str) -> Option<Action> {
        keymap.action(scope, Key::parse(key).unwrap())
    }

    #[test]
    fn built_in_keymaps_load_and_bind_every_action() {
        for (name, _) in SHELF.built_in {
            let (keymap, problem) = Keymap::load(None, Some(name));
            assert!(problem.is_none(), "{problem:?}");
            for &action in Action::ALL {
                assert!(SCOPES.iter().any(|&(_, scope)| keymap.label(scope, action).is_some()), "{name}: {action:?}");
            }
        }
    }

    #[test]
    fn a_users_file_replaces_only_what_it_names() {
        let dir = folder_with("keymaps/default.toml", "[global]\ndelete = [\"ctrl-d\"]\nsuspend = []\n");
        let (keymap, problem) = Keymap::load(Some(dir.path()), None);
        assert!(problem.is_none(), "{problem:?}");
        assert_eq!(does(&keymap, Scope::List, "ctrl-d"), Some(Action::Delete));
        assert_eq!(does(&keymap, Scope::List, "D"), None);
        assert_eq!(does(&keymap, Scope::List, "p"), None);
        assert_eq!(does(&keymap, Scope::List, "shift-g"), Some(Action::Last));
        assert_eq!(does(&keymap, Scope::Dialog, "y"), Some(Action::Confirm));
        assert_eq!(does(&keymap, Scope::Form, "x"), None);
    }

    #[test]
    fn errors_name_file_and_line_and_the_default_stays() {
        let cases = [
            ("[global]\n\ndelte = [\"X\"]", "mine.toml:3: unknown action `delte`; did you mean `delete`?"),
            ("[globl]", "mine.toml:1: unknown scope `globl`; did you mean `global`?"),
            ("[global]\ndelete = [\"x\"]", "mine.toml:2: `x` is bound to both `cancel` and `delete`"),
            ("[list]\ndelete = [\"down\"]", "mine.toml:2: `↓` is for moving"),
            ("[dialog]\nconfirm = [\"x\"]", "mine.toml:2: `x` is both `cancel` and `confirm`"),
            ("[global]\nzoom = [\"hyper-z\"]", "mine.toml:2: `hyper-z` is not a key"),
            ("\nextends = \"mine\"", "mine.toml:2: `mine` extends itself"),
            ("extends = \"vi\"", "mine.toml:1: there is no keymaps/vi.toml"),
            ("\n[global", "mine.toml:2: "),
        ];
        for (text, expected) in cases {
            let dir = folder_with("keymaps/mine.toml", text);
            let (keymap, problem) = Keymap::load(Some(dir.path()), Some("mine"));
            let problem = problem.expect(text).to_string();
            assert!(problem.contains(expected), "{problem}");
            assert_eq!(does(&keymap, Scope::List, "D"), Some(Action::Delete));
        }
    }
}
