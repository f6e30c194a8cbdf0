//! Documents as Python's YAML 1.1 reads them. They also come from JSON, or from a host's own parser.

mod node;
#[cfg(feature = "yaml")]
mod parse;
mod reading;
#[cfg(feature = "yaml")]
mod scalar;
mod through_serde;

pub(crate) use node::{Node, Number, float_text};
pub(crate) use reading::{ReadError, ReadFault, Reading};

impl Reading {
    /// Reads text as JSON if it is that, and otherwise as YAML.
    pub(crate) fn text(&mut self, text: &str) -> Result<Node, ReadError> {
        let (text, before) = (text.trim_start_matches('\u{feff}'), *self);
        match self.json(text) {
            #[cfg(feature = "yaml")]
            Err(error) if error.is_of_syntax => {
                *self = before;
                Ok(parse::documents(text, self, 1)?.pop().unwrap_or_default())
            }
            result => result,
        }
    }

    /// Reads any number of YAML documents.
    #[cfg(feature = "yaml")]
    pub(crate) fn documents(&mut self, text: &str) -> Result<Vec<Node>, ReadError> {
        parse::documents(text.trim_start_matches('\u{feff}'), self, usize::MAX)
    }
}
