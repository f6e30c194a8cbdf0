//! Printing rows of text in columns.

/// One line for the head and one for each row. A cell of more than `widest` characters pushes on the
/// rest of its own row, and does not widen every other.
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

/// Users' text must not start a row of its own, or drive the terminal.
fn printable(text: &str) -> String {
    let shown = |character: char| match character {
        '\'' | '"' | '\\' => character.to_string(),
        _ => character.escape_debug().to_string(),
    };
    text.chars().map(shown).collect()
}
