//! A root template as it is stored, so that it can be read back and patched.
//!
//! It is HOT in JSON, cut into named pieces. The one with the empty name has all but the resources.
//! Each other has some resources, and is named after the first of those. The hash of a resource's
//! name decides whether a piece ends after it, so a change to one resource changes one piece.

use smol_str::SmolStr;

use super::footprint::{self, Budget};
use super::{Template, TemplateError, TemplateFault, TemplateSite};
use crate::stack::StackLimits;
use crate::yaml::Node;

/// A piece ends after one resource in this many, or once it has this many bytes.
const RESOURCES_IN_PIECE: u32 = 16;
const BYTES_IN_PIECE: usize = 1024;

/// The name and the text of each piece, sorted by name.
pub(crate) type Source = Vec<(SmolStr, SmolStr)>;

impl Template {
    /// A template that was built in Rust with something that HOT cannot hold, such as an infinite bound, has no pieces.
    pub(crate) fn to_source(&self, budget: &mut Budget) -> Result<Source, TemplateError> {
        let pieces = self.pieces().unwrap_or_default();
        let bytes = pieces
            .iter()
            .map(|(name, text)| footprint::text(name.len() + text.len()));
        let rows = self.resources.len() * footprint::RESOURCE;
        (budget.spend(rows + bytes.sum::<usize>()))
            .map_err(|exhausted| TemplateFault::from(exhausted).at(TemplateSite::Template))?;
        Ok(pieces)
    }

    fn pieces(&self) -> Option<Source> {
        let head = serde_json::to_string(&self.document_with(Node::Null).ok()?).ok()?;
        let (mut pieces, mut text) = (vec![(SmolStr::default(), head.into())], Vec::new());
        let (mut resources, mut first) = (self.resources_as_hot().peekable(), None);
        while let Some((name, resource)) = resources.next() {
            text.extend(first.map(|_| b','));
            let piece = *first.get_or_insert(name);
            serde_json::to_writer(&mut text, name).ok()?;
            text.push(b':');
            serde_json::to_writer(&mut text, &resource.ok()?).ok()?;
            let is_boundary = crc32fast::hash(name.as_bytes()).is_multiple_of(RESOURCES_IN_PIECE);
            if is_boundary || text.len() >= BYTES_IN_PIECE || resources.peek().is_none() {
                pieces.push((piece.into(), str::from_utf8(&text).ok()?.into()));
                text.clear();
                first = None;
            }
        }
        Some(pieces)
    }

    /// Takes the texts of the pieces in their order. Without any, it gives `None`.
    pub(crate) fn from_source<'a>(
        mut pieces: impl Iterator<Item = &'a str>,
        limits: StackLimits,
    ) -> Option<Result<Self, TemplateError>> {
        let head = pieces.next()?.strip_suffix('}')?;
        let resources = Vec::from_iter(pieces).join(",");
        let text = format!(r#"{head},"resources":{{{resources}}}}}"#);
        Some(Self::from_text(&text, limits, &mut {
            limits.template_bytes
        }))
    }
}
