//! Small templates as plain data, and what each should leave in the cloud.

use std::collections::BTreeMap;
use std::fmt;

use serde_json::{Value, json};

use super::FindingKind::Unconverged;
use super::{Cloud, Finding, SECRET};
use crate::{Error, Phase, ResourceFilter, StackId, StackSpec, Template, View};

/// A few resources that refer to each other, for a [`Cloud`]. Any of them may lie in a nested stack or in
/// a group of one. It comes from a [strategy](super::strategy::blueprint), and prints in a line.
///
/// Its resources have the type `Thing` or `Other`. Those in a tree have the names that they would have
/// in a flat template, and so do their owners.
#[derive(Clone, Default, PartialEq, Eq)]
#[must_use]
pub struct Blueprint {
    pub(super) parts: Vec<Part>,
    /// Two bits for each name say how deep it lies.
    pub(super) nesting: u32,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Part {
    /// It stands for a letter, or from `NAMES` on for two.
    pub(super) name: u8,
    /// `v`, `fixed` and `link`.
    pub(super) sources: [Source; 3],
    pub(super) after: Option<u8>,
    pub(super) key: Option<u8>,
    pub(super) is_unique: bool,
    pub(super) is_retained: bool,
    pub(super) is_other_type: bool,
    pub(super) has_secret: bool,
}

/// A number, or something of the resource with a name.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Source {
    Number(u8),
    Id(u8),
    Out(u8),
    Relay(u8),
}

/// A small change to one resource of a [`Blueprint`], which is [picked](super::pick) by its number.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Edit {
    /// Changes a property that can be updated in place.
    Update(u8),
    /// Changes one that needs replacement.
    Replace(u8),
    /// Gives it Retain, or takes that away.
    Retain(u8),
    /// Gives it another name.
    Rename(u8),
    /// Takes it out, with all references to it.
    Remove(u8),
    /// Moves it into or out of a nested stack.
    Move(u8),
}

pub(super) const NAMES: u8 = 5;

const PROPERTIES: [&str; 3] = ["v", "fixed", "link"];

fn text(name: u8) -> String {
    let letter = char::from(b'A' + name % NAMES).to_string();
    letter.repeat(1 + usize::from(name / NAMES))
}

impl Blueprint {
    /// Its template with any files, and [`SECRET`] for a hidden parameter. The parameter `number` is for
    /// you to set, so as to tell later which template a stack is on.
    ///
    /// # Errors
    ///
    /// None are expected.
    pub fn spec(&self) -> Result<StackSpec, Error> {
        let (mut resources, mut files) = (json!({}), Vec::new());
        for part in &self.parts {
            let (name, mut resource) = (text(part.name), part.definition());
            let depth = self.nesting >> (2 * part.name) & 3;
            if depth > 0 {
                let given = PROPERTIES.map(|key| (key, resource["properties"][key].take()));
                let (holder, group) = (format!("{name}.yaml"), format!("group-of-{name}.yaml"));
                let mut properties = json!({"given": Value::from_iter(given)});
                properties["secret"] = part.secret();
                let file = if depth == 1 { &holder } else { &group };
                let owner = json!({"type": file, "depends_on": resource["depends_on"].take(), "properties": properties});
                files.push((group, group_of(&holder)));
                files.push((
                    holder,
                    holder_of(&name, std::mem::replace(&mut resource, owner)),
                ));
            }
            resources[name] = resource;
        }
        let template = Template::try_from(json!({
            "heat_template_version": "wallaby",
            "parameters": {"number": {"type": "number", "default": 0}, "secret": {"type": "string", "hidden": true}},
            "resources": resources,
        }))?;
        let spec = StackSpec::new(template).parameter("secret", SECRET);
        Ok((files.into_iter()).fold(spec, |spec, (name, text)| spec.file(name, text)))
    }

    /// The `resources` section that its template would have if it were flat.
    #[must_use]
    pub fn resources(&self) -> Value {
        (self
            .parts
            .iter()
            .map(|part| (text(part.name), part.definition())))
        .collect()
    }

    /// The same resources, each as deep as two bits of `nesting` say for its name. With 0 it is flat.
    pub fn nested(self, nesting: u32) -> Self {
        Self { nesting, ..self }
    }

    /// The same with one change, unless it has no resources.
    pub fn edited(mut self, edit: Edit) -> Self {
        use Edit::{Move, Remove, Rename, Replace, Retain, Update};
        let (Update(n) | Replace(n) | Retain(n) | Rename(n) | Remove(n) | Move(n)) = edit;
        let Some(part) = super::pick(&mut self.parts, n) else {
            return self;
        };
        let (name, [v, fixed, _]) = (part.name, &mut part.sources);
        let flip =
            |source: &mut Source| *source = Source::Number((*source == Source::Number(0)).into());
        match edit {
            Update(_) => flip(v),
            Replace(_) => flip(fixed),
            Retain(_) => part.is_retained ^= true,
            Move(_) if self.nesting >> (2 * name) & 3 == 0 => self.nesting |= 1 << (2 * name),
            Move(_) => self.nesting &= !(3 << (2 * name)),
            Rename(_) => {
                part.name = (name + NAMES) % (2 * NAMES);
                let new = Some(part.name);
                (self.parts.iter_mut())
                    .for_each(|it| it.refer(|old| if old == name { new } else { Some(old) }));
            }
            Remove(_) => {
                self.parts.retain(|it| it.name != name);
                (self.parts.iter_mut()).for_each(|it| it.refer(|old| (old != name).then_some(old)));
            }
        }
        self
    }

    /// Checks that a complete stack has one object for each resource, with the properties that this says.
    /// After a rollback it may also list older objects.
    ///
    /// # Errors
    ///
    /// [`Unconverged`].
    pub fn check(&self, view: &View, stack: &StackId, cloud: &Cloud) -> Result<(), Finding> {
        let unreadable = |error: Error| Unconverged.found(error.to_string());
        let is_rolled_back =
            view.stack(stack).map_err(unreadable)?.state() == Phase::ROLLBACK_COMPLETE;
        let tree = ResourceFilter::new().nested_depth(3);
        let mut listed = view.find_resources(stack, &tree).map_err(unreadable)?;
        listed.retain(|it| {
            ["Thing", "Other"].contains(&it.resource_type()) && (it.is_current() || !is_rolled_back)
        });
        let ids = BTreeMap::from_iter(listed.iter().map(|it| (it.name(), it.physical_id())));
        let is_whole = listed.len() == self.parts.len() && listed.iter().all(|it| it.is_current());
        Unconverged.unless(is_whole, || format!("{self:?} is listed as {listed:?}"))?;
        let id = |name| ids.get(text(name).as_str()).copied().flatten();
        let property =
            |name, key: &str| cloud.objects().get(id(name)?)?.properties.get(key).cloned();
        for part in &self.parts {
            for (key, source) in PROPERTIES.into_iter().zip(part.sources) {
                let expected = match source {
                    Source::Number(number) => Some(number.into()),
                    Source::Id(other) => id(other).map(Value::from),
                    Source::Out(other) => property(other, "v"),
                    Source::Relay(other) => property(other, "link"),
                };
                let found = property(part.name, key);
                Unconverged.unless(found.is_some() && found == expected, || {
                    format!(
                        "{key} of {} is {found:?}, and should be {expected:?}",
                        text(part.name)
                    )
                })?;
            }
        }
        Ok(())
    }
}

impl Part {
    /// Points each of its references elsewhere, or drops it.
    pub(super) fn refer(&mut self, to: impl Fn(u8) -> Option<u8>) {
        self.after = self.after.and_then(&to);
        for source in &mut self.sources {
            let moved = match *source {
                Source::Number(_) => continue,
                Source::Id(name) => to(name).map(Source::Id),
                Source::Out(name) => to(name).map(Source::Out),
                Source::Relay(name) => to(name).map(Source::Relay),
            };
            *source = moved.unwrap_or(Source::Number(0));
        }
    }

    fn secret(&self) -> Value {
        match self.has_secret {
            true => json!({"get_param": "secret"}),
            false => "".into(),
        }
    }

    fn definition(&self) -> Value {
        let [v, fixed, link] = self.sources.map(|source| match source {
            Source::Number(number) => json!(number),
            Source::Id(name) => json!({"get_resource": text(name)}),
            Source::Out(name) => json!({"get_attr": [text(name), "out"]}),
            Source::Relay(name) => json!({"get_attr": [text(name), "relay"]}),
        });
        json!({
            "type": if self.is_other_type { "Other" } else { "Thing" },
            "depends_on": self.after.map(text),
            "deletion_policy": if self.is_retained { "Retain" } else { "Delete" },
            "properties": {"v": v, "fixed": fixed, "link": link, "key": self.key, "unique": self.is_unique, "secret": self.secret()},
        })
    }
}

/// A nested template that stands in for one resource.
fn holder_of(name: &str, mut resource: Value) -> String {
    for key in PROPERTIES {
        resource["properties"][key] = json!({"get_param": ["given", key]});
    }
    let attribute = |it: &str| json!({"get_attr": [name, it]});
    nested(
        json!({name: resource}),
        json!({"get_resource": name}),
        attribute,
    )
}

/// One that has a group of one such.
fn group_of(holder: &str) -> String {
    let properties = json!({"given": {"get_param": "given"}, "secret": {"get_param": "secret"}});
    let definition = json!({"resource_def": {"type": holder, "properties": properties}});
    let group = json!({"group": {"type": "OS::Heat::ResourceGroup", "properties": definition}});
    let attribute = |it: &str| json!({"get_attr": ["group", "resource.0", it]});
    nested(group, json!({"get_attr": ["group", "refs", 0]}), attribute)
}

fn nested(resources: Value, id: Value, attribute: impl Fn(&str) -> Value) -> String {
    let template = json!({
        "heat_template_version": "wallaby",
        "parameters": {"given": {"type": "json"}, "secret": {"type": "string"}},
        "resources": resources,
        "outputs": {"OS::stack_id": {"value": id}, "out": {"value": attribute("out")}, "relay": {"value": attribute("relay")}},
    });
    template.to_string()
}

/// Each resource with what is not plain about it, as in `[A, B(fixed=1 link=A retained)]`.
impl fmt::Debug for Blueprint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut list = f.debug_list();
        for part in &self.parts {
            let sources = PROPERTIES
                .iter()
                .zip(part.sources)
                .map(|(key, source)| match source {
                    Source::Number(0) => None,
                    Source::Number(number) => Some(format!("{key}={number}")),
                    Source::Id(name) => Some(format!("{key}={}", text(name))),
                    Source::Out(name) => Some(format!("{key}={}.out", text(name))),
                    Source::Relay(name) => Some(format!("{key}={}.relay", text(name))),
                });
            let named = [
                part.after.map(|it| format!("after={}", text(it))),
                part.key.map(|it| format!("key={it}")),
            ];
            let depth = self.nesting >> (2 * part.name) & 3;
            let flags = [
                (part.is_unique, "unique"),
                (part.is_retained, "retained"),
                (part.is_other_type, "other-type"),
                (part.has_secret, "secret"),
                (depth == 1, "nested"),
                (depth > 1, "in-group"),
            ];
            let flags = flags.map(|(is_so, word)| is_so.then(|| word.into()));
            match Vec::from_iter(sources.chain(named).chain(flags).flatten()).join(" ") {
                notes if notes.is_empty() => list.entry(&format_args!("{}", text(part.name))),
                notes => list.entry(&format_args!("{}({notes})", text(part.name))),
            };
        }
        list.finish()
    }
}
