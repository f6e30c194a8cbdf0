//! Reading a bundle, and laying overlays over it.

use std::collections::BTreeMap;
use std::sync::Arc;

use smol_str::SmolStr;

use super::placement::Placement;
use super::value::{BundledApplication, BundledMachine, Sourced};
use super::{Bundle, BundleError, BundleFault};
use crate::fleet::file::document::{self, Fields};
use crate::fleet::{ApplicationName, FileFault};
use crate::text::number;
use crate::yaml::Node;

impl Bundle {
    /// Reads a bundle. Any documents after the first are [overlays](Self::overlay). The file's name
    /// is used only in errors.
    ///
    /// # Errors
    ///
    /// A [`BundleError`] if the text is not YAML of the right shape. Other faults are checked when
    /// the bundle is deployed or previewed, since an overlay may still fix them.
    pub fn from_yaml(file: &str, text: &str) -> Result<Self, BundleError> {
        let mut bundle = Self {
            file: file.into(),
            base: None,
            default_base: "ubuntu".into(),
            applications: BTreeMap::new(),
            machines: Sourced::default(),
            relations: Vec::new(),
            existing: BTreeMap::new(),
        };
        bundle.read(file, text, Layer::Base)?;
        Ok(bundle)
    }

    /// Applies an overlay file to the bundle.
    ///
    /// # Errors
    ///
    /// As for [`from_yaml`](Self::from_yaml).
    pub fn overlay(mut self, file: &str, text: &str) -> Result<Self, BundleError> {
        self.read(file, text, Layer::Overlay)?;
        Ok(self)
    }

    fn read(&mut self, file: &str, text: &str, mut layer: Layer) -> Result<(), BundleError> {
        let file = Arc::<str>::from(file);
        let refuse = |fault: BundleFault| BundleError::new(&file, None, fault);
        // Maps each removed application to the number of relations that were listed before its
        // removal.
        let mut removed = BTreeMap::new();
        for node in document::all(text).map_err(|fault| refuse(fault.into()))? {
            let fields = Fields::root(&node).map_err(|fault| refuse(fault.into()))?;
            let applications = fields
                .entries("applications")
                .map_err(|fault| refuse(fault.into()))?;
            for (name, node) in applications {
                let refuse = |fault: BundleFault| BundleError::new(&file, Some(name), fault);
                let name: ApplicationName = name
                    .parse()
                    .map_err(|error| refuse(BundleFault::Refused(error)))?;
                if node.is_null() && layer == Layer::Overlay {
                    self.applications.remove(&name);
                    removed.insert(name.to_string(), self.relations.len());
                } else {
                    let application = self.applications.entry(name).or_default();
                    application.read(node, &file, layer).map_err(refuse)?;
                }
            }
            self.read_top_level(&fields, &file).map_err(refuse)?;
            layer = Layer::Overlay;
        }
        let mut places = 0..;
        self.relations.retain(|relation| {
            let removals = relation
                .value
                .iter()
                .filter_map(|side| removed.get(application_of(side)));
            removals.max().copied() <= places.next()
        });
        Ok(())
    }

    fn read_top_level(&mut self, fields: &Fields<'_>, file: &Arc<str>) -> Result<(), BundleFault> {
        if fields.has("services") {
            let (key, expected) = ("services".into(), r#"renamed to "applications""#);
            return Err(FileFault::Malformed { key, expected }.into());
        }
        if fields.has("default-base") || fields.has("series") {
            self.base = base(fields, "default-base")?;
        }
        if fields.has("machines") {
            let machines = fields.entries("machines")?.iter().map(machine);
            self.machines = sourced(machines.collect::<Result<_, _>>()?, file);
        }
        let pair = |node: &Node| match node.items()? {
            [Node::Text(one), Node::Text(other)] => {
                Some(sourced([one.clone(), other.clone()], file))
            }
            _ => None,
        };
        let relations = fields.read("relations", "a list of pairs of applications", Node::items)?;
        for (at, node) in relations.unwrap_or_default().iter().enumerate() {
            let (key, expected) = (format!("relations[{at}]"), "a pair of applications");
            self.relations
                .push(pair(node).ok_or(FileFault::Malformed { key, expected })?);
        }
        Ok(())
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Layer {
    Base,
    Overlay,
}

impl BundledApplication {
    /// Applies the keys that are present in `node`. A null value clears its key.
    fn read(&mut self, node: &Node, file: &Arc<str>, layer: Layer) -> Result<(), BundleFault> {
        let fields = match node.is_null() {
            true => Fields::at(node, String::new(), "a map"),
            false => Fields::root(node),
        }?;
        if fields.has("charm") || self.location.value.is_none() {
            self.location = sourced(fields.text("charm")?, file);
        }
        if fields.has("channel") {
            self.channel = fields.text("channel")?;
        }
        if fields.has("revision") {
            self.revision = fields.read("revision", "a whole number", |node| {
                node.text()?.parse().ok()
            })?;
        }
        if ["charm", "channel", "revision"]
            .iter()
            .any(|key| fields.has(key))
        {
            self.charm = None;
        }
        let written = ["num_units", "scale"]
            .into_iter()
            .filter(|key| fields.has(key));
        if let Some(key) = written.min_by_key(|key| fields.get(key).is_none()) {
            // A count that overflows saturates, and is later refused as over the limit.
            let count = |node: &Node| {
                let digits = node
                    .text()
                    .filter(|text| !text.is_empty() && text.bytes().all(|b| b.is_ascii_digit()));
                Some(digits?.parse().unwrap_or(usize::MAX))
            };
            self.units = sourced(
                fields.read(key, "a whole number", count)?.unwrap_or(0),
                file,
            );
        }
        if fields.has("to") {
            self.to = sourced(placements(&fields)?, file);
        }
        if fields.has("constraints") {
            self.constraints = sourced(
                fields.text("constraints")?.unwrap_or_default().parse()?,
                file,
            );
        }
        if fields.has("base") || fields.has("series") {
            self.base = base(&fields, "base")?;
        }
        if fields.has("options") && fields.get("options").is_none() {
            self.options.clear();
        }
        for (name, node) in fields.entries("options")? {
            match node.is_null() && layer == Layer::Overlay {
                true => self.options.remove(name),
                false => self
                    .options
                    .insert(name.clone(), sourced(node.clone(), file)),
            };
        }
        Ok(())
    }
}

fn sourced<T>(value: T, file: &Arc<str>) -> Sourced<T> {
    let file = Arc::clone(file);
    Sourced { value, file }
}

/// The application on one side of a relation.
pub(super) fn application_of(side: &str) -> &str {
    side.split_once(':').map_or(side, |(name, _)| name)
}

fn base(fields: &Fields<'_>, key: &'static str) -> Result<Option<SmolStr>, FileFault> {
    let given = [fields.text(key)?, fields.text("series")?];
    Ok(given.into_iter().flatten().find(|base| !base.is_empty()))
}

fn placements(fields: &Fields<'_>) -> Result<Vec<Placement>, BundleFault> {
    let texts = |node: &Node| {
        let entries = node.items().unwrap_or(std::slice::from_ref(node));
        entries
            .iter()
            .map(|entry| entry.as_written().text())
            .collect::<Option<Vec<_>>>()
    };
    let texts = fields.read("to", "a list of placements", texts)?;
    (texts.iter().flatten().map(|text| Ok(text.parse()?))).collect()
}

fn machine((key, node): &(SmolStr, Node)) -> Result<(u64, BundledMachine), BundleFault> {
    let path = format!("machines.{}", crate::text::cut(key, 255));
    let key = number(key).ok_or_else(|| FileFault::Malformed {
        key: path.clone(),
        expected: "numbered, as in 0 or '0'",
    })?;
    let fields = Fields::at(node, path, "a map")?;
    let constraints = fields.text("constraints")?.unwrap_or_default().parse();
    let constraints = constraints.map_err(|cause| BundleFault::Machine {
        machine: key,
        cause,
    })?;
    let base = base(&fields, "base")?;
    Ok((key, BundledMachine { constraints, base }))
}
