//! Reading a charm from its YAML files.

use super::folder::{CharmFile, own_files};
use super::{Charm, CharmError, CharmFault, OptionSpec, OptionType};
use crate::fleet::file::document::{self, Fields};
use crate::fleet::{Endpoint, EndpointId, FileFault, FleetError, Role, Scope, TaskSpec};
use crate::text::Parse;
use crate::yaml::Node;

impl Charm {
    /// The files of a charm's folder that [`from_files`](Self::from_files) reads.
    pub const FILES: [&str; 4] = [
        "metadata.yaml",
        "config.yaml",
        "charmcraft.yaml",
        "actions.yaml",
    ];

    /// Reads a charm from the paths and texts of its files. The files must include `metadata.yaml`
    /// or `charmcraft.yaml`. Options come from `config.yaml` and tasks from `actions.yaml`, or else
    /// both come from `charmcraft.yaml`. Other files and unknown keys are ignored. No file holds the
    /// revision, so set it with [`with_revision`](Self::with_revision).
    ///
    /// You can pass every file of a repository. The charm's folder is the shallowest one with
    /// metadata or, for a reactive charm, that folder's `src`. Only the files in the charm's folder
    /// or above it are read.
    ///
    /// ```
    /// use orchstate::fleet::Charm;
    ///
    /// let charm = Charm::from_files([
    ///     ("wiki/metadata.yaml", "{name: wiki, requires: {data: sql}}"),
    ///     ("wiki/config.yaml", "options: {title: {default: 1984}}"),
    /// ])?;
    /// assert_eq!(charm.endpoints()[0].interface(), "sql");
    /// assert_eq!(charm.options()["title"].default(), Some(&"1984".into()));
    /// # Ok::<(), orchstate::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// A [`CharmError`] with the file that is at fault.
    pub fn from_files(
        files: impl IntoIterator<Item = (impl AsRef<str>, impl AsRef<str>)>,
    ) -> Result<Self, CharmError> {
        let unnamed = |file: Option<&str>, fault: CharmFault| CharmError {
            file: file.map(String::from),
            charm: None,
            fault: fault.into(),
        };
        let files = files
            .into_iter()
            .filter_map(|(path, text)| CharmFile::parse(path.as_ref(), text.as_ref()));
        let files = Vec::from_iter(files);
        let own = own_files(&files).map_err(|path| unnamed(Some(path), CharmFault::SecondCharm))?;
        let mut found = [None, None, None, None];
        for file in own {
            let path = file.path.as_str();
            let node = (file.parsed.as_ref())
                .map_err(|fault| unnamed(Some(path), fault.clone().into()))?;
            let slot = (Self::FILES.iter().zip(&mut found)).find(|entry| *entry.0 == file.name);
            let earlier = slot.and_then(|(_, slot)| slot.replace((path, node)));
            if earlier.is_some_and(|(_, earlier)| earlier != node) {
                return Err(unnamed(Some(path), CharmFault::SecondFile));
            }
        }
        let [metadata, config, unified, actions] = found;
        let (file, node) =
            (metadata.or(unified)).ok_or_else(|| unnamed(None, CharmFault::NoMetadata))?;
        let named =
            Fields::root(node).and_then(|fields| Ok((fields.required_text("name")?, fields)));
        let (name, fields) = named.map_err(|fault| unnamed(Some(file), fault.into()))?;
        let empty = Self::new(name);
        let charm = (with_metadata(empty.clone(), &fields))
            .map_err(|fault| empty.refuse(Some(file), fault))?;
        let tasks = match (actions, unified) {
            (Some((file, node)), _) => Some((file, node, "")),
            (_, Some((file, node))) => node.get("actions").map(|node| (file, node, "actions.")),
            _ => None,
        };
        let charm = match tasks {
            Some((file, node, path)) => {
                with_tasks(charm, node, path).map_err(|fault| empty.refuse(Some(file), fault))?
            }
            None => charm,
        };
        let (file, options) = match (config, unified) {
            (Some((file, node)), _) => (file, Fields::root(node).map(Some)),
            (_, Some((file, node))) => (
                file,
                Fields::root(node).and_then(|fields| fields.inner("config")),
            ),
            _ => return Ok(charm),
        };
        (options.map_err(CharmFault::from))
            .and_then(|config| with_options(charm, config))
            .map_err(|fault| empty.refuse(Some(file), fault))
    }
}

fn with_metadata(mut charm: Charm, fields: &Fields<'_>) -> Result<Charm, CharmFault> {
    if fields.flag("subordinate")? {
        charm = charm.subordinate();
    }
    let mut endpoints = Vec::new();
    let sections = [
        ("provides", Role::Provider),
        ("requires", Role::Requirer),
        ("peers", Role::Peer),
    ];
    for (section, role) in sections {
        for (name, node) in fields.entries(section)? {
            let path = fields.path_to(&format!("{section}.{name}"));
            endpoints.push(endpoint(name, role, node, path)?);
        }
    }
    endpoints.sort_by(|one, other| one.name().cmp(other.name()));
    charm = endpoints.into_iter().fold(charm, Charm::endpoint);
    charm.check_metadata()?;
    // The engine does not use bindings, but their names must not clash with those of endpoints.
    let bindings = fields.entries("extra-bindings")?;
    let is_bound = |endpoint: &&Endpoint| bindings.iter().any(|(name, _)| name == endpoint.name());
    if let Some(repeated) = charm.endpoints().iter().find(is_bound) {
        let endpoint = EndpointId::new(&charm.name().parse()?, repeated.name());
        return Err(FleetError::RepeatedEndpoint { endpoint }.into());
    }
    Ok(charm)
}

fn endpoint(name: &str, role: Role, node: &Node, path: String) -> Result<Endpoint, FileFault> {
    if let Node::Text(interface) = node {
        return Ok(Endpoint::new(name, role, interface));
    }
    let fields = Fields::at(node, path, "an interface's name, or a map")?;
    let mut endpoint = Endpoint::new(name, role, &fields.required_text("interface")?);
    let scope = |node: &Node| Scope::parse(&node.text()?).ok();
    if fields.read("scope", "global or container", scope)? == Some(Scope::Container) {
        endpoint = endpoint.container_scoped();
    }
    if fields.flag("optional")? {
        endpoint = endpoint.optional();
    }
    let limit = fields.read("limit", "a whole number", |node| node.text()?.parse().ok())?;
    Ok(endpoint.with_limit(limit.unwrap_or(0)))
}

/// Adds the tasks in `node`, which is a map of Juju's actions or is empty. Errors name keys under
/// `path`.
fn with_tasks(mut charm: Charm, node: &Node, path: &str) -> Result<Charm, CharmFault> {
    let is_empty = node.is_null() || node.items().is_some_and(<[_]>::is_empty);
    let entries = node.entries().or(is_empty.then_some(&[]));
    for (name, node) in entries.ok_or(FileFault::NotAMap)? {
        let fields = Fields::at(node, format!("{path}{name}"), "a map")?;
        let description = fields.get("description").and_then(Node::text);
        let mut spec = TaskSpec::new().with_description(description.unwrap_or_default());
        for (parameter, schema) in fields.entries("params")? {
            let schema = schema.to_json().ok_or_else(|| FileFault::Malformed {
                key: fields.path_to(&format!("params.{parameter}")),
                expected: "a schema with only finite numbers",
            })?;
            spec = spec.parameter(parameter.as_str(), schema);
        }
        let names = |list: &Node| {
            let names = list
                .items()?
                .iter()
                .map(|name| name.text().map(String::from));
            names.collect()
        };
        spec.required = (fields.read("required", "a list of names", names)?).unwrap_or_default();
        // Any value but `false`, including a schema, allows undeclared parameters.
        if fields
            .get("additionalProperties")
            .is_some_and(|node| *node != Node::Bool(false))
        {
            spec = spec.other_parameters();
        }
        if fields.flag("parallel")? {
            spec = spec.parallel();
        }
        charm = charm.task(name.as_str(), spec);
    }
    charm.check_tasks().map(|()| charm)
}

fn with_options(mut charm: Charm, config: Option<Fields<'_>>) -> Result<Charm, CharmFault> {
    let Some(config) = config else {
        return Ok(charm);
    };
    config.require("options")?;
    for (name, node) in config.entries("options")? {
        let fields = Fields::at(node, config.path_to(&format!("options.{name}")), "a map")?;
        let kind = |node: &Node| OptionType::parse(&node.text()?).ok();
        let kind = fields.read("type", "string, int, float, boolean or secret", kind)?;
        let expected = kind.unwrap_or_default();
        let mut spec = OptionSpec::new(expected);
        if let Some(description) = fields.get("description").and_then(Node::text) {
            spec = spec.with_description(description);
        }
        if let Some(node) = fields.get("default") {
            let option = name.to_string();
            let value = document::option_value(node, expected);
            spec = spec.with_default(value.ok_or(CharmFault::UnfitDefault { option, expected })?);
        }
        charm = charm.option(name.as_str(), spec);
    }
    charm.check_options()?;
    Ok(charm)
}
