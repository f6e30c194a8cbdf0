//! Finding the deletion policies that a template has for the objects inside nested stacks.
//!
//! The walk follows the stored records, and not what the template expands to. So it reaches the members
//! that a request removes, and what is inside the owners that it switches off.

use std::collections::{BTreeMap, BTreeSet};

use smol_str::SmolStr;

use crate::Error;
use crate::stack::converge::traversal::Traversal;
use crate::stack::model::{InService, Member, NestedStack, Object};
use crate::stack::template::{
    Budget, Cover, Foresight, History, Identity, Kind, Library, Owner, Purpose, Resolved, Scope,
    Tolerance, owner_of, owners_and_values,
};
use crate::stack::{DeletionPolicy, Resource, StackId, StackLimits, TemplateError, TemplateFault};
use crate::store::View;

impl Traversal<'_, '_> {
    /// Puts the current template's policies in force at every depth, as the stored attributes give them.
    pub(crate) fn evaluate_policies(&mut self) -> Result<(), Error> {
        let (view, stack) = (&**self.tx, self.stack.id);
        let Some(template) = self.stack.submission(view) else {
            self.request.policies_read_attributes = false;
            return Ok(());
        };
        let limits = view.setting::<StackLimits>();
        let budget = Budget::new(limits.template_bytes);
        let stored = InService::new(view, stack, None);
        let mut walk = Walk {
            view,
            stack,
            library: &template.library,
            foresight: Foresight::new(limits, &stored, budget),
            found: Vec::new(),
        };
        let defined = Member::in_root(view, stack).map(|member| &*member.definition);
        walk.visit(defined.chain(&template.dormant));
        self.request.policies_read_attributes = walk.foresight.has_read && !walk.found.is_empty();
        (walk.found.iter()).try_for_each(|(path, policy)| self.protect_named(path, *policy))
    }

    /// Evaluates them again, since the request may have brought the attributes that they read.
    pub(crate) fn reevaluate_policies(&mut self) -> Result<(), Error> {
        match self.request.policies_read_attributes {
            true => self.evaluate_policies(),
            false => Ok(()),
        }
    }
}

/// The live records of one stack of a tree.
#[derive(Default)]
pub(crate) struct Stored {
    pub(crate) names: BTreeSet<SmolStr>,
    /// The type of each name that is an owner.
    pub(crate) owners: BTreeMap<SmolStr, SmolStr>,
}

impl Stored {
    pub(crate) fn add(&mut self, view: &View, record: &Resource) {
        self.names.insert(record.name().into());
        let owner = (record.notes.kind.is_owner()).then(|| Object::get(view, record.object()));
        let former_type = owner.flatten().map(|owner| owner.resource_type.clone());
        (self.owners).extend(former_type.map(|former| (record.name().into(), former)));
    }
}

impl History for Stored {
    fn former_type(&self, name: &str) -> Option<SmolStr> {
        self.owners.get(name).cloned()
    }
}

struct Walk<'a> {
    view: &'a View,
    stack: StackId,
    library: &'a Library,
    foresight: Foresight<'a>,
    /// The policy for each path, or `None` where it cannot be evaluated.
    found: Vec<(SmolStr, Option<DeletionPolicy>)>,
}

impl Walk<'_> {
    fn visit<'d>(&mut self, definitions: impl Iterator<Item = &'d Cover>) {
        let (view, stack) = (self.view, self.stack);
        let beneath =
            |path: &str| Resource::under(view, stack, path).filter(|record| record.is_live());
        let served = owners_and_values(definitions);
        if !(served.iter()).any(|owner| beneath(&owner.name).next().is_some()) {
            return;
        }
        for definition in served {
            let path = &definition.name;
            if definition.kind != Kind::Value && beneath(path).next().is_none() {
                continue;
            }
            let resolved = self.foresight.resolve(definition, Tolerance::Anything);
            if definition.kind == Kind::Value {
                // A value that cannot be evaluated keeps its stored attribute.
                let _ = resolved.map(|value| self.foresight.add_value(path, &value));
                continue;
            }
            let mut stored = Stored::default();
            let inside = beneath(path).filter(|record| owner_of(&record.name) == Some(path));
            inside.for_each(|record| stored.add(view, record));
            match resolved.map(|resolved| self.covers(definition, &resolved, &stored)) {
                Ok(Ok(covers)) => {
                    let policy = |cover: &Cover| {
                        (!cover.is_uncertain).then_some(cover.traits.deletion_policy)
                    };
                    let written = covers.iter().filter(|_| definition.kind == Kind::Template);
                    (self.found).extend(written.map(|cover| (cover.name.clone(), policy(cover))));
                    self.visit(covers.iter());
                }
                // Without a valid file, the stored policies apply.
                Ok(Err(error)) if !matches!(error.fault(), TemplateFault::TooMuchMemory { .. }) => {
                }
                _ => (self.found).extend(beneath(path).map(|record| (record.name.clone(), None))),
            }
        }
    }

    /// What an owner's nested stack would define for the names that it has stored.
    fn covers(
        &mut self,
        definition: &Cover,
        resolved: &Resolved,
        stored: &Stored,
    ) -> Result<Vec<Cover>, TemplateError> {
        let records = Resource::named(self.view, self.stack, &definition.name);
        let nested = (records.rev()).find_map(|record| self.view.peek::<NestedStack>(&record.id));
        let (owner, budget) = (Owner::new(definition, resolved), &mut self.foresight.budget);
        let scope = Scope {
            purpose: Purpose::Policies,
            library: self.library,
            limits: self.view.setting(),
            identity: nested.map_or(Identity::UNKNOWN, |own| Identity::of(own.id, &own.name)),
            owner: Some(owner),
            history: stored,
        };
        let owners = Vec::from_iter(stored.owners.keys().cloned());
        scope.covers_nested(owner, &stored.names, &owners, budget)
    }
}
