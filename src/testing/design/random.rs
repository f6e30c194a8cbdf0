//! Generates random designs, and makes any design valid.

use smol_str::{SmolStr, ToSmolStr};

use super::dice::Dice;
use super::model::{Chain, Design, Element, Facet, Group, Input, MemberType, Nested, Policy};
use super::model::{Removal, Rolling, Shape, Switch, TemplateModel, Term, Traits};
use crate::DeletionPolicy;

/// There are few names, so that two designs often share one.
pub(super) const NAMES: [&str; 5] = ["A", "B", "C", "D", "E"];

/// How many templates may lie below the root.
const DEEPEST: u8 = 2;

impl Design {
    /// Generates a design with up to five resources in the root, and up to two levels of templates
    /// below the root. The same seed gives the same design.
    pub fn random(seed: u64) -> Self {
        let mut dice = Dice::new(seed);
        // A flat design starts at the depth where nothing more is nested.
        let depth = if dice.percent(20) { DEEPEST + 1 } else { 0 };
        let size = if depth == 0 { 4 } else { 5 };
        Self::valid_from(dice.template(size, depth))
    }

    /// Drops the references that lead nowhere, and the keys that would name one object twice.
    pub(super) fn valid_from(mut root: TemplateModel) -> Self {
        root.make_valid(Surroundings::default(), &mut Vec::new());
        (root.id, root.out, root.relay) = Default::default();
        Self::new(root)
    }
}

impl Dice {
    fn template(&mut self, most: u8, depth: u8) -> TemplateModel {
        let mut template = TemplateModel::default();
        for _ in 0..=self.below(most) {
            self.add_element(&mut template, depth);
        }
        let id = self.pick(&template.elements).filter(|_| self.percent(50));
        template.id = id.map(|element| Term::Read(element.name.clone(), Facet::Id));
        template.out = self.term(&template.elements, 85);
        template.relay = self.term(&template.elements, 60);
        template
    }

    pub(super) fn add_element(&mut self, template: &mut TemplateModel, depth: u8) {
        let free = NAMES
            .into_iter()
            .filter(|name| template.element(name).is_none());
        let Some(name) = self.pick(free.take(3)) else {
            return;
        };
        let earlier = &template.elements;
        let after = self.pick(earlier).filter(|_| self.percent(20));
        let element = Element {
            inputs: [45, 25, 50].map(|chance| self.term(earlier, chance)),
            after: after.map(|element| element.name.clone()),
            policy: self.policy(12),
            switch: self.switch(4),
            has_secret: self.percent(10),
            ..Element::new(name, self.shape(earlier, depth))
        };
        template.elements.push(element);
    }

    pub(super) fn shape(&mut self, earlier: &[Element], depth: u8) -> Shape {
        let owners = match depth {
            0 => 55,
            1 => 22,
            _ => 0,
        };
        if !self.percent(owners) {
            return match self.percent(10) {
                true => Shape::Value,
                false => Shape::Object(self.traits()),
            };
        }
        if self.percent(38) {
            return self.nested(earlier, 3, depth);
        }
        let member = match self.percent(45) {
            true => self.nested(earlier, 2, depth),
            false => Shape::Object(self.traits()),
        };
        if self.percent(30) {
            return self.chain(member, earlier, depth);
        }
        let removal = self.percent(8).then(|| self.below(3).to_smolstr());
        Shape::Group(Group {
            count: if depth == 0 { 2 } else { 1 } + self.below(2),
            member: Box::new(member),
            removals: Vec::from_iter(removal.map(Removal::Text)),
            resets: self.percent(30),
            rolling: self.percent(35).then(|| self.rolling()),
        })
    }

    fn chain(&mut self, first: Shape, earlier: &[Element], depth: u8) -> Shape {
        let second = match first {
            Shape::Nested(_) => self.nested(earlier, 2, depth),
            _ => first.clone(),
        };
        let count = if depth == 0 { 2 } else { 1 } + self.below(2);
        Shape::Chain(Chain {
            types: Box::new([first, second]),
            members: (0..count).map(|_| self.chain_member()).collect(),
            is_concurrent: self.percent(25),
        })
    }

    pub(super) fn chain_member(&mut self) -> Option<MemberType> {
        self.pick(MemberType::ALL).filter(|_| self.percent(88))
    }

    fn nested(&mut self, earlier: &[Element], most: u8, depth: u8) -> Shape {
        let mut template = self.template(most, depth + 1);
        let adviser = self.pick(earlier).filter(|_| self.percent(40));
        let adviser = adviser.map(|element| element.name.clone());
        if let Some(advised) = self
            .pick(&mut template.elements)
            .filter(|_| adviser.is_some())
        {
            advised.policy = Policy::Advised;
        }
        Shape::Nested(Nested { template, adviser })
    }

    fn traits(&mut self) -> Traits {
        Traits {
            key: self.percent(15).then(|| self.below(2)),
            is_unique: self.percent(15),
            is_other_type: self.percent(5),
            is_numbered: self.percent(15),
            advice: self.written_policy(30),
        }
    }

    pub(super) fn rolling(&mut self) -> Rolling {
        Rolling {
            batch: 1 + self.below(2),
            min_in_service: self.below(3),
            pause_seconds: if self.percent(35) { 10 } else { 0 },
        }
    }

    /// `chance` is the percentage of policies other than Delete.
    pub(super) fn policy(&mut self, chance: u8) -> Policy {
        Policy::Written(self.written_policy(chance))
    }

    pub(super) fn written_policy(&mut self, chance: u8) -> DeletionPolicy {
        match (self.percent(chance), self.percent(85)) {
            (false, _) => DeletionPolicy::Delete,
            (true, true) => DeletionPolicy::Retain,
            (true, false) => DeletionPolicy::Snapshot,
        }
    }

    /// `chance` is the percentage of resources that are switched off or mapped to `OS::Heat::None`.
    pub(super) fn switch(&mut self, chance: u8) -> Switch {
        match (self.percent(chance), self.percent(50)) {
            (false, _) => Switch::On,
            (true, true) => Switch::Off,
            (true, false) => Switch::MappedToNone,
        }
    }

    /// `chance` is the percentage of terms that are not constants.
    pub(super) fn term(&mut self, earlier: &[Element], chance: u8) -> Term {
        if !self.percent(chance) {
            return Term::Number(self.percent(25).into());
        }
        let Some(source) = self.pick(earlier).filter(|_| self.percent(80)) else {
            return self.pick(Input::ALL).map(Term::Given).unwrap_or_default();
        };
        let (name, facet) = (source.name.clone(), self.pick(Facet::ALL));
        let facet = facet.unwrap_or(Facet::Id);
        let inner = source.shape.nested().filter(|_| self.percent(25));
        match inner.and_then(|nested| self.pick(&nested.template.elements)) {
            Some(inner) => Term::Inside(name, inner.name.clone(), facet),
            None => Term::Read(name, facet),
        }
    }
}

/// What a template's owners allow in it.
#[derive(Clone, Copy, Default)]
struct Surroundings {
    is_nested: bool,
    /// Whether the template may be used more than once, by a group or a chain.
    is_repeated: bool,
    is_in_chain: bool,
    is_advised: bool,
}

impl TemplateModel {
    fn make_valid(&mut self, around: Surroundings, keys: &mut Vec<u8>) {
        let mut earlier = TemplateModel::default();
        for mut element in std::mem::take(&mut self.elements) {
            if earlier.element(&element.name).is_none() {
                element.make_valid(&earlier, around, keys);
                earlier.elements.push(element);
            }
        }
        self.elements = earlier.elements;
        (self.out, self.relay) = (
            self.valid_term(&self.out, around),
            self.valid_term(&self.relay, around),
        );
        // Only an object's id is sure to tell the members of a group apart.
        let is_object = |name: &SmolStr| self.object(name).is_some();
        self.id = (self.id.clone()).filter(|term| term.sibling().is_some_and(is_object));
    }

    /// The element of a name, if it is an object that is switched on.
    fn object(&self, name: &str) -> Option<(&Element, Traits)> {
        let element = self.element(name)?;
        match (&element.shape, element.switch) {
            (Shape::Object(traits), Switch::On) => Some((element, *traits)),
            _ => None,
        }
    }

    /// Returns the term if this template can evaluate it, and otherwise the closest term that it
    /// can.
    fn valid_term(&self, term: &Term, around: Surroundings) -> Term {
        let Some(name) = term.sibling() else {
            let is_valid = around.is_nested || matches!(term, Term::Number(_));
            return if is_valid {
                term.clone()
            } else {
                Term::default()
            };
        };
        let source = self.element(name);
        match (source.map(|source| (source.switch, &source.shape)), term) {
            (None | Some((Switch::Off, _)), _) => Term::default(),
            // The engine makes up the id of an `OS::Heat::None`, so the model cannot know it.
            (Some((Switch::MappedToNone, _)), _) => Term::Read(name.clone(), Facet::Out),
            (Some((_, Shape::Nested(nested))), Term::Inside(_, inner, _))
                if nested.template.object(inner).is_some() =>
            {
                term.clone()
            }
            (_, Term::Inside(_, _, facet)) => Term::Read(name.clone(), *facet),
            _ => term.clone(),
        }
    }

    /// The element of a name, if it is an object without a key. No other name can write to such an
    /// object, so the model knows its attributes.
    fn unkeyed_object(&self, name: &str) -> Option<&Element> {
        let (element, traits) = self.object(name)?;
        traits.key.is_none().then_some(element)
    }
}

impl Element {
    fn make_valid(&mut self, earlier: &TemplateModel, around: Surroundings, keys: &mut Vec<u8>) {
        self.inputs = (self.inputs.each_ref()).map(|term| earlier.valid_term(term, around));
        self.after.take_if(|name| earlier.element(name).is_none());
        if self.policy == Policy::Advised && !around.is_advised {
            self.policy = Policy::Written(DeletionPolicy::Delete);
        }
        // The registry maps a type by its path, and a chain's two templates have the same paths.
        if self.switch == Switch::MappedToNone && around.is_in_chain {
            self.switch = Switch::Off;
        }
        if self.shape == Shape::Value {
            let [_, fixed, link] = &mut self.inputs;
            (*fixed, *link, self.has_secret) = Default::default();
        }
        self.shape.make_valid(earlier, around, keys);
    }
}

impl Shape {
    fn make_valid(
        &mut self,
        earlier: &TemplateModel,
        mut around: Surroundings,
        keys: &mut Vec<u8>,
    ) {
        match self {
            Self::Object(traits) => {
                (traits.key).take_if(|key| around.is_repeated || keys.contains(key));
                keys.extend(traits.key);
            }
            Self::Value => {}
            Self::Nested(nested) => {
                (nested.adviser).take_if(|name| earlier.unkeyed_object(name).is_none());
                (around.is_nested, around.is_advised) = (true, nested.adviser.is_some());
                nested.template.make_valid(around, keys);
            }
            Self::Group(group) => {
                group.removals.retain(|removal| match removal {
                    Removal::Text(_) => true,
                    Removal::OutOf(name) => {
                        earlier.unkeyed_object(name).is_some() && earlier.text_of(removal).is_some()
                    }
                });
                around.is_repeated = true;
                group.member.make_valid(earlier, around, keys);
            }
            Self::Chain(chain) => {
                (around.is_repeated, around.is_in_chain) = (true, true);
                let [first, second] = &mut *chain.types;
                first.make_valid(earlier, around, keys);
                match (&*first, &mut *second) {
                    (Self::Nested(first), Self::Nested(second)) => {
                        second.adviser.clone_from(&first.adviser);
                    }
                    (Self::Object(traits), second) => {
                        *second = Self::Object(traits.with_other_type());
                    }
                    (first, second) => second.clone_from(first),
                }
                second.make_valid(earlier, around, keys);
            }
        }
    }
}
