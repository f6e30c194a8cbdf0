//! Reading a charm's files.

use orchstate::fleet::{Charm, CharmFault, FileFault, OptionSpec, OptionType};
use orchstate::{ApplicationSpec, Endpoint, Error, State};

use super::{DB, charm};

fn refusal(files: &[(&str, &str)]) -> String {
    Charm::from_files(files.iter().copied())
        .unwrap_err()
        .to_string()
}

#[test]
fn shorthand_and_untyped_options_read_as_their_long_forms() {
    let read = charm(
        "wiki",
        "provides: {site: http}\nrequires: {data: {interface: sql, limit: 1, optional: yes, other: 1}}\n\
         peers: {ring: {interface: gossip, limit: null}}\nstorage: {x: 1}\n\
         config: {options: {title: {default: 1.10, description: Its name}, bare: null, zoom: {type: float, default: 2}}}",
    );
    let text = || OptionSpec::new(OptionType::String);
    let built = Charm::new("wiki")
        .endpoint(Endpoint::peer("ring", "gossip"))
        .endpoint(Endpoint::requirer("data", "sql").with_limit(1).optional())
        .endpoint(Endpoint::provider("site", "http"))
        .option(
            "title",
            text().with_default("1.10").with_description("Its name"),
        )
        .option("bare", text())
        .option("zoom", OptionSpec::new(OptionType::Float).with_default(2.0));
    assert_eq!(read, built);
    let sent = serde_json::to_string(&read).unwrap();
    assert_eq!(serde_json::from_str::<Charm>(&sent).unwrap(), built);
}

#[test]
fn split_files_win_over_the_unified_one_which_fills_in_for_them() {
    let unified = (
        "a/charmcraft.yaml",
        "name: other\nconfig: {options: {old: {}}}",
    );
    let (metadata, config) = (
        ("a/metadata.yaml", "name: wiki"),
        ("a\\config.yaml", "options: {new: {}}"),
    );
    let read = |files: &[(&str, &str)]| {
        let charm = Charm::from_files(files.iter().copied()).unwrap();
        format!("{} {:?}", charm.name(), charm.options().keys())
    };
    assert_eq!(
        read(&[unified, metadata, config, ("README.md", "[")]),
        r#"wiki ["new"]"#
    );
    assert_eq!(read(&[unified, metadata]), r#"wiki ["old"]"#);
    assert_eq!(read(&[unified, config]), r#"other ["new"]"#);
    assert_eq!(read(&[metadata, ("config.yaml", "options:")]), "wiki []");
}

#[test]
fn a_file_as_people_save_it_reads_like_a_clean_one() {
    let saved =
        format!("\u{feff}# A comment\n---\nname: first\nname: db{DB}...\n").replace('\n', "\r\n");
    assert_eq!(
        Charm::from_files([("charmcraft.yaml", saved)]).unwrap(),
        charm("db", DB)
    );
}

#[test]
fn each_refusal_names_the_file_and_the_cause() {
    for (rest, cause) in [
        (
            "requires: {data: {limit: 1}}",
            r#"it has no "requires.data.interface""#,
        ),
        (
            "requires: {data: [sql]}",
            r#""requires.data" must be an interface's name, or a map"#,
        ),
        (
            "requires: {data: {interface: sql, scope: local}}",
            "must be global or container",
        ),
        (
            "requires: {data: {interface: sql, limit: -1}}",
            "must be a whole number",
        ),
        (
            "requires: {a: sql}\nprovides: {a: sql}",
            "endpoint x:a: it is listed twice",
        ),
        (
            "requires: {a: sql}\nextra-bindings: {a: }",
            "endpoint x:a: it is listed twice",
        ),
        (
            "subordinate: true\nprovides: {a: {interface: sql, scope: container}}",
            "requires no container-scoped",
        ),
        ("subordinate: maybe", "must be true or false"),
        ("provides: {info: juju-info}", "reserved"),
        (
            "requires: {juju-info: {interface: juju-info, scope: container}}",
            "reserved",
        ),
        ("config: {}", r#"it has no "config.options""#),
        (
            "config: {options: {a: {type: list}}}",
            "must be string, int, float, boolean or secret",
        ),
        (
            "config: {options: {a: {default: yes}}}",
            r#"the default of option "a" must be a string"#,
        ),
        (
            "config: {options: {a: {type: int, default: 1.0}}}",
            "must be a whole number",
        ),
        (
            "config: {options: {a: {type: float, default: '1.5'}}}",
            "must be a finite number",
        ),
        (
            "config: {options: {a: {type: secret, default: hunter2}}}",
            "must be empty, or a URI",
        ),
    ] {
        let message = refusal(&[("x/charmcraft.yaml", &format!("name: x\n{rest}"))]);
        assert!(
            message.starts_with(r#"cannot use the charm "x" in x/charmcraft.yaml: "#),
            "{message}"
        );
        assert!(
            message.contains(cause) && !message.contains("hunter2"),
            "{message}"
        );
    }
    let metadata = ("metadata.yaml", "name: x");
    assert!(
        refusal(&[metadata, ("config.yaml", "port: 1")])
            .ends_with(r#"in config.yaml: it has no "options""#)
    );
    assert!(refusal(&[metadata, ("config.yaml", "a: [")]).contains("in config.yaml: line "));
    assert!(refusal(&[("metadata.yaml", "summary: x")]).ends_with(r#"it has no "name""#));
    assert!(
        refusal(&[("config.yaml", "options:")]).ends_with("no metadata.yaml or charmcraft.yaml")
    );
    assert_eq!(
        charm("juju-x", "provides: {juju-info: juju-info}")
            .endpoints()
            .len(),
        1
    );
}

#[test]
fn a_file_that_expands_or_nests_past_the_limit_is_refused() {
    let fault = |text: String| {
        *Charm::from_files([("metadata.yaml", text)])
            .unwrap_err()
            .fault
    };
    let doubled = (0..40).map(|n| format!("k{}: &a{} [*a{n}, *a{n}]\n", n + 1, n + 1));
    let laughs = format!("k0: &a0 x\n{}", String::from_iter(doubled));
    assert!(matches!(
        fault(laughs),
        CharmFault::File(FileFault::TooLarge { .. })
    ));
    let deep = format!("a: {}{}", "[".repeat(70), "]".repeat(70));
    assert_eq!(
        fault(deep),
        CharmFault::File(FileFault::TooDeep { limit: 64 })
    );
}

#[test]
fn a_charm_built_in_rust_is_checked_when_it_is_used() {
    let add = |spec| {
        State::new()
            .transact(|tx| tx.add_application(spec))
            .unwrap_err()
    };
    let spec = |charm| ApplicationSpec::new("app").charm(charm);
    let unfit = Charm::new("x").option(
        "port",
        OptionSpec::new(OptionType::Int).with_default("http"),
    );
    assert!(matches!(add(spec(unfit)), Error::Charm(_)));
    assert!(matches!(
        add(spec(Charm::new("x").subordinate())),
        Error::Charm(_)
    ));
    let beside = add(spec(Charm::new("x")).endpoint(Endpoint::peer("a", "b")));
    assert!(beside.to_string().contains("its charm alone declares"));
}

#[test]
fn go_has_more_spellings_of_numbers_than_python() {
    let options = "a: {type: int, default: 0X1F}, b: {type: int, default: -0o17}, \
        c: {type: float, default: 089}, d: {default: 089}";
    let read = charm("x", &format!("config: {{options: {{{options}}}}}"));
    let default = |(_, option): (_, &OptionSpec)| option.default().unwrap().clone();
    assert_eq!(
        Vec::from_iter(read.options().iter().map(default)),
        [31.into(), (-15).into(), 89.0.into(), "089".into()]
    );
}

#[test]
fn keys_and_numbers_read_as_they_do_in_go() {
    let options = "on: {default: 22:22}, no: {default: 1e3}, off: {type: float, default: 1e-3}, \
        1.10: {type: float, default: -.5}, mode: {type: int, default: 0o755}, tls: {type: boolean, default: n}";
    let read = charm("x", &format!("config: {{options: {{{options}}}}}"));
    let defaults = read
        .options()
        .iter()
        .map(|(name, it)| format!("{name}={}", it.default().unwrap()));
    assert_eq!(
        Vec::from_iter(defaults),
        [
            "1.10=-0.5",
            "mode=493",
            "no=1e3",
            "off=0.001",
            "on=22:22",
            "tls=false"
        ]
    );
}

#[test]
fn a_walk_of_a_charms_folder_gives_that_charm_in_any_order() {
    let mut files = [
        ("wiki/metadata.yaml", "name: wiki"),
        ("wiki/tests/dummy/config.yaml", "options: {title: {}}"),
        ("wiki/tests/dummy/metadata.yaml", "name: dummy"),
    ];
    for _ in 0..files.len() {
        assert_eq!(Charm::from_files(files).unwrap(), Charm::new("wiki"));
        files.rotate_left(1);
    }
    let reactive = [
        ("charmcraft.yaml", "type: charm"),
        ("src/metadata.yaml", "name: wiki"),
        ("./src/config.yaml", "options: {title: {}}"),
    ];
    assert_eq!(Charm::from_files(reactive).unwrap().options().len(), 1);
}

#[test]
fn a_file_below_or_beside_a_charms_folder_is_not_the_charms() {
    const OPTIONS: &str = "options: {title: {}}";
    for stranger in [
        ("wiki/tests/data/config.yaml", OPTIONS),
        ("wiki/templates/config.yaml", "{% if x %}\na: {{ b }}"),
        ("wiki/tests/dummy/metadata.yaml", "name: {{ n }}\n{% x %}"),
        ("wiki/src/metadata.yaml", "name: dashboard"),
        (".github/config.yaml", OPTIONS),
    ] {
        let charm = Charm::from_files([
            stranger,
            ("wiki/charmcraft.yaml", "{name: wiki, peers: {}}"),
        ]);
        assert_eq!(charm.unwrap(), Charm::new("wiki"), "{stranger:?}");
    }
}

#[test]
fn a_reactive_charm_is_read_from_src_whatever_is_in_its_root() {
    let metadata = "{name: wiki, provides: {web: http}}";
    for root in [
        ("charmcraft.yaml", "name: wiki"),
        ("charmcraft.yaml", "name: charm-wiki"),
        ("metadata.yaml", metadata),
    ] {
        let config = ("src/config.yaml", "options: {title: {}}");
        let charm = Charm::from_files([root, ("src/metadata.yaml", metadata), config]).unwrap();
        assert_eq!((charm.endpoints().len(), charm.options().len()), (1, 1));
    }
}

#[test]
fn a_slip_in_a_charms_metadata_is_an_error_and_never_gives_another_charm() {
    for (path, text, other) in [
        ("charm/metadata.yaml", "name: [", "tests/x/metadata.yaml"),
        ("charm/metadata.yaml", "nmae: a", "tests/x/metadata.yaml"),
        ("charm/charmcraft.yaml", "name: [", "tests/x/metadata.yaml"),
        ("src/metadata.yaml", "name: [", "charmcraft.yaml"),
        ("src/metadata.yaml", "nmae: a", "charmcraft.yaml"),
    ] {
        let refusal = refusal(&[(other, "name: other"), (path, text)]);
        assert!(refusal.contains(path), "{refusal}");
    }
}

#[test]
fn two_charms_side_by_side_or_two_files_of_one_name_are_refused() {
    for (second, words) in [
        ("b/metadata.yaml", "another folder"),
        ("b/charmcraft.yaml", "another folder"),
        ("./a/metadata.yaml", "another file"),
    ] {
        let refusal = refusal(&[("a/metadata.yaml", "name: a"), (second, "name: b")]);
        assert!(
            refusal.contains(second) && refusal.contains(words),
            "{refusal}"
        );
    }
}

#[test]
fn an_actions_required_parameters_must_be_a_list() {
    let actions = ("actions.yaml", "go: {params: {x: {}}, required: x}");
    let refusal = refusal(&[("metadata.yaml", "name: a"), actions]);
    assert!(refusal.contains("a list of names"), "{refusal}");
}
