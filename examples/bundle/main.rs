//! Deploys a Juju bundle on a simulated cloud, runs every hook, prints the status, changes an
//! option and destroys everything. Without arguments, the example uses a built-in bundle, and also
//! refreshes a charm.
//!
//! ```text
//! cargo run --example bundle
//! cargo run --example bundle -- BUNDLE --charms DIR [--overlay FILE]...
//! ```

#[path = "../support/charm_files.rs"]
mod charm_files;
#[path = "../support/exit.rs"]
mod exit;
mod files;
mod host;
#[path = "../support/text_file.rs"]
mod text_file;

use std::collections::BTreeMap;
use std::error::Error;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use clap::Parser;
use host::Host;
use orchstate::fleet::{OptionType, OptionValue};
use orchstate::{ApplicationName, View};

/// Deploys a Juju bundle on a simulated cloud.
#[derive(Parser)]
struct Arguments {
    /// The bundle's YAML file.
    #[arg(requires = "charms")]
    bundle: Option<PathBuf>,
    /// A folder with a folder for each charm.
    #[arg(long, value_name = "DIR")]
    charms: Option<PathBuf>,
    /// An overlay for the bundle. This option may be repeated.
    #[arg(long, value_name = "FILE")]
    overlay: Vec<PathBuf>,
}

fn main() -> ExitCode {
    exit::code(run(Arguments::parse()))
}

fn run(arguments: Arguments) -> Result<(), Box<dyn Error>> {
    let own = Path::new(env!("CARGO_MANIFEST_DIR")).join("examples/bundle");
    let path = arguments.bundle.clone().unwrap_or(own.join("bundle.yaml"));
    let charms = arguments.charms.unwrap_or(own.join("charms"));
    let bundle = files::bundle(&path, &arguments.overlay, &charms)?;

    let (mut host, mut out) = (Host::default(), io::stdout().lock());
    let changes = host.state.transact(|tx| tx.deploy_bundle(&bundle))?;
    writeln!(out, "Deployed, with {} changes.", changes.len())?;
    writeln!(out, "{}\n", hooks(&host.settle()?))?;
    writeln!(out, "{}", host.state.snapshot().model_status())?;
    let again = host.state.snapshot().preview_bundle(&bundle)?;
    writeln!(
        out,
        "Deploying it again would make {} changes.\n",
        again.len()
    )?;

    if let Some((application, option, value)) = an_option_to_change(&host.state.snapshot()) {
        (host.state).transact(|tx| tx.set_options(&application, [(&option, value)]))?;
        writeln!(out, "Changed the option {option:?} of {application}.")?;
        writeln!(out, "{}\n", hooks(&host.settle()?))?;
    }

    if arguments.bundle.is_none() {
        let charm = charm_files::charm(&own.join("charms/database-2"))?.with_revision(2);
        let db = "db".parse()?;
        let gone = host
            .state
            .transact(|tx| tx.refresh_application(&db, charm))?;
        writeln!(out, "Refreshed db, which loses the options {gone:?}.")?;
        writeln!(out, "{}\n", hooks(&host.settle()?))?;
        writeln!(out, "{}", host.state.snapshot().model_status())?;
    }

    let ran = host.destroy_everything()?;
    writeln!(
        out,
        "Destroyed everything, and {} instances still run.",
        host.instances.len()
    )?;
    write!(
        out,
        "{}\n\n{}",
        hooks(&ran),
        host.state.snapshot().model_status()
    )?;
    Ok(())
}

fn hooks(ran: &BTreeMap<&str, usize>) -> String {
    let counts = Vec::from_iter(ran.iter().map(|(name, count)| format!("{count} {name}")));
    format!(
        "Ran {} hooks: {}",
        ran.values().sum::<usize>(),
        counts.join(", ")
    )
}

/// Picks the first option of an application that has units, and a value that differs from the
/// option's current value.
fn an_option_to_change(view: &View) -> Option<(ApplicationName, String, OptionValue)> {
    let mut running = view
        .applications()
        .filter(|application| application.alive_units() > 0);
    running.find_map(|application| {
        let name = application.name();
        let (option, spec) = view.charm(name).ok()??.options().first_key_value()?;
        let values: [OptionValue; 2] = match spec.kind() {
            OptionType::Boolean => [true.into(), false.into()],
            OptionType::Int => [1.into(), 2.into()],
            OptionType::Float => [1.0.into(), 2.0.into()],
            _ => ["secret:one".into(), "secret:two".into()],
        };
        let options = view.options(name).ok()?;
        let value = values
            .into_iter()
            .find(|value| options.get(option) != Some(value))?;
        Some((name.clone(), option.clone(), value))
    })
}
