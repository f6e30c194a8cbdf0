//! Turns a design into the templates and the environment of a request.

use serde_json::{Map, Value, json};

use super::model::{
    Design, Element, Facet, Group, MemberType, Policy, Removal, Shape, TemplateModel,
};
use super::model::{Switch, Term, path_in};
use crate::testing::SECRET;
use crate::{DeletionPolicy, Environment, Error, StackSpec, Template};

pub(crate) const GROUP: &str = "OS::Heat::ResourceGroup";
pub(crate) const CHAIN: &str = "OS::Heat::ResourceChain";
pub(crate) const VALUE: &str = "OS::Heat::Value";
pub(crate) const NONE: &str = "OS::Heat::None";
/// The properties that an object's inputs become.
pub(crate) const INPUTS: [&str; 3] = ["v", "fixed", "link"];
/// The attribute that gives a deletion policy.
pub(crate) const ADVICE: &str = "advice";
/// The root's parameter that holds the design's fingerprint.
pub(crate) const FINGERPRINT: &str = "design";

impl Design {
    /// Builds the request: the templates, the environment, and [`SECRET`] as a hidden parameter.
    /// Each group in the root has an output of the same name, which gives its `refs_map`. The
    /// parameter `number` is free for you to set.
    ///
    /// # Errors
    ///
    /// None are expected.
    pub fn spec(&self) -> Result<StackSpec, Error> {
        let mut request = Rendering::default();
        let groups = (self.root.elements.iter())
            .filter(|element| element.switch == Switch::On)
            .filter(|element| matches!(element.shape, Shape::Group(_)));
        let outputs = groups.map(|group| {
            let value = json!({"get_attr": [group.name.as_str(), "refs_map"]});
            (group.name.to_string(), json!({"value": value}))
        });
        let parameters = json!({
            "number": {"type": "number", "default": 0},
            "secret": {"type": "string", "hidden": true},
            FINGERPRINT: {"type": "string", "default": self.fingerprint()},
        });
        let root = request.template(&self.root, "", parameters, outputs.collect())?;
        let mut spec = StackSpec::new(root).parameter("secret", SECRET);
        if let Some(environment) = request.environment {
            spec = spec.environment(environment);
        }
        let files = request.files.into_iter();
        Ok(files.fold(spec, |spec, (name, file)| spec.template(name, file)))
    }
}

impl TemplateModel {
    /// The `resources` section of a template that nests nothing.
    pub(crate) fn flat_resources(&self) -> Value {
        let resources = Rendering::default().resources(self, "");
        resources.unwrap_or_default().into()
    }

    fn term(&self, term: &Term) -> Value {
        match term {
            Term::Number(number) => json!(number),
            Term::Given(input) => json!({"get_param": ["given", input.of(&INPUTS)]}),
            Term::Read(name, facet) => self.read(name, *facet),
            Term::Inside(owner, name, facet) => {
                let inner = match facet.attribute() {
                    Some(attribute) => format!("resource.{name}.{attribute}"),
                    None => format!("resource.{name}"),
                };
                json!({"get_attr": [owner.as_str(), inner]})
            }
        }
    }

    fn read(&self, name: &str, facet: Facet) -> Value {
        let shape = self.element(name).map(|element| &element.shape);
        match (shape, facet.attribute()) {
            (Some(Shape::Value), _) => json!({"get_attr": [name, "value", "v"]}),
            (_, Some(attribute)) => json!({"get_attr": [name, attribute]}),
            (Some(Shape::Group(_) | Shape::Chain(_)), None) => json!({"get_attr": [name, "refs"]}),
            (_, None) => json!({"get_resource": name}),
        }
    }
}

/// Collects the files and the environment that a request needs besides its root template.
#[derive(Default)]
struct Rendering {
    files: Vec<(String, Template)>,
    environment: Option<Environment>,
}

impl Rendering {
    /// Renders one template. `owner` is a path in the form that [`file_name`] takes.
    fn template(
        &mut self,
        template: &TemplateModel,
        owner: &str,
        parameters: Value,
        outputs: Map<String, Value>,
    ) -> Result<Template, Error> {
        let sections = [
            ("heat_template_version", "wallaby".into()),
            ("parameters", parameters),
            ("resources", self.resources(template, owner)?.into()),
            ("outputs", outputs.into()),
        ];
        Ok(Template::try_from(Value::from_iter(sections))?)
    }

    fn resources(
        &mut self,
        template: &TemplateModel,
        owner: &str,
    ) -> Result<Map<String, Value>, Error> {
        let mut resources = Map::new();
        for element in &template.elements {
            let path = path_in(owner, &element.name);
            let (written, properties) =
                self.type_and_properties(template, element, &element.shape, &path)?;
            if element.switch == Switch::MappedToNone {
                let environment = self.environment.take().unwrap_or_default();
                self.environment = Some(environment.map_type_at(&path, &written, NONE));
            }
            let policy = match element.policy {
                Policy::Written(policy) => policy_name(policy).into(),
                Policy::Advised => json!({"get_param": "policy"}),
            };
            let keys = [
                ("type", Some(written.into())),
                ("properties", Some(properties)),
                ("deletion_policy", Some(policy)),
                ("depends_on", element.after.as_deref().map(Value::from)),
                ("update_policy", update_policy(&element.shape)),
                (
                    "condition",
                    (element.switch == Switch::Off).then_some(false.into()),
                ),
            ];
            let keys = (keys.into_iter()).filter_map(|(key, value)| Some((key, value?)));
            resources.insert(element.name.to_string(), keys.collect());
        }
        Ok(resources)
    }

    /// The type and the properties of an element, or of its members.
    fn type_and_properties(
        &mut self,
        template: &TemplateModel,
        element: &Element,
        shape: &Shape,
        path: &str,
    ) -> Result<(String, Value), Error> {
        let inputs =
            || (INPUTS.into_iter()).zip(element.inputs.iter().map(|term| template.term(term)));
        let secret = match element.has_secret {
            true => json!({"get_param": "secret"}),
            false => "".into(),
        };
        Ok(match shape {
            Shape::Object(traits) => {
                let constants = [
                    ("key", traits.key.into()),
                    ("unique", traits.is_unique.into()),
                    ("secret", secret),
                    (ADVICE, policy_name(traits.advice).into()),
                ];
                let numbered = traits.is_numbered.then_some(("numbered", true.into()));
                let properties = inputs().chain(constants).chain(numbered);
                (traits.resource_type().into(), properties.collect())
            }
            Shape::Value => {
                let value = Value::from_iter(inputs().take(1));
                (VALUE.into(), Value::from_iter([("value", value)]))
            }
            Shape::Nested(nested) => {
                let advice = (nested.adviser.as_deref())
                    .map(|adviser| ("policy", json!({"get_attr": [adviser, ADVICE]})));
                let properties = [("given", inputs().collect()), ("secret", secret)];
                let properties = properties.into_iter().chain(advice).collect();
                (self.file(&nested.template, path)?, properties)
            }
            Shape::Group(group) => {
                let members = path_in(path, "*");
                let (written, properties) =
                    self.type_and_properties(template, element, &group.member, &members)?;
                let member = [("type", written.into()), ("properties", properties)];
                let member = Value::from_iter(member);
                (GROUP.into(), group_properties(template, group, member))
            }
            Shape::Chain(chain) => {
                let mut type_and_properties = |member: MemberType| {
                    let path = path_in(path, member.letter());
                    self.type_and_properties(template, element, chain.shape(member), &path)
                };
                let ((a, shared), (b, _)) = (
                    type_and_properties(MemberType::A)?,
                    type_and_properties(MemberType::B)?,
                );
                let types = chain.members.iter().map(|member| match member {
                    Some(MemberType::A) => a.as_str(),
                    Some(MemberType::B) => b.as_str(),
                    None => NONE,
                });
                let properties = [
                    ("resources", types.collect()),
                    ("resource_properties", shared),
                    ("concurrent", chain.is_concurrent.into()),
                ];
                (CHAIN.into(), Value::from_iter(properties))
            }
        })
    }

    /// Adds a nested template to the request, and returns the name of its file.
    fn file(&mut self, template: &TemplateModel, owner: &str) -> Result<String, Error> {
        let parameters = json!({
            "given": {"type": "json"},
            "secret": {"type": "string"},
            "policy": {"type": "string", "default": "Delete"},
        });
        let id = template.id.as_ref().map(|term| ("OS::stack_id", term));
        let outputs = [("out", &template.out), ("relay", &template.relay)].into_iter();
        let outputs = (outputs.chain(id)).map(|(name, term)| {
            (
                name.into(),
                Value::from_iter([("value", template.term(term))]),
            )
        });
        let template = self.template(template, owner, parameters, outputs.collect())?;
        let name = file_name(owner);
        self.files.push((name.clone(), template));
        Ok(name)
    }
}

/// The name of the file that holds an owner's template. In `owner`, a star stands for any member of
/// a group, and a [letter](MemberType::letter) for the members of a chain that have that type.
pub(crate) fn file_name(owner: &str) -> String {
    format!("{}.yaml", owner.replace('/', "-").replace('*', "member"))
}

fn group_properties(template: &TemplateModel, group: &Group, member: Value) -> Value {
    let entries = Vec::from_iter(group.removals.iter().map(|removal| match removal {
        Removal::Text(text) => text.as_str().into(),
        Removal::OutOf(name) => template.read(name, Facet::Out),
    }));
    let mode = if group.resets { "update" } else { "append" };
    Value::from_iter([
        ("count", group.count.into()),
        ("resource_def", member),
        ("removal_policies", json!([{"resource_list": entries}])),
        ("removal_policies_mode", mode.into()),
    ])
}

fn update_policy(shape: &Shape) -> Option<Value> {
    let Shape::Group(group) = shape else {
        return None;
    };
    group.rolling.map(|rolling| {
        json!({"rolling_update": {
            "max_batch_size": rolling.batch,
            "min_in_service": rolling.min_in_service,
            "pause_time": rolling.pause_seconds,
        }})
    })
}

fn policy_name(policy: DeletionPolicy) -> &'static str {
    match policy {
        DeletionPolicy::Delete => "Delete",
        DeletionPolicy::Retain => "Retain",
        DeletionPolicy::Snapshot => "Snapshot",
    }
}
