//! What references depend on, and what they give.

use orchstate::{Outcome, StackSpec, State};
use serde_json::{Value, json};

use crate::{edges, hot, properties};

/// What resource `b` gets for a value, having checked that it waits for `a` only if `depends`.
fn resolved(value: &str, depends: bool) -> Value {
    let spec = StackSpec::new(hot(&format!(
        "
parameters:
  target: {{type: string, default: a}}
  index: {{type: number, default: 1}}
  data: {{type: json, default: {{ips: [x, y]}}}}
resources: {{a: {{type: T}}, b: {{type: T, properties: {{p: {value}}}}}}}"
    )));
    assert_eq!(
        edges(&spec),
        if depends { "a b:a" } else { "a b" },
        "{value}"
    );
    properties(spec).unwrap()["b"]["p"].clone()
}

#[test]
fn references_to_resources_are_filled_in() {
    for (value, expected) in [
        ("{get_resource: a}", json!("a-1")),
        ("{get_resource: {get_param: target}}", json!("a-1")),
        ("{get_attr: [a, net, ips, 0]}", json!("10.0.0.1")),
        ("{get_attr: [a, net, ips, '1']}", json!(null)),
        ("{get_attr: [a, net, ips, -1]}", json!("10.0.0.2")),
        (
            "{get_attr: [{get_param: target}, net, ips, {get_param: index}]}",
            json!("10.0.0.2"),
        ),
        ("{get_attr: [a, net, ips, 2]}", json!(null)),
        ("{get_attr: [a, net, nothing, here]}", json!(null)),
        (
            "{get_param: [data, {get_attr: [a, net, key]}, 0]}",
            json!("x"),
        ),
    ] {
        assert_eq!(resolved(value, true), expected, "{value}");
    }
    assert_eq!(resolved("{get_attr: [a]}", true)["net"]["key"], "ips");
}

#[test]
fn a_path_into_a_parameter_that_leads_nowhere_gives_empty_text() {
    assert_eq!(
        resolved("{get_param: [data, ips, {get_param: index}]}", false),
        "y"
    );
    assert_eq!(resolved("{get_param: [data, ips, 9]}", false), "");
}

#[test]
fn a_function_waits_for_its_references_and_what_is_no_function_is_data() {
    assert_eq!(
        resolved(
            "{list_join: [',', [{get_resource: a}, {get_param: target}, null]]}",
            true
        ),
        "a-1,a,",
    );
    for data in [
        r#"{"Fn::GetAtt":["a","net"]}"#,
        r#"{"get_resource":"a","more":1}"#,
    ] {
        assert_eq!(resolved(data, false).to_string(), data);
    }
}

#[test]
fn metadata_adds_dependencies_and_outputs_do_not() {
    let template = hot("
resources:
  a: {type: T}
  b: {type: T, metadata: {m: {get_attr: [a, x]}}}
  c: {type: T, external_id: theirs, properties: {p: {get_resource: a}}}
outputs: {o: {value: [{get_attr: [a, y]}, {get_attr: [b]}]}}");
    let graph = template.graph().unwrap();
    let [a, b] = ["a", "b"].map(|name| graph.resource(name).unwrap().attributes_read());
    assert!(a.names().eq(["x", "y"]) && !a.includes_all());
    assert!(b.includes_all());
    assert_eq!(edges(&StackSpec::new(template)), "a b:a c");
}

#[test]
fn ref_names_a_resource_or_else_a_parameter_in_the_first_version() {
    let yaml = "heat_template_version: 2013-05-23
parameters: {p: {type: string, default: x}}
resources: {a: {type: T}, b: {type: T, properties: {p: [Ref: a, Ref: p]}}}";
    let spec = StackSpec::new(orchstate::Template::from_yaml(yaml).unwrap());
    assert_eq!(properties(spec).unwrap()["b"]["p"], json!(["a-1", "x"]));
}

#[test]
fn a_resource_without_a_physical_id_is_referred_to_by_name() -> Result<(), orchstate::Error> {
    let template =
        hot("resources: {a: {type: T}, b: {type: T, properties: {p: {get_resource: a}}}}");
    let state = State::new();
    state.transact(|tx| tx.create_stack("demo", StackSpec::new(template)))?;
    let a = state.transact(|tx| tx.claim_actions(1))?.remove(0);
    state.transact(|tx| tx.report(a.id(), Outcome::created("")))?;
    assert_eq!(
        state.transact(|tx| tx.claim_actions(1))?[0].properties()["p"],
        "a"
    );
    Ok(())
}
