//! Conditions and `if`.

use orchstate::StackSpec;
use serde_json::json;

use crate::{edges, hot, properties, refusal};

fn holds(condition: &str) -> bool {
    let template = hot(&format!(
        "
parameters:
  n: {{type: number, default: '3'}}
  s: {{type: string, default: 3}}
  list: {{type: comma_delimited_list, default: 'a,b'}}
  flag: {{type: boolean, default: 'Yes'}}
conditions: {{late: {{not: later}}, later: false}}
resources: {{a: {{type: T, condition: {condition}}}}}"
    ));
    template.graph().unwrap().resources().len() == 1
}

#[test]
fn conditions_compare_parameters_in_their_declared_types() {
    for (condition, expected) in [
        ("true", true),
        ("late", true),
        ("{get_param: flag}", true),
        ("{equals: [{get_param: n}, 3]}", true),
        ("{equals: [{get_param: n}, 3.0]}", true),
        ("{equals: [{get_param: n}, '3']}", false),
        ("{equals: [{get_param: s}, '3']}", true),
        ("{equals: [{get_param: list}, [a, b]]}", true),
        ("{equals: [{get_param: [list, 1]}, b]}", true),
        ("{contains: [b, {get_param: list}]}", true),
        ("{contains: [c, {get_param: list}]}", false),
        ("{contains: [ell, hello]}", true),
        ("{and: [late, true, later]}", false),
        ("{or: [later, false, late]}", true),
        ("{not: {or: [later, later]}}", true),
    ] {
        assert_eq!(holds(condition), expected, "{condition}");
    }
}

#[test]
fn a_disabled_resource_is_not_read_and_depending_on_it_is_ignored() {
    let template = hot("
resources:
  a: {type: T, depends_on: [gone, b]}
  b: {type: T}
  gone: {type: T, condition: false, properties: {p: {get_resource: nowhere}}}");
    assert_eq!(edges(&StackSpec::new(template)), "a:b b");
}

#[test]
fn the_branch_that_is_not_chosen_is_not_read() {
    let spec = StackSpec::new(hot("
resources:
  a: {type: T}
  b:
    type: T
    properties:
      chosen: {if: [false, {get_resource: nowhere}, {get_resource: a}]}
      left_out: {if: [false, 1]}
      list: [1, {if: [false, 2]}, {if: [true, 3]}]
      map: {k: {if: [true, {if: [false, {Ref: a}]}]}, l: 1}"));
    assert_eq!(edges(&spec), "a b:a");
    let expected = json!({"chosen": "a-1", "list": [1, 3], "map": {"l": 1}});
    assert_eq!(properties(spec).unwrap()["b"], expected);
}

#[test]
fn before_newton_if_is_data() {
    let yaml = "heat_template_version: 2016-04-08
resources: {a: {type: T, properties: {p: {if: [c, 1, 2]}}}}";
    let spec = StackSpec::new(orchstate::Template::from_yaml(yaml).unwrap());
    assert_eq!(
        properties(spec).unwrap()["a"]["p"],
        json!({"if": ["c", 1, 2]})
    );
}

#[test]
fn a_parameter_without_a_value_matters_to_the_graph_only_if_it_decides_something() {
    let sections = "
parameters: {used: {type: boolean}, idle: {type: string}}
conditions: {c: {get_param: used}, unused: {equals: [{get_param: idle}, x]}}
resources: {a: {type: T, condition: c, properties: {p: {get_param: idle}}}}";
    let no_value = "it has no default, and no value was given";
    assert_eq!(
        refusal(sections),
        format!(r#"invalid parameter "used": {no_value}"#)
    );
    let spec = StackSpec::new(hot(sections)).parameter("used", true);
    assert_eq!(edges(&spec), "a");
    assert_eq!(
        properties(spec),
        Err(format!(r#"invalid parameter "idle": {no_value}"#))
    );
}
