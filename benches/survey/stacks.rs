//! Stacks from YAML: one tree of many servers, one long chain, and many small stacks.

use std::fmt::Write;
use std::time::Duration;

use orchstate::stack::{ClaimSpec, StackPatch};
use orchstate::{Action, ActionKind, Outcome, ResourceFilter, StackSpec, Template};

use crate::host::{Host, Scenario};

pub const ALL: &[Scenario] = &[
    Scenario {
        name: "servers",
        size: 200,
        play: servers,
    },
    Scenario {
        name: "chain",
        size: 200,
        play: chain,
    },
    Scenario {
        name: "many stacks",
        size: 200,
        play: many_stacks,
    },
];

const SERVER: &str = "
heat_template_version: wallaby
parameters:
  name: {type: string}
  image: {type: string, default: noble}
  password: {type: string, hidden: true, default: swordfish}
resources:
  port: {type: Port, properties: {name: {get_param: name}}}
  server:
    type: Server
    properties:
      image: {get_param: image}
      networks: [{port: {get_resource: port}}]
      user_data: {str_replace: {template: 'login NAME KEY', params: {NAME: {get_param: name}, KEY: {get_param: password}}}}
outputs:
  address: {value: {get_attr: [port, address]}}
";

const MINUTE: Duration = Duration::from_secs(60);

/// A root that names each server, and a balancer that sorts all their addresses with yaql.
fn root(servers: usize) -> String {
    let mut text = String::from(
        "heat_template_version: wallaby\nparameters:\n  image: {type: string, default: noble}\n  \
         method: {type: string, default: fair}\nresources:\n",
    );
    let mut addresses = String::new();
    for at in 0..servers {
        let properties = format!("{{name: web{at}, image: {{get_param: image}}}}");
        writeln!(
            text,
            "  web{at}: {{type: server.yaml, properties: {properties}}}"
        )
        .unwrap();
        write!(addresses, "{{get_attr: [web{at}, address]}}, ").unwrap();
    }
    let members =
        format!("{{yaql: {{expression: $.data.take(100).orderBy($), data: [{addresses}]}}}}");
    let properties = format!("{{method: {{get_param: method}}, members: {members}}}");
    writeln!(
        text,
        "  balancer: {{type: Balancer, properties: {properties}}}"
    )
    .unwrap();
    writeln!(text, "outputs:\n  addresses: {{value: [{addresses}]}}").unwrap();
    text
}

fn succeed(action: &Action) -> Outcome {
    let outcome = match action.kind() {
        ActionKind::Create => Outcome::created(action.id().to_string()),
        ActionKind::Update => Outcome::updated(),
        ActionKind::Check => Outcome::checked(),
        ActionKind::Delete => return Outcome::deleted(),
    };
    outcome.attribute("address", action.path())
}

fn answer(host: &Host, outcome: impl Fn(&Action) -> Outcome) {
    while let Some(action) = host.transact(|tx| tx.claim_actions(1)).pop() {
        host.transact(|tx| tx.report(action.id(), outcome(&action)));
    }
}

fn converge(host: &Host) {
    answer(host, succeed);
}

fn servers(host: &mut Host, size: usize) {
    let text = root(size);
    let template = host.step("from_yaml", size, |_| Template::from_yaml(&text).unwrap());
    host.step("serialize the template", size, |_| {
        serde_json::to_string(&template).unwrap()
    });
    let spec = StackSpec::new(template).file("server.yaml", SERVER);
    host.step("graph", size, |_| spec.graph().unwrap());
    let stack = host.once("create_stack", size, |tx| {
        tx.create_stack("shop", spec.clone())
    });
    host.step("blockers", size, |host| {
        host.state.snapshot().blockers(&stack).unwrap()
    });
    host.step("run the create's actions", size, converge);

    let view = host.state.snapshot();
    let all = ResourceFilter::new().nested_depth(usize::MAX);
    host.step("find_resources", size, |_| {
        view.find_resources(&stack, &all).unwrap()
    });
    host.probe("resource", |_, _| {
        view.resource(&stack, "web1/server").unwrap()
    });
    let port = view.resource(&stack, "web1/port").unwrap();
    let by_id = all.clone().physical_id(port.physical_id().unwrap());
    host.probe("find_resources by physical id", |_, _| {
        view.find_resources(&stack, &by_id).unwrap()
    });
    host.step("output", size, |_| {
        view.output(&stack, "addresses").unwrap()
    });
    _ = host.step("stack_template", size, |_| {
        view.stack_template(&stack).unwrap()
    });
    host.time_recovery(size, |builder| builder);

    let image = |image: &str| spec.clone().parameter("image", image);
    host.step("preview_update of all", size, |_| {
        view.preview_update(&stack, &image("plucky")).unwrap()
    });
    host.step("preview_delete", size, |_| {
        view.preview_delete(&stack).unwrap()
    });
    drop(view);
    host.once("update_stack that changes nothing", size, |tx| {
        tx.update_stack(&stack, spec.clone())
    });
    host.step("patch_stack that changes one resource", size, |host| {
        host.transact(|tx| tx.patch_stack(&stack, StackPatch::new().parameter("method", "least")));
        converge(host);
    });
    host.step("check_stack, with its actions", size, |host| {
        host.transact(|tx| tx.check_stack(&stack));
        converge(host);
    });
    host.step("an update that replaces each server", size, |host| {
        host.transact(|tx| tx.update_stack(&stack, image("plucky")));
        answer(host, |action| match (action.kind(), action.name()) {
            (ActionKind::Update, "server") => Outcome::needs_replacement(),
            _ => succeed(action),
        });
    });
    host.step("an update in which each action fails", size, |host| {
        host.transact(|tx| tx.update_stack(&stack, image("questing")));
        for action in host.transact(|tx| tx.claim_actions(size)) {
            host.transact(|tx| tx.report(action.id(), Outcome::failed("no such image")));
        }
    });
    host.step("roll_back_stack, with its actions", size, |host| {
        host.transact(|tx| tx.roll_back_stack(&stack));
        converge(host);
    });
    host.step(
        "an update that removes half, with its actions",
        size,
        |host| {
            let half = StackSpec::new(Template::from_yaml(&root(size / 2)).unwrap());
            host.transact(|tx| tx.update_stack(&stack, half.file("server.yaml", SERVER)));
            converge(host);
        },
    );
    host.step("delete_stack, with its actions", size, |host| {
        host.transact(|tx| tx.delete_stack(&stack));
        converge(host);
    });
}

fn chain(host: &mut Host, size: usize) {
    let spec = |members: usize, image: &str| {
        let members = "server.yaml, ".repeat(members);
        let properties = format!(
            "{{resources: [{members}], resource_properties: {{name: web, image: {image}}}}}"
        );
        let text = format!(
            "heat_template_version: wallaby\nresources:\n  \
             steps: {{type: 'OS::Heat::ResourceChain', properties: {properties}}}\n\
             outputs:\n  addresses: {{value: {{get_attr: [steps, attributes, address]}}}}"
        );
        StackSpec::new(Template::from_yaml(&text).unwrap()).file("server.yaml", SERVER)
    };
    let stack = host.once("create_stack", size, |tx| {
        tx.create_stack("steps", spec(size, "noble"))
    });
    host.step("blockers", size, |host| {
        host.state.snapshot().blockers(&stack).unwrap()
    });
    host.step("run the create's actions", size, converge);
    host.step("output", size, |host| {
        host.state.snapshot().output(&stack, "addresses").unwrap()
    });
    for (step, members, image) in [
        ("an update of each member", size, "plucky"),
        ("an update that drops half", size / 2, "plucky"),
    ] {
        host.step(step, size, |host| {
            host.transact(|tx| tx.update_stack(&stack, spec(members, image)));
            converge(host);
        });
    }
    host.step("delete_stack, with its actions", size, |host| {
        host.transact(|tx| tx.delete_stack(&stack));
        converge(host);
    });
}

fn many_stacks(host: &mut Host, size: usize) {
    let template = Template::from_yaml(SERVER).unwrap();
    let names = Vec::from_iter((0..size).map(|at| format!("stack{at}")));
    let stacks = host.each("create_stack", &names, |tx, name| {
        tx.create_stack(
            name,
            StackSpec::new(template.clone()).parameter("name", name.as_str()),
        )
    });
    let of_other_type = ClaimSpec::new().resource_types(["Volume"]);
    host.probe("claim a type that has no actions", |host, _| {
        host.transact(|tx| tx.claim_actions_with(&of_other_type, 1))
    });
    let leased = ClaimSpec::new().lease(MINUTE);
    host.each("claim with a lease", &stacks, |tx, _| {
        tx.claim_actions_with(&leased, 1)
    });
    host.step("expire, when all leases end at once", size, |host| {
        host.pass(2 * MINUTE)
    });
    host.pass(60 * MINUTE);
    host.step("report a retry", size, |host| {
        answer(host, |_| Outcome::retry("busy"))
    });
    host.probe("claim_actions, while all back off", |host, _| {
        host.transact(|tx| tx.claim_actions(1))
    });
    host.pass(60 * MINUTE);
    host.step("run the actions", size, converge);
    host.each("delete_stack_within", &stacks, |tx, stack| {
        tx.delete_stack_within(stack, MINUTE)
    });
    host.step("expire, when all time out at once", size, |host| {
        host.pass(2 * MINUTE)
    });
    host.each("delete_stack", &stacks, |tx, stack| tx.delete_stack(stack));
    host.step("run the deletes", size, converge);
}
