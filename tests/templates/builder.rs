//! Templates that are built in Rust.

use orchstate::{
    Condition, Expr, OutputSpec, ParameterSpec, ParameterType, ResourceSpec, StackSpec, Template,
};
use serde_json::json;

use crate::{edges, hot, properties};

#[test]
fn a_built_template_behaves_as_the_same_in_hot() {
    let read = hot("
parameters: {zones: {type: comma_delimited_list, default: 'a,b'}, big: {type: boolean}}
conditions: {east: {and: [{contains: [a, {get_param: zones}]}, {not: {get_param: big}}]}}
resources:
  db: {type: T, condition: east}
  web:
    type: T
    properties:
      zone: {get_param: [zones, 1]}
      peers: [{if: [east, {get_attr: [db, net, ips, 0]}]}, {if: [east, {get_resource: db}, none]}]
outputs: {o: {value: {get_attr: [db, name]}, condition: east}}");

    let east = || Condition::named("east");
    let zones = ParameterSpec::new(ParameterType::CommaDelimitedList).default("a,b");
    let in_a = Condition::contains("a", Expr::parameter("zones"));
    let peers = Expr::list([
        Expr::only_if(east(), Expr::attribute("db", "net").at("ips").at(0)),
        Expr::either(east(), Expr::resource("db"), "none"),
    ]);
    let web = ResourceSpec::new("T").property("zone", Expr::parameter("zones").at(1));
    let built = Template::new()
        .parameter("zones", zones)
        .parameter("big", ParameterSpec::new(ParameterType::Boolean))
        .condition("east", Condition::all([in_a, !Condition::parameter("big")]))
        .resource("db", ResourceSpec::new("T").condition(east()))
        .resource("web", web.property("peers", peers))
        .output(
            "o",
            OutputSpec::new(Expr::attribute("db", "name")).condition(east()),
        );

    for (big, graph, peers) in [
        (false, "db web:db", json!(["10.0.0.1", "db-1"])),
        (true, "web", json!(["none"])),
    ] {
        let [read, built] =
            [&read, &built].map(|t| StackSpec::new(t.clone()).parameter("big", big));
        assert_eq!(read.graph(), built.graph());
        assert_eq!(edges(&built), graph);
        for spec in [read, built] {
            assert_eq!(
                properties(spec).unwrap()["web"],
                json!({"zone": "b", "peers": peers})
            );
        }
    }
}

#[test]
fn data_that_looks_like_a_function_stays_data() {
    let data = json!({"get_resource": "nowhere"});
    let template =
        Template::new().resource("a", ResourceSpec::new("T").property("p", data.clone()));
    assert_eq!(
        properties(StackSpec::new(template)).unwrap()["a"]["p"],
        data
    );
}

#[test]
fn misuse_of_the_builder_is_refused_when_the_template_is_checked() {
    let refusal = |resource| {
        Template::new()
            .resource("a", resource)
            .graph()
            .unwrap_err()
            .to_string()
    };
    assert_eq!(
        refusal(ResourceSpec::new("")),
        r#"invalid resource "a": it has no `type`"#
    );
    let stepped = ResourceSpec::new("T").property("p", Expr::from(1).at(0));
    assert!(refusal(stepped).ends_with("`at` must be used on a parameter or an attribute"));
}
