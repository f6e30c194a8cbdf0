//! The types that make up a design.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;

use smol_str::{SmolStr, format_smolstr};

use crate::DeletionPolicy;

/// A tree of templates for a [`Cloud`](crate::testing::Cloud), with nested stacks, groups, chains, values,
/// removal lists, deletion policies and rolling updates. A design is plain data, so the cloud can
/// judge a stack by it without asking the engine. The default is the empty template.
///
/// Every resource takes the inputs `v`, `fixed` and `link`, and gives an id and the attributes
/// `out` and `relay`. A design prints in a line:
///
/// | Text | Means |
/// |---|---|
/// | `A`, `B(v=A.out link=A after=A Retain)` | An object. An input that is left out is 0, and a bare name is an id. |
/// | `V=value(v=A)` | An `OS::Heat::Value` |
/// | `C(link=A){D(link=$link) -> id=D out=D.out}` | A nested template with its outputs. `$link` is its owner's input. |
/// | `C{D(policy=$policy)}<A>` | The policy is the attribute `advice` of `A`. |
/// | `G=3x(remove=[1])`, `G=3x{D}` | A group of three objects, or of three templates |
/// | `H=chain[a b -](concurrent)` | A chain of a `Thing`, an `Other` and an `OS::Heat::None`. `other-type` swaps `a` and `b`. |
/// | `H=chain[b a]{D}{E}` | A chain of templates, in which `a` is `{D}` and `b` is `{E}` |
/// | `off`, `none` | Its condition is false, or its type is mapped to `OS::Heat::None`. |
#[derive(Clone, Default, PartialEq, Eq)]
#[must_use]
pub struct Design {
    pub(crate) root: Arc<TemplateModel>,
}

/// One template. An element refers only to the elements before it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct TemplateModel {
    pub(crate) elements: Vec<Element>,
    /// The output `OS::stack_id`.
    pub(crate) id: Option<Term>,
    pub(crate) out: Term,
    pub(crate) relay: Term,
}

/// One resource of a template.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Element {
    pub(crate) name: SmolStr,
    /// The inputs `v`, `fixed` and `link`.
    pub(crate) inputs: [Term; 3],
    pub(crate) after: Option<SmolStr>,
    pub(crate) policy: Policy,
    pub(crate) switch: Switch,
    pub(crate) has_secret: bool,
    pub(crate) shape: Shape,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Shape {
    Object(Traits),
    /// An `OS::Heat::Value`, whose input `v` serves as its id and as both attributes.
    Value,
    Nested(Nested),
    Group(Group),
    Chain(Chain),
}

/// The constant properties of an object.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Traits {
    pub(crate) key: Option<u8>,
    pub(crate) is_unique: bool,
    pub(crate) is_other_type: bool,
    pub(crate) is_numbered: bool,
    /// The attribute from which a nested template can take a policy.
    pub(crate) advice: DeletionPolicy,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Nested {
    pub(crate) template: TemplateModel,
    /// The owner's sibling whose `advice` is passed in as the parameter `policy`.
    pub(crate) adviser: Option<SmolStr>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Group {
    pub(crate) count: u8,
    /// The shape of every member: an object or a nested template. Members get the group's inputs.
    pub(crate) member: Box<Shape>,
    pub(crate) removals: Vec<Removal>,
    /// Whether `removal_policies_mode` is `update`.
    pub(crate) resets: bool,
    pub(crate) rolling: Option<Rolling>,
}

/// An `OS::Heat::ResourceChain`. Every member gets the chain's inputs.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Chain {
    /// The two types that a member can have. All members get the same properties, so these are
    /// either two objects that differ only in type, or two templates with the same adviser.
    pub(crate) types: Box<[Shape; 2]>,
    /// The type of each member. `None` stands for `OS::Heat::None`.
    pub(crate) members: Vec<Option<MemberType>>,
    pub(crate) is_concurrent: bool,
}

/// Selects one of a chain's two types.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum MemberType {
    A,
    B,
}

/// An entry of a removal list.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Removal {
    Text(SmolStr),
    /// The attribute `out` of a sibling whose `v` is a constant.
    OutOf(SmolStr),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Rolling {
    pub(crate) batch: u8,
    pub(crate) min_in_service: u8,
    pub(crate) pause_seconds: u8,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Policy {
    Written(DeletionPolicy),
    /// The nested template's parameter `policy`.
    Advised,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Switch {
    On,
    /// The resource's condition is false.
    Off,
    /// The registry maps the resource's type to `OS::Heat::None`.
    MappedToNone,
}

/// Where an input or an output comes from.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Term {
    Number(u8),
    /// One of the owner's inputs.
    Given(Input),
    /// The id or an attribute of a sibling. A group or a chain gives a list, with an item for each
    /// member.
    Read(SmolStr, Facet),
    /// The id or an attribute of a resource inside a sibling, read through `resource.NAME`.
    Inside(SmolStr, SmolStr, Facet),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Input {
    V,
    Fixed,
    Link,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Facet {
    Id,
    Out,
    Relay,
}

impl Design {
    pub(crate) fn new(root: TemplateModel) -> Self {
        let root = Arc::new(root);
        Self { root }
    }

    /// A hash of the design. The root template has it as a parameter, so the judge can see which
    /// design a stack is on.
    pub(crate) fn fingerprint(&self) -> String {
        let mut hasher = DefaultHasher::new();
        self.root.hash(&mut hasher);
        format!("design {:x}", hasher.finish())
    }
}

impl TemplateModel {
    pub(crate) fn element(&self, name: &str) -> Option<&Element> {
        self.elements.iter().find(|element| element.name == name)
    }

    /// The text that an entry of a removal list stands for.
    pub(crate) fn text_of(&self, removal: &Removal) -> Option<SmolStr> {
        match removal {
            Removal::Text(text) => Some(text.clone()),
            Removal::OutOf(name) => match &self.element(name)?.inputs {
                [Term::Number(number), ..] => Some(format_smolstr!("{number}")),
                _ => None,
            },
        }
    }

    /// The policy that an adviser's attribute gives once the adviser has this template's
    /// properties.
    pub(crate) fn advice_of(&self, adviser: &str) -> DeletionPolicy {
        match self.element(adviser).map(|element| &element.shape) {
            Some(Shape::Object(traits)) => traits.advice,
            _ => DeletionPolicy::Delete,
        }
    }
}

impl Element {
    pub(crate) fn new(name: impl Into<SmolStr>, shape: Shape) -> Self {
        Self {
            name: name.into(),
            inputs: Default::default(),
            after: None,
            policy: Policy::Written(DeletionPolicy::Delete),
            switch: Switch::On,
            has_secret: false,
            shape,
        }
    }

    /// The siblings that this element depends on.
    pub(crate) fn dependencies(&self) -> impl Iterator<Item = &SmolStr> {
        let removals = match &self.shape {
            Shape::Group(group) => &group.removals[..],
            _ => &[],
        };
        let listers = removals.iter().filter_map(|removal| match removal {
            Removal::OutOf(name) => Some(name),
            Removal::Text(_) => None,
        });
        let adviser = self
            .shape
            .nested()
            .and_then(|nested| nested.adviser.as_ref());
        let read = self.inputs.iter().filter_map(Term::sibling);
        read.chain(&self.after).chain(adviser).chain(listers)
    }
}

impl Shape {
    /// The template of a nested stack or of a group's members, or a chain's first template.
    pub(crate) fn nested(&self) -> Option<&Nested> {
        match self {
            Self::Nested(nested) => Some(nested),
            Self::Group(group) => group.member.nested(),
            Self::Chain(chain) => chain.shape(MemberType::A).nested(),
            Self::Object(_) | Self::Value => None,
        }
    }

    pub(super) fn nested_mut(&mut self) -> Option<&mut Nested> {
        match self {
            Self::Nested(nested) => Some(nested),
            Self::Group(group) => group.member.nested_mut(),
            Self::Chain(chain) => chain.shape_mut(MemberType::A).nested_mut(),
            Self::Object(_) | Self::Value => None,
        }
    }
}

impl Chain {
    pub(crate) fn shape(&self, member: MemberType) -> &Shape {
        let [a, b] = &*self.types;
        if member == MemberType::A { a } else { b }
    }

    pub(super) fn shape_mut(&mut self, member: MemberType) -> &mut Shape {
        let [a, b] = &mut *self.types;
        if member == MemberType::A { a } else { b }
    }
}

impl MemberType {
    pub(crate) const ALL: [Self; 2] = [Self::A, Self::B];

    /// The letter that stands for the type in a printed design and in the name of its file.
    pub(crate) fn letter(self) -> &'static str {
        if self == Self::A { "a" } else { "b" }
    }

    pub(crate) fn other(self) -> Self {
        if self == Self::A { Self::B } else { Self::A }
    }
}

impl Traits {
    pub(crate) fn resource_type(self) -> &'static str {
        if self.is_other_type { "Other" } else { "Thing" }
    }

    pub(crate) fn with_other_type(mut self) -> Self {
        self.is_other_type ^= true;
        self
    }
}

impl Term {
    pub(super) fn sibling(&self) -> Option<&SmolStr> {
        match self {
            Self::Read(name, _) | Self::Inside(name, ..) => Some(name),
            Self::Number(_) | Self::Given(_) => None,
        }
    }
}

impl Default for Term {
    fn default() -> Self {
        Self::Number(0)
    }
}

impl Input {
    pub(crate) const ALL: [Self; 3] = [Self::V, Self::Fixed, Self::Link];

    /// Selects this input's item from an array that is in the order of [`ALL`](Self::ALL).
    pub(crate) fn of<T>(self, [v, fixed, link]: &[T; 3]) -> &T {
        match self {
            Self::V => v,
            Self::Fixed => fixed,
            Self::Link => link,
        }
    }
}

impl Facet {
    pub(super) const ALL: [Self; 3] = [Self::Id, Self::Out, Self::Relay];

    pub(super) fn attribute(self) -> Option<&'static str> {
        match self {
            Self::Id => None,
            Self::Out => Some("out"),
            Self::Relay => Some("relay"),
        }
    }
}

/// Joins an owner's path and a resource's name. The root's path is empty.
pub(crate) fn path_in(owner: &str, name: &str) -> SmolStr {
    match owner {
        "" => name.into(),
        _ => format_smolstr!("{owner}/{name}"),
    }
}
