//! Markdown tables that line up in a terminal, printed a row at a time as results arrive.

/// The mark beside a figure that misses its target.
pub const MISSED: &str = "MISS";

/// A figure, with the target beside it if it misses that.
pub fn marked(figure: String, missed: Option<impl std::fmt::Display>) -> String {
    match missed {
        Some(target) => format!("{MISSED}({target}) {figure}"),
        None => figure,
    }
}

/// A table whose heading has been printed. The first column is set left, and the rest right.
pub struct Table {
    widths: Vec<usize>,
}

impl Table {
    /// Prints the heading. Each column has a name and a least width.
    pub fn start(title: &str, columns: &[(&str, usize)]) -> Self {
        let width = |&(name, least): &(&str, usize)| name.chars().count().max(least);
        let table = Self {
            widths: columns.iter().map(width).collect(),
        };
        println!("\n{title}\n");
        table.row(columns.iter().map(|(name, _)| (*name).to_owned()));
        let rule = |(column, &width): (usize, &usize)| match column {
            0 => "-".repeat(width),
            _ => "-".repeat(width - 1) + ":",
        };
        table.row(table.widths.iter().enumerate().map(rule));
        table
    }

    /// Prints a row.
    pub fn row(&self, cells: impl IntoIterator<Item = String>) {
        let cells = cells.into_iter().zip(&self.widths).enumerate();
        let pad = |(column, (cell, &width)): (usize, (String, &usize))| match column {
            0 => format!("| {cell:<width$} "),
            _ => format!("| {cell:>width$} "),
        };
        println!("{}|", cells.map(pad).collect::<String>());
    }
}
