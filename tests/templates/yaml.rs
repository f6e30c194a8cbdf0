//! YAML as Heat reads it.

use orchstate::{Environment, StackSpec, Template, TemplateFault};
use serde_json::json;

use crate::{hot, output, value};

#[test]
fn bare_scalars_mean_what_they_do_to_python() {
    assert_eq!(
        value(
            "[yes, Off, y, ~, 0644, 089, 0x1F, 0b11, 1_000, 12:30, 1:2:3.5, 1e5, 1.0e+5, .5, -.5, 2024-01-15, !!str 1, 99999999999999999999]"
        ),
        Ok(json!([
            true,
            false,
            "y",
            null,
            420,
            "089",
            31,
            3,
            1000,
            750,
            3723.5,
            "1e5",
            1e5,
            0.5,
            "-.5",
            "2024-01-15",
            "1",
            "99999999999999999999"
        ])),
    );
}

#[test]
fn a_bare_yes_in_a_condition_is_true() {
    let template = hot("parameters: {keep: {type: boolean, default: true}}
resources: {db: {type: T, condition: {equals: [{get_param: keep}, yes]}}}");
    assert!(template.graph().unwrap().resource("db").is_some());
}

#[test]
fn a_number_that_is_given_for_text_keeps_its_spelling() {
    let template = hot("parameters:
  version: {type: string, default: 1.10, constraints: [{allowed_values: [1.10]}]}
  mode: {type: number, default: 0644}
  pin: {type: string}
  ports: {type: comma_delimited_list}
resources: {net: {type: T, external_id: 0123}}
outputs: {out: {value: [get_param: version, get_param: mode, get_param: pin, get_param: ports, get_resource: net]}}");
    let environment =
        Environment::from_yaml("parameters: {pin: 007}\nparameter_defaults: {ports: [22:22]}")
            .unwrap();
    let spec = StackSpec::new(template).environment(environment);
    let sent = serde_json::from_str(&serde_json::to_string(&spec).unwrap()).unwrap();
    for spec in [spec, sent] {
        assert_eq!(
            output(spec),
            Ok(json!(["1.10", 420, "007", ["22:22"], "0123"]))
        );
    }
}

#[test]
fn a_quoted_or_json_merge_key_is_a_key() {
    assert_eq!(
        value("{'<<': {a: 1}, <<: {b: 2}}"),
        Ok(json!({"<<": {"a": 1}, "b": 2}))
    );
    let text = r#"{"heat_template_version": "wallaby", "outputs": {"out": {"value": {"<<": {"a": 1e5}}}}}"#;
    for template in [
        Template::from_yaml(text).unwrap(),
        serde_json::from_str(text).unwrap(),
    ] {
        assert_eq!(
            output(StackSpec::new(template)),
            Ok(json!({"<<": {"a": 1e5}}))
        );
    }
}

#[test]
fn a_file_reads_alike_however_it_was_saved_or_indented() {
    let clean = "heat_template_version: 2021-04-16 # quoted or not
outputs:
  out:
    description: \"over
    two lines\"
    value: [
    a,
    ]
  script:
    value: |
      one
      two
";
    let saved = format!("\u{feff}{}", clean.replace('\n', "\r\n"));
    assert_eq!(
        Template::from_yaml(&saved).unwrap(),
        Template::from_yaml(clean).unwrap()
    );
}

#[test]
fn text_that_cannot_be_parsed_is_refused_with_its_place() {
    for (text, place) in [
        ("a: 1\nb: !Ref c\n", 2),
        ("a: 1\nb: 2\na: 3\n", 3),
        ("a: 1\n---\nb: 2\n", 2),
        ("a: [1\n", 1),
    ] {
        let error = Template::from_yaml(text).unwrap_err();
        assert!(
            matches!(error.fault(), TemplateFault::Unreadable { line, .. } if *line == place),
            "{error}"
        );
    }
}

#[test]
fn a_later_merge_key_wins_and_in_its_list_an_earlier_map() {
    assert_eq!(
        value("{<<: {a: 1, b: 1}, <<: [{a: 2}, {a: 3, c: 3}]}"),
        Ok(json!({"a": 2, "b": 1, "c": 3}))
    );
}
