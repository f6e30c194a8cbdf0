//! Paths in a tree of stacks, and the names of an owner's attributes.

use smol_str::{SmolStr, format_smolstr};

use super::definition::Kind;
use crate::stack::data::Data;

/// The output with which a nested template overrides its owner's id.
pub(crate) const ID_OUTPUT: &str = "OS::stack_id";

pub(crate) const REMOVED: &str = "removed_rsrc_list";

impl Kind {
    /// The attributes that belong to a group or a chain itself. Any other attribute is read from
    /// its members.
    pub(super) fn own_attributes(self) -> &'static [&'static str] {
        match self {
            Self::Group => &["refs", "refs_map", REMOVED],
            Self::Chain => &["refs"],
            _ => &[],
        }
    }

    /// If `attribute` of a group or a chain is collected from its members, returns the name to read
    /// from each member.
    pub(crate) fn of_members(self, attribute: &str) -> Option<&str> {
        let is_own = self.own_attributes().contains(&attribute) || member_in(attribute).is_some();
        (self.has_members() && !is_own)
            .then(|| attribute.strip_prefix("attributes.").unwrap_or(attribute))
    }
}

pub(crate) fn name_of(path: &str) -> &str {
    path.rsplit_once('/').map_or(path, |(_, name)| name)
}

pub(crate) fn owner_of(path: &str) -> Option<&str> {
    path.rsplit_once('/').map(|(owner, _)| owner)
}

/// The paths of a resource's owners, from the nearest to the outermost.
pub(crate) fn owners_of(path: &str) -> impl Iterator<Item = &str> {
    std::iter::successors(owner_of(path), |path| owner_of(path))
}

/// The path of `name` in the nested stack of `owner`. An empty owner means the root.
pub(crate) fn path_in(owner: &str, name: &str) -> SmolStr {
    if owner.is_empty() {
        name.into()
    } else {
        format_smolstr!("{owner}/{name}")
    }
}

/// The range that contains the path of every resource under `owner`, at any depth.
pub(crate) fn paths_under(owner: &str) -> std::ops::Range<SmolStr> {
    // The digit 0 follows the slash in byte order.
    format_smolstr!("{owner}/")..format_smolstr!("{owner}0")
}

/// The operands of `get_attr`, split into an attribute's name and a path into its value.
pub(crate) struct OwnedAttribute<'a> {
    pub(crate) name: SmolStr,
    pub(crate) path: &'a [Data],
    /// Whether the attribute has one value for each member of a group, in which case the path
    /// applies to each value.
    pub(crate) is_of_each: bool,
}

impl<'a> OwnedAttribute<'a> {
    /// Splits the operands. For an owner, `[resource.N, A]` names the attribute `resource.N.A`, and
    /// `[attributes, A]` names `attributes.A`.
    pub(crate) fn of(kind: Kind, operands: &'a [Data]) -> Option<Self> {
        let (name, path) = operands.split_first()?;
        let name = name.as_text().unwrap_or_default();
        let member = member_in(&name).filter(|_| kind.is_owner());
        let is_of_each = kind.of_members(&name).is_some();
        let takes_more = matches!(member, Some((_, None))) || (is_of_each && name == "attributes");
        let (name, path) = match path.split_first().filter(|_| takes_more) {
            Some((more, path)) => (
                format_smolstr!("{name}.{}", more.as_text().unwrap_or_default()),
                path,
            ),
            None => (name.into(), path),
        };
        Some(Self {
            name,
            path,
            is_of_each,
        })
    }
}

/// Splits `resource.NAME.ATTRIBUTE` into the name and the optional attribute.
pub(crate) fn member_in(attribute: &str) -> Option<(&str, Option<&str>)> {
    let rest = attribute.strip_prefix("resource.")?;
    Some(
        rest.split_once('.')
            .map_or((rest, None), |(name, attribute)| (name, Some(attribute))),
    )
}
