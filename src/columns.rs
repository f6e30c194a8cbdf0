//! Printing rows of text in columns.

/// Formats a table with one line for the head and one for each row. No column is padded to more
/// than `widest` characters: a longer cell shifts the rest of its own row.
pub(crate) fn columns<const N: usize>(
    head: [&str; N],
    rows: impl Iterator<Item = [String; N]>,
    widest: usize,
) -> String {
    let rows = rows.map(|row| row.map(|cell| printable(&cell)));
    let rows = Vec::from_iter([head.map(String::from)].into_iter().chain(rows));
    let mut widths = [0; N];
    for row in &rows {
        for (width, cell) in widths.iter_mut().zip(row) {
            *width = cell.chars().take(widest).count().max(*width);
        }
    }
    let line = |row: &[String; N]| {
        let cells = (row.iter().zip(widths)).map(|(cell, width)| format!("{cell:width$}  "));
        cells.collect::<String>().trim_end().to_owned() + "\n"
    };
    rows.iter().map(line).collect()
}

/// Escapes control characters, so that a user's text cannot start a new row or drive the terminal.
fn printable(text: &str) -> String {
    let shown = |character: char| match character {
        '\'' | '"' | '\\' => character.to_string(),
        _ => character.escape_debug().to_string(),
    };
    text.chars().map(shown).collect()
}
