//! Runs real charm code: each hook is a process, which calls Juju's hook tools.
//!
//! Without arguments, the example runs its own two charms, which are written with Python's `ops`.
//! They deploy, relate, share and rotate a secret, run actions, get `update-status`, lose their
//! leader and are removed. Given a folder, the example treats each subfolder as a charm, and
//! deploys, relates and removes them all.
//!
//! ```text
//! cargo run --example agent
//! cargo run --example agent -- FOLDER [--actions]
//! ```
//!
//! **Charms run as the current user on this machine, with no sandbox.** Many install packages and
//! start services, so read a charm first, or use a machine that you can throw away.
//!
//! The example needs Unix, and a Python that has `ops`. `ORCHSTATE_PYTHON` names the interpreter,
//! and defaults to `python3`. `runner.rs` and `tool.rs` are the parts to copy.

#[path = "../support/charm_files.rs"]
mod charm_files;
mod charm_folder;
#[path = "../support/exit.rs"]
mod exit;
mod host;
mod other_charms;
mod own_charms;
mod runner;
#[path = "../support/text_file.rs"]
mod text_file;
mod tool;

use std::path::PathBuf;
use std::process::ExitCode;

use clap::Parser;
use host::Host;

type Result<T = ()> = std::result::Result<T, Box<dyn std::error::Error>>;

/// Runs charms through their hooks, as the current user on this machine.
#[derive(Parser)]
struct Arguments {
    /// A folder with a folder for each charm.
    folder: Option<PathBuf>,
    /// Also runs each action that needs no parameter.
    #[arg(long, requires = "folder")]
    actions: bool,
}

fn main() -> ExitCode {
    exit::code(match tool::called_as() {
        Some(name) => tool::run(name),
        None => run(Arguments::parse()),
    })
}

fn run(arguments: Arguments) -> Result {
    let mut host = Host::new()?;
    match arguments.folder {
        Some(folder) => other_charms::run(&mut host, &folder, arguments.actions)?,
        None => own_charms::run(&mut host)?,
    }
    host.remove_everything()?;
    println!("\nRan {} hooks, and nothing is left.", host.ran.len());
    match host.failures {
        0 => Ok(()),
        failures => Err(format!("{failures} of the steps above failed").into()),
    }
}
