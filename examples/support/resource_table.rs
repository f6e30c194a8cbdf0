//! A stack's resources as a table.

#[path = "../../src/columns.rs"]
mod columns;

use orchstate::{Error, ResourceFilter, StackId, View};

const WIDEST_COLUMN: usize = 60;

/// Prints the stack's state, and a line for each record in its tree.
pub fn print(view: &View, id: &StackId) -> Result<(), Error> {
    let header = [
        "NAME",
        "RECORD",
        "TYPE",
        "STATE",
        "PHYSICAL ID",
        "CURRENT",
        "REQUIRED BY",
    ];
    let filter = ResourceFilter::new().nested_depth(usize::MAX);
    let resources = view.find_resources(id, &filter)?;
    let rows = resources.into_iter().map(|resource| {
        [
            resource.path(),
            &resource.id().to_string(),
            resource.resource_type(),
            &resource.state().to_string(),
            resource.physical_id().unwrap_or("-"),
            if resource.is_current() { "yes" } else { "no" },
            &Vec::from_iter(resource.required_by()).join(", "),
        ]
        .map(String::from)
    });
    let table = columns::columns(header, rows, WIDEST_COLUMN);

    let stack = view.stack(id)?;
    println!("\nStack {} is {}:", stack.name(), stack.state());
    for line in table.lines() {
        println!("  {line}");
    }
    println!();
    Ok(())
}
