//! What a design expects of a stack's objects, groups and chains.

use std::collections::BTreeMap;

use serde_json::Value;
use smol_str::SmolStr;

use super::object::{Ids, Object};
use crate::testing::design::{INPUTS, Rolling, Traits};
use crate::{DeletionPolicy, ResourceId};

/// What a design expects of a stack, given the objects that the stack has so far.
#[derive(Clone, Debug, Default)]
pub(crate) struct Evaluation {
    /// Each object that the design asks for, by path.
    pub(crate) expected_objects: BTreeMap<SmolStr, ExpectedObject>,
    /// The record and the policy of each owner that the design asks for.
    pub(crate) owners: BTreeMap<ResourceId, DeletionPolicy>,
    pub(crate) groups: Vec<ExpectedGroup>,
    pub(crate) chains: Vec<ExpectedChain>,
    /// The paths of the members that get their chain's other template, or pass their own on.
    pub(crate) swapped_members: Vec<SmolStr>,
    /// The first path that no object serves yet. `None` means that the template may be reached.
    pub(crate) first_unserved: Option<SmolStr>,
}

/// One object of a design.
#[derive(Clone, Debug)]
pub(crate) struct ExpectedObject {
    /// The record and the object that serve this path.
    pub(crate) served_by: Option<(ResourceId, SmolStr)>,
    /// False inside a listed member that the group no longer seems to want.
    pub(crate) is_wanted: bool,
    /// Whether all of the object's dependencies are served.
    pub(crate) is_ready: bool,
    pub(crate) traits: Traits,
    pub(crate) policy: DeletionPolicy,
    /// The object's inputs. An input is `None` if the model cannot know it.
    pub(crate) values: [Option<Value>; 3],
    /// The objects that the inputs came from.
    pub(crate) reads: Ids,
    /// The objects in `reads`, those that this object or its owners name in `depends_on`, and those
    /// of the previous member of a sequential chain.
    pub(crate) uses: Ids,
    /// Every object that this one waits for, directly or not. The engine may count any of them as
    /// used.
    pub(crate) waits_for: Ids,
}

/// The members of one group.
#[derive(Clone, Debug)]
pub(crate) struct ExpectedGroup {
    pub(crate) record: ResourceId,
    pub(crate) path: SmolStr,
    pub(crate) is_wanted: bool,
    /// Each member's name, with its id if it has one yet.
    pub(crate) members: BTreeMap<SmolStr, Option<SmolStr>>,
    pub(crate) rolling: Option<Rolling>,
    /// Whether the removal list reads an attribute. If so, a preview may be unable to name the
    /// members.
    pub(crate) reads_list: bool,
}

/// The members of one chain that the design asks for.
#[derive(Clone, Debug)]
pub(crate) struct ExpectedChain {
    pub(crate) path: SmolStr,
    /// Each member's path, in order, with whether every object in the member is in place.
    pub(crate) members: Vec<(SmolStr, bool)>,
    pub(crate) is_concurrent: bool,
}

impl Evaluation {
    pub(crate) fn serves(&self, id: &str) -> bool {
        self.served().any(|(_, _, object)| object == id)
    }

    /// The wanted places that are served, each with its record and its object.
    pub(crate) fn served(&self) -> impl Iterator<Item = (&ExpectedObject, &ResourceId, &SmolStr)> {
        let wanted = self
            .expected_objects
            .values()
            .filter(|expected| expected.is_wanted);
        wanted.filter_map(|expected| {
            let (record, object) = expected.served_by.as_ref()?;
            Some((expected, record, object))
        })
    }
}

impl ExpectedObject {
    /// Describes how an object differs from the design. Returns `None` if the object matches.
    pub(crate) fn mismatch(&self, object: &Object) -> Option<String> {
        let (found, expected) = (&object.resource_type, self.traits.resource_type());
        if found != expected {
            return Some(format!("the type is {found}, and should be {expected}"));
        }
        INPUTS.iter().zip(&self.values).find_map(|(key, expected)| {
            let found = object.properties.get(*key).unwrap_or(&Value::Null);
            let expected = expected.as_ref().filter(|expected| *expected != found)?;
            Some(format!("{key} is {found}, and should be {expected}"))
        })
    }
}
