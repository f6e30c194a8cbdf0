//! Running a folder of arbitrary charms. Each failure is recorded, and the run continues.

use std::fs;
use std::path::Path;

use orchstate::fleet::Role;
use orchstate::{Error, View};
use serde_json::json;

use crate::Result;
use crate::host::Host;
use crate::text_file::failed;

pub fn run(host: &mut Host, folder: &Path, runs_actions: bool) -> Result {
    let entries = fs::read_dir(folder).map_err(|error| failed(folder, error))?;
    let mut charms = Vec::new();
    for entry in entries {
        let entry = entry?;
        if entry.path().is_dir() && !entry.file_name().to_string_lossy().starts_with('.') {
            charms.push(entry.path());
        }
    }
    if charms.is_empty() {
        return Err(failed(folder, "there is no subfolder with a charm").into());
    }
    charms.sort();
    for charm in &charms {
        println!("Deploying {}.", charm.display());
        if let Err(error) = host.deploy(charm, 1) {
            host.note_failure(error);
        }
    }
    host.settle()?;

    for (requirer, provider) in matching_endpoints(&host.state.snapshot()) {
        match (host.state).transact(|tx| tx.add_relation(&requirer, &provider)) {
            Ok(_) => println!("\nRelating {requirer} to {provider}."),
            // An endpoint may have reached its limit of relations, which is not a charm's failure.
            Err(Error::Fleet(refusal)) => {
                println!("\nNot relating {requirer} to {provider}: {refusal}")
            }
            Err(error) => return Err(error.into()),
        }
        host.settle()?;
    }

    println!("\nFive minutes pass.");
    host.pass_minutes(5)?;
    if runs_actions {
        run_actions(host)?;
    }
    print!("\n{}", host.state.snapshot().model_status());
    Ok(())
}

/// Pairs each requirer with each provider of its interface, as `application:endpoint`.
fn matching_endpoints(view: &View) -> Vec<(String, String)> {
    let mut pairs = Vec::new();
    for one in view.applications() {
        for required in one
            .endpoints()
            .iter()
            .filter(|endpoint| endpoint.role() == Role::Requirer)
        {
            for other in view
                .applications()
                .filter(|other| other.name() != one.name())
            {
                let provided = (other.endpoints().iter())
                    .filter(|endpoint| endpoint.role() == Role::Provider)
                    .filter(|endpoint| endpoint.interface() == required.interface());
                let mut names = Vec::from_iter(provided.map(|endpoint| endpoint.name()));
                // Every application provides `juju-info` without declaring it.
                if names.is_empty()
                    && required.interface() == "juju-info"
                    && !other.is_subordinate()
                {
                    names.push("juju-info");
                }
                let requirer = format!("{}:{}", one.name(), required.name());
                pairs.extend(
                    names
                        .iter()
                        .map(|name| (requirer.clone(), format!("{}:{name}", other.name()))),
                );
            }
        }
    }
    pairs
}

/// Runs the actions that need no parameter, on each application's leader.
fn run_actions(host: &mut Host) -> Result {
    println!("\nRunning the actions.");
    let view = host.state.snapshot();
    for name in view.applications().map(|application| application.name()) {
        let (Some(lease), Some(charm)) = (view.lease(name), view.charm(name)?) else {
            continue;
        };
        for action in charm.tasks().keys() {
            match host.run_action(lease.holder(), action, &json!({})) {
                Ok(_) => {}
                // Queuing refuses an action that lacks a required parameter.
                Err(refusal) if refusal.is::<Error>() => {
                    println!("Not running {action}: {refusal}")
                }
                Err(error) => return Err(error),
            }
        }
    }
    Ok(())
}
