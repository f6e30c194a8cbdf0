//! Queries in yaql.

use orchstate::{Condition, Expr, OutputSpec, ParameterSpec, ParameterType, ResourceSpec};
use orchstate::{StackLimits, StackSpec, State, Template};
use serde_json::{Value, json};

use crate::runaways::runaways;
use crate::{edges, hot, output, properties, refusal_of, value};

fn query(expression: &str, data: Value) -> Result<Value, String> {
    let out = OutputSpec::new(Expr::yaql(expression, data));
    output(StackSpec::new(Template::new().output("out", out)))
}

#[track_caller]
fn assert_all(cases: &[(&str, Value)]) {
    let data = json!({"hosts": [{"name": "b", "ram": 4}, {"name": "a", "ram": 4}, {"name": "c", "ram": 1}]});
    for (expression, expected) in cases {
        assert_eq!(
            query(expression, data.clone()).as_ref(),
            Ok(expected),
            "{expression}"
        );
    }
}

#[test]
fn a_query_reads_its_data_which_is_empty_by_default() {
    assert_eq!(
        value("{yaql: {expression: $.data.len(), data: [1, 2]}}"),
        Ok(json!(2))
    );
    assert_eq!(value("{yaql: {expression: $}}"), Ok(json!({"data": {}})));
    assert_eq!(
        value("{yaql: {expression: {list_join: ['', ['1', '+2']]}}}"),
        Ok(json!(3))
    );
    assert_eq!(
        value("{yaql: {expression: $.data.values(), data: {b: 1, a: 2}}}"),
        Ok(json!([1, 2]))
    );
    assert!(
        value("{yaql: {expression: $, date: 1}}")
            .unwrap_err()
            .contains("nothing else but `data`")
    );
}

#[test]
fn operators_bind_and_compute_as_in_the_reference() {
    assert_all(&[
        ("1 + 2 * 3 - -4", json!(11)),
        (
            "[-7 / 2, -7 mod 2, 7 mod -2, 1 / 2.0]",
            json!([-4, 1, -1, 0.5]),
        ),
        ("not 1 = 2 and 0 or fallback", json!("fallback")),
        ("-$.data.hosts[0].ram", json!(-4)),
        (
            "[null < 0, 1 = 1.0, [1] = [1], b > a]",
            json!([true, true, true, true]),
        ),
        (
            "let(a => 1) -> let(b => $a + 1) -> [$a, $b, $unbound]",
            json!([1, 2, null]),
        ),
        (
            "[null?.a, null?.f(1 / 0), false and 1 / 0]",
            json!([null, null, false]),
        ),
        (
            "[ab * 2, [0] * 2, {a => 1} + {a => 2, b => 3}]",
            json!(["abab", [0, 0], {"a": 2, "b": 3}]),
        ),
        (r"['\x41\n', `\n\``, 'a\d']", json!(["A\n", "\\n`", "a\\d"])),
    ]);
}

#[test]
fn collections_are_queried_lazily() {
    assert_all(&[
        ("$.data.hosts.where($.ram > 1).name", json!(["b", "a"])),
        (
            "$.data.hosts.orderByDescending($.ram).thenBy($.name).name",
            json!(["a", "b", "c"]),
        ),
        (
            "$.data.hosts.groupBy($.ram, $.name, $.join('+'))",
            json!([[4, "b+a"], [1, "c"]]),
        ),
        (
            "$.data.hosts.groupBy($.ram, aggregator => [$[0], $[1].name.sum()])",
            json!([[4, "ba"], [1, "c"]]),
        ),
        (
            "$.data.hosts.toDict($.ram, $.name)",
            json!({"4": "a", "1": "c"}),
        ),
        (
            "sequence().select($ * $).where($ mod 2 = 1).skip(1).take(2)",
            json!([9, 25]),
        ),
        ("[1, 0].select(1 / $).first()", json!(1)),
        ("[[1, [2]], 2, [1.0]].flatten().distinct()", json!([1, 2])),
        (
            "[a, b].zipLongest([1], default => 0).enumerate(1)",
            json!([[1, ["a", 1]], [2, ["b", 0]]]),
        ),
        (
            "generateMany(1, [$ * 2, $ * 2 + 1].where($ < 6), depthFirst => true)",
            json!([1, 2, 4, 5, 3]),
        ),
        (
            "[1, 2, 3].replaceMany(1, [a, b]).insert(0, z).delete(4)",
            json!(["z", 1, "a", "b"]),
        ),
        ("(set(3, 1, 2) - set(2)).add(0)", json!([0, 1, 3])),
        (
            "{a => [1], m => {x => 1}}.mergeWith({a => [1, 2], m => {y => 2}})",
            json!({"a": [1, 2], "m": {"x": 1, "y": 2}}),
        ),
        (
            "def(f, switch($ < 2 => 1, true => $ * f($ - 1))) -> f(5)",
            json!(120),
        ),
    ]);
}

#[test]
fn text_is_formatted_cut_and_matched_as_in_python() {
    assert_all(&[
        (
            "'{0}:{port:05d} {1!r:>6} {{{2[a]}}}'.format(db, x, {a => null}, port => 80)",
            json!("db:00080    'x' {None}"),
        ),
        (
            "format('{:,.2f} {:#x} {:g}', 1234.5, 255, 0.00001)",
            json!("1,234.50 0xff 1e-05"),
        ),
        (
            "[str(true), str(1.0), str({a => [1]})]",
            json!(["true", "1.0", "{'a': (1,)}"]),
        ),
        (
            "[' a  b c '.split(maxSplits => 1), 'a.b.c'.rightSplit('.', 1)]",
            json!([["a", "b c "], ["a.b", "c"]]),
        ),
        (
            "[héllo.substring(1, 2), héllo.indexOf(l), héllo.len()]",
            json!(["él", 2, 5]),
        ),
        (
            r"regex(`([a-z])([A-Z])`).replace(NovaApi, `\1_\g<2>`).toLower()",
            json!("nova_api"),
        ),
        (
            r"regex(`(\d)?-`).searchAll('é-1-', [$.start, $2.value])",
            json!([[1, null], [2, "1"]]),
        ),
        (
            "[int(' 1_0 '), round(2.5), round(25, -1), pow(2, 100) > 0]",
            json!([10, 2.0, 20, true]),
        ),
    ]);
}

#[test]
fn a_query_waits_for_the_attributes_in_its_data() {
    let template = hot("resources:
  db: {type: T}
  web: {type: T, properties: {last: {yaql: {expression: $.data.ips.last(), data: {get_attr: [db, net]}}}}}");
    let spec = StackSpec::new(template);
    assert_eq!(edges(&spec), "db web:db");
    assert_eq!(
        properties(spec).unwrap()["web"],
        json!({"last": "10.0.0.2"})
    );
}

#[test]
fn bad_syntax_is_refused_with_the_request_even_if_the_data_must_wait() {
    let template = hot("resources:
  db: {type: T}
  web: {type: T, properties: {p: {yaql: {expression: '$.data.where(', data: {get_attr: [db, net]}}}}}");
    assert_eq!(
        properties(StackSpec::new(template)).unwrap_err(),
        r#"invalid resource "web": `yaql` fails at character 14: a value is expected"#,
    );
}

#[test]
fn a_query_decides_a_condition_from_pike_on() {
    let sections = "parameters: {zones: {type: comma_delimited_list, default: 'a,b'}}
conditions: {spread: {yaql: {expression: $.data.len() > 1, data: {get_param: zones}}}}
resources: {balancer: {type: T, condition: spread}}";
    let spec = StackSpec::new(hot(sections));
    let sent: StackSpec = serde_json::from_str(&serde_json::to_string(&spec).unwrap()).unwrap();
    assert_eq!(edges(&sent), "balancer");
    assert_eq!(edges(&spec.parameter("zones", "a")), "");
    let older = refusal_of(&format!("heat_template_version: ocata\n{sections}"));
    assert!(
        older.contains("`yaql` is not supported in a condition"),
        "{older}"
    );

    let built = |holds: Condition| {
        let nested = Template::new().resource("a", ResourceSpec::new("T").condition(holds));
        let root = Template::new().resource("n", ResourceSpec::new("n.yaml"));
        properties(StackSpec::new(root).template("n.yaml", nested))
    };
    assert_eq!(
        built(Condition::yaql("1 in $.data", [1])),
        Ok(json!({"a": {}}))
    );
    assert!(
        built(Condition::yaql("$.data", 1))
            .unwrap_err()
            .contains("true or false")
    );
}

#[test]
fn dates_and_randomness_are_refused_by_name() {
    for name in ["now", "random", "datetime", "timespan"] {
        let error = query(&format!("{name}()"), json!({})).unwrap_err();
        assert!(
            error.contains(&format!("`{name}`: dates and randomness")),
            "{error}"
        );
    }
}

#[test]
fn no_error_quotes_a_hidden_value() {
    for expression in [
        "$.data.SECRET",
        "{a => 1}[$.data]",
        "int($.data)",
        "1.assert(false, $.data)",
        "call($.data, [], {})",
        "regex('(' + $.data)",
        "('{' + $.data + '}').format()",
        "SECRET(1)",
        "1 SECRET",
        "'SECRET",
    ] {
        let password = || Expr::parameter("password");
        let expression = Expr::str_replace(expression, [("SECRET", password())]);
        let template = Template::new()
            .parameter(
                "password",
                ParameterSpec::new(ParameterType::String).hidden(true),
            )
            .resource(
                "db",
                ResourceSpec::new("T").property("p", Expr::yaql(expression, password())),
            );
        let error =
            properties(StackSpec::new(template).parameter("password", "hunter2")).unwrap_err();
        assert!(
            error.contains("`yaql` fails") && !error.contains("hunter"),
            "{error}"
        );
    }
}

#[test]
fn what_a_query_makes_of_a_hidden_value_is_hidden() {
    let template = hot("parameters: {password: {type: string, hidden: true}}
resources: {db: {type: T, properties: {p: {yaql: {expression: $.data.toUpper(), data: {get_param: password}}}}}}");
    let state = State::new();
    let spec = StackSpec::new(template).parameter("password", "hunter2");
    let stack = state.transact(|tx| tx.create_stack("demo", spec)).unwrap();
    let action = state.transact(|tx| tx.claim_actions(1)).unwrap().remove(0);
    assert_eq!(action.properties()["p"], "HUNTER2");
    let failed = orchstate::Outcome::failed("HUNTER2 is too short");
    state.transact(|tx| tx.report(action.id(), failed)).unwrap();
    let reason = state.snapshot().stack(&stack).unwrap().reason().to_owned();
    assert!(
        reason.contains("db") && !reason.contains("HUNTER"),
        "{reason}"
    );
}

#[test]
fn an_endless_deep_or_explosive_expression_is_refused_with_its_resource() {
    let limits = StackLimits::new().filled_bytes(4 << 20);
    let state = State::builder().stack_limits(limits).build().unwrap();
    for expression in runaways() {
        let web = ResourceSpec::new("T").property("p", Expr::yaql(&*expression, 0));
        let spec = StackSpec::new(Template::new().resource("web", web));
        let error = state
            .transact(|tx| tx.create_stack("demo", spec))
            .expect_err(&expression);
        assert!(
            error
                .to_string()
                .starts_with(r#"invalid resource "web": `yaql` "#),
            "{error}"
        );
    }
}

#[test]
fn a_long_chain_of_methods_is_within_the_limit_on_depth() {
    let chain = "[0]".to_owned() + &".select($ + 1)".repeat(160);
    assert_eq!(query(&chain, json!({})), Ok(json!([160])));
}
