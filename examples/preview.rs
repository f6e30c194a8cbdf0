//! Previews an update, interrupts the update with a second update, and lists the stack while one
//! resource has both an old and a new record.
//!
//! ```text
//! cargo run --example preview
//! ```

#[path = "support/resource_table.rs"]
mod resource_table;

use orchstate::{
    Action, ActionKind, Error, Expr, Outcome, ResourceSpec, StackSpec, State, Template,
};

/// Builds a stack with a database, a web server that uses it, a DNS record for the server, a
/// bucket, and a resource named `extra`.
fn shop(engine: &str, flavor: &str, extra: &str) -> StackSpec {
    let web = ResourceSpec::new("Server")
        .property("flavor", flavor)
        .property("database", Expr::attribute("db", "address"));
    let dns = ResourceSpec::new("Record").property("target", Expr::resource("web"));
    let template = Template::new()
        .resource(
            "db",
            ResourceSpec::new("Database").property("engine", engine),
        )
        .resource("web", web)
        .resource("dns", dns)
        .resource("logs", ResourceSpec::new("Bucket"))
        .resource(extra, ResourceSpec::new("Service"));
    StackSpec::new(template)
}

fn main() -> Result<(), Error> {
    let state = State::new();
    let first = shop("postgres-16", "small", "cache");
    let stack = state.transact(|tx| tx.create_stack("shop", first))?;
    converge(&state, |_| false)?;
    resource_table::print(&state.snapshot(), &stack)?;

    let second = shop("postgres-17", "small", "queue");
    let preview = state.snapshot().preview_update(&stack, &second)?;
    println!("An update to a new database engine would do this:\n\n{preview}");
    state.transact(|tx| tx.update_stack(&stack, second))?;
    let is_slow = |action: &Action| (action.kind(), action.name()) == (ActionKind::Create, "db");
    let held = converge(&state, is_slow)?;

    let third = shop("postgres-17", "large", "queue");
    let preview = state.snapshot().preview_update(&stack, &third)?;
    println!("\nThe new database is slow to come. Another update would do this:\n\n{preview}");
    state.transact(|tx| tx.update_stack(&stack, third))?;
    println!("It supersedes the first, and the old and the new database stand side by side.");
    resource_table::print(&state.snapshot(), &stack)?;

    for action in &held {
        perform(&state, action)?;
    }
    converge(&state, |_| false)?;
    resource_table::print(&state.snapshot(), &stack)
}

/// Performs actions until none can be claimed. The actions that `hold` selects stay in flight, and
/// are returned.
fn converge(state: &State, hold: impl Fn(&Action) -> bool) -> Result<Vec<Action>, Error> {
    let mut held = Vec::new();
    while let Some(action) = state.transact(|tx| tx.claim_actions(1))?.pop() {
        match hold(&action) {
            true => held.push(action),
            false => perform(state, &action)?,
        }
    }
    Ok(held)
}

/// Simulates a cloud in which everything except a database's engine can be changed in place.
fn perform(state: &State, action: &Action) -> Result<(), Error> {
    let old_engine = action
        .previous_properties()
        .and_then(|old| old.get("engine"));
    let (outcome, result) = match action.kind() {
        ActionKind::Create => {
            let id = format!("{}-{}", action.name(), action.resource());
            let address = format!("{id}.example");
            (Outcome::created(id).attribute("address", address), "done")
        }
        ActionKind::Update if old_engine != action.properties().get("engine") => {
            (Outcome::needs_replacement(), "needs replacement")
        }
        ActionKind::Update => (Outcome::updated(), "done"),
        ActionKind::Delete => (Outcome::deleted(), "done"),
        ActionKind::Check => (Outcome::checked(), "done"),
    };
    println!("{} {}: {result}", action.kind(), action.name());
    state.transact(|tx| tx.report(action.id(), outcome))
}
