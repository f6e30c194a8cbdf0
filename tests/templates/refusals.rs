//! Each refusal names the part at fault, and the cause.

use crate::{refusal, refusal_of};

#[track_caller]
fn check(found: String, site: &str, cause: &str) {
    let names_both = found.starts_with(&format!("invalid {site}: ")) && found.contains(cause);
    assert!(names_both, "expected {site} and {cause}, but got: {found}");
}

#[test]
fn a_document_that_is_not_hot_is_refused() {
    for (yaml, cause) in [
        ("", "no `heat_template_version`"),
        ("[1]", "no `heat_template_version`"),
        ("resources: {}", "no `heat_template_version`"),
        (
            "heat_template_version: 2020-01-01",
            r#""2020-01-01" is not a known"#,
        ),
        ("AWSTemplateFormatVersion: 2010-09-09", "CloudFormation"),
        ("HeatTemplateFormatVersion: 2012-12-12", "CloudFormation"),
        (
            "heat_template_version: pike\nresource: {}",
            r#""resource" is not a known key"#,
        ),
        (
            "heat_template_version: pike\nresources: [a]",
            "resources must be a map",
        ),
    ] {
        check(refusal_of(yaml), "template", cause);
    }
}

#[test]
fn a_faulty_resource_is_named() {
    for (definition, cause) in [
        ("", "must be a map"),
        ("{}", "no `type`"),
        (
            "{type: T, dependson: b}",
            r#""dependson" is not a known key"#,
        ),
        ("{type: T, properties: }", "properties must be a map"),
        ("{type: T, properties: [1]}", "properties must be a map"),
        (
            "{type: T, deletion_policy: Keep}",
            "Delete, Retain or Snapshot",
        ),
        ("{type: T, depends_on: [[b]]}", "a name or a list of names"),
        (
            "{type: T, depends_on: x}",
            r#""x", which is not a resource"#,
        ),
        (
            "{type: T, depends_on: b, external_id: x}",
            "cannot have `depends_on`",
        ),
        ("{type: T, external_id: ''}", "not empty"),
        (
            "{type: T, external_id: {get_resource: b}}",
            "known without reading a resource",
        ),
        (
            "{type: T, condition: x}",
            r#""x", which is not a condition"#,
        ),
        ("{type: T, condition: 1}", "true or false"),
        (
            "{type: T, properties: {p: {get_attr: [x, y]}}}",
            r#""x", which is not a resource"#,
        ),
        (
            "{type: T, properties: {p: {get_attr: b}}}",
            "`get_attr` must be given",
        ),
        (
            "{type: T, properties: {p: {get_resource: gone}}}",
            "whose condition is false",
        ),
        (
            "{type: T, properties: {p: {get_param: x}}}",
            r#""x", which is not a parameter"#,
        ),
        (
            "{type: T, properties: {p: {get_param: []}}}",
            "`get_param` must be given",
        ),
        (
            "{type: T, properties: {p: {if: [true]}}}",
            "`if` must be given",
        ),
        (
            "{type: T, properties: {p: {Ref: b}}}",
            "only in version 2013-05-23",
        ),
        (
            "{type: T, properties: {p: {get_attr: [b, {key: [x]}]}}}",
            "each step of a path",
        ),
        (
            "{type: T, metadata: {p: {get_resource: a}}}",
            r#"itself: "a" -> "a""#,
        ),
    ] {
        let others = "  b: {type: T}\n  gone: {type: T, condition: false}";
        let sections = format!("resources:\n  a: {definition}\n{others}");
        check(refusal(&sections), r#"resource "a""#, cause);
    }
}

#[test]
fn a_resource_needs_a_name_of_its_own() {
    check(
        refusal("resources: {a/b: {type: T}}"),
        r#"resource "a/b""#,
        "contain",
    );
    check(
        refusal("resources: {'': {type: T}}"),
        r#"resource """#,
        "empty",
    );
    let shared = "parameters: {a: {type: string}}\nresources: {a: {type: T}}";
    check(refusal(shared), r#"resource "a""#, "same name");
}

#[test]
fn a_cycle_shows_its_members_and_no_others() {
    let sections = "resources:
  a: {type: T, depends_on: c}
  b: {type: T, depends_on: [d, e]}
  c: {type: T, properties: {p: {get_resource: b}}}
  d: {type: T, depends_on: c}
  e: {type: T}";
    check(
        refusal(sections),
        r#"resource "b""#,
        r#"itself: "b" -> "d" -> "c" -> "b""#,
    );
}

#[test]
fn a_faulty_condition_is_named_where_it_is_defined() {
    for (definition, cause) in [
        ("d", "a boolean or a function"),
        ("{not: d}", r#"itself: "c" -> "d" -> "c""#),
        ("{not: x}", "not a condition"),
        ("{and: [true]}", "two or more"),
        ("{equals: [1]}", "two values"),
        ("{yaql: {expression: x}}", "true or false"),
        (
            "{equals: [{get_resource: a}, 1]}",
            "`get_resource` is not supported",
        ),
        (
            "{equals: [{list_join: [',', [a]]}, a]}",
            "`list_join` is not supported",
        ),
    ] {
        let sections = format!(
            "conditions: {{c: {definition}, d: {{not: c}}}}\nresources: {{a: {{type: T, condition: d}}}}"
        );
        check(refusal(&sections), r#"condition "c""#, cause);
    }
}

#[test]
fn a_faulty_parameter_or_output_is_named() {
    for (definition, cause) in [
        ("{}", "no `type`"),
        ("{type: text}", "type must be string, number"),
        ("{type: string, hiden: true}", "not a known key"),
        (
            "{type: string, hidden: perhaps}",
            "hidden must be a boolean",
        ),
        (
            "{type: string, constraints: [{size: 1}]}",
            "not a known key",
        ),
        (
            "{type: string, default: x, constraints: [{range: {min: 1}}]}",
            "used on a number",
        ),
        (
            "{type: number, default: 1, constraints: [{modulo: {step: 0, offset: 0}}]}",
            "than 0",
        ),
    ] {
        check(
            refusal(&format!("parameters: {{p: {definition}}}")),
            r#"parameter "p""#,
            cause,
        );
    }
    check(refusal("outputs: {o: {}}"), r#"output "o""#, "no `value`");
    check(
        refusal("outputs: {o: {value: {get_resource: x}}}"),
        r#"output "o""#,
        "not a resource",
    );
}
