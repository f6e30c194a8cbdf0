//! The files of a request.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use smol_str::SmolStr;

use crate::stack::StackLimits;
use crate::stack::data::Data;
use crate::stack::template::declare::relative_to;
use crate::stack::template::footprint::{self, Budget};
use crate::stack::template::{Environment, Template, TemplateError, TemplateSite};

#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
pub(crate) enum File {
    Text(SmolStr),
    Template(Box<Template>),
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub(crate) struct Files(pub(crate) BTreeMap<SmolStr, File>);

impl Files {
    /// Calls `load` once for each missing file that `root` or `environments` name, directly or
    /// through nested templates.
    pub(crate) fn load<E>(
        &mut self,
        root: Option<&Template>,
        environments: &[Environment],
        mut load: impl FnMut(&str) -> Result<Option<String>, E>,
    ) -> Result<(), E> {
        let named = |holder: &str, template: &Template| {
            let uses = template.files_by_use().into_iter().zip([false, true]);
            Vec::from_iter(uses.flat_map(|(names, is_template)| {
                names
                    .into_iter()
                    .map(move |name| (relative_to(holder, name), is_template))
            }))
        };
        let mut left = root.map(|root| named("", root)).unwrap_or_default();
        left.extend(
            environments
                .iter()
                .flat_map(Environment::files)
                .map(|name| (relative_to("", name), true)),
        );
        let (mut asked, mut followed) = (BTreeSet::new(), BTreeSet::new());
        while let Some((name, is_template)) = left.pop() {
            if !self.0.contains_key(&name) && asked.insert(name.clone()) {
                self.0
                    .extend(load(&name)?.map(|text| (name.clone(), File::Text(text.into()))));
            }
            let limits = StackLimits::new();
            match self
                .0
                .get(&name)
                .filter(|_| is_template && followed.insert(name.clone()))
            {
                Some(File::Template(template)) => left.extend(named(&name, template)),
                // Ignore an unreadable template here. The request refuses it if it is used.
                Some(File::Text(text)) => {
                    let template =
                        Template::from_text(text, limits, &mut { limits.template_bytes });
                    left.extend(template.iter().flat_map(|template| named(&name, template)));
                }
                None => {}
            }
        }
        Ok(())
    }

    /// The text of each file, sorted by name.
    pub(super) fn texts(&self, budget: &mut Budget) -> Result<Vec<(SmolStr, Data)>, TemplateError> {
        let entries = self.0.iter().map(|(name, file)| {
            let text = match file {
                File::Text(text) => Ok(text.clone()),
                File::Template(template) => template
                    .to_hot()
                    .map(|document| serde_json::to_string(&document).unwrap_or_default().into()),
            };
            let text = text.and_then(|text: SmolStr| {
                Ok(budget
                    .spend(footprint::text(name.len() + text.len()))
                    .map(|()| text)?)
            });
            Ok((
                name.clone(),
                Data::text(
                    text.map_err(|fault| fault.at(TemplateSite::Template).within(name, ""))?,
                ),
            ))
        });
        entries.collect()
    }
}
