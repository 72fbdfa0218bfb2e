//! Aligned columns.

#[derive(Clone, Copy, PartialEq)]
pub enum Colour {
    Plain,
    Green,
    Yellow,
    Red,
}

impl Colour {
    pub fn paint(self, text: &str, enabled: bool) -> String {
        let code = match self {
            Self::Green if enabled => 32,
            Self::Yellow if enabled => 33,
            Self::Red if enabled => 31,
            _ => return text.to_owned(),
        };
        format!("\x1b[{code}m{text}\x1b[0m")
    }
}

pub struct Table {
    rows: Vec<(Vec<String>, Colour)>,
}

impl Table {
    pub fn new(headings: &[&str]) -> Self {
        Self {
            rows: vec![(
                headings.iter().map(|&heading| heading.to_owned()).collect(),
                Colour::Plain,
            )],
        }
    }

    /// An empty cell is shown as `-`. The colour is for the last cell.
    pub fn row(&mut self, cells: impl IntoIterator<Item = String>, colour: Colour) {
        let or_dash = |cell: String| {
            if cell.is_empty() {
                "-".to_owned()
            } else {
                cell
            }
        };
        self.rows
            .push((cells.into_iter().map(or_dash).collect(), colour));
    }

    pub fn render(&self, in_colour: bool) -> String {
        let mut widths = Vec::new();
        for (cells, _) in &self.rows {
            widths.resize(widths.len().max(cells.len()), 0);
            widths
                .iter_mut()
                .zip(cells)
                .for_each(|(width, cell)| *width = cell.chars().count().max(*width));
        }
        let mut text = String::new();
        for (cells, colour) in &self.rows {
            let Some((last, others)) = cells.split_last() else {
                continue;
            };
            text.extend(
                others
                    .iter()
                    .zip(&widths)
                    .map(|(cell, &width)| format!("{cell:width$}  ")),
            );
            text += &(colour.paint(last, in_colour) + "\n");
        }
        text
    }
}
