//! A small orchestrator on a simulated cloud. It creates a stack, turns each of its servers into a
//! machine that is provisioned under a nonce, and deletes it all again, while a watcher tells what
//! it hears.
//!
//! ```text
//! cargo run --example orchestrator
//! cargo run --example orchestrator -- --param backups=true
//! cargo run --example orchestrator -- --placeholders FILE
//! ```
//!
//! `host.rs` is the part to copy: everything that stands between the state and a cloud.

#[path = "../support/arguments.rs"]
mod arguments;
mod cloud;
mod host;
mod narrator;
#[path = "../support/placeholders.rs"]
mod placeholders;
#[path = "../support/resource_table.rs"]
mod resource_table;
#[path = "../support/template_file.rs"]
mod template_file;

use std::error::Error;
use std::path::PathBuf;
use std::process::ExitCode;

use clap::Parser;
use host::{Host, Server};
use narrator::Narrator;
use orchstate::{Phase, StackId, StackSpec, State};

type Result<T, E = Box<dyn Error>> = std::result::Result<T, E>;

/// Creates and deletes a stack on a simulated cloud.
#[derive(Parser)]
struct Options {
    /// A HOT template in YAML or JSON, instead of the built-in one.
    file: Option<PathBuf>,
    /// Give a parameter its value.
    #[arg(long = "param", value_name = "NAME=VALUE", value_parser = arguments::parameter)]
    parameters: Vec<(String, String)>,
    /// Make up a value for each parameter that has no default.
    #[arg(long)]
    placeholders: bool,
}

impl Options {
    fn spec(self) -> Result<StackSpec> {
        let template = match &self.file {
            Some(file) => template_file::read(file)?,
            None => serde_yaml_ng::from_str(include_str!("shop.yaml"))?,
        };
        let mut values = match self.placeholders {
            true => placeholders::for_template(&template),
            false => Vec::new(),
        };
        let given = self.parameters.into_iter();
        values.extend(given.map(|(name, value)| (name, value.into())));
        let give = |spec: StackSpec, (name, value)| spec.parameter(name, value);
        Ok(values.into_iter().fold(StackSpec::new(template), give))
    }
}

fn main() -> ExitCode {
    arguments::exit_code(Options::parse().spec().and_then(run))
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
    // An output can hold a password, so only say that each is there for whoever asks.
    for (name, _description) in snapshot.outputs(id)? {
        match snapshot.output(id, name) {
            Ok(_value) => println!("Output {name:?} is ready."),
            Err(error) => println!("{error}"),
        }
    }
    Ok(())
}
