//! The changes that an operator makes to a design between two requests.

use smol_str::{SmolStr, ToSmolStr};

use super::dice::Dice;
use super::model::{
    Chain, Design, Element, Group, MemberType, Policy, Removal, Shape, TemplateModel,
};
use super::model::{Nested, Switch, Term, path_in};
use super::random::NAMES;
use crate::testing::Cloud;
use crate::{DeletionPolicy, ResourceFilter, StackId, View};

impl Design {
    /// Returns the design with one or two small changes. One change may have several parts, such as
    /// shrinking a group and giving its contents Retain. New entries of a removal list come from
    /// the stack's current listing, and from the ids that the cloud has given the members.
    pub fn edited(&self, seed: u64, view: &View, stack: &StackId, cloud: &Cloud) -> Self {
        let mut editor = Editor {
            dice: Dice::new(seed),
            view,
            stack,
            cloud,
        };
        let mut root = TemplateModel::clone(&self.root);
        editor.edit_template(&mut root, "", 0);
        if editor.dice.percent(25) {
            editor.edit_template(&mut root, "", 0);
        }
        Self::valid_from(root)
    }

    /// Returns the designs that each lack one resource, or one detail of a resource. Use them to
    /// shrink a failing history.
    #[must_use]
    pub fn simpler(&self) -> Vec<Self> {
        let simpler = self.root.simpler().into_iter().map(Self::valid_from);
        simpler.filter(|design| design != self).collect()
    }
}

struct Editor<'a> {
    dice: Dice,
    view: &'a View,
    stack: &'a StackId,
    cloud: &'a Cloud,
}

impl Editor<'_> {
    fn edit_template(&mut self, template: &mut TemplateModel, owner: &str, depth: u8) {
        let at = self
            .dice
            .pick(0..template.elements.len())
            .unwrap_or_default();
        let free = NAMES
            .into_iter()
            .filter(|name| template.element(name).is_none());
        let free = self.dice.pick(free);
        let Some((earlier, [element, ..])) = template.elements.split_at_mut_checked(at) else {
            return self.dice.add_element(template, depth);
        };
        match (self.dice.below(100), free) {
            (0..8, _) => drop(template.elements.remove(at)),
            (8..14, _) => self.dice.add_element(template, depth),
            (14..19, Some(new)) => {
                let old = std::mem::replace(&mut element.name, new.into());
                template.rename(&old, new);
            }
            (19..21, _) => template.out = self.dice.term(&template.elements, 85),
            // Reversing the order lets later edits add dependencies in the opposite direction.
            (21..23, _) => template.elements.reverse(),
            _ => self.edit_element(element, earlier, owner, depth),
        }
    }

    fn edit_element(&mut self, element: &mut Element, earlier: &[Element], owner: &str, depth: u8) {
        let mut path = path_in(owner, &element.name);
        if let Shape::Group(group) = &mut element.shape {
            if self.dice.percent(55) {
                self.edit_group(group, earlier, &path);
                return self.sometimes_protect_contents(element);
            }
            path = path_in(&path, "0");
        }
        if let Shape::Chain(chain) = &mut element.shape {
            if self.dice.percent(55) {
                self.edit_chain(chain);
                return self.sometimes_protect_contents(element);
            }
            path = path_in(&path, "0");
            if let Some(second) = chain.shape_mut(MemberType::B).nested_mut()
                && self.dice.percent(25)
            {
                return self.edit_template(&mut second.template, &path, depth + 1);
            }
        }
        if let Some(nested) = element.shape.nested_mut()
            && self.dice.percent(35)
        {
            return self.edit_template(&mut nested.template, &path, depth + 1);
        }
        let [v, fixed, link] = &mut element.inputs;
        // Rolling updates and delete-firsts need particular edits, which would otherwise be rare.
        match &element.shape {
            Shape::Group(group) if group.rolling.is_some() && self.dice.percent(50) => {
                return flip(v);
            }
            Shape::Object(traits) if traits.is_unique && self.dice.percent(50) => {
                return flip(fixed);
            }
            _ => {}
        }
        match self.dice.below(100) {
            0..20 => flip(v),
            20..45 => flip(fixed),
            45..53 => *link = self.dice.term(earlier, 80),
            53..56 => *v = self.dice.term(earlier, 80),
            56..59 => element.after = self.dice.pick(earlier).map(|other| other.name.clone()),
            59..72 => element.policy = self.other_policy(element.policy),
            72..84 => {
                let chance = if element.switch == Switch::On { 100 } else { 0 };
                element.switch = self.dice.switch(chance);
                self.sometimes_protect_contents(element);
            }
            84..92 => element.shape = self.dice.shape(earlier, depth),
            _ => match &mut element.shape {
                Shape::Object(traits) => traits.advice = self.dice.written_policy(60),
                _ => self.sometimes_protect_contents(element),
            },
        }
    }

    fn other_policy(&mut self, policy: Policy) -> Policy {
        let is_plain = policy == Policy::Written(DeletionPolicy::Delete);
        self.dice.policy(if is_plain { 100 } else { 15 })
    }

    fn sometimes_protect_contents(&mut self, owner: &mut Element) {
        let Some(nested) = owner.shape.nested_mut().filter(|_| self.dice.percent(40)) else {
            return;
        };
        if let Some(inner) = self.dice.pick(&mut nested.template.elements) {
            inner.policy = match nested.adviser.is_some() && self.dice.percent(60) {
                true => Policy::Advised,
                false => self.other_policy(inner.policy),
            };
        }
    }

    fn edit_group(&mut self, group: &mut Group, earlier: &[Element], path: &str) {
        match self.dice.below(100) {
            0..45 => {
                group.removals.extend(self.removal(earlier, path));
                if self.dice.percent(65) {
                    group.count = group.count.saturating_sub(1);
                }
            }
            45..58 => group.count = group.count.saturating_sub(1 + self.dice.below(2)),
            58..75 => group.count = (group.count + 1 + self.dice.below(2)).min(4),
            75..85 => group.removals.clear(),
            85..92 => group.resets ^= true,
            _ => group.rolling = self.dice.percent(80).then(|| self.dice.rolling()),
        }
    }

    fn edit_chain(&mut self, chain: &mut Chain) {
        let members = &mut chain.members;
        let Some(at) = self.dice.pick(0..members.len()) else {
            return members.push(self.dice.chain_member());
        };
        match self.dice.below(100) {
            0..12 => members.push(self.dice.chain_member()),
            12..25 => members.insert(at, self.dice.chain_member()),
            25..50 => drop(members.remove(at)),
            50..58 => members.reverse(),
            58..65 => members.rotate_left(1),
            65..82 => {
                let other = self.dice.chain_member();
                if let Some(member) = members.get_mut(at) {
                    *member = if *member == other {
                        other.map(MemberType::other)
                    } else {
                        other
                    };
                }
            }
            _ => chain.is_concurrent ^= true,
        }
        members.truncate(4);
    }

    fn removal(&mut self, earlier: &[Element], group: &str) -> Option<Removal> {
        let name = self.dice.below(4).to_smolstr();
        let member = path_in(group, &name);
        let text = match self.dice.below(100) {
            0..25 => None,
            25..35 => return Some(Removal::OutOf(self.dice.pick(earlier)?.name.clone())),
            35..40 => Some("nobody".into()),
            40..60 => {
                let references = self.view.output(self.stack, group).unwrap_or_default();
                let reference = references.get(name.as_str());
                reference.and_then(|id| id.as_str()).map(SmolStr::from)
            }
            60..75 => {
                let filter = ResourceFilter::new()
                    .name(&*member)
                    .nested_depth(usize::MAX);
                let records = self.view.find_resources(self.stack, &filter).ok()?;
                let record = self.dice.pick(&records);
                record.and_then(|record| record.physical_id().map(SmolStr::from))
            }
            _ => self.dice.pick(self.cloud.ids_made_at(&member)),
        };
        Some(Removal::Text(text.unwrap_or(name)))
    }
}

fn flip(term: &mut Term) {
    *term = Term::Number((*term == Term::Number(0)).into());
}

impl TemplateModel {
    fn rename(&mut self, old: &str, new: &str) {
        let mut terms = Vec::from_iter(self.id.iter_mut().chain([&mut self.out, &mut self.relay]));
        let mut names = Vec::new();
        for element in &mut self.elements {
            terms.extend(&mut element.inputs);
            names.extend(&mut element.after);
            names.extend((element.shape.nested_mut()).and_then(|nested| nested.adviser.as_mut()));
        }
        names.extend(terms.into_iter().filter_map(|term| match term {
            Term::Read(name, _) | Term::Inside(name, ..) => Some(name),
            Term::Number(_) | Term::Given(_) => None,
        }));
        for name in names.into_iter().filter(|name| *name == old) {
            *name = new.into();
        }
    }

    fn simpler(&self) -> Vec<Self> {
        let with = |at: usize, replacement: Option<Element>| {
            let mut template = self.clone();
            template.elements.splice(at..=at, replacement);
            template
        };
        let mut templates = Vec::from_iter((0..self.elements.len()).map(|at| with(at, None)));
        for (at, element) in self.elements.iter().enumerate() {
            let simpler = element.simpler().into_iter();
            templates.extend(simpler.map(|simpler| with(at, Some(simpler))));
        }
        let changes: [fn(&mut Self); 3] = [
            |template| template.id = None,
            |template| template.out = Term::default(),
            |template| template.relay = Term::default(),
        ];
        templates.extend(changed(self, changes));
        templates
    }
}

impl Element {
    fn simpler(&self) -> Vec<Self> {
        let changes: [fn(&mut Self); 7] = [
            |element| element.inputs = Default::default(),
            |Element {
                 inputs: [v, ..], ..
             }| *v = Term::default(),
            |Element {
                 inputs: [.., link], ..
             }| *link = Term::default(),
            |element| element.after = None,
            |element| element.has_secret = false,
            |element| element.switch = Switch::On,
            |element| element.policy = Policy::Written(DeletionPolicy::Delete),
        ];
        let shapes = self.shape.simpler().into_iter();
        let reshaped = shapes.map(|shape| Self {
            shape,
            ..self.clone()
        });
        reshaped.chain(changed(self, changes)).collect()
    }
}

impl Shape {
    fn simpler(&self) -> Vec<Self> {
        let mut shapes = vec![Self::Object(Default::default())];
        match self {
            Self::Object(_) | Self::Value => {}
            Self::Nested(nested) => {
                shapes.extend(nested.template.simpler().into_iter().map(|template| {
                    let adviser = nested.adviser.clone();
                    Self::Nested(Nested { template, adviser })
                }));
            }
            Self::Group(group) => {
                let members = group.member.simpler().into_iter().map(|member| Group {
                    member: Box::new(member),
                    ..group.clone()
                });
                let changes: [fn(&mut Group); 4] = [
                    |group| group.count = group.count.saturating_sub(1),
                    |group| group.removals.clear(),
                    |group| group.resets = false,
                    |group| group.rolling = None,
                ];
                shapes.extend(members.chain(changed(group, changes)).map(Self::Group));
            }
            Self::Chain(chain) => shapes.extend(chain.simpler().into_iter().map(Self::Chain)),
        }
        shapes
    }
}

impl Chain {
    fn simpler(&self) -> Vec<Self> {
        let mut chains = Vec::new();
        for member in MemberType::ALL {
            let mut shapes = self.shape(member).simpler();
            // `make_valid` would turn an object here into a copy of a perhaps larger template.
            shapes.retain(|shape| member == MemberType::A || shape.nested().is_some());
            chains.extend(shapes.into_iter().map(|shape| {
                let mut chain = self.clone();
                *chain.shape_mut(member) = shape;
                chain
            }));
        }
        let changes: [fn(&mut Self); 4] = [
            |chain| _ = chain.members.pop(),
            |chain| chain.members = chain.members.iter().skip(1).copied().collect(),
            |chain| chain.members.fill(Some(MemberType::A)),
            |chain| chain.is_concurrent = false,
        ];
        chains.extend(changed(self, changes));
        chains
    }
}

/// Returns one copy of `original` for each change, with that change applied.
fn changed<T: Clone, const N: usize>(original: &T, changes: [fn(&mut T); N]) -> [T; N] {
    changes.map(|change| {
        let mut copy = original.clone();
        change(&mut copy);
        copy
    })
}
