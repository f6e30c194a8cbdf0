//! Templates as people save them, and graphs as the examples print them.

#[path = "../../examples/support/graph_dot.rs"]
mod graph_dot;
#[path = "../../examples/support/placeholders.rs"]
mod placeholders;

use orchstate::{ResourceSpec, StackSpec, Template};
use serde_json::json;

use crate::{hot, properties, refusal};

const CLEAN: &str = "\
heat_template_version: '2021-04-16'
resources:
  a:
    type: T
    properties:
      day: '2024-01-02'
      script: |
        one
        two
";

fn read(name: &str, bytes: impl AsRef<[u8]>) -> Result<Template, String> {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join(name), bytes).unwrap();
    crate::template_file::read(&folder.path().join(name))
}

#[test]
fn line_ends_marks_comments_and_bare_dates_change_nothing() {
    let clean = read("t.yaml", CLEAN).unwrap();
    let expected = json!({"a": {"day": "2024-01-02", "script": "one\ntwo\n"}});
    assert_eq!(properties(StackSpec::new(clean.clone())), Ok(expected));

    let utf16 = format!("\u{feff}{CLEAN}");
    let variants = [
        CLEAN.replace('\n', "\r\n").into_bytes(),
        format!("\u{feff}{CLEAN}").into_bytes(),
        utf16.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        format!("# top\n---\n{}", CLEAN.replace("T\n", "T # why\n")).into_bytes(),
        CLEAN.replace('\'', "").into_bytes(),
    ];
    for variant in variants {
        assert_eq!(read("t.yaml", variant).unwrap(), clean);
    }
    assert!(
        read("t.yaml", b"description: caf\xe9")
            .unwrap_err()
            .ends_with("not valid UTF-8")
    );
}

#[test]
fn json_is_read_with_a_mark_and_with_its_own_escapes() {
    let text =
        "\u{feff}{\"heat_template_version\": \"wallaby\", \"description\": \"\\ud83d\\ude00\"}";
    assert_eq!(read("t.json", text), Ok(Template::new().description("😀")));
}

#[test]
fn anchors_and_merge_keys_are_applied() {
    let spec = StackSpec::new(hot("
resources:
  a: {type: T, properties: &shared {x: 1, y: 2}}
  b: {type: T, properties: {y: 3, <<: *shared, 80: http}}"));
    assert_eq!(
        properties(spec).unwrap()["b"],
        json!({"x": 1, "y": 3, "80": "http"})
    );
}

#[test]
fn what_would_be_lost_silently_is_refused() {
    let twice = refusal("resources: {a: {type: T}, a: {type: U}}");
    assert!(
        twice.contains(r#"the key "resources.a" is repeated"#),
        "{twice}"
    );
    assert!(refusal("description: !Ref a").contains("it has a tag"));
    assert!(refusal("outputs: {o: {value: .nan}}").contains("must be finite"));
}

#[test]
fn empty_sections_are_allowed() {
    let template =
        hot("description:\nparameter_groups:\nparameters:\nconditions:\nresources:\noutputs:");
    assert_eq!(template, Template::new());
}

#[test]
fn a_name_stays_text_in_dot() {
    let template = Template::new()
        .resource("a\"];\n\\", ResourceSpec::new("&lt;\\N"))
        .resource("b", ResourceSpec::new("T").depends_on("a\"];\n\\"));
    let dot = graph_dot::of(&template.graph().unwrap());
    assert_eq!(
        Vec::from_iter(dot.lines().skip(2)),
        [
            r#"  "a\"];&#10;\\" [label="a\"];&#10;\\\n&amp;lt;\\N"];"#,
            r#"  "b" [label="b\nT"];"#,
            r#"  "b" -> "a\"];&#10;\\";"#,
            "}",
        ],
    );
}

#[test]
fn placeholders_meet_their_constraints() {
    let template = hot("
parameters:
  a: {type: string, constraints: [{length: {min: 20}}]}
  b: {type: number, constraints: [{range: {min: 10, max: 20}}, {modulo: {step: 7, offset: 1}}]}
  c: {type: comma_delimited_list, constraints: [{allowed_values: [x, y]}]}
  d: {type: json, constraints: [{length: {max: 2}}]}
  e: {type: boolean}
  f: {type: number, constraints: [{range: {max: -5}}]}");
    let values = placeholders::for_templates(std::slice::from_ref(&template)).into_iter();
    let spec = values.fold(StackSpec::new(template), |spec, (k, v)| {
        spec.parameter(k, v)
    });
    assert_eq!(properties(spec), Ok(json!({})));
}

#[test]
fn a_members_template_is_among_the_files_when_it_is_given_as_data() {
    let (kind, member) = ("OS::Heat::ResourceGroup", json!({"type": "web.yaml"}));
    let inner_group = json!({"type": kind, "properties": {"resource_def": member}});
    for member in [member, inner_group] {
        let group = ResourceSpec::new(kind).property("resource_def", member);
        let template = Template::new().resource("web", group);
        assert!(template.files().eq(["web.yaml"]));
    }
}
