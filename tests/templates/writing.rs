//! Templates that are written out and read again.

use orchstate::{
    Condition, DeletionPolicy, Expr, Outcome, ParameterConstraint, ParameterSpec, ParameterType,
    ResourceSpec, StackSpec, State, Template,
};
use serde_json::json;

use crate::{hot, properties};

fn again(template: &Template) -> Template {
    let read = serde_json::from_str(&serde_json::to_string(template).unwrap()).unwrap();
    let packed = rmp_serde::to_vec(template).unwrap();
    assert_eq!(rmp_serde::from_slice::<Template>(&packed).unwrap(), read);
    read
}

#[test]
fn a_template_that_was_read_comes_back_equal() {
    let template = hot("
description: all of it
parameters:
  size:
    type: number
    description: in GB
    default: 2
    hidden: true
    immutable: true
    constraints: [{range: {min: 1}}, {modulo: {step: 2, offset: 0}}, {allowed_values: [2, 4]}]
  name:
    type: string
    constraints: [{length: {max: 9}}, {allowed_pattern: a+}, {custom_constraint: nova.flavor}]
conditions:
  big: {or: [{equals: [{get_param: size}, 4]}, {not: {contains: [a, {get_param: [name]}]}}]}
  never: {and: [big, false]}
  refused: {and: [{yaql: {}}, {equals: [1]}]}
resources:
  a: {type: T, description: first, deletion_policy: Retain, update_policy: {x: 1}, external_id: i}
  b:
    type: T
    condition: big
    depends_on: a
    metadata: {id: {get_resource: a}, none: null, empty: {}}
    properties: {x: {if: [never, [{Ref: a}, {get_attr: 1}, {if: 1}], {get_attr: [a, net, 0]}]}}
outputs:
  nothing: {value: null, description: it is null, condition: {not: big}}
");
    assert_eq!(again(&template), template);
}

#[test]
fn data_that_looks_like_a_function_stays_data() {
    let data =
        json!([{"get_param": "p"}, {"if": [true, 1]}, {"orchstate::map": []}, {"<<": {"a": 1}}]);
    let is_data = Condition::equals(json!({"not": true}), false);
    let template = Template::new()
        .parameter(
            "p",
            ParameterSpec::new(ParameterType::Json).default(json!({"Ref": "x"})),
        )
        .condition("alias", Condition::named("other"))
        .condition(
            "other",
            Condition::any([Condition::all([]), is_data.clone()]),
        )
        .resource(
            "a",
            ResourceSpec::new("T").property("get_resource", data.clone()),
        )
        .resource(
            "b",
            ResourceSpec::new("T")
                .deletion_policy(DeletionPolicy::Snapshot)
                .condition(Condition::named("alias"))
                .property("id", Expr::map([("get_attr", Expr::resource("a"))]))
                .property("p", Expr::either(is_data, 0, Expr::parameter("p"))),
        );
    let expected =
        json!({"a": {"get_resource": data}, "b": {"id": {"get_attr": "a-1"}, "p": {"Ref": "x"}}});
    assert_eq!(properties(StackSpec::new(again(&template))), Ok(expected));
}

#[test]
fn an_old_version_keeps_its_meaning_in_the_newest() {
    let document = json!({
        "heat_template_version": "2013-05-23",
        "resources": {"a": {"type": "T"}, "b": {"type": "T", "properties": {"x": {"if": {"Ref": "a"}}}}},
    });
    let template = again(&Template::try_from(document).unwrap());
    let expected = json!({"a": {}, "b": {"x": {"if": "a-1"}}});
    assert_eq!(properties(StackSpec::new(template)), Ok(expected));
}

#[test]
fn a_template_that_the_builder_gave_up_on_is_not_written() {
    let spec = ResourceSpec::new("T").property("x", Expr::from(1).at(0));
    let error = serde_json::to_string(&Template::new().resource("a", spec)).unwrap_err();
    assert_eq!(
        error.to_string(),
        "`at` must be used on a parameter or an attribute"
    );
}

#[test]
fn what_would_come_back_with_another_meaning_is_not_written() {
    let json = ParameterSpec::new(ParameterType::Json);
    let (min, max) = (Some(f64::INFINITY), None);
    let is_one = Condition::equals(Expr::either(true.into(), 1, 2), 1);
    for template in [
        Template::new().parameter("p", json.clone().default(json!({"<<": {"x": 1}}))),
        Template::new().parameter(
            "p",
            json.constraint(ParameterConstraint::Range { min, max }),
        ),
        Template::new().resource("<<", ResourceSpec::new("T")),
        Template::new().condition("c", is_one),
    ] {
        assert!(serde_json::to_string(&template).is_err());
    }
}

#[test]
fn a_condition_that_has_been_written_and_read_causes_no_update() {
    let spec = |item: &str| {
        let is_listed = Condition::contains(item, json!(["a", "b", {"c": [1]}]));
        let condition = Condition::all([!Condition::any([!is_listed])]);
        Template::new().resource("r", ResourceSpec::new("T").condition(condition))
    };
    let state = State::new();
    let mut tx = state.begin().unwrap();
    let stack = tx.create_stack("s", StackSpec::new(spec("a"))).unwrap();
    let action = tx.claim_actions(1).unwrap().remove(0);
    tx.report(action.id(), Outcome::created("r")).unwrap();
    for (item, updates) in [("a", 0), ("b", 1)] {
        tx.update_stack(&stack, StackSpec::new(again(&spec(item))))
            .unwrap();
        assert_eq!(tx.claim_actions(9).unwrap().len(), updates);
    }
}

#[test]
fn numbers_and_keys_reach_the_host_alike_however_they_were_spelled() {
    let text = r#"{"heat_template_version": "wallaby",
        "parameters": {"s": {"type": "string", "default": 1.50}, "j": {"type": "json"}},
        "resources": {"r": {"type": "T", "properties":
            {"z": 1e2, "s": {"get_param": "s"}, "j": {"get_param": "j"}, "a": [-0, -3, 18446744073709551615]}}}}"#;
    let as_value = serde_json::from_str::<serde_json::Value>(text).unwrap();
    for template in [
        serde_json::from_str(text).unwrap(),
        Template::try_from(as_value).unwrap(),
    ] {
        let spec = StackSpec::new(template).parameter("j", r#"{"b": 0.250, "a": 1}"#);
        assert_eq!(
            properties(spec).unwrap()["r"].to_string(),
            r#"{"a":[-0.0,-3,18446744073709551615],"j":{"a":1,"b":0.25},"s":"1.5","z":100.0}"#,
        );
    }
}
