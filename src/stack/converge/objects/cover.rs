//! Evaluates what a template says about the objects inside nested stacks: their deletion policies,
//! and which parameters are hidden.
//!
//! The walk follows the stored records rather than the template's expansion. It therefore reaches
//! the members that a request removes, and the contents of owners that the request switches off.

use std::collections::{BTreeMap, BTreeSet};

use smol_str::SmolStr;

use crate::Error;
use crate::stack::converge::traversal::Traversal;
use crate::stack::model::{InService, Member, NestedStack, Object};
use crate::stack::template::{
    Budget, Cover, Covers, Identity, Kind, Library, Owner, Precheck, Purpose, Resolved, Scope,
    StoredNames, Targets, Tolerance, owner_of, owners_and_values, owners_of,
};
use crate::stack::{DeletionPolicy, Resource, StackId, StackLimits, TemplateError, TemplateFault};
use crate::store::{Row, View};

impl Traversal<'_, '_> {
    /// Evaluates the current template's policies at every depth, using the stored attributes, and
    /// applies them.
    pub(crate) fn evaluate_policies(&mut self) -> Result<(), Error> {
        let (view, stack) = (&**self.tx, self.stack.id);
        let Some(template) = self.stack.submission(view) else {
            self.request.policies_read_attributes = false;
            return Ok(());
        };
        let stored = InService::new(view, stack, None).or_stored();
        let mut walk = PolicyWalk::new(view, stack, &template.library, &stored);
        let defined = Member::in_root(view, stack).map(|member| &*member.definition);
        walk.visit(defined.chain(&template.dormant), false);
        self.request.policies_read_attributes = walk.precheck.has_read && !walk.found.is_empty();
        let (mut found, secrets, suspects) = (walk.found, walk.secrets, walk.suspects);
        found.extend((template.absent.iter()).map(|(path, policy)| (path.clone(), Some(*policy))));
        self.hide_former_values(secrets, suspects)?;
        // A rollback deletes the objects that the undone request made under these names, so only
        // older objects are protected.
        let undone = Some(self.request.first_traversal).filter(|_| self.request.is_rollback());
        let made_before = undone.unwrap_or(u64::MAX);
        (found.iter()).try_for_each(|(path, policy)| self.protect_named(path, *policy, made_before))
    }

    /// Evaluates the policies again if they read attributes, which the request may have changed.
    pub(crate) fn reevaluate_policies(&mut self) -> Result<(), Error> {
        match self.request.policies_read_attributes {
            true => self.evaluate_policies(),
            false => Ok(()),
        }
    }
}

/// The policy that the templates of `owners` give to each stored resource that they still define, by
/// path. The policy is `None` if it depends on what the host reports, which the request may change.
pub(in crate::stack::converge) fn policies_under<'d>(
    view: &View,
    stack: StackId,
    library: &Library,
    owners: impl Iterator<Item = &'d Cover>,
) -> BTreeMap<SmolStr, Option<DeletionPolicy>> {
    let mut walk = PolicyWalk::new(view, stack, library, &());
    walk.covers_all = true;
    walk.visit(owners, false);
    let mut policies = BTreeMap::new();
    for (path, policy) in walk.found {
        let safest = policies.entry(path).or_insert(policy);
        *safest = (safest.zip(policy)).map(|(one, other)| one.or_safer(other));
    }
    policies
}

impl StoredNames {
    pub(crate) fn add(&mut self, view: &View, record: &Resource) {
        self.names.insert(record.name().into());
        let owner = (record.notes.kind.is_owner()).then(|| Object::get(view, record.object()));
        let former_type = owner.flatten().map(|owner| owner.resource_type.clone());
        (self.owners).extend(former_type.map(|former| (record.name().into(), former)));
    }
}

struct PolicyWalk<'a> {
    view: &'a View,
    stack: StackId,
    library: &'a Library,
    precheck: Precheck<'a>,
    /// Whether `found` gets every resource that the templates may define, with or without a policy.
    covers_all: bool,
    /// The policy for each path, or `None` where it cannot be evaluated.
    found: Vec<(SmolStr, Option<DeletionPolicy>)>,
    /// The stored values of the parameters that have become hidden, and the records that may have
    /// them.
    secrets: BTreeSet<SmolStr>,
    suspects: Vec<Row<Resource>>,
}

impl<'a> PolicyWalk<'a> {
    fn new(view: &'a View, stack: StackId, library: &'a Library, stored: &'a dyn Targets) -> Self {
        let limits = view.setting::<StackLimits>();
        Self {
            view,
            stack,
            library,
            precheck: Precheck::new(limits, stored, Budget::new(limits.template_bytes)),
            covers_all: false,
            found: Vec::new(),
            secrets: BTreeSet::new(),
            suspects: Vec::new(),
        }
    }

    /// Collects the policies beneath the owners in `definitions`. `is_read` says whether a policy
    /// may depend on the outputs of the stack that has these definitions.
    fn visit<'d>(&mut self, definitions: impl Iterator<Item = &'d Cover>, is_read: bool) {
        let (view, stack) = (self.view, self.stack);
        let beneath =
            |path: &str| Resource::under(view, stack, path).filter(|record| record.is_live());
        let stack_of = |path| {
            let mut records = Resource::named(view, stack, path).rev();
            records.find_map(|record| view.peek::<NestedStack>(&record.id))
        };
        let served = owners_and_values(definitions);
        if !is_read && served.iter().all(|owner| stack_of(&owner.name).is_none()) {
            return;
        }
        let read = served.iter().flat_map(|definition| definition.references());
        let read = BTreeSet::from_iter(read.map(|(path, _)| path));
        for definition in &served {
            let (path, nested) = (&definition.name, stack_of(&definition.name));
            if definition.kind != Kind::Value && nested.is_none() {
                continue;
            }
            let resolved = self.precheck.resolve(definition, Tolerance::Anything);
            let Some(nested) = nested.filter(|_| definition.kind != Kind::Value) else {
                // A value that cannot be evaluated keeps its stored attribute.
                let _ = resolved.map(|value| self.precheck.add_value(path, &value));
                continue;
            };
            let mut stored = StoredNames {
                is_read: is_read || read.contains(path),
                covers_all: self.covers_all,
                ..StoredNames::default()
            };
            let inside = beneath(path).filter(|record| owner_of(&record.name) == Some(path));
            inside.for_each(|record| stored.add(view, record));
            match resolved.map(|resolved| self.covers(definition, &resolved, nested, &stored)) {
                Ok(Ok(Covers {
                    resources,
                    former,
                    listed,
                    outputs,
                    has_guessed_types,
                })) if !(self.covers_all && has_guessed_types) => {
                    self.visit(former.iter(), false);
                    let policy = |cover: &Cover| {
                        (!cover.is_uncertain).then_some(cover.traits.deletion_policy)
                    };
                    let written = (resources.iter()).filter(|_| definition.kind == Kind::Template);
                    (self.found).extend(written.map(|cover| (cover.name.clone(), policy(cover))));
                    let first = self.found.len();
                    self.visit(resources.iter(), stored.is_read);
                    if !listed.is_empty() {
                        // The objects of a shifted member are not those that its new template means.
                        let mut shifted = nested.shifted_members(view, &listed);
                        shifted.retain(|member| listed.contains_key(member));
                        let mut inner = self.found.split_off(first);
                        inner.retain(|(path, _)| {
                            owners_of(path).all(|owner| !shifted.contains(owner))
                        });
                        self.found.extend(inner);
                    }
                    if stored.is_read && definition.kind == Kind::Template {
                        self.precheck.add_outputs(path, outputs);
                    }
                }
                // Without a valid file, the stored policies apply.
                Ok(Err(why))
                    if !self.covers_all
                        && !matches!(why.fault(), TemplateFault::TooMuchMemory { .. }) => {}
                _ => (self.found).extend(beneath(path).map(|record| (record.name.clone(), None))),
            }
        }
    }

    /// Evaluates an owner's nested template for the names that have stored records.
    fn covers(
        &mut self,
        definition: &Cover,
        resolved: &Resolved,
        nested: &NestedStack,
        stored: &StoredNames,
    ) -> Result<Covers, TemplateError> {
        let owner = Owner::new(definition, resolved);
        let scope = Scope {
            purpose: Purpose::Policies,
            library: self.library,
            limits: self.view.setting(),
            identity: Identity::of(nested.id, &nested.name),
            owner: Some(owner),
            history: stored,
        };
        if definition.kind == Kind::Template {
            let template = (self.library).template(&scope.file().into(), scope.limits)?;
            let texts = template.newly_hidden(&nested.hidden, &nested.parameters);
            if !texts.is_empty() {
                let inside = Resource::under(self.view, self.stack, &definition.name);
                (self.suspects).extend(inside.chain(self.view.peek(&nested.owner)).cloned());
                self.secrets.extend(texts);
            }
        }
        scope.covers_nested(owner, stored, &mut self.precheck.budget)
    }
}
