//! What an owner's readers get of its nested stack. It is worked out once that is done, and kept with
//! the owner as a host's attributes are.

use std::collections::BTreeSet;

use smol_str::{SmolStr, format_smolstr};

use super::group::of_members;
use crate::stack::data::{Data, Steps};
use crate::stack::template::ResolveError;
use crate::stack::template::eval::owned::{
    ID_OUTPUT, OF_GROUP, REMOVED, member_in, name_of, path_in,
};
use crate::stack::template::eval::{AttributesRead, BoundOutput, Kind, Resolver, Secrecy, Target};
use crate::text::bounded;

pub(crate) struct Contents<'a> {
    /// Its path.
    pub(crate) owner: &'a SmolStr,
    pub(crate) kind: Kind,
    pub(crate) read: &'a AttributesRead,
    /// The paths of its resources, sorted.
    pub(crate) members: Vec<&'a SmolStr>,
    /// Sorted by name.
    pub(crate) outputs: &'a [BoundOutput],
    pub(crate) removed: Vec<&'a SmolStr>,
}

pub(crate) struct Attributes {
    pub(crate) values: Data,
    pub(crate) failures: Vec<(SmolStr, SmolStr)>,
    pub(crate) secrecy: Secrecy,
}

impl Contents<'_> {
    pub(crate) fn attributes<'t>(
        &self,
        resolver: &mut Resolver<impl Fn(&SmolStr) -> Option<Target<'t>>>,
    ) -> Attributes {
        let read = self.read;
        let mut names: BTreeSet<&str> = read.names().collect();
        let outputs = self.outputs.iter().map(|output| output.name.as_str());
        names.extend(outputs.filter(|name| read.includes_all() || *name == ID_OUTPUT));
        names.extend(
            OF_GROUP
                .iter()
                .filter(|_| read.includes_all() && self.kind == Kind::Group),
        );
        let (mut values, mut failures, mut secrecy) = (Vec::new(), Vec::new(), Secrecy::None);
        for name in names {
            let (value, own) = resolver.apart(|resolver| self.attribute(name, resolver));
            secrecy = secrecy.max(if name == ID_OUTPUT && own != Secrecy::None {
                Secrecy::PhysicalId
            } else {
                own
            });
            match value {
                Ok(Some(value)) => values.push((name.into(), value.sorted())),
                Ok(None) => failures.push((
                    name.into(),
                    "its nested stack has no such output or resource".into(),
                )),
                Err(error) => failures.push((
                    name.into(),
                    bounded(&format_smolstr!("in its nested stack {error}")),
                )),
            }
        }
        Attributes {
            values: Data::map(values),
            failures,
            secrecy,
        }
    }

    fn attribute<'t>(
        &self,
        name: &str,
        resolver: &mut Resolver<impl Fn(&SmolStr) -> Option<Target<'t>>>,
    ) -> Result<Option<Data>, ResolveError> {
        let mut read = |path: &SmolStr, attribute: Option<&str>| match attribute {
            Some(attribute) => {
                resolver.attribute(path, &[Data::text(attribute)], false, Steps::OfAttribute)
            }
            None => resolver.physical_id(path),
        };
        if let Some((member, attribute)) = member_in(name) {
            let path = path_in(self.owner, member);
            return self
                .members
                .binary_search(&&path)
                .ok()
                .map(|_| read(&path, attribute))
                .transpose();
        }
        if self.kind != Kind::Group {
            let place = self
                .outputs
                .binary_search_by(|output| output.name.as_str().cmp(name));
            let output = place.ok().and_then(|at| self.outputs.get(at));
            resolver.secrecy = output.map_or(Secrecy::None, |output| output.secrecy);
            return output
                .map(|output| resolver.value(&output.value))
                .transpose();
        }
        if name == REMOVED {
            let mut removed = self.removed.clone();
            removed.sort_by_key(|name| name.len());
            return Ok(Some(Data::list(
                removed.into_iter().cloned().map(Data::text),
            )));
        }
        let each = self
            .members
            .iter()
            .map(|path| Ok((SmolStr::from(name_of(path)), read(path, of_members(name))?)));
        let mut each = each.collect::<Result<Vec<_>, ResolveError>>()?;
        if name == "refs_map" || name.starts_with("attributes.") {
            return Ok(Some(Data::map(each)));
        }
        each.sort_by_key(|(name, _)| name.len());
        Ok(Some(Data::list(each.into_iter().map(|(_, value)| value))))
    }
}
