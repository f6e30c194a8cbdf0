//! Copying a charm's folder for a unit, and finding the program for a hook.

use std::os::unix::fs::symlink;
use std::path::Path;
use std::process::Command;
use std::{env, fs, io};

use crate::Result;
use crate::text_file::failed;

/// A Python script that splits `charmcraft.yaml` into the files that `ops` reads, as packing the
/// charm would.
const SPLIT_CHARMCRAFT: &str = "
import os, yaml
whole = yaml.safe_load(open('charmcraft.yaml', 'rb'))
parts = {'actions.yaml': whole.get('actions'), 'config.yaml': whole.get('config'), 'metadata.yaml': whole}
for name, part in parts.items():
    if part and not os.path.exists(name):
        with open(name, 'w') as file:
            yaml.safe_dump(part, file)
";

/// Gives a unit its own copy of a charm, since charms keep state in their folder.
pub fn install(source: &Path, charm: &Path, python: &Path) -> Result {
    copy(source, charm).map_err(|error| failed(source, error))?;
    if charm.join("charmcraft.yaml").exists() {
        let mut split = Command::new(python);
        split.args(["-c", SPLIT_CHARMCRAFT]).current_dir(charm);
        if !split.status()?.success() {
            return Err(failed(source, "Python cannot read charmcraft.yaml").into());
        }
    }
    Ok(())
}

/// Returns the command for a path such as `hooks/install`, or `None` if the charm does not
/// implement that hook.
pub fn command(charm: &Path, hook_path: &str, python: &Path) -> Result<Option<Command>> {
    let programs = ["dispatch", hook_path].map(|name| charm.join(name));
    if let Some(program) = programs.iter().find(|program| program.exists()) {
        return Ok(Some(Command::new(program)));
    }
    // A charm that was never packed has no `dispatch`.
    if charm.join("src/charm.py").exists() {
        let libraries = env::join_paths(["lib", "venv"].map(|name| charm.join(name)))?;
        let mut command = Command::new(python);
        command.arg("src/charm.py").env("PYTHONPATH", libraries);
        return Ok(Some(command));
    }
    match hook_path.starts_with("actions/") {
        true => Err(format!("the charm has no {hook_path}").into()),
        false => Ok(None),
    }
}

/// Copies a folder. Symbolic links stay links, since older charms link each hook to one script.
fn copy(from: &Path, to: &Path) -> io::Result<()> {
    fs::create_dir(to)?;
    for entry in fs::read_dir(from)? {
        let entry = entry?;
        let (from, to) = (entry.path(), to.join(entry.file_name()));
        match entry.file_type()? {
            kind if kind.is_symlink() => symlink(fs::read_link(from)?, to)?,
            kind if kind.is_dir() => copy(&from, &to)?,
            _ => drop(fs::copy(from, to)?),
        }
    }
    Ok(())
}
