//! Converting and checking parameters.

use orchstate::{ParameterConstraint, StackSpec};
use serde_json::{Value, json};

use crate::{hot, properties};

/// What a resource gets for a parameter that is declared so and given this value.
fn accepted(declaration: &str, value: Value) -> Result<Value, String> {
    let template = hot(&format!(
        "
parameters: {{p: {{{declaration}}}}}
resources: {{a: {{type: T, properties: {{p: {{get_param: p}}}}}}}}"
    ));
    let created = properties(StackSpec::new(template).parameter("p", value));
    let reason = |error: String| error.replace(r#"invalid parameter "p": "#, "");
    created
        .map(|created| created["a"]["p"].clone())
        .map_err(reason)
}

#[test]
fn a_value_is_converted_to_the_declared_type() {
    for (kind, given, expected) in [
        ("string", json!(3), json!("3")),
        ("string", json!(true), json!("True")),
        ("number", json!(" 42 "), json!(42)),
        ("number", json!("-1.5"), json!(-1.5)),
        ("boolean", json!("ON"), json!(true)),
        ("boolean", json!(0), json!(false)),
        ("comma_delimited_list", json!("a, b"), json!(["a", " b"])),
        ("comma_delimited_list", json!(""), json!([])),
        ("comma_delimited_list", json!([1, "b"]), json!(["1", "b"])),
        ("json", json!(r#"{"k": [1]}"#), json!({"k": [1]})),
        ("json", json!({"get_param": "p"}), json!({"get_param": "p"})),
    ] {
        assert_eq!(accepted(&format!("type: {kind}"), given), Ok(expected));
    }
}

#[test]
fn a_value_that_cannot_be_converted_is_refused() {
    for (kind, given) in [
        ("number", json!("three")),
        ("number", json!("NaN")),
        ("number", json!("1e999")),
        ("boolean", json!("maybe")),
        ("comma_delimited_list", json!({})),
        ("json", json!("{")),
    ] {
        let refused = Err(format!("its value is not of type {kind}"));
        assert_eq!(accepted(&format!("type: {kind}"), given), refused);
    }
}

#[test]
fn constraints_hold_at_their_bounds() {
    let list = "comma_delimited_list";
    for (kind, constraint, good, bad, must_be) in [
        (
            "string",
            "allowed_values: [1, b]",
            "1",
            "c",
            "one of its allowed values",
        ),
        (
            "number",
            "allowed_values: ['1', 2]",
            "1.0",
            "3",
            "one of its allowed values",
        ),
        (
            list,
            "allowed_values: [a, b]",
            "b,a",
            "a,c",
            "one of its allowed values",
        ),
        (
            "string",
            "length: {min: 1, max: 2}",
            "éé",
            "abc",
            "from 1 to 2 long",
        ),
        (list, "length: {min: 2}", "a,b", "ab", "at least 2 long"),
        ("number", "range: {min: 0.5}", "0.5", "0.4", "at least 0.5"),
        ("number", "range: {max: 7}", "7", "8", "at most 7"),
        (
            "number",
            "modulo: {step: 3, offset: 1}",
            "-2",
            "3",
            "1 more than a multiple of 3",
        ),
    ] {
        let declaration = format!("type: {kind}, constraints: [{{{constraint}}}]");
        assert!(accepted(&declaration, good.into()).is_ok(), "{constraint}");
        assert_eq!(
            accepted(&declaration, bad.into()),
            Err(format!("its value must be {must_be}"))
        );
    }
}

#[test]
fn a_pattern_is_checked_and_a_custom_constraint_is_left_to_the_host() {
    let declaration = "type: string, constraints: [{allowed_pattern: '[a-z]+'}, {custom_constraint: nova.flavor}]";
    assert_eq!(accepted(declaration, "abc".into()), Ok("abc".into()));
    assert!(accepted(declaration, "abc1".into()).is_err());
    let template = hot(&format!("parameters: {{p: {{{declaration}}}}}"));
    assert_eq!(
        template.parameters().next().unwrap().1.constraints(),
        [
            ParameterConstraint::AllowedPattern("[a-z]+".into()),
            ParameterConstraint::Custom("nova.flavor".into()),
        ],
    );
}

#[test]
fn null_means_the_default_which_is_checked_too() {
    assert_eq!(
        accepted("type: string, default: false", Value::Null),
        Ok("False".into())
    );
    assert!(accepted("type: number, default: x", Value::Null).is_err());
    assert!(
        accepted("type: number", Value::Null)
            .unwrap_err()
            .contains("no default")
    );
}

#[test]
fn a_value_for_an_undeclared_parameter_is_refused() {
    assert_eq!(
        properties(StackSpec::new(hot("")).parameter("flavour", 1)).unwrap_err(),
        r#"invalid parameter "flavour": a value was given, but the template does not declare it"#,
    );
}

#[test]
fn the_stack_and_its_project_are_predefined() {
    let spec = StackSpec::new(hot("
resources:
  a:
    type: T
    properties:
      p: [get_param: OS::stack_id, get_param: OS::stack_name, get_param: OS::project_id]"));
    assert_eq!(
        properties(spec.clone()).unwrap()["a"]["p"],
        json!(["0", "demo", ""])
    );
    let spec = spec.parameter("OS::project_id", "acme");
    assert_eq!(properties(spec).unwrap()["a"]["p"][2], "acme");
}

#[test]
fn the_graph_needs_no_value_for_a_parameter_that_holds_all_the_properties() {
    let template = hot("
parameters: {unset: {type: json}, key: {type: string}, set: {type: json, default: {k: {}}}}
resources:
  a: {type: T, properties: {get_param: [unset, a]}}
  b: {type: T, properties: {get_param: [set, {get_param: key}]}}");
    assert_eq!(crate::edges(&StackSpec::new(template)), "a b");
}

#[test]
fn the_graph_needs_the_parameter_that_decides_whether_a_resource_is_external() {
    let spec = StackSpec::new(hot("
parameters: {adopt: {type: boolean}, id: {type: string}}
resources:
  a: {type: T}
  b:
    type: T
    external_id: {if: [{get_param: adopt}, {get_param: id}]}
    properties: {p: {get_resource: a}}"));
    assert_eq!(
        spec.graph().unwrap_err().to_string(),
        r#"invalid parameter "adopt": it has no default, and no value was given"#
    );
    assert_eq!(crate::edges(&spec.clone().parameter("adopt", true)), "a b");
    assert_eq!(crate::edges(&spec.parameter("adopt", false)), "a b:a");
}

#[test]
fn a_pattern_is_pythons_and_must_span_the_value() {
    for (pattern, good, bad) in [
        ("a|ab", "ab", "abc"),
        (r"(?!x)\w+\Z", "été", "xy"),
        (r"[][&&\<]+", "[&<]", "a"),
        ("[^[]", "a", "["),
        (r"[\w.@+-]{3,254}", "a.b@c-d", "a b"),
        (r"\w{1,255}", "été", "é!"),
        (r"(?a)\w+", "ete", "été"),
        (r"\d\D\s\S\W[^\W\d]", "1a\tb-_", "1a\tb-1"),
    ] {
        let declaration = format!("type: string, constraints: [{{allowed_pattern: '{pattern}'}}]");
        assert_eq!(accepted(&declaration, good.into()), Ok(good.into()));
        assert_eq!(
            accepted(&declaration, bad.into()),
            Err("its value must be a match for its allowed pattern".into())
        );
    }
}

#[test]
fn json_text_is_data_whatever_its_keys() {
    let odd = json!({"orchstate::number": [1, "x"]});
    assert_eq!(accepted("type: json", odd.to_string().into()), Ok(odd));
}

#[test]
#[ignore = "slow"]
fn hundreds_of_parameters_may_each_have_a_pattern_for_their_length() {
    let declaration = "{type: string, default: a, constraints: [{allowed_pattern: '.{1,255}'}]}";
    let parameters = String::from_iter((0..200).map(|n| format!("\n  p{n}: {declaration}")));
    let template = hot(&format!("parameters:{parameters}"));
    assert_eq!(properties(StackSpec::new(template)), Ok(json!({})));
}
