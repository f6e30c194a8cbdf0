//! A dependency graph for Graphviz.

use orchstate::Graph;

/// Draws a box for each resource, with an arrow to each resource that it requires.
pub fn of(graph: &Graph) -> String {
    let mut dot = String::from("digraph resources {\n  node [shape=box];\n");
    for resource in graph.resources() {
        let (name, kind) = (escaped(resource.name()), escaped(resource.resource_type()));
        dot += &format!("  \"{name}\" [label=\"{name}\\n{kind}\"];\n");
        for required in resource.requires() {
            dot += &format!("  \"{name}\" -> \"{}\";\n", escaped(required));
        }
    }
    dot + "}"
}

/// Escapes text for a quoted string. In a label, Graphviz also expands `\N` and `&amp;`.
fn escaped(text: &str) -> String {
    let one = |character: char| match character {
        '"' | '\\' => format!("\\{character}"),
        '&' => "&amp;".into(),
        _ if character.is_control() => format!("&#{};", u32::from(character)),
        _ => character.into(),
    };
    text.chars().map(one).collect()
}
