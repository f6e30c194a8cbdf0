//! Lines and columns, which are computed only for an error or a warning.

/// A line and a column, both counted from 1.
#[derive(Clone, Copy)]
pub(crate) struct LineColumn {
    pub(crate) line: usize,
    pub(crate) column: usize,
}

impl LineColumn {
    pub(crate) const START: Self = Self { line: 1, column: 1 };
}

/// Converts byte offsets to lines and columns. The offsets must be given in ascending order.
pub(super) struct Finder<'a> {
    text: &'a [u8],
    offset: usize,
    place: LineColumn,
}

impl<'a> Finder<'a> {
    pub(super) fn new(text: &'a str) -> Self {
        Self {
            text: text.as_bytes(),
            offset: 0,
            place: LineColumn::START,
        }
    }

    pub(super) fn find(&mut self, offset: usize) -> LineColumn {
        for byte in self.text.iter().take(offset).skip(self.offset) {
            match byte {
                b'\n' => {
                    self.place = LineColumn {
                        line: self.place.line + 1,
                        column: 1,
                    }
                }
                0x80..0xc0 => {}
                _ => self.place.column += 1,
            }
        }
        self.offset = offset;
        self.place
    }
}
