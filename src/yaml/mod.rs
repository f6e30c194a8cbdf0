//! Reads YAML 1.1 documents as PyYAML does. Documents can also come from JSON or from the host's
//! own serde parser.
//!
//! `syntax` builds nodes from YAML text, and `through_serde` builds them from any other format.
//! Both use `entries` to build maps.

mod entries;
mod fields;
mod line_column;
mod node;
mod reader;
mod repeats;
#[cfg(feature = "yaml")]
mod syntax;
mod through_serde;

pub(crate) use fields::{FieldFaults, Fields};
pub(crate) use line_column::LineColumn;
pub(crate) use node::{Node, Number, float_text};
pub(crate) use reader::{DocumentReader, ReadError, ReadFault};
#[cfg(feature = "stack")]
pub(crate) use repeats::{Repeat, Segment};

impl DocumentReader {
    /// Reads the text as JSON if it is valid JSON, and otherwise as YAML.
    pub(crate) fn text(&mut self, text: &str) -> Result<Node, ReadError> {
        let text = text.trim_start_matches('\u{feff}');
        #[cfg(feature = "yaml")]
        let bytes_left = self.bytes_left;
        match self.json(text) {
            #[cfg(feature = "yaml")]
            Err(error) if error.is_syntax_error => {
                (self.bytes_left, self.repeats) = (bytes_left, Default::default());
                Ok(syntax::documents(text, self, 1)?.pop().unwrap_or_default())
            }
            result => result,
        }
    }

    /// Reads any number of YAML documents.
    #[cfg(feature = "yaml")]
    pub(crate) fn documents(&mut self, text: &str) -> Result<Vec<Node>, ReadError> {
        syntax::documents(text.trim_start_matches('\u{feff}'), self, usize::MAX)
    }
}
