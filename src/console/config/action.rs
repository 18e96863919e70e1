//! Every named thing that a key can do, with the words that help shows for it.

/// The heading under which help lists an action.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Group {
    Look,
    Act,
    Move,
    Panes,
    Logs,
    Dialogs,
    Console,
}

macro_rules! actions {
    ($($group:ident { $($variant:ident $name:literal $help:literal,)* })*) => {
        /// What a key asks for.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Action { $($($variant,)*)* }

        impl Action {
            pub const ALL: &[Action] = &[$($(Action::$variant,)*)*];

            /// The name in a keymap file.
            pub fn name(self) -> &'static str {
                match self { $($(Action::$variant => $name,)*)* }
            }

            pub fn help(self) -> &'static str {
                match self { $($(Action::$variant => $help,)*)* }
            }

            pub fn group(self) -> Group {
                match self { $($(Action::$variant => Group::$group,)*)* }
            }
        }
    };
}

actions! {
    Look {
        Why "why" "why it waits or failed",
        Logs "logs" "logs",
        Describe "describe" "describe, with events",
        Yaml "yaml" "YAML",
        Copy "copy" "copy a run's URL",
        Metrics "metrics" "metrics",
    }
    Act {
        Submit "submit" "submit a file or command",
        Cancel "cancel" "cancel",
        Retry "retry" "retry",
        Suspend "suspend" "suspend or resume",
        Delete "delete" "delete",
        Mark "mark" "choose a task to repair",
    }
    Move {
        Up "up" "up",
        Down "down" "down",
        Left "left" "fold, or back an edge",
        Right "right" "unfold, or along an edge",
        First "first" "first row",
        Last "last" "last row",
        PageUp "page_up" "page up",
        PageDown "page_down" "page down",
        Open "open" "list what is inside",
        Back "back" "back",
        NextFailure "next_failure" "next failed step",
        PreviousFailure "previous_failure" "previous failed step",
    }
    Panes {
        Queues "queues" "queues",
        Nodes "nodes" "nodes",
        Workloads "workloads" "workloads",
        Flow "flow" "flow",
        Databricks "databricks" "Databricks",
        NextPane "next_pane" "next pane",
        PreviousPane "previous_pane" "previous pane",
        Zoom "zoom" "zoom",
    }
    Logs {
        Follow "follow" "follow the end",
        NextMember "next_member" "next member",
        PreviousMember "previous_member" "previous member",
        EarlierTry "earlier_try" "earlier try",
        LaterTry "later_try" "later try",
        Wrap "wrap" "wrap long lines",
    }
    Dialogs {
        Confirm "confirm" "confirm",
        Scope "scope" "the other choice",
    }
    Console {
        Help "help" "this help",
        Refresh "refresh" "ask Databricks again",
        Repaint "repaint" "repaint",
        Shell "shell" "back to the shell",
        Close "close" "close the view, or quit",
        Quit "quit" "quit; work goes on",
    }
}

impl Action {
    /// Whether it leads to a write.
    pub fn changes(self) -> bool {
        self.group() == Group::Act
    }
}
