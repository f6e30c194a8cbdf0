//! Small templates as plain data, and what each should leave in the cloud.

use std::collections::BTreeMap;

use orchstate::{DeletionPolicy, Expr, ResourceSpec, Template};
use proptest::prelude::*;
use serde_json::{Map, Value};

/// The name and the id of an object that stacks adopt, and the value of its attribute.
pub const EXTERNAL: &str = "external";

const NAMES: [&str; 4] = ["A", "B", "C", "D"];

#[derive(Clone, Debug, Default)]
pub struct Blueprint(Vec<Part>);

#[derive(Clone, Debug)]
struct Part {
    name: &'static str,
    /// `v`, `fixed` and `link`. A change to `fixed` needs replacement.
    properties: [Source; 3],
    after: Option<&'static str>,
    retained: bool,
    resource_type: &'static str,
}

const PROPERTIES: [&str; 3] = ["v", "fixed", "link"];

#[derive(Clone, Copy, Debug, PartialEq)]
enum Source {
    Number(u8),
    IdOf(&'static str),
    /// The attribute `out`, which is the property `v`.
    OutOf(&'static str),
}

/// Some of the names in any order, each of which may refer to those before it.
pub fn blueprint() -> impl Strategy<Value = Blueprint> {
    prop::collection::vec(any::<[u8; 7]>(), 0..7).prop_map(|choices| {
        let mut parts: Vec<Part> = Vec::new();
        for [name, v, fixed, link, after, retain, kind] in choices {
            let name = NAMES[usize::from(name) % NAMES.len()];
            if parts.iter().any(|part| part.name == name) {
                continue;
            }
            // One time in `rarity`, an earlier name.
            let earlier = |choice: u8, rarity: u8| {
                super::pick(&parts, choice / rarity)
                    .filter(|_| choice % rarity == 1)
                    .map(|part| part.name)
            };
            let read = earlier(v, 3).or((v > 240).then_some(EXTERNAL));
            parts.push(Part {
                name,
                properties: [
                    read.map_or(Source::Number(v % 2), Source::OutOf),
                    earlier(fixed, 4).map_or(Source::Number(fixed / 170), Source::IdOf),
                    earlier(link, 2).map_or(Source::Number(0), Source::IdOf),
                ],
                after: earlier(after, 4),
                retained: retain > 235,
                resource_type: if kind > 240 { "Other" } else { "Thing" },
            });
        }
        Blueprint(parts)
    })
}

impl Blueprint {
    pub fn template(&self) -> Template {
        let mut template = Template::new();
        for part in &self.0 {
            let mut spec = ResourceSpec::new(part.resource_type);
            for (key, source) in PROPERTIES.into_iter().zip(part.properties) {
                spec = match source {
                    Source::Number(number) => spec.property(key, number),
                    Source::IdOf(name) => spec.property(key, Expr::resource(name)),
                    Source::OutOf(name) => spec.property(key, Expr::attribute(name, "out")),
                };
            }
            if let Some(name) = part.after {
                spec = spec.depends_on(name);
            }
            if part.retained {
                spec = spec.deletion_policy(DeletionPolicy::Retain);
            }
            template = template.resource(part.name, spec);
        }
        match self.adopts() {
            true => template.resource(EXTERNAL, ResourceSpec::new("Thing").external_id(EXTERNAL)),
            false => template,
        }
    }

    /// How many resources its template has.
    pub fn len(&self) -> usize {
        self.0.len() + usize::from(self.adopts())
    }

    pub fn retains(&self, name: &str) -> bool {
        self.0.iter().any(|part| part.name == name && part.retained)
    }

    fn adopts(&self) -> bool {
        (self.0.iter()).any(|part| part.properties.contains(&Source::OutOf(EXTERNAL)))
    }

    /// The properties that each name's object must have, given each name's physical id.
    pub fn resolved(&self, ids: &BTreeMap<&str, &str>) -> BTreeMap<&str, Map<String, Value>> {
        let mut resolved: BTreeMap<_, Map<_, _>> = BTreeMap::new();
        for part in &self.0 {
            let values = part.properties.map(|source| match source {
                Source::Number(number) => Value::from(number),
                Source::IdOf(name) => ids[name].into(),
                Source::OutOf(EXTERNAL) => EXTERNAL.into(),
                Source::OutOf(name) => resolved[name]["v"].clone(),
            });
            let keys = PROPERTIES.into_iter().map(String::from);
            resolved.insert(part.name, keys.zip(values).collect());
        }
        resolved
    }
}
