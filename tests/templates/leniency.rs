//! Templates and environments that Heat deploys although something in them is wrong or unusual.

use orchstate::stack::StackPatch;
use orchstate::{Environment, StackSpec, State};
use serde_json::{Value, json};

use crate::{edges, hot, output, properties, refusal};

fn environment(yaml: &str) -> Environment {
    Environment::from_yaml(yaml).unwrap()
}

/// A root whose output is the parameter `p` of a nested template.
fn nested(parameter: &str, properties: &str) -> StackSpec {
    let root = hot(&format!(
        "resources: {{child: {{type: child.yaml, properties: {properties}}}}}
outputs: {{out: {{value: {{get_attr: [child, p]}}}}}}"
    ));
    let child =
        format!("parameters: {{p: {parameter}}}\noutputs: {{p: {{value: {{get_param: p}}}}}}");
    StackSpec::new(root).template("child.yaml", hot(&child))
}

#[test]
fn a_condition_that_nothing_uses_is_not_evaluated() {
    let conditions = "conditions:
  undeclared: {equals: [{get_param: gone}, 1]}
  unknown: {not: gone}
  circular: {not: circular}
  malformed: {equals: [1]}
  endless: {yaql: {expression: sequence().len() > 0}}
  cut_short: {or: [true, undeclared]}";
    let using = |name| format!("{conditions}\nresources: {{db: {{type: T, condition: {name}}}}}");
    assert_eq!(edges(&StackSpec::new(hot(&using("cut_short")))), "db");
    for name in ["undeclared", "unknown", "circular", "malformed"] {
        let refusal = refusal(&using(name));
        assert!(
            refusal.starts_with(&format!("invalid condition {name:?}")),
            "{refusal}"
        );
    }
}

#[test]
fn an_output_that_cannot_be_evaluated_fails_only_its_readers() {
    for (value, cause) in [
        ("{get_resource: off_by_default}", "whose condition is false"),
        (
            "{get_attr: [off_by_default, ip]}",
            "whose condition is false",
        ),
        ("{get_param: gone}", "not a parameter"),
        ("{list_join: [',', 1]}", "`list_join` must"),
        ("{yaql: {expression: 1 / 0}}", "divides by zero"),
    ] {
        let template = hot(&format!(
            "resources: {{off_by_default: {{type: T, condition: false}}}}
outputs: {{out: {{value: {value}}}, fine: {{value: 1}}}}"
        ));
        assert_eq!(properties(StackSpec::new(template.clone())), Ok(json!({})));
        let error = output(StackSpec::new(template.clone())).unwrap_err();
        assert!(
            error.starts_with(r#"cannot resolve output "out""#) && error.contains(cause),
            "{error}"
        );

        let reading = |name| {
            let root = hot(&format!(
                "resources: {{child: {{type: child.yaml}}, reader: {{type: T, properties: {{p: {{get_attr: [child, {name}]}}}}}}}}"
            ));
            properties(StackSpec::new(root).template("child.yaml", template.clone()))
        };
        assert_eq!(reading("fine"), Ok(json!({"reader": {"p": 1}})));
        assert!(reading("out").unwrap_err().contains(cause));
    }
}

#[test]
fn a_nested_default_is_checked_only_if_it_is_used() {
    let broken = "{type: string, default: '', constraints: [{length: {min: 1}}]}";
    assert_eq!(output(nested(broken, "{p: given}")), Ok(json!("given")));
    let overridden = nested(broken, "{}").environment(environment("parameter_defaults: {p: site}"));
    assert_eq!(output(overridden), Ok(json!("site")));
    assert!(
        output(nested(broken, "{}"))
            .unwrap_err()
            .contains("at least 1 long")
    );
}

#[test]
fn a_null_property_gives_the_default_or_else_an_empty_value() {
    assert_eq!(
        output(nested("{type: number, default: 7}", "{p: null}")),
        Ok(json!(7))
    );
    for (kind, empty) in [
        ("string", json!("")),
        ("number", json!(0)),
        ("boolean", json!(false)),
        ("comma_delimited_list", json!([])),
        ("json", json!({})),
    ] {
        let parameter = format!("{{type: {kind}}}");
        assert_eq!(output(nested(&parameter, "{p: null}")), Ok(empty));
        assert!(
            output(nested(&parameter, "{}"))
                .unwrap_err()
                .contains("no value was given")
        );
    }
}

#[test]
fn a_list_parameter_takes_any_items() {
    let root = hot(
        "parameters: {p: {type: comma_delimited_list}}\noutputs: {out: {value: {get_param: p}}}",
    );
    let given = json!([null, true, 1.5, ["it's"], {"network": "ctlplane"}]);
    assert_eq!(
        output(StackSpec::new(root).parameter("p", given)),
        Ok(json!([
            "None",
            "True",
            "1.5",
            "[\"it's\"]",
            "{'network': 'ctlplane'}"
        ])),
    );
    let passing = |list| {
        output(nested(
            "{type: comma_delimited_list}",
            &format!("{{p: {list}}}"),
        ))
    };
    assert_eq!(passing("[a, null]"), Ok(json!(["a", ""])));
    assert_eq!(
        passing("[{network: ctlplane, mtu: 1500}, {network: null}]"),
        Ok(json!([
            ".member.0.network=ctlplane",
            ".member.0.mtu=1500",
            ".member.1.network=None"
        ])),
    );
}

#[test]
fn a_merge_strategy_serves_a_parameter_that_only_a_nested_template_declares() {
    let merged = |kind: &str, first: &str, second: &str| {
        let first =
            format!("parameter_merge_strategies: {{p: merge}}\nparameter_defaults: {{p: {first}}}");
        let spec = nested(&format!("{{type: {kind}}}"), "{}").environment(environment(&first));
        output(spec.environment(environment(&format!("parameter_defaults: {{p: {second}}}"))))
    };
    assert_eq!(
        merged("json", "{a: 1}", "{b: 2}"),
        Ok(json!({"a": 1, "b": 2}))
    );
    assert_eq!(
        merged("comma_delimited_list", "a", "b"),
        Ok(json!(["a", "b"]))
    );
    assert_eq!(merged("string", "a", "b"), Ok(json!("ab")));
}

/// The value that a resource inside `web1` gives, whose type the registry chooses.
fn chosen(registries: &[&str]) -> Result<Value, String> {
    let giving = |value| hot(&format!("outputs: {{out: {{value: {value}}}}}"));
    let owning = |name, of_type| {
        hot(&format!(
            "resources: {{{name}: {{type: {of_type}}}}}\noutputs: {{out: {{value: {{get_attr: [{name}, out]}}}}}}"
        ))
    };
    let spec = StackSpec::new(owning("web1", "web.yaml"))
        .template("web.yaml", owning("disk", "Disk"))
        .template("fast.yaml", giving("fast"))
        .template("slow.yaml", giving("slow"));
    let layer = |spec: StackSpec, registry| {
        spec.environment(environment(&format!("resource_registry: {registry}")))
    };
    output(registries.iter().fold(spec, layer))
}

#[test]
fn in_the_registry_a_name_beats_a_pattern_in_either_order() {
    let (name, pattern) = (
        "web1: {disk: {Disk: fast.yaml}}",
        "'w*': {disk: {Disk: slow.yaml}}",
    );
    for entries in [[name, pattern], [pattern, name]] {
        let registry = format!("{{resources: {{{}}}}}", entries.join(", "));
        assert_eq!(chosen(&[&registry]), Ok(json!("fast")));
    }
}

#[test]
fn a_pattern_in_the_registry_has_character_classes() {
    for (pattern, expected) in [
        ("web[0-9]", "fast"),
        ("w**[!2]", "fast"),
        ("web[!0-9]", "slow"),
        ("web[", "slow"),
    ] {
        let registry = format!(
            "{{Disk: slow.yaml, resources: {{'{pattern}': {{disk: {{Disk: fast.yaml}}}}}}}}"
        );
        assert_eq!(chosen(&[&registry]), Ok(json!(expected)), "{pattern}");
    }
}

#[test]
fn a_type_that_a_later_environment_maps_to_null_keeps_its_mapping() {
    assert_eq!(
        chosen(&["{Disk: fast.yaml}", "{Disk: null}"]),
        Ok(json!("fast"))
    );
}

#[test]
fn an_environment_names_files_relative_to_its_own_path() {
    let root =
        hot("resources: {net: {type: Network}}\noutputs: {out: {value: {get_attr: [net, out]}}}");
    let site = environment("resource_registry: {Network: ../network/a.yaml}");
    let spec = StackSpec::new(root).environment(site.located_at("environments/site.yaml"));
    let text = "heat_template_version: wallaby\noutputs: {out: {value: found}}";
    let spec = spec.load_files(|name| Ok::<_, ()>((name == "network/a.yaml").then(|| text.into())));
    assert_eq!(output(spec.unwrap()), Ok(json!("found")));
}

#[test]
fn a_hook_or_a_restriction_is_refused_only_for_a_resource_that_it_matches() {
    for (key, value) in [
        ("hooks", "[pre-update, pre-delete]"),
        ("restricted_actions", "replace"),
    ] {
        let guarding = |pattern| {
            format!(
                "{{Disk: fast.yaml, resources: {{'web*': {{'{pattern}': {{{key}: {value}}}}}}}}}"
            )
        };
        assert_eq!(chosen(&[&guarding("db*")]), Ok(json!("fast")));
        let refusal = chosen(&[&guarding("di*")]).unwrap_err();
        assert!(
            refusal.contains(r#"resource "disk""#)
                && refusal.contains(&format!("`{key}` is not supported")),
            "{refusal}"
        );
    }
}

#[test]
fn a_base_url_goes_before_the_names_of_templates() {
    let site = environment(
        "resource_registry: {base_url: 'https://example.test/t/', A: ../a.yaml, resources: {r: {B: b.yaml}}}",
    );
    assert!(site.files().eq([
        "https://example.test/a.yaml",
        "https://example.test/t/b.yaml"
    ]));
}

#[test]
fn an_empty_section_may_be_written_as_a_list_or_as_text() {
    let template =
        hot("parameters: []\nresources: ''\noutputs: {out: {value: 1, description: [a]}}");
    let empty = environment("{parameters: [], parameter_defaults: ''}");
    assert_eq!(
        output(StackSpec::new(template).environment(empty)),
        Ok(json!(1))
    );
}

#[test]
fn a_list_or_a_map_for_a_string_becomes_the_text_that_python_prints() {
    let spec = StackSpec::new(hot(
        "parameters: {p: {type: string, default: [a, 1.10]}}\noutputs: {out: {value: {get_param: p}}}",
    ));
    assert_eq!(output(spec.clone()), Ok(json!("['a', 1.1]")));
    let given = spec.environment(environment("parameters: {p: {b: 1, a: true}}"));
    assert_eq!(output(given), Ok(json!("{'b': 1, 'a': True}")));
}

#[test]
fn a_resource_that_is_switched_off_may_read_a_parameter_that_is_gone() {
    let template =
        hot("resources: {off_: {type: OS::Heat::None, properties: {p: {get_param: gone}}}}");
    assert_eq!(properties(StackSpec::new(template)), Ok(json!({})));
}

#[test]
fn a_graph_lets_only_a_resource_that_is_switched_off_read_a_parameter_that_is_gone() {
    let resources = |resource_type: &str| {
        format!(
            "resources:
              a: {{type: Server}}
              b: {{type: {resource_type}, properties: {{p: {{get_param: gone}}, q: {{get_resource: a}}}}}}"
        )
    };
    let written = hot(&resources("OS::Heat::None"));
    assert!(written.graph().is_ok());
    assert_eq!(edges(&StackSpec::new(written)), "a b:a");

    let mapped = StackSpec::new(hot(&resources("Alarm")))
        .environment(Environment::new().map_type("Alarm", "OS::Heat::None"));
    assert_eq!(edges(&mapped), "a b:a");
    assert_eq!(properties(mapped), Ok(json!({"a": {}})));

    assert_eq!(
        refusal(&resources("Alarm")),
        r#"invalid resource "b": it refers to "gone", which is not a parameter of the template"#
    );
}

#[test]
fn the_first_environment_that_sets_a_parameter_fixes_its_merge_strategy() {
    let merged = |first: &str| {
        let spec = StackSpec::new(hot(
            "parameters: {p: {type: json}}\noutputs: {out: {value: {get_param: p}}}",
        ));
        let strategy = format!("parameter_merge_strategies: {{default: merge}}\n{first}");
        let layers = [
            &strategy,
            "parameters: {p: {a: 1}}",
            "parameters: {p: {b: 2}}",
        ];
        output(
            layers
                .map(environment)
                .into_iter()
                .fold(spec, StackSpec::environment),
        )
    };
    assert_eq!(merged(""), Ok(json!({"b": 2})));
    assert_eq!(merged("parameters: {p: {}}"), Ok(json!({"a": 1, "b": 2})));
}

#[test]
fn a_template_with_an_infinite_number_that_is_not_used_can_be_patched() {
    let template = hot("parameters: {is_finite: {type: boolean, default: true}}
conditions: {finite: {get_param: is_finite}}
resources: {v: {type: T, properties: {p: {if: [finite, 1, .inf]}}}}");
    let state = State::new();
    let stack = state
        .transact(|tx| tx.create_stack("s", StackSpec::new(template)))
        .unwrap();
    let patch = |patch| state.transact(|tx| tx.patch_stack(&stack, patch));
    assert_eq!(patch(StackPatch::new()), Ok(()));
    assert!(patch(StackPatch::new().parameter("is_finite", false)).is_err());
}
