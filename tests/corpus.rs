//! Agreement with OpenStack Heat, on a corpus that is kept outside the repository:
//!
//! ```text
//! ORCHSTATE_CORPUS=FOLDER cargo test --test corpus -- --ignored
//! ```

#[path = "../examples/support/graph_json.rs"]
mod graph_json;
#[path = "../examples/support/placeholders.rs"]
mod placeholders;
#[path = "corpus/replay.rs"]
mod replay;
#[path = "../examples/support/template_file.rs"]
mod template_file;

use std::fs;
use std::path::{Path, PathBuf};

use orchstate::{ActionKind, Graph, Outcome, Phase, StackSpec, State, Template};
use replay::{Order, Replay};
use serde_json::Value;

/// The files of one folder of the corpus that have this extension. There must be some.
fn cases(folder: &str, extension: &str) -> Vec<PathBuf> {
    let corpus = std::env::var_os("ORCHSTATE_CORPUS").expect("ORCHSTATE_CORPUS names a folder");
    let folder = Path::new(&corpus).join(folder);
    let entries = fs::read_dir(&folder).unwrap_or_else(|e| panic!("{}: {e}", folder.display()));
    let mut paths: Vec<_> = entries.map(|entry| entry.unwrap().path()).collect();
    paths.retain(|path| path.extension().is_some_and(|found| found == extension));
    assert!(!paths.is_empty(), "{} has no cases", folder.display());
    paths.sort();
    paths
}

fn read_json(path: &Path) -> Value {
    serde_json::from_slice(&fs::read(path).unwrap()).unwrap()
}

/// The template and its graph, having checked that Heat gave the same graph or also refused.
fn agreed(path: &Path) -> Option<(Template, Graph)> {
    let expected = read_json(&path.with_extension("expected.json"));
    let found = template_file::read(path).and_then(|template| {
        let graph = template.graph().map_err(|error| error.to_string())?;
        Ok((template, graph))
    });
    match &found {
        Ok((_, graph)) => assert_eq!(graph_json::of(graph), expected, "{}", path.display()),
        Err(error) => {
            let heats = expected["error"].as_str();
            let heats = heats.unwrap_or_else(|| panic!("{}: {error}", path.display()));
            assert!(is_same_cause(heats, error), "{heats}, but {error}");
        }
    }
    if let Ok((template, _)) = &found {
        let written = serde_json::to_string(template).unwrap();
        assert_eq!(
            &serde_json::from_str::<Template>(&written).unwrap(),
            template
        );
    }
    found.ok()
}

/// Whether both refusals are of one kind, and ours has the name that Heat's quotes.
fn is_same_cause(heats: &str, ours: &str) -> bool {
    let causes: [(&str, &[&str]); _] = [
        ("was not provided", &["no value was given"]),
        (
            "Invalid dependency with external",
            &["cannot have `depends_on`"],
        ),
        (
            "The specified reference",
            &["not a resource", "condition is false"],
        ),
        ("must contain a type key", &["has no `type`"]),
        ("Duplicate names", &["a parameter has the same name"]),
        (
            "name may not contain",
            &["name must not be empty or contain"],
        ),
        ("Invalid condition", &["not a condition"]),
        ("not a valid keyword", &["not a known key"]),
        ("Circular", &["depends on itself"]),
    ];
    let cause = causes.iter().find(|(theirs, _)| heats.contains(theirs));
    let name = heats
        .split('"')
        .nth(1)
        .filter(|_| !heats.contains("Circular"));
    cause.is_some_and(|(_, words)| words.iter().any(|words| ours.contains(words)))
        && name.is_none_or(|name| ours.contains(&format!("{name:?}")))
}

#[test]
#[ignore = "needs ORCHSTATE_CORPUS"]
fn templates() {
    let (edge_cases, real) = (cases("edge-cases", "yaml"), cases("templates", "yaml"));
    let refused = edge_cases.iter().filter(|p| agreed(p).is_none()).count();
    let mut converged = 0;
    for path in &real {
        if let Some((template, graph)) = agreed(path) {
            println!("{}", path.display());
            create_list_and_delete(template, &graph);
            converged += 1;
        }
    }
    assert!(converged > 0);
    println!("{} edge cases, {refused} refused", edge_cases.len());
    println!("{} real templates, {converged} converged", real.len());
}

/// No template has it among its values, where it would add a dependency.
fn id_for(name: &str) -> String {
    format!("id of {name}")
}

fn create_list_and_delete(template: Template, graph: &Graph) {
    let values = placeholders::for_template(&template).into_iter();
    let spec = values.fold(StackSpec::new(template), |spec, (name, value)| {
        spec.parameter(name, value)
    });
    // With a journal, every row must also survive its encoding.
    let state = (State::builder().journal(|_| Ok::<_, String>(())).build()).unwrap();
    let stack = state.transact(|tx| tx.create_stack("web", spec)).unwrap();
    let converge = || {
        let mut order = Vec::new();
        while let Some(action) = state.transact(|tx| tx.claim_actions(1)).unwrap().pop() {
            let attributes = action.attributes_read().names().map(|name| (name, "x"));
            let outcome = match action.kind() {
                ActionKind::Create => {
                    Outcome::created(id_for(action.name())).attributes(attributes)
                }
                ActionKind::Check => Outcome::checked().attributes(attributes),
                ActionKind::Delete => Outcome::deleted(),
                ActionKind::Update => panic!("nothing was updated"),
            };
            (state.transact(|tx| tx.report(action.id(), outcome))).unwrap();
            order.extend((action.kind() != ActionKind::Check).then(|| action.name().to_owned()));
        }
        order
    };
    let check_listing = || {
        let listed = state.snapshot().resources(&stack).unwrap();
        assert_eq!(listed.len(), graph.resources().len());
        for (row, expected) in listed.iter().zip(graph.resources()) {
            assert_eq!(row.name(), expected.name());
            assert_eq!(row.resource_type(), expected.resource_type());
            // An external resource is adopted, and at the end let go, without being touched.
            let is_external = row.physical_id() != Some(&id_for(row.name()));
            let state = match is_external {
                true if !row.is_current() && row.required_by().len() == 0 => Phase::DELETE_COMPLETE,
                true => Phase::CHECK_COMPLETE,
                false => Phase::CREATE_COMPLETE,
            };
            assert_eq!(row.state(), state);
            assert!(row.required_by().eq(expected.required_by()));
        }
    };

    let created = converge();
    let snapshot = state.snapshot();
    let row = snapshot.stack(&stack).unwrap();
    assert_eq!(row.state(), Phase::CREATE_COMPLETE, "{}", row.reason());
    for (name, _) in snapshot.outputs(&stack).unwrap() {
        snapshot.output(&stack, name).unwrap();
    }
    check_listing();
    let is_adopted =
        |name| snapshot.resource(&stack, name).unwrap().state() == Phase::CHECK_COMPLETE;
    let made = graph
        .resources()
        .map(|it| it.name())
        .filter(|name| !is_adopted(name));
    let made = Vec::from_iter(made);
    state.transact(|tx| tx.delete_stack(&stack)).unwrap();
    // With nothing for the host to delete, the stack is gone at once.
    if state.snapshot().has_actions_to_claim() {
        check_listing();
    }
    let deleted = converge();
    let snapshot = state.snapshot();
    assert_eq!(
        snapshot.stack(&stack).unwrap().state(),
        Phase::DELETE_COMPLETE
    );
    assert_eq!(snapshot.resources(&stack).unwrap(), []);

    // Each object that is not adopted is made once, and deleted once.
    for order in [&created, &deleted] {
        let mut names = order.clone();
        names.sort();
        assert_eq!(names, made);
    }
    let place = |order: &[String], name| order.iter().position(|n| n == name).unwrap();
    for resource in graph.resources().filter(|it| made.contains(&it.name())) {
        for required in resource.requires().filter(|name| made.contains(name)) {
            assert!(place(&created, required) < place(&created, resource.name()));
            assert!(place(&deleted, resource.name()) < place(&deleted, required));
        }
    }
}

#[test]
#[ignore = "needs ORCHSTATE_CORPUS"]
fn traces() {
    let fixed = [Order::OldestFirst, Order::NewestFirst, Order::Restarting];
    let orders = Vec::from_iter(fixed.into_iter().chain((0..8).map(Order::Random)));
    let paths = cases("traces", "json");
    for path in &paths {
        let trace = read_json(path);
        for order in &orders {
            let mut replay = Replay::new(*order);
            for (number, step) in trace["steps"].as_array().unwrap().iter().enumerate() {
                replay.step(
                    step,
                    &format!("{}, step {number}, {order:?}", path.display()),
                );
            }
        }
    }
    println!("{} traces in {} orders", paths.len(), orders.len());
}
