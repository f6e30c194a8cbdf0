//! Reads a state in every public way, and winds it down.

use std::fmt::{Debug, Write};

use orchstate::{Error, HookOutcome, StackSpec, State, Transaction, View};

use crate::operations::{success, template};
use crate::tables::{Item, Note, Password};

#[derive(Default)]
struct Text(String);

impl Text {
    fn add(&mut self, answer: impl Debug) {
        writeln!(self.0, "{answer:?}").unwrap();
    }

    fn list(&mut self, answers: impl IntoIterator<Item = impl Debug>) {
        answers.into_iter().for_each(|answer| self.add(answer));
    }
}

/// The answer to every question. Most go through an index, which a digest does not cover.
pub fn everything(view: &View) -> String {
    let mut text = Text::default();
    text.add((view.revision(), view.next_deadline()));
    host_tables(view, &mut text);
    fleet(view, &mut text);
    stacks(view, &mut text);
    text.0
}

fn host_tables(view: &View, text: &mut Text) {
    text.list(view.rows::<Item>());
    text.list(view.rows::<Note>());
    text.list(view.rows::<Password>());
    for index in [Item::BY_GROUP, Item::BY_TAG, Item::BY_NAME] {
        text.list(view.find_range(index, ..).unwrap());
    }
}

fn fleet(view: &View, text: &mut Text) {
    text.add(view.provisioner_plan([]));
    text.list(view.units_with_hook_due());
    text.list(view.hooks_in_flight().chain(view.failed_hooks()));
    for machine in view.machines() {
        let id = machine.id();
        text.add((machine, view.blockers(id)));
        text.list(view.containers(id));
        for (key, value) in machine.tags() {
            text.list(view.machines_tagged(key, value).map(|tagged| tagged.id()));
        }
        text.list(view.units_on(id));
    }
    for application in view.applications() {
        let name = application.name();
        text.add((application, view.lease(name), view.blockers(name)));
        text.add(view.application_status(name));
        text.list(view.units_of(name));
        text.list(view.relations_of(name));
    }
    text.list(view.relations().map(|row| (row, view.blockers(row.id()))));
    for unit in view.units() {
        let id = unit.id();
        text.add((unit, view.next_hook(id), view.blockers(id)));
        text.list(view.subordinates(id));
        for relation in view.entered_relations(id) {
            for other in view.joined_units(id, relation) {
                let of_unit = view.unit_settings(id, relation, other);
                for settings in [
                    of_unit,
                    view.application_settings(id, relation, other.application()),
                ] {
                    text.add(&settings);
                    text.list(settings.iter().flat_map(|settings| settings.iter()));
                }
            }
        }
    }
}

fn stacks(view: &View, text: &mut Text) {
    text.add(view.has_actions_to_claim());
    for action in view.actions_in_flight() {
        text.add((action, action.properties(), action.previous_properties()));
        text.add((action.metadata(), action.update_policy()));
    }
    let spec = StackSpec::new(template()).parameter("password", "other");
    for stack in view.stacks().chain(view.deleted_stacks()) {
        let id = stack.id();
        text.add((stack, view.stack_named(stack.name())));
        text.add(view.preview_update(id, &spec));
        text.list(view.stack_events(id).into_iter().flatten());
        text.list(["password", "extra"].map(|name| view.stack_parameter(id, name)));
        for (name, description) in view.outputs(id).into_iter().flatten() {
            text.add((name, description, view.output(id, name)));
        }
        for resource in view.resources(id).into_iter().flatten() {
            text.add((&resource, view.resource(id, resource.name())));
            if let Ok(values) = view.resource_values(resource.id()) {
                text.add((values.properties(), values.metadata(), values.attributes()));
            }
        }
    }
}

/// Asks for everything to go, and does the work that follows. It ignores refusals, and gives up
/// after more rounds than a sound state needs.
pub fn tear_down(state: &State) {
    let attempt =
        |work: &dyn Fn(&mut Transaction<'_>) -> Result<(), Error>| _ = state.transact(work);
    attempt(&|tx| tx.expire().map(drop));
    let view = state.snapshot();
    for stack in view.stacks() {
        attempt(&|tx| tx.delete_stack(stack.id()));
    }
    for application in view.applications() {
        attempt(&|tx| tx.destroy_application(application.name()));
    }
    for _ in 0..100 {
        let view = state.snapshot();
        for action in view.actions_in_flight() {
            attempt(&|tx| tx.report_attempt(action.id(), action.attempt(), success(action)));
        }
        for hook in view.hooks_in_flight() {
            attempt(&|tx| tx.report_hook(hook.id(), HookOutcome::succeeded()));
        }
        for hook in view.failed_hooks() {
            attempt(&|tx| tx.skip_hook(hook.id()));
        }
        attempt(&|tx| tx.claim_actions(usize::MAX).map(drop));
        attempt(&|tx| tx.claim_hooks(usize::MAX).map(drop));
        if state.snapshot().revision() == view.revision() {
            break;
        }
    }
    for machine in view.machines().rev() {
        attempt(&|tx| tx.force_machine(machine.id()));
        attempt(&|tx| tx.remove_machine(machine.id()));
    }
}
