//! A stack's resources as a table.

use orchstate::{Error, ResourceFilter, StackId, View};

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
    let mut lines = vec![header.map(String::from)];
    for resource in view.find_resources(id, &ResourceFilter::new().nested_depth(usize::MAX))? {
        let cells = [
            resource.path(),
            &resource.id().to_string(),
            resource.resource_type(),
            &resource.state().to_string(),
            resource.physical_id().unwrap_or("-"),
            if resource.is_current() { "yes" } else { "no" },
            &Vec::from_iter(resource.required_by()).join(", "),
        ];
        // Names come from a template, and must not break a line or drive the terminal.
        lines.push(cells.map(|cell| cell.escape_debug().to_string()));
    }
    let widest = |column: usize| lines.iter().map(|line| line[column].chars().count()).max();
    let widths: [usize; 7] = std::array::from_fn(|column| widest(column).unwrap_or(0).min(60));

    let stack = view.stack(id)?;
    println!("\nStack {} is {}:", stack.name(), stack.state());
    for line in &lines {
        let cells = line.iter().zip(widths);
        let text = String::from_iter(cells.map(|(cell, width)| format!("{cell:width$}  ")));
        println!("  {}", text.trim_end());
    }
    println!();
    Ok(())
}
