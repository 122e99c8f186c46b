//! The rows of a window stage: what each costs, and the stage that makes only some of them.

use crate::plan::stage::{General, Kind};
use std::ops::Range;

/// The stage that makes only `rows` of those that `kind` makes. It still needs the rows before them if its
/// results depend on its last.
pub fn of_rows(kind: &Kind, rows: Range<usize>) -> Kind {
    let mut kind = kind.clone();
    match &mut kind {
        Kind::FullAttention(attention) => {
            attention.query = attention.query.after(rows.start);
            attention.bias = attention.bias.map(|bias| bias.part(rows.start, rows.len()));
            attention.seen = attention.seen[rows].to_vec();
        }
        Kind::General(General::Matmul { left, right, group, skipped }) => {
            let first = *skipped + rows.start;
            *left = left.after(rows.start);
            *right = right.after(first / *group * left.len);
            *skipped = first % *group;
        }
        Kind::Rnn(rnn) => {
            rnn.gates = rnn.gates.after(rows.start);
            rnn.restarts &= rows.start == 0;
        }
        other => other.inputs_mut().into_iter().for_each(|span| *span = span.after(rows.start)),
    }
    kind
}

pub fn row_multiply_adds(kind: &Kind, row: usize) -> usize {
    match kind {
        Kind::FullAttention(attention) => {
            let outputs = attention.value.len / attention.key_heads * attention.heads;
            attention.seen[row] * (attention.query.len + outputs)
        }
        Kind::General(General::Matmul { left, right, .. }) => left.len * right.len,
        _ => kind.matrices().iter().map(|matrix| matrix.rows() * matrix.columns()).sum(),
    }
}
