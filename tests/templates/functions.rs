//! Functions, and the cases in which Heat's own result is a fault.

use orchstate::stack::Function;
use orchstate::{Expr, OutputSpec, ResourceSpec, StackSpec, Template};
use serde_json::json;

use crate::{hot, output, properties, value};

#[test]
fn each_function_gives_a_value_that_a_cloud_can_take() {
    for (written, expected) in [
        (
            "{str_replace: {template: $a $ab, params: {$a: [1.0, é], $ab: yes}}}",
            json!(r#"[1.0, "\u00e9"] True"#),
        ),
        (
            "{list_join: [/, [a, null], '', [{k: 1}]]}",
            json!(r#"a//{"k": 1}"#),
        ),
        ("{str_split: [':', 'host:80', -1]}", json!("80")),
        (
            "{list_concat_unique: [[1, a], null, [1.0, b]]}",
            json!([1, "a", "b"]),
        ),
        (
            "{map_merge: [{a: 1, b: 1}, null, {b: 2}]}",
            json!({"a": 1, "b": 2}),
        ),
        (
            "{map_replace: [{a: x}, {keys: {a: b}, values: {x: z}}]}",
            json!({"b": "z"}),
        ),
        ("{filter: [[null], [a, null]]}", json!(["a"])),
        ("{contains: [b, [a, b]]}", json!(true)),
        (
            "{digest: [SHA1, '']}",
            json!("da39a3ee5e6b4b0d3255bfef95601890afd80709"),
        ),
        (
            "{make_url: {scheme: http, host: '::1', path: a b, query: {z: 1, a: b c}}}",
            json!("http://[::1]/a%20b?z=1&a=b+c"),
        ),
        (
            "{repeat: {for_each: {Z: [a, b], A: [c, d]}, template: ZA}}",
            json!(["ac", "ad", "bc", "bd"]),
        ),
        (
            "{repeat: {for_each: {Z: [a, b], A: [c, d]}, template: ZA, permutations: false}}",
            json!(["ac", "bd"]),
        ),
    ] {
        assert_eq!(value(written), Ok(expected), "{written}");
    }
}

#[test]
fn heats_defects_are_not_copied() {
    for (written, expected) in [
        ("{op: =}", json!({"op": "="})),
        (
            "{list_concat_unique: [[1, true, false, 0]]}",
            json!([1, true, false, 0]),
        ),
        (
            "{repeat: {for_each: {A: [B], B: [c]}, template: A-B}}",
            json!(["B-c"]),
        ),
        (
            "{digest: [md5, é]}",
            json!("66ddcd97cfdeabb2f6fb8a999b4bc76f"),
        ),
        (
            "{make_url: {path: p, query: {a: null, b: [1]}}}",
            json!("p?a=&b=%5B1%5D"),
        ),
        ("{get_param: [OS::stack_name, 1]}", json!("")),
    ] {
        assert_eq!(value(written), Ok(expected), "{written}");
    }
    for written in [
        "{str_split: [',', 'a,b', 1.9]}",
        "{str_split: [null, a b]}",
        "{if: [null, a, b]}",
    ] {
        assert!(value(written).is_err(), "{written}");
    }
}

#[test]
fn wrong_arguments_are_refused_with_the_request_even_beside_a_reference() {
    let template = hot("resources:
  a: {type: T}
  b: {type: T, properties: {p: {list_join: [',', [{get_resource: a}], oops]}}}");
    let refusal = r#"invalid resource "b": `list_join` must be given a delimiter and a list"#;
    assert!(template.graph().is_ok());
    let known = hot(
        "resources: {a: {type: T}, b: {type: T, properties: {p: {list_join: [',', oops, [{get_resource: a}]]}}}}",
    );
    assert_eq!(properties(StackSpec::new(known)), Err(refusal.into()));
    assert_eq!(properties(StackSpec::new(template)), Err(refusal.into()));
}

#[test]
fn what_only_heat_can_evaluate_is_refused_by_name() {
    for function in ["Fn::GetAZs", "Fn::Join"] {
        let refusal = value(&format!("{{'{function}': []}}")).unwrap_err();
        assert!(
            refusal.contains(&format!("`{function}` is not supported")),
            "{refusal}"
        );
    }
}

#[test]
fn data_is_never_searched_for_functions() {
    let template = hot("parameters: {p: {type: json}}
resources:
  g:
    type: OS::Heat::ResourceGroup
    properties: {resource_def: {type: OS::Heat::Value, properties: {value: {get_param: p}}}}
outputs: {out: {value: {get_attr: [g, value, get_file]}}}");
    let spec = StackSpec::new(template)
        .file("a0", "text")
        .parameter("p", json!({"get_file": "a%index%"}));
    assert_eq!(output(spec), Ok(json!(["a0"])));
}

#[test]
fn the_order_of_a_maps_keys_reaches_functions_through_parameters_and_nested_stacks() {
    let child = "heat_template_version: wallaby
parameters: {p: {type: json}}
outputs: {out: {value: {repeat: {for_each: {K: {get_param: p}}, template: K}}}}";
    let template = hot("parameters: {p: {type: json, default: {z: 1, b: 2}}}
resources: {c: {type: c.yaml, properties: {p: {map_merge: [{get_param: p}, {a: 3, z: 4}]}}}}
outputs: {out: {value: {get_attr: [c, out]}}}");
    let spec = StackSpec::new(template).file("c.yaml", child);
    let sent = serde_json::from_str(&serde_json::to_string(&spec).unwrap()).unwrap();
    for spec in [spec, sent] {
        assert_eq!(output(spec), Ok(json!(["z", "b", "a"])));
    }
}

#[test]
fn the_builder_has_every_function_whatever_version_it_adds_to() {
    let select = Expr::call(Function::FnSelect, json!([1, ["a", "b"]]));
    let text = Expr::str_replace(Expr::file("motd"), [("WHO", select)]);
    let old = Template::from_yaml("heat_template_version: 2013-05-23").unwrap();
    for template in [Template::new(), old] {
        let list = Expr::call(
            Function::ListConcat,
            Expr::list([Expr::list([text.clone()])]),
        );
        let child = template.output("out", OutputSpec::new(list));
        let root = Template::new()
            .resource("c", ResourceSpec::new("c.yaml"))
            .output("out", OutputSpec::new(Expr::attribute("c", "out")));
        let spec = StackSpec::new(root)
            .template("c.yaml", child)
            .file("motd", "hello WHO");
        assert_eq!(output(spec), Ok(json!(["hello b"])));
    }
}

#[test]
fn a_value_is_converted_to_its_type_and_none_reads_no_file() {
    let spec = |resource: &str| {
        StackSpec::new(hot(&format!(
            "resources: {{v: {resource}}}\noutputs: {{out: {{value: {{get_attr: [v, value]}}}}}}"
        )))
    };
    let typed = |kind, given| {
        output(spec(&format!(
            "{{type: OS::Heat::Value, properties: {{type: {kind}, value: {given}}}}}"
        )))
    };
    assert_eq!(typed("number", "'2.50'"), Ok(json!(2.5)));
    assert_eq!(typed("boolean", "'yes'"), Ok(json!(true)));
    assert_eq!(typed("string", "true"), Ok(json!("True")));
    assert!(typed("json", "[1]").is_err());
    assert_eq!(
        output(spec(
            "{type: OS::Heat::None, properties: {p: {get_file: absent}}}"
        )),
        Ok(json!(null))
    );
}

#[test]
fn each_algorithm_gives_its_own_digest() {
    // What Python's hashlib gives for "abc".
    for (algorithm, length, start) in [
        ("md5", 32, "900150983cd24fb0"),
        ("sha1", 40, "a9993e364706816a"),
        ("sha224", 56, "23097d223405d822"),
        ("sha256", 64, "ba7816bf8f01cfea"),
        ("sha384", 96, "cb00753f45a35e8b"),
        ("sha512", 128, "ddaf35a193617aba"),
    ] {
        let digest = value(&format!("{{digest: [{algorithm}, abc]}}")).unwrap();
        let digest = digest.as_str().unwrap();
        assert_eq!((digest.len(), &digest[..16]), (length, start));
    }
}
