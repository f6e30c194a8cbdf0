//! Templates that are written out and read again.

use orchstate::{
    Condition, DeletionPolicy, Expr, ParameterSpec, ParameterType, ResourceSpec, StackSpec,
    Template,
};
use serde_json::json;

use crate::{hot, properties};

fn again(template: &Template) -> Template {
    let read = serde_json::from_str(&serde_json::to_string(template).unwrap()).unwrap();
    let yaml = serde_yaml_ng::to_string(template).unwrap();
    assert_eq!(serde_yaml_ng::from_str::<Template>(&yaml).unwrap(), read);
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
