//! A preview, as data and as a table.

use std::fmt;

use serde::{Deserialize, Serialize};
use smol_str::SmolStr;

use crate::columns::columns;
use crate::stack::ResourceId;
use crate::stack::template::name_of;

/// What a request would do to each resource, as from
/// [`preview_update`](crate::View::preview_update). A preview prints as a table, and holds names
/// but no values.
///
/// ```
/// use orchstate::{Effect, Expr, Outcome, ResourceSpec, StackSpec, State, Template};
///
/// let spec = |size: u32| {
///     let web = ResourceSpec::new("Server").property("device", Expr::attribute("disk", "path"));
///     let disk = ResourceSpec::new("Volume").property("size", size);
///     StackSpec::new(Template::new().resource("disk", disk).resource("web", web))
/// };
/// let state = State::new();
/// let stack = state.transact(|tx| tx.create_stack("shop", spec(10)))?;
/// while let Some(action) = state.transact(|tx| tx.claim_actions(1))?.pop() {
///     state.transact(|tx| tx.report(action.id(), Outcome::created(action.name()).attribute("path", "/dev/vdb")))?;
/// }
///
/// let preview = state.snapshot().preview_update(&stack, &spec(20))?;
/// assert_eq!(preview.entries()[0].effect(), Effect::Update);
/// assert_eq!(
///     preview.to_string(),
///     "RESOURCE  TYPE    EFFECT   WHY\n\
///      disk      Volume  update   changes size\n\
///      web       Server  unknown  depends on the result for \"disk\"\n",
/// );
/// # Ok::<(), orchstate::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Preview(pub(super) Vec<PreviewEntry>);

impl Preview {
    /// One entry for each resource of the new template and for each other record, at any depth,
    /// sorted by path. Among entries with the same path, the template's comes first.
    #[must_use]
    pub fn entries(&self) -> &[PreviewEntry] {
        &self.0
    }
}

/// One line of a [`Preview`].
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct PreviewEntry {
    pub(super) name: SmolStr,
    pub(super) resource_type: SmolStr,
    pub(super) resource: Option<ResourceId>,
    pub(super) effect: Effect,
    pub(super) reason: String,
}

impl PreviewEntry {
    /// The resource's name.
    #[must_use]
    pub fn name(&self) -> &str {
        name_of(&self.name)
    }

    /// The resource's name prefixed with its owners' names, as in `web/0/disk`. The serialized
    /// `name` field holds this path.
    #[must_use]
    pub fn path(&self) -> &str {
        &self.name
    }

    /// The resource's type in the new template, or its current type if it would be removed.
    #[must_use]
    pub fn resource_type(&self) -> &str {
        &self.resource_type
    }

    /// The record that would be affected, if there is one yet.
    #[must_use]
    pub fn resource(&self) -> Option<&ResourceId> {
        self.resource.as_ref()
    }

    /// What would happen.
    #[must_use]
    pub fn effect(&self) -> Effect {
        self.effect
    }

    /// A human-readable reason for the effect, which may be empty.
    #[must_use]
    pub fn reason(&self) -> &str {
        &self.reason
    }
}

/// What a request would do to one resource, provided that nothing fails before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Effect {
    /// Nothing would change. A record that is not in the template would stay listed until a later
    /// request.
    Keep,
    /// An object would be created.
    Create,
    /// An object with an `external_id` would be adopted.
    Adopt,
    /// The host would be asked to update the object, and may answer that it needs replacement.
    Update,
    /// A new object would replace the old one, because the type changes or the old one is missing,
    /// marked or failed.
    Replace,
    /// The object would be deleted, unless the host reports its id for another resource.
    Delete,
    /// The object would be left in place and forgotten.
    Retain,
    /// The effect depends on a result that is not known yet.
    Unknown,
    /// The request would fail here.
    Fail,
    /// The record has no object, and would be dropped.
    Forget,
}

impl fmt::Display for Effect {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("{self:?}").to_lowercase())
    }
}

impl fmt::Display for Preview {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let rows = self.0.iter().map(|entry| {
            let effect = entry.effect.to_string();
            [&*entry.name, &entry.resource_type, &effect, &entry.reason].map(String::from)
        });
        f.write_str(&columns(["RESOURCE", "TYPE", "EFFECT", "WHY"], rows, 60))
    }
}
