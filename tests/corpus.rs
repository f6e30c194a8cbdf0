//! Agreement with OpenStack Heat and with Juju, on a corpus that is kept outside the repository:
//!
//! ```text
//! ORCHSTATE_CORPUS=FOLDER cargo test --test corpus -- --ignored
//! ```

#[path = "corpus/case.rs"]
mod case;
#[path = "../examples/support/charm_files.rs"]
mod charm_files;
#[path = "corpus/deleting.rs"]
mod deleting;
#[path = "corpus/deployed.rs"]
mod deployed;
#[path = "../examples/support/graph_json.rs"]
mod graph_json;
#[path = "../examples/bundle/host.rs"]
mod host;
#[path = "corpus/juju.rs"]
mod juju;
#[path = "corpus/replay.rs"]
mod replay;
#[path = "../examples/support/template_file.rs"]
mod template_file;
#[path = "../examples/support/text_file.rs"]
mod text_file;
#[path = "corpus/yaql.rs"]
mod yaql;

use std::fs;
use std::path::{Path, PathBuf};

use case::Case;
use orchstate::{Environment, Error, Graph, StackSpec, State, Template};
use replay::{Order, Replay};
use serde_json::Value;

fn corpus() -> PathBuf {
    std::env::var_os("ORCHSTATE_CORPUS")
        .expect("ORCHSTATE_CORPUS names a folder")
        .into()
}

/// The files of one folder of the corpus whose names end so. There must be some.
fn cases(folder: &str, ending: &str) -> Vec<PathBuf> {
    let folder = corpus().join(folder);
    let entries = fs::read_dir(&folder).unwrap_or_else(|e| panic!("{}: {e}", folder.display()));
    let mut paths: Vec<_> = entries.map(|entry| entry.unwrap().path()).collect();
    paths.retain(|path| path.to_string_lossy().ends_with(&format!(".{ending}")));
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
    let accepted = real.iter().filter(|p| agreed(p).is_some()).count();
    assert!(accepted > 0);
    println!("{} edge cases, {refused} refused", edge_cases.len());
    println!("{} real templates, {accepted} accepted", real.len());
}

/// The output `out` of a case's stack.
fn evaluated(case: &Value) -> Result<Value, Error> {
    let mut spec = StackSpec::new(Template::from_yaml(case["template"].as_str().unwrap())?);
    for (name, text) in case["files"].as_object().into_iter().flatten() {
        spec = spec.file(name, text.as_str().unwrap());
    }
    for (name, value) in case["parameters"].as_object().into_iter().flatten() {
        spec = spec.parameter(name, value.clone());
    }
    for text in case["environments"].as_array().into_iter().flatten() {
        spec = spec.environment(Environment::from_yaml(text.as_str().unwrap())?);
    }
    let state = State::builder().journal(|_| Ok::<_, String>(())).build()?;
    let stack = state.transact(|tx| tx.create_stack("test", spec))?;
    state.snapshot().output(&stack, "out")
}

#[test]
#[ignore = "needs ORCHSTATE_CORPUS"]
fn functions() {
    let cases = read_json(&corpus().join("functions.json"));
    let cases = Vec::from_iter(
        cases
            .as_array()
            .unwrap()
            .iter()
            .filter(|case| case.get("defect").is_none()),
    );
    let differences = cases.iter().filter_map(|case| {
        let found = evaluated(case);
        let agrees = found.as_ref().ok() == case["expected"].get("value");
        (!agrees).then(|| {
            format!(
                "{}: {found:?}, but Heat gave {}",
                case["name"], case["expected"]
            )
        })
    });
    let differences = Vec::from_iter(differences);
    assert!(differences.is_empty(), "{}", differences.join("\n"));
    assert!(!cases.is_empty());
    println!("{} cases", cases.len());
}

fn deploy_all(paths: &[PathBuf], loader: deployed::Loader) {
    let mut differences = Vec::new();
    for path in paths {
        let case = Case::read(path);
        let mut deployment = deployed::Deployment::new(&case, loader);
        let earlier = differences.len();
        let steps = case.steps().take_while(|step| step.get("defect").is_none());
        for (number, step) in steps.enumerate() {
            if differences.len() > earlier {
                break;
            }
            let found = deployment.step(step).into_iter();
            differences
                .extend(found.map(|how| format!("{}, step {number}: {how}", path.display())));
        }
    }
    assert!(differences.is_empty(), "{}", differences.join("\n"));
    println!("{} stacks", paths.len());
}

#[test]
#[ignore = "needs ORCHSTATE_CORPUS"]
fn deployed() {
    deploy_all(&cases("deployed", "json"), Case::with_listed_files);
}

#[test]
#[ignore = "needs ORCHSTATE_CORPUS"]
fn production() {
    deploy_all(&cases("production", "json.xz"), Case::with_loaded_files);
}

#[test]
#[ignore = "needs ORCHSTATE_CORPUS"]
fn yaql() {
    let own_tests = fs::read(corpus().join("production/yaql.json")).unwrap();
    let mut all: Vec<yaql::Case> = serde_json::from_slice(&own_tests).unwrap();
    for path in cases("production", "yaql.jsonl.xz") {
        let lines = case::unpacked(&path);
        all.extend(
            serde_json::Deserializer::from_slice(&lines)
                .into_iter()
                .map(Result::unwrap),
        );
    }
    let differences = Vec::from_iter(all.iter().filter_map(yaql::difference));
    assert!(differences.is_empty(), "{}", differences.join("\n"));
    println!("{} expressions", all.len());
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

#[test]
#[ignore = "needs ORCHSTATE_CORPUS"]
fn juju() {
    juju::check_all();
}
