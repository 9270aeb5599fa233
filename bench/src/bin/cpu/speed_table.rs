//! The times at one vocabulary, as `docs/performance.md` holds them: a row for each setting.

use sampler_bench::{Dtype, Rows, Table};

use crate::Args;
use crate::speed::{Line, PEERS, Ratio, instruction_sets};
use crate::target::figure;

/// Makes a cell from a setting's lines. The first of them has the best instruction set.
type Cell = Box<dyn Fn(&[Line]) -> String>;

pub struct SpeedTable {
    table: Table,
    cells: Vec<Cell>,
}

impl SpeedTable {
    /// Prints the heading, with the columns that this run can fill.
    pub fn start(args: &Args, rows: &Rows) -> Self {
        let (mut columns, mut cells) = (Vec::new(), Vec::new());
        let mut add = |name, width, cell: Cell| {
            columns.push((name, width));
            cells.push(cell);
        };
        add(
            "Setting",
            21,
            Box::new(|lines| lines[0].setting.name.into()),
        );
        add("Mean", 5, time(|lines| Some(lines[0].ours)));
        add("99.9%", 5, time(|lines| lines[0].tail));
        for set in instruction_sets().into_iter().skip(1).map(|set| set.name()) {
            let mean = move |lines: &[Line]| Some(lines.iter().find(|line| line.set == set)?.ours);
            add(set, 5, time(mean));
        }
        add("Read", 5, time(|lines| Some(lines[0].read)));
        if !args.no_peers {
            for (index, peer) in PEERS.into_iter().enumerate() {
                add(peer, 6, time(move |lines| lines[0].peers[index]));
            }
            add("Peer / mean", 14, ratio(|lines| lines[0].peer_over_ours()));
        }
        add("Mean / read", 14, ratio(|lines| lines[0].over_read()));
        add("Mean / greedy", 13, ratio(|lines| lines[0].over_greedy()));
        if args.dtype.is_none() {
            add("bf16 / f32", 12, ratio(|lines| lines[1].over_f32()));
        }
        let title = format!(
            "One row of {} {} logits a call, {}, on one thread:",
            rows.vocab,
            args.dtype.unwrap_or(Dtype::F32).name(),
            if rows.is_padded {
                "padded from its own tail"
            } else {
                "as the model gave it"
            }
        );
        Self {
            table: Table::start(&title, &columns),
            cells,
        }
    }

    pub fn row(&self, lines: &[Line]) {
        self.table.row(self.cells.iter().map(|cell| cell(lines)));
    }
}

fn time(of: impl Fn(&[Line]) -> Option<f64> + 'static) -> Cell {
    Box::new(move |lines| of(lines).map(figure).unwrap_or_default())
}

fn ratio(of: fn(&[Line]) -> Ratio) -> Cell {
    Box::new(move |lines| {
        let Ratio { value, target, .. } = of(lines);
        let cell = |value| target.map_or_else(|| figure(value), |target| target.cell(value));
        value.map(cell).unwrap_or_default()
    })
}
