//! Environments, and the names of files.

use std::convert::Infallible;

use orchstate::{Environment, StackSpec, State};
use serde_json::json;

use crate::{hot, output};

fn with(spec: StackSpec, environments: &[&str]) -> StackSpec {
    (environments.iter()).fold(spec, |spec, text| {
        spec.environment(Environment::from_yaml(text).unwrap())
    })
}

/// The path and the type of each action that can start at once.
fn first_actions(spec: StackSpec) -> Result<Vec<String>, String> {
    let claimed = State::new().transact(|tx| {
        tx.create_stack("s", spec)
            .and_then(|_| tx.claim_actions(99))
    });
    let mut actions = Vec::from_iter(
        claimed
            .map_err(|it| it.to_string())?
            .iter()
            .map(|it| format!("{} {}", it.path(), it.resource_type())),
    );
    actions.sort();
    Ok(actions)
}

#[test]
fn the_request_beats_parameters_which_beat_defaults_and_a_later_null_changes_nothing() {
    let template = hot(
        "parameters: {a: &p {type: string, default: own}, b: *p, c: *p, d: *p}
outputs: {out: {value: [get_param: a, get_param: b, get_param: c, get_param: d]}}",
    );
    let environments = [
        "parameters: {a: file, b: file}",
        "parameters: {b: null}\nparameter_defaults: {b: default, c: default, unused: 1}",
    ];
    let spec = with(StackSpec::new(template), &environments).parameter("a", "request");
    assert_eq!(
        output(spec),
        Ok(json!(["request", "file", "default", "own"]))
    );
}

#[test]
fn values_are_merged_where_a_strategy_says_so() {
    let template = hot(
        "parameters: {list: {type: comma_delimited_list}, map: {type: json}}
outputs: {out: {value: [get_param: list, get_param: map]}}",
    );
    let first = "parameters: {list: 'a,b', map: {x: {a: 1}}}\nparameter_merge_strategies: {default: merge, map: deep_merge}";
    let spec = with(
        StackSpec::new(template),
        &[first, "parameters: {list: [c], map: {x: {b: 2}}}"],
    );
    assert_eq!(
        output(spec),
        Ok(json!([["a", "b", "c"], {"x": {"a": 1, "b": 2}}]))
    );
}

#[test]
fn an_exact_entry_beats_a_wildcard_and_a_resources_own_serves_only_it() {
    let template = hot(
        "resources: {a: {type: Old::A}, b: {type: Old::B}, c: {type: Old::B}, wrapped: {type: Bucket}}",
    );
    let registry = "resource_registry:
  Old::*: New::*
  Old::A: Exact
  Bucket: bucket.yaml
  resources: {b: {Old::B: Own}, 'wrap*': {log: {Log: Quiet}}}";
    let bucket =
        "heat_template_version: wallaby\nresources: {real: {type: Bucket}, log: {type: Log}}";
    let spec = with(StackSpec::new(template), &[registry]).file("bucket.yaml", bucket);
    assert_eq!(
        first_actions(spec).unwrap(),
        [
            "a Exact",
            "b Own",
            "c New::B",
            "wrapped/log Quiet",
            "wrapped/real Bucket"
        ]
    );
}

#[test]
fn what_an_environment_cannot_mean_is_refused() {
    for text in [
        "parameters:\n",
        "paramters: {}",
        "resource_registry: {resources: {db: {Server: [a]}}}",
    ] {
        assert!(
            Environment::from_yaml(text)
                .unwrap_err()
                .to_string()
                .starts_with("invalid environment: ")
        );
    }
    for registry in ["{A: B, B: A}", "{'A*': a.yaml}", "{'A*': 'AA*'}"] {
        let spec = with(
            StackSpec::new(hot("resources: {r: {type: A}}")),
            &[&format!("resource_registry: {registry}")],
        );
        assert!(
            first_actions(spec)
                .unwrap_err()
                .contains("the registry maps"),
            "{registry}"
        );
    }
}

#[test]
fn files_are_loaded_and_found_relative_to_the_file_that_names_them() {
    let template = hot("resources:
  g: {type: OS::Heat::ResourceGroup, properties: {resource_def: {type: lib/web.yaml}}}
  off: {type: OS::Heat::None, properties: {p: {get_file: absent}}}
outputs: {out: {value: [{get_file: ./boot.sh}, {get_attr: [g, boot, 0]}]}}");
    assert!(template.files().eq(["./boot.sh", "absent", "lib/web.yaml"]));
    let environment = Environment::new()
        .map_type("Db", "../lib/db.yaml")
        .located_at("env/site.yaml");
    let mut asked = Vec::new();
    let spec = StackSpec::new(template)
        .environment(environment)
        .load_files(|name| {
            asked.push(name.to_owned());
            Ok::<_, Infallible>(match name {
                "lib/web.yaml" => Some(
                    "heat_template_version: wallaby\noutputs: {boot: {value: [get_file: boot.sh]}}"
                        .into(),
                ),
                "absent" => None,
                _ => Some(format!("text of {name}")),
            })
        });
    asked.sort();
    assert_eq!(
        asked,
        [
            "absent",
            "boot.sh",
            "lib/boot.sh",
            "lib/db.yaml",
            "lib/web.yaml"
        ]
    );
    assert_eq!(
        output(spec.unwrap()),
        Ok(json!(["text of boot.sh", ["text of lib/boot.sh"]]))
    );
}

#[test]
fn a_fault_in_a_nested_template_is_refused_with_its_file_and_its_place_in_the_tree() {
    let template = hot("resources:
  net: {type: T}
  g:
    type: OS::Heat::ResourceGroup
    properties: {resource_def: {type: lib/web.yaml, properties: {net: {get_resource: net}}}}");
    let web = "heat_template_version: wallaby
parameters: {net: {type: string}}
resources: {vm: {type: T, properties: {p: {get_file: boot.sh}}}}";
    assert_eq!(
        first_actions(StackSpec::new(template).file("lib/web.yaml", web)).unwrap_err(),
        r#"invalid resource "vm" in "lib/web.yaml", under "g/0": it needs the file "lib/boot.sh", which the request does not have"#,
    );
}

#[test]
fn json_that_is_given_as_text_is_merged_too() {
    let template = hot("parameters: {p: {type: json}}\noutputs: {out: {value: {get_param: p}}}");
    let environments = [
        "parameters: {p: '{\"a\": 1}'}\nparameter_merge_strategies: {p: merge}",
        "parameters: {p: {b: 2}}",
        "parameters: {p: '{\"c\": 3}'}",
    ];
    let spec = with(StackSpec::new(template), &environments);
    assert_eq!(output(spec), Ok(json!({"a": 1, "b": 2, "c": 3})));
}
