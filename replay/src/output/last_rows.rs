//! Each symbol's last row of numbers, with its text.
//!
//! Most ticks change one or two of a row's numbers. The cells between those are copied in one piece.

use std::io::Write;

use super::csv::CsvWriter;

/// Symbols that come once this many cells are kept have each row written afresh. It bounds the memory.
const MAX_CELLS: usize = 1 << 19;

struct Cell<Value> {
    value: Value,
    /// Where its text ends in the row's.
    end: usize,
}

struct LastRow<Value> {
    cells: Vec<Cell<Value>>,
    text: Vec<u8>,
}

/// All rows have the same count of values.
pub struct LastRows<Value> {
    by_slot: Vec<LastRow<Value>>,
    kept_cells: usize,
}

impl<Value: Copy + PartialEq> LastRows<Value> {
    pub fn new() -> Self {
        Self { by_slot: Vec::new(), kept_cells: 0 }
    }

    /// Adds the values to the writer's row. `write` is called for those that differ from the symbol's last.
    #[inline]
    pub fn write<W: Write>(
        &mut self,
        slot: u32,
        values: impl Iterator<Item = Value>,
        csv: &mut CsvWriter<W>,
        write: impl Fn(&mut CsvWriter<W>, Value),
    ) {
        let slot = slot as usize;
        self.by_slot.resize_with(self.by_slot.len().max(slot + 1), || LastRow {
            cells: Vec::new(),
            text: Vec::new(),
        });
        let LastRow { cells, text } = &mut self.by_slot[slot];
        let start = csv.unwritten().len();
        if cells.is_empty() && self.kept_cells >= MAX_CELLS {
            return values.for_each(|value| write(csv, value));
        }
        if cells.is_empty() {
            cells.extend(values.map(|value| {
                write(csv, value);
                Cell { value, end: csv.unwritten().len() - start }
            }));
            self.kept_cells += cells.len();
        } else {
            // The old text from `copied` to `old_end` is right, and is yet to be added.
            let mut copied = 0;
            let mut old_end = 0;
            for (cell, value) in cells.iter_mut().zip(values) {
                let old_start = std::mem::replace(&mut old_end, cell.end);
                if cell.value != value {
                    csv.repeat(&text[copied..old_start]);
                    write(csv, value);
                    cell.value = value;
                    copied = old_end;
                }
                cell.end = csv.unwritten().len() - start + old_end - copied;
            }
            csv.repeat(&text[copied..]);
        }
        text.clear();
        text.extend_from_slice(&csv.unwritten()[start..]);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rows_are_written_as_they_would_be_afresh() {
        let mut texts = [Vec::new(), Vec::new()];
        let [mut copying, mut afresh] = texts.each_mut().map(|text| CsvWriter::new(text, []).unwrap());
        let mut last_rows = LastRows::new();
        let mut rows = [[0_u64; 5]; 3];
        for step in 0..500_u64 {
            let slot = (step % 7 % 3) as usize;
            for changed in 0..step % 4 {
                rows[slot][((step * step + changed * 2) % 5) as usize] = 7_u64.pow(step as u32 % 11);
            }
            last_rows.write(slot as u32, rows[slot].into_iter(), &mut copying, |csv, value| {
                _ = csv.integer(value)
            });
            rows[slot].iter().for_each(|&value| _ = afresh.integer(value));
            copying.end_row().and(afresh.end_row()).unwrap();
        }
        drop([copying, afresh]);
        assert_eq!(texts[0], texts[1]);
    }
}
