//! YAML as Heat reads it.

use orchstate::stack::TemplateWarning;
use orchstate::{Environment, StackSpec, Template, TemplateFault};
use serde_json::json;

use crate::{hot, output, refusal, value};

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
        ("a: 1\nb: 2\n c: 3\n", 3),
        ("a:\r\n\tb: 1\r\n", 2),
        ("a: 1\nb: 'c\n\n", 2),
        ("a: 1\nb: \0\n", 2),
        ("a: &a\n- *a\n", 2),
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

/// The value of an output that is written over several lines.
fn block(yaml: &str) -> Result<serde_json::Value, String> {
    output(StackSpec::new(hot(&format!(
        "outputs:\n out:\n  value:{yaml}"
    ))))
}

fn warnings(template: &Template) -> Vec<String> {
    template
        .warnings()
        .iter()
        .map(ToString::to_string)
        .collect()
}

#[test]
fn what_only_yaml_1_1_takes_is_read() {
    assert_eq!(value("{list_join: [-, [a, b]]}"), Ok(json!("a-b")));
    assert_eq!(value("{a:[1]}"), Ok(json!({"a": [1]})));
    assert_eq!(
        value("[?a, b: c, d:e, f?]"),
        Ok(json!([{"a": null}, {"b": "c"}, "d:e", "f?"]))
    );
    assert_eq!(block(" \"a\"#c"), Ok(json!("a")));
    assert_eq!(block("\n  |\n   a"), Ok(json!("a")));
}

#[test]
fn what_pyyaml_refuses_is_read_if_its_meaning_is_plain() {
    assert_eq!(
        block("\n  -\ta: 0\n\t\n  - &b.c 1\n  - *b.c"),
        Ok(json!([{"a": 0}, 1, 1]))
    );
    assert_eq!(value(r#"[::1, "\ud83d\ude00"]"#), Ok(json!(["::1", "😀"])));
}

#[test]
fn each_style_of_scalar_folds_its_lines_in_its_own_way() {
    for (yaml, text) in [
        (" a\n   b\n\n   c # d", "a b\nc"),
        (" 'a'' \n b'", "a' b"),
        (" \"a \\\n  b\\t\\x41\"", "a b\tA"),
        (" |\n   a\n    b\n\n", "a\n b\n"),
        (" |+\n   a\n\n", "a\n\n"),
        (" |1-\n    a\n", " a"),
        (" >\n   a\n   b\n\n   c\n    d\n   e", "a b\nc\n d\ne"),
    ] {
        assert_eq!(block(yaml), Ok(json!(text)), "{yaml:?}");
    }
}

#[test]
fn an_anchor_on_a_keys_line_is_the_keys_and_one_above_it_is_the_maps() {
    assert_eq!(
        block("\n  - &map\n    &key a: 1\n  - *map\n  - *key"),
        Ok(json!([{"a": 1}, {"a": 1}, "a"]))
    );
}

#[test]
fn a_standard_tag_gives_what_heat_stores() {
    for (yaml, expected) in [
        ("!!binary aGk=", json!("hi")),
        ("!!timestamp 2024-01-15", json!("2024-01-15")),
        ("! '12'", json!(12)),
        ("!!int '0o17'", json!(15)),
        ("!!float 1:30", json!(90.0)),
        ("!!bool yEs", json!(true)),
        ("!!set {1, a, 1}", json!([1, "a"])),
        ("!!omap [b: 1, 2: c]", json!([["b", 1], [2, "c"]])),
        ("!<tag:yaml.org,2002:str> 1", json!("1")),
    ] {
        assert_eq!(value(yaml), Ok(expected), "{yaml}");
    }
    for misfit in ["!!binary /w==", "!!int a", "!!str [a]", "!!omap [[a, b]]"] {
        assert!(
            refusal(&format!("description: {misfit}")).contains("does not fit its tag"),
            "{misfit}"
        );
    }
}

#[test]
fn a_repeated_key_has_its_last_value_and_is_a_warning() {
    let twice = hot("parameters: {old: {type: string}}
parameters:
  p: {type: string}
  p: {type: number}
outputs: {out: {value: [0, {a: 1,
  a: 2}]}}");
    assert_eq!(
        twice,
        hot("parameters: {p: {type: number}}\noutputs: {out: {value: [0, {a: 2}]}}")
    );
    assert_eq!(
        warnings(&twice),
        [
            r#"line 3: the key "parameters" is repeated, and has its last value"#,
            r#"line 5: the key "parameters.p" is repeated, and has its last value"#,
            r#"line 7: the key "outputs.out.value.1.a" is repeated, and has its last value"#,
        ]
    );
}

#[test]
fn json_may_repeat_a_key_too_and_has_lines_if_it_is_text() {
    let text = r#"{"heat_template_version": "wallaby", "description": "\": \\",
        "outputs": {"out": {"value": [{"a": 1,
        "a": 2}]}}}"#;
    for (template, expected) in [
        (Template::from_yaml(text).unwrap(), Some(3)),
        (serde_json::from_str(text).unwrap(), None),
    ] {
        let [TemplateWarning::RepeatedKey { path, line, .. }] = template.warnings() else {
            panic!("{:?}", template.warnings());
        };
        assert_eq!(
            (&*path.join("."), *line),
            ("outputs.out.value.0.a", expected)
        );
        assert_eq!(output(StackSpec::new(template)), Ok(json!([{"a": 2}])));
    }
}

#[test]
fn an_environment_and_a_parameters_json_keep_the_last_value() {
    let template = hot("parameters: {p: {type: json}}\noutputs: {out: {value: {get_param: p}}}");
    let environment = Environment::from_yaml(r#"parameters: {p: '{}', p: '{"a": 1, "a": 2}'}"#);
    let spec = StackSpec::new(template).environment(environment.unwrap());
    assert_eq!(output(spec), Ok(json!({"a": 2})));
}

#[test]
fn a_warning_does_not_name_a_key_inside_a_default() {
    let template = hot(
        "parameters: {p: {type: json, hidden: true, default: &d {s3cret: 1, s3cret: 2}}}
outputs: {out: {value: *d}}",
    );
    assert_eq!(
        warnings(&template),
        [r#"line 2: a key inside "parameters.p.default" is repeated, and has its last value"#]
    );
}

#[test]
fn a_repeated_key_that_could_lose_an_object_is_refused() {
    let policies = "deletion_policy: Retain, deletion_policy: Delete";
    for (sections, key) in [
        (
            "resources: {a: {type: T}}\nresources: {b: {type: T}}",
            "resources",
        ),
        ("resources: {a: {type: T}, a: {type: U}}", "resources.a"),
        (
            "resources: {a: {type: T, POLICIES}}",
            "resources.a.deletion_policy",
        ),
        (
            "resources: {a: {type: T, external_id: x, external_id: ~}}",
            "resources.a.external_id",
        ),
        ("resources: {a: {type: T, type: U}}", "resources.a.type"),
        (
            "resources: {a: {type: T, condition: true, condition: false}}",
            "resources.a.condition",
        ),
        (
            "resources: {a: {type: T, <<: {deletion_policy: Retain}, <<: {deletion_policy: Delete}}}",
            "resources.a.deletion_policy",
        ),
        (
            "resources: {a: {type: T, <<: [{POLICIES}]}}",
            "resources.a.deletion_policy",
        ),
        (
            "outputs: {o: {value: &r {type: T, POLICIES}}}\nresources: {a: *r}",
            "resources.a.deletion_policy",
        ),
    ] {
        let refusal = refusal(&sections.replace("POLICIES", policies));
        assert!(
            refusal.contains(&format!("the key {key:?} is repeated")),
            "{refusal}"
        );
    }
    let json = r#"{"heat_template_version": "wallaby", "resources": {"a": {"type": "T"}}, "resources": {}}"#;
    let error = serde_json::from_str::<Template>(json).unwrap_err();
    assert!(
        error.to_string().contains("could lose an object"),
        "{error}"
    );
    assert_eq!(
        hot("resources: {a: {type: T}, a: {type: T}}")
            .warnings()
            .len(),
        1
    );
}

#[test]
fn a_list_under_one_merge_key_overrides_without_a_warning() {
    let merged = hot("resources: {a: {<<: [{type: T}, {type: U}]}}");
    assert_eq!(merged, hot("resources: {a: {type: T}}"));
    assert_eq!(merged.warnings().len(), 0);
}

#[test]
fn a_slip_that_would_show_a_hidden_parameter_is_refused() {
    for (sections, words) in [
        ("parameters: {p: HIDDEN, p: {type: string}}", "could show"),
        (
            "parameters: {p: HIDDEN}\nparameters: {p: {type: string}}",
            "could show",
        ),
        (
            "parameters: {p: HIDDEN}\nparameters: {}\nparameters: {p: {type: string}}",
            "could show",
        ),
        (
            "parameters: {p: {type: string, hidden: true, hidden: false}}",
            "could show",
        ),
        ("parameters: {p: {type: string, hidden: }}", "a boolean"),
    ] {
        let refusal = refusal(&sections.replace("HIDDEN", "{type: string, hidden: true}"));
        assert!(refusal.contains(words), "{refusal}");
    }
    let still_hidden =
        "parameters: {p: {type: json, hidden: true}, p: {type: string, hidden: yes}}";
    assert_eq!(hot(still_hidden).warnings().len(), 1);
}

#[test]
fn an_environment_that_repeats_a_section_is_refused() {
    for text in [
        "parameter_defaults: {policy: Retain}\nparameter_defaults: {size: 2}",
        "resource_registry: {A: a.yaml}\nresource_registry: {B: b.yaml}",
        "resource_registry: {resources: {a: {A: B}},\n  resources: {b: {A: B}}}",
    ] {
        let refusal = Environment::from_yaml(text).unwrap_err().to_string();
        assert!(
            refusal.contains("line 2") && refusal.contains("is repeated"),
            "{refusal}"
        );
    }
}
