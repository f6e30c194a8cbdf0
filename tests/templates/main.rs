//! Templates, through the public API.

#[path = "../support/runaways.rs"]
mod runaways;
#[path = "../../examples/support/template_file.rs"]
mod template_file;
#[path = "../../examples/support/text_file.rs"]
mod text_file;

mod builder;
mod conditions;
mod environments;
mod files;
mod functions;
mod leniency;
mod limits;
mod parameters;
mod patterns;
mod references;
mod refusals;
mod writing;
mod yaml;
mod yaql;

use orchstate::{Outcome, StackSpec, State, Template};
use serde_json::{Value, json};

/// A template of the newest version, from the rest of its YAML.
fn hot(sections: &str) -> Template {
    Template::from_yaml(&format!("heat_template_version: wallaby\n{sections}")).unwrap()
}

/// Why a whole document is refused, when it is read or when its graph is made.
fn refusal_of(yaml: &str) -> String {
    match Template::from_yaml(yaml) {
        Ok(template) => template.graph().expect_err(yaml).to_string(),
        Err(error) => error.to_string(),
    }
}

fn refusal(sections: &str) -> String {
    refusal_of(&format!("heat_template_version: wallaby\n{sections}"))
}

/// Each resource and what it requires, as in "a b:a c:a,b".
fn edges(spec: &StackSpec) -> String {
    let graph = spec.graph().unwrap();
    let resources = graph.resources().map(|resource| {
        let requires = Vec::from_iter(resource.requires()).join(",");
        format!("{}:{requires}", resource.name())
            .trim_end_matches(':')
            .to_owned()
    });
    Vec::from_iter(resources).join(" ")
}

/// Creates a stack called "demo", and gives the properties that each resource got, or why it was
/// refused or failed. Resource `x` gets the id "x-1" and the attribute `net`.
fn properties(spec: StackSpec) -> Result<Value, String> {
    let state = State::new();
    let stack = state.transact(|tx| tx.create_stack("demo", spec));
    let stack = stack.map_err(|error| error.to_string())?;
    let mut seen = json!({});
    while let Some(action) = state.transact(|tx| tx.claim_actions(1)).unwrap().pop() {
        seen[action.name()] = action.properties().clone().into();
        let outcome = match action.kind() {
            orchstate::ActionKind::Check => Outcome::checked(),
            _ => Outcome::created(format!("{}-1", action.name())),
        };
        let outcome = outcome.attribute(
            "net",
            json!({"ips": ["10.0.0.1", "10.0.0.2"], "key": "ips"}),
        );
        state
            .transact(|tx| tx.report(action.id(), outcome))
            .unwrap();
    }
    match state.snapshot().stack(&stack).unwrap().reason() {
        "" => Ok(seen),
        reason => Err(reason.into()),
    }
}

/// The output `out` of a stack that gives the host nothing to do, or why there is none.
fn output(spec: StackSpec) -> Result<Value, String> {
    let state = State::builder()
        .journal(|_| Ok::<_, String>(()))
        .build()
        .unwrap();
    let stack = state.transact(|tx| tx.create_stack("demo", spec));
    (stack.and_then(|stack| state.snapshot().output(&stack, "out"))).map_err(|it| it.to_string())
}

fn value(yaml: &str) -> Result<Value, String> {
    output(StackSpec::new(hot(&format!(
        "outputs: {{out: {{value: {yaml}}}}}"
    ))))
}
