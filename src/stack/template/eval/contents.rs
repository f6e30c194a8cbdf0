//! Computes an owner's attributes from its nested stack.

use std::mem;

use smol_str::{SmolStr, format_smolstr};

use super::definition::{AttributesRead, Kind};
use super::owned::{ID_OUTPUT, REMOVED, member_in, name_of, path_in};
use super::resolve::{OwnerAttribute, Resolver, Target};
use crate::stack::data::{Data, PathRules};
use crate::stack::template::ResolveError;
use crate::text::bounded;

/// An attribute is worth caching if computing it follows more than `FEW_LOOKUPS` references, or
/// spends more than `FEW_BYTES` on functions.
const FEW_LOOKUPS: usize = 32;
const FEW_BYTES: usize = 16 << 10;

impl Target<'_> {
    /// The names of a nested template's outputs, or of a group's own attributes, sorted.
    fn own_attributes(&self) -> impl Iterator<Item = SmolStr> {
        let of_group = self.kind.own_attributes().iter().copied();
        let outputs = self.outputs.iter().map(|output| output.name.clone());
        (outputs.filter(|name| member_in(name).is_none())).chain(of_group.map(SmolStr::from))
    }
}

impl Resolver<'_> {
    /// Reads one attribute of an owner. An error shows the attribute's name only if `spelled_out`
    /// is set.
    pub(super) fn owner_attribute(
        &mut self,
        owner: &SmolStr,
        target: &Target<'_>,
        name: &SmolStr,
        spelled_out: bool,
    ) -> Result<Data, ResolveError> {
        let key = (owner.clone(), name.clone());
        let known = self.readings.get(&key).cloned();
        let reading = match known.or_else(|| self.targets.cached(owner, name)) {
            Some(reading) => Ok(Some(reading)),
            None => self.compute_attribute(owner, target, name),
        };
        let cause = match reading {
            Ok(Some(reading)) => {
                self.secrecy = self.secrecy.max(reading.secrecy);
                return Ok(self.readings.entry(key).or_insert(reading).value.clone());
            }
            Ok(None) => "its nested stack has no such output or resource".into(),
            Err(error @ ResolveError::NotReady { .. }) => return Err(error),
            Err(error) => bounded(&format_smolstr!("in its nested stack {error}")).into(),
        };
        Err(ResolveError::Nested {
            resource: owner.to_string(),
            attribute: spelled_out.then(|| name.to_string()),
            cause,
        })
    }

    /// Returns a map of the owner's attributes that `read` lists, omitting any that cannot be
    /// evaluated.
    pub(crate) fn readable_of_owner(&mut self, owner: &SmolStr, read: &AttributesRead) -> Data {
        let Some(target) = self.targets.target(owner) else {
            return Data::map([]);
        };
        let own = target
            .own_attributes()
            .filter(|name| read.includes_all() || name == ID_OUTPUT);
        let names = read.names().map(SmolStr::from).chain(own);
        let values = names.filter_map(|name| {
            let value = self.owner_attribute(owner, &target, &name, false).ok()?;
            Some((name, value))
        });
        Data::unsorted_map(values.collect())
    }

    /// A map of a nested template's outputs, or of a group's own attributes.
    pub(super) fn all_owner_attributes(
        &mut self,
        owner: &SmolStr,
        target: &Target<'_>,
    ) -> Result<Data, ResolveError> {
        let all = target.own_attributes().map(|name| {
            let value = self.owner_attribute(owner, target, &name, false)?;
            Ok((name, value))
        });
        Ok(Data::map(all.collect::<Result<Vec<_>, ResolveError>>()?))
    }

    fn compute_attribute(
        &mut self,
        owner: &SmolStr,
        target: &Target<'_>,
        name: &SmolStr,
    ) -> Result<Option<OwnerAttribute>, ResolveError> {
        // Only the final value counts towards `filled`. If the value is unknown, the reader waits
        // for the owner and not for a resource inside it.
        let outer = (mem::take(&mut self.filled), self.awaited.take());
        let (lookups, spent) = (self.lookups, self.budget.spent);
        let (value, secrecy) =
            self.with_own_secrecy(|resolver| resolver.read_contents(owner, target, name));
        (self.filled, self.awaited) = outer;
        let reading = value?.map(|value| OwnerAttribute {
            name: name.clone(),
            value: value.sorted(),
            secrecy,
        });
        if self.lookups > lookups + FEW_LOOKUPS || self.budget.spent - spent > FEW_BYTES {
            (self.costly).extend(reading.clone().map(|reading| (owner.clone(), reading)));
        }
        Ok(reading)
    }

    fn read_contents(
        &mut self,
        owner: &SmolStr,
        target: &Target<'_>,
        name: &str,
    ) -> Result<Option<Data>, ResolveError> {
        if let Some((member, attribute)) = member_in(name) {
            let path = path_in(owner, member);
            let exists =
                self.targets.target(&path).is_some() || self.targets.members(owner).contains(&path);
            let is_inside = exists && !member.contains('/');
            return (is_inside.then(|| self.member_attribute(&path, attribute))).transpose();
        }
        if !target.kind.has_members() {
            let Some(output) = target.output(name) else {
                return Ok(None);
            };
            self.secrecy = output.secrecy;
            return self.value(&output.value).map(Some);
        }
        if target.kind == Kind::Group && name == REMOVED {
            let mut removed = Vec::from_iter(target.removed.into_iter().flatten().cloned());
            removed.sort_by_key(SmolStr::len);
            return Ok(Some(Data::list(removed.into_iter().map(Data::text))));
        }
        self.attribute_of_each_member(owner, target.kind, name)
            .map(Some)
    }

    /// Collects one attribute from every member. A member without an object is omitted from a map.
    /// In a list it is null, so that later members keep their indexes, but such nulls are trimmed
    /// from the end.
    fn attribute_of_each_member(
        &mut self,
        group: &SmolStr,
        kind: Kind,
        name: &str,
    ) -> Result<Data, ResolveError> {
        let mut each = Vec::new();
        for path in self.targets.members(group) {
            let value = match self.member_attribute(&path, kind.of_members(name)) {
                Err(ResolveError::NotReady { .. }) => None,
                value => Some(value?),
            };
            each.push((SmolStr::from(name_of(&path)), value));
        }
        if (kind == Kind::Group && name == "refs_map") || name.starts_with("attributes.") {
            let present = each
                .into_iter()
                .filter_map(|(name, value)| Some((name, value?)));
            return Ok(Data::map(present));
        }
        // The names are numbers in text order, so a stable sort by length gives numeric order.
        each.sort_by_key(|(name, _)| name.len());
        while each.pop_if(|(_, value)| value.is_none()).is_some() {}
        let values = each.into_iter().map(|(_, value)| value.unwrap_or_default());
        Ok(Data::list(values))
    }

    fn member_attribute(
        &mut self,
        path: &SmolStr,
        attribute: Option<&str>,
    ) -> Result<Data, ResolveError> {
        match attribute {
            Some(name) => self.attribute(path, &[Data::text(name)], false, PathRules::OfAttribute),
            None => self.physical_id(path),
        }
    }
}
