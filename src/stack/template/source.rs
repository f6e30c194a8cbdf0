//! A root template as it is stored, so that it can be read back and patched.

use serde::{Deserialize, Serialize};

use super::footprint::{self, Budget};
use super::{Template, TemplateError, TemplateFault, TemplateSite};
use crate::stack::StackLimits;
use crate::stack::data::{Data, holder};
use crate::yaml::Node;

/// A piece ends after about one resource in 2^this, and a list of pieces after as many pieces.
const BITS_FOR_LEVEL: u32 = 3;
const LEVELS: u32 = 6;

/// HOT in JSON, as a tree of lists whose leaves are the pieces of that text.
///
/// The hash of a resource's name decides which pieces and lists end after it. So a template in which
/// one resource has changed shares all but a few small parts with the one before.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub(crate) struct Source(Data);

holder!(Source: 0);

impl Source {
    /// Gives `None` for one of the few built templates that HOT cannot hold.
    pub(crate) fn of(
        template: &Template,
        budget: &mut Budget,
    ) -> Result<Option<Self>, TemplateError> {
        let Some((source, bytes)) = Self::write(template) else {
            return Ok(None);
        };
        (budget.spend(footprint::text(bytes)))
            .map_err(|exhausted| TemplateFault::from(exhausted).at(TemplateSite::Template))?;
        Ok(Some(source))
    }

    /// Gives the length of the text too.
    fn write(template: &Template) -> Option<(Self, usize)> {
        let mut head = serde_json::to_string(&template.document_with(Node::Null).ok()?).ok()?;
        head.pop();
        head.push_str(r#","resources":{"#);
        let mut tree = Pieces::default();
        for (index, (name, resource)) in template.resources_as_hot().enumerate() {
            tree.piece.extend((index > 0).then_some(b','));
            serde_json::to_writer(&mut tree.piece, name).ok()?;
            tree.piece.push(b':');
            serde_json::to_writer(&mut tree.piece, &resource.ok()?).ok()?;
            tree.end(crc32fast::hash(name.as_bytes()).trailing_zeros() / BITS_FOR_LEVEL)?;
        }
        tree.piece.extend(b"}}");
        tree.end(LEVELS)?;
        let bytes = head.len() + tree.bytes;
        let parts = [Data::text(head)]
            .into_iter()
            .chain(tree.lists.into_iter().flatten());
        Some((Self(Data::list(parts)), bytes))
    }

    pub(crate) fn read(&self, limits: StackLimits) -> Result<Template, TemplateError> {
        let mut text = String::new();
        (self.0)
            .for_each_leaf(&mut |piece| text.extend(piece.as_str().map(|piece| piece.as_str())));
        Template::from_text(&text, limits, &mut { limits.template_bytes })
    }
}

#[derive(Default)]
struct Pieces {
    piece: Vec<u8>,
    /// The open list at each level, from the lowest.
    lists: [Vec<Data>; LEVELS as usize],
    bytes: usize,
}

impl Pieces {
    /// Ends this many levels, of which the open piece is the first.
    fn end(&mut self, levels: u32) -> Option<()> {
        let Some(top) = levels.min(LEVELS).checked_sub(1) else {
            return Some(());
        };
        let mut ended = Data::text(str::from_utf8(&self.piece).ok()?);
        self.bytes += self.piece.len();
        self.piece.clear();
        for (level, list) in (0..=top).zip(&mut self.lists) {
            list.push(ended.clone());
            if level < top {
                ended = Data::list(list.drain(..));
            }
        }
        Some(())
    }
}
