//! Prints a design on one line, leaving out the settings that have their default.

use std::fmt;

use super::model::{Design, Element, Group, MemberType, Policy, Removal, Shape, TemplateModel};
use super::model::{Switch, Term, Traits};
use super::render::INPUTS;
use crate::DeletionPolicy;

impl fmt::Debug for Design {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "[{}]", self.root)
    }
}

impl fmt::Display for TemplateModel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let elements = Vec::from_iter(self.elements.iter().map(Element::to_string));
        f.write_str(&elements.join(", "))?;
        let id = self.id.as_ref().map(|term| format!("id={term}"));
        let outputs = [id, note("out", &self.out), note("relay", &self.relay)];
        match Vec::from_iter(outputs.into_iter().flatten()).join(" ") {
            outputs if outputs.is_empty() => Ok(()),
            outputs => write!(f, " -> {outputs}"),
        }
    }
}

impl fmt::Display for Element {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.name)?;
        let inputs = INPUTS.iter().zip(&self.inputs);
        let mut notes = Vec::from_iter(inputs.map(|(key, term)| note(key, term)));
        notes.push(self.after.as_ref().map(|name| format!("after={name}")));
        notes.push(match self.policy {
            Policy::Written(DeletionPolicy::Delete) => None,
            Policy::Written(policy) => Some(format!("{policy:?}")),
            Policy::Advised => Some("policy=$policy".into()),
        });
        notes.push(flag(self.switch == Switch::Off, "off"));
        notes.push(flag(self.switch == Switch::MappedToNone, "none"));
        notes.push(flag(self.has_secret, "secret"));
        match &self.shape {
            Shape::Object(traits) => notes.extend(object_notes(*traits)),
            Shape::Value => f.write_str("=value")?,
            Shape::Nested(_) => {}
            Shape::Group(group) => {
                write!(f, "={}x", group.count)?;
                notes.extend(group_notes(group));
                if let Shape::Object(traits) = *group.member {
                    notes.extend(object_notes(traits));
                }
            }
            Shape::Chain(chain) => {
                let members = chain.members.iter();
                let letters = members.map(|member| member.map_or("-", MemberType::letter));
                write!(f, "=chain[{}]", Vec::from_iter(letters).join(" "))?;
                notes.push(flag(chain.is_concurrent, "concurrent"));
                if let Shape::Object(traits) = chain.shape(MemberType::A) {
                    notes.extend(object_notes(*traits));
                }
            }
        }
        let notes = Vec::from_iter(notes.into_iter().flatten()).join(" ");
        if !notes.is_empty() {
            write!(f, "({notes})")?;
        }
        let Some(nested) = self.shape.nested() else {
            return Ok(());
        };
        write!(f, "{{{}}}", nested.template)?;
        if let Shape::Chain(chain) = &self.shape
            && let Some(second) = chain.shape(MemberType::B).nested()
        {
            write!(f, "{{{}}}", second.template)?;
        }
        (nested.adviser.iter()).try_for_each(|adviser| write!(f, "<{adviser}>"))
    }
}

impl fmt::Display for Term {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let facet = match self {
            Self::Number(number) => return write!(f, "{number}"),
            Self::Given(input) => return write!(f, "${}", input.of(&INPUTS)),
            Self::Read(name, facet) => write!(f, "{name}").map(|()| facet)?,
            Self::Inside(owner, name, facet) => write!(f, "{owner}/{name}").map(|()| facet)?,
        };
        (facet.attribute().iter()).try_for_each(|attribute| write!(f, ".{attribute}"))
    }
}

fn note(key: &str, term: &Term) -> Option<String> {
    (*term != Term::default()).then(|| format!("{key}={term}"))
}

fn flag(is_set: bool, word: &str) -> Option<String> {
    is_set.then(|| word.into())
}

fn object_notes(traits: Traits) -> [Option<String>; 5] {
    [
        traits.key.map(|key| format!("key={key}")),
        flag(traits.is_unique, "unique"),
        flag(traits.is_other_type, "other-type"),
        flag(traits.is_numbered, "numbered"),
        (traits.advice != DeletionPolicy::Delete).then(|| format!("advice={:?}", traits.advice)),
    ]
}

fn group_notes(group: &Group) -> [Option<String>; 3] {
    let entries = Vec::from_iter(group.removals.iter().map(|removal| match removal {
        Removal::Text(text) => text.to_string(),
        Removal::OutOf(name) => format!("{name}.out"),
    }));
    let rolling = group.rolling.map(|rolling| {
        let (batch, least) = (rolling.batch, rolling.min_in_service);
        let pause = rolling.pause_seconds;
        format!("batch={batch} min_in_service={least} pause={pause}")
    });
    [
        (!entries.is_empty()).then(|| format!("remove=[{}]", entries.join(" "))),
        flag(group.resets, "mode=update"),
        rolling,
    ]
}
