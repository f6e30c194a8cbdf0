//! A small orchestrator on a simulated cloud. It creates a stack, turns each of the stack's servers
//! into a machine that is provisioned under a nonce, and then deletes everything again. Meanwhile a
//! watcher prints the changes.
//!
//! ```text
//! cargo run --example orchestrator
//! cargo run --example orchestrator -- --param backups=true
//! cargo run --example orchestrator -- --placeholders FILE -e ENVIRONMENT
//! ```
//!
//! `host.rs` is the part to copy. It has all the code between the state and a cloud.

#[path = "../support/arguments.rs"]
mod arguments;
mod cloud;
#[path = "../support/exit.rs"]
mod exit;
mod host;
mod narrator;
#[path = "../support/placeholders.rs"]
mod placeholders;
#[path = "../support/resource_table.rs"]
mod resource_table;
#[path = "../support/template_file.rs"]
mod template_file;
#[path = "../support/text_file.rs"]
mod text_file;

use std::error::Error;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use clap::Parser;
use host::{Host, Server};
use narrator::Narrator;
use orchstate::{Environment, Phase, StackId, StackSpec, State, Template};
use text_file::failed;

type Result<T, E = Box<dyn Error>> = std::result::Result<T, E>;

/// Creates and deletes a stack on a simulated cloud.
#[derive(Parser)]
struct Options {
    /// A HOT template in YAML or JSON, instead of the built-in one. The files that it names are
    /// read relative to it.
    file: Option<PathBuf>,
    /// An environment file. Later files override earlier files.
    #[arg(short, long = "environment", value_name = "ENVIRONMENT")]
    environments: Vec<PathBuf>,
    /// Give a parameter its value.
    #[arg(long = "param", value_name = "NAME=VALUE", value_parser = arguments::parameter)]
    parameters: Vec<(String, String)>,
    /// Make up a value for each parameter that has no value.
    #[arg(long)]
    placeholders: bool,
}

impl Options {
    fn spec(self) -> Result<StackSpec> {
        let template = match &self.file {
            Some(file) => template_file::read(file)?,
            None => Template::from_yaml(include_str!("shop.yaml"))?,
        };
        for warning in template.warnings() {
            eprintln!("warning: {warning}");
        }
        let folder = self
            .file
            .as_deref()
            .and_then(Path::parent)
            .unwrap_or(Path::new(""));
        let environments = self.environments.iter().map(|path| environment(path));
        let environments = environments.collect::<Result<Vec<_>>>()?;
        let mut templates = vec![template.clone()];
        let mut spec = StackSpec::new(template);
        if self.file.is_none() {
            spec = spec.file("web.yaml", include_str!("web.yaml"));
        }
        if self.placeholders {
            // The placeholders have a lower priority than the other environments. They must cover
            // every template that those environments refer to, so load the files first.
            let whole = (environments.iter().cloned()).fold(spec.clone(), StackSpec::environment);
            let _ = whole.load_files(|name| {
                let text = read(&folder.join(name))?;
                templates.extend(text.iter().flat_map(|text| Template::from_yaml(text)));
                Ok::<_, String>(text)
            })?;
            let made_up = placeholders::for_templates(&templates).into_iter();
            spec = spec.environment(made_up.fold(Environment::new(), |all, (name, value)| {
                all.parameter_default(name, value)
            }));
        }
        let spec = (environments.into_iter().fold(spec, StackSpec::environment))
            .load_files(|name| read(&folder.join(name)))?;
        Ok(self
            .parameters
            .into_iter()
            .fold(spec, |spec, (name, value)| spec.parameter(name, value)))
    }
}

fn environment(path: &Path) -> Result<Environment> {
    let text = text_file::text(path).map_err(|error| failed(path, error))?;
    let environment = Environment::from_yaml(&text).map_err(|error| failed(path, error))?;
    Ok(environment.located_at(&std::path::absolute(path)?.to_string_lossy()))
}

/// Reads a file, or returns `None` if it does not exist. A missing file is an error only if the
/// stack needs it.
fn read(path: &Path) -> Result<Option<String>, String> {
    match text_file::text(path) {
        Err(error) if error.kind() == std::io::ErrorKind::NotFound => Ok(None),
        text => text.map(Some).map_err(|error| failed(path, error)),
    }
}

fn main() -> ExitCode {
    exit::code(Options::parse().spec().and_then(run))
}

fn run(spec: StackSpec) -> Result<()> {
    let state = State::builder().table::<Server>().build()?;
    let mut host = Host::new(state.clone());
    let mut narrator = Narrator::new(&state);
    let mut work = state.watch_actions();
    narrator.catch_up()?;

    println!("\nCreating the stack.");
    let stack = state.transact(|tx| tx.create_stack("demo", spec))?;
    // A host that stays up would block in `recv` here.
    while work.try_recv()?.is_some() {
        host.claim()?;
        host.carry_out()?;
        narrator.catch_up()?;
    }
    show(&state, &stack, Phase::CREATE_COMPLETE)?;
    host.start_second_instances()?;

    println!("\nDeleting the stack.");
    state.transact(|tx| tx.delete_stack(&stack))?;
    // List the stack midway, when one round of deletes is done and the next round is in flight.
    host.claim()?;
    host.carry_out()?;
    host.claim()?;
    narrator.catch_up()?;
    resource_table::print(&state.snapshot(), &stack)?;
    while work.try_recv()?.is_some() {
        host.claim()?;
        host.carry_out()?;
        narrator.catch_up()?;
    }

    let end = state.snapshot();
    println!(
        "\nThe stack is {}. Left: {} resources, {} machines, {} instances, {} other objects.",
        end.stack(&stack)?.state(),
        end.resources(&stack)?.len(),
        end.machines().count(),
        host.cloud.instances().count(),
        host.cloud.object_count(),
    );
    Ok(())
}

/// Prints the resources and outputs of a stack, which must be in the `expected` state.
fn show(state: &State, id: &StackId, expected: Phase) -> Result<()> {
    let snapshot = state.snapshot();
    resource_table::print(&snapshot, id)?;
    let stack = snapshot.stack(id)?;
    if stack.state() != expected {
        return Err(format!("the stack is {}: {}", stack.state(), stack.reason()).into());
    }
    // An output can hold a password, so print only that each output is ready.
    for (name, _description) in snapshot.outputs(id)? {
        match snapshot.output(id, name) {
            Ok(_value) => println!("Output {name:?} is ready."),
            Err(error) => println!("{error}"),
        }
    }
    Ok(())
}
