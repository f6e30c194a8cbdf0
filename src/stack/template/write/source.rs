//! The stored form of a root template, from which it can be read back and patched.
//!
//! The template is written as HOT in JSON, and cut into named pieces. The piece with the empty name
//! holds everything except the resources. Every other piece holds a run of resources, and is named
//! after the first. The hash of a resource's name decides whether a piece ends after it, so
//! changing one resource usually changes only one piece.

use smol_str::SmolStr;

use crate::stack::StackLimits;
use crate::stack::template::footprint::{self, Budget};
use crate::stack::template::{Template, TemplateError, TemplateFault, TemplateSite};
use crate::yaml::Node;

/// A piece ends after this many resources on average, or once it reaches `BYTES_IN_PIECE`.
const RESOURCES_IN_PIECE: u32 = 16;
const BYTES_IN_PIECE: usize = 1024;

/// The name and the text of each piece, sorted by name.
pub(crate) type Source = Vec<(SmolStr, SmolStr)>;

impl Template {
    /// Cuts the template into pieces. Returns no pieces if the template was built in Rust with
    /// something that HOT cannot express, such as an infinite bound.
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

    /// Reads a template back from the texts of its pieces, in order. Returns `None` if there are no
    /// pieces.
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
