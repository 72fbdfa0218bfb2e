//! Aligned columns, in colour on a terminal.

use std::io::IsTerminal;

const EMPTY: &str = "-";

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Colour {
    Plain,
    Green,
    Yellow,
    Red,
}

impl Colour {
    #[expect(
        clippy::disallowed_methods,
        reason = "only commands that a person runs print in colour"
    )]
    pub(crate) fn is_wanted() -> bool {
        let is_declined = std::env::var_os("NO_COLOR").is_some_and(|value| !value.is_empty());
        let is_dumb = std::env::var_os("TERM").is_some_and(|terminal| terminal == "dumb");
        std::io::stdout().is_terminal() && !is_declined && !is_dumb
    }

    pub(crate) fn paint(self, text: &str, in_colour: bool) -> String {
        let code = match self {
            Self::Green if in_colour => 32,
            Self::Yellow if in_colour => 33,
            Self::Red if in_colour => 31,
            _ => return text.to_owned(),
        };
        format!("\x1b[{code}m{text}\x1b[0m")
    }
}

pub(crate) struct Table {
    rows: Vec<(Vec<String>, Colour)>,
    widths: Vec<usize>,
}

impl Table {
    pub(crate) fn new(headings: &[&str]) -> Self {
        let mut table = Self {
            rows: Vec::new(),
            widths: vec![0; headings.len()],
        };
        table.row(headings, Colour::Plain);
        table
    }

    /// An empty cell is shown as `-`. The colour is for the last cell.
    pub(crate) fn row(&mut self, cells: &[&str], colour: Colour) {
        let mut row = Vec::new();
        for (&cell, width) in cells.iter().zip(&mut self.widths) {
            let cell = if cell.is_empty() { EMPTY } else { cell };
            *width = cell.chars().count().max(*width);
            row.push(cell.to_owned());
        }
        self.rows.push((row, colour));
    }

    /// Removes a column that has nothing in it, for one that most hosts have no use for.
    pub(crate) fn drop_if_empty(&mut self, heading: &str) {
        let mut rows = self.rows.iter().map(|(cells, _)| cells);
        let mut headings = rows.next().into_iter().flatten();
        let Some(column) = headings.position(|cell| cell == heading) else {
            return;
        };
        if rows.all(|cells| cells.get(column).is_some_and(|cell| cell == EMPTY)) {
            self.widths.remove(column);
            for (cells, _) in &mut self.rows {
                cells.remove(column);
            }
        }
    }

    pub(crate) fn render(&self, in_colour: bool) -> String {
        let mut text = String::new();
        for (cells, colour) in &self.rows {
            let Some((last, others)) = cells.split_last() else {
                continue;
            };
            for (cell, &width) in others.iter().zip(&self.widths) {
                text += &format!("{cell:width$}  ");
            }
            text += &colour.paint(last, in_colour);
            text.push('\n');
        }
        text
    }
}
