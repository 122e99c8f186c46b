//! Finds the parts of a state, from where their next values come.

use super::expression::{Strip, is_elementwise};
use crate::ordering::loops_in_order;
use crate::plan::stream::values::{ColumnId, KeptColumns, Rule, Value, Values, columns_of};
use std::collections::{BTreeMap, HashMap, HashSet};

/// A state with more parts than this is moved as a whole.
const MAX_PARTS: usize = 16;
/// One that falls into more independent pieces than this stays one, since each piece gets a stage.
const MAX_PIECES: usize = 256;

/// A state's columns, as strips that line up: the same place in each is the same point.
#[derive(Clone)]
pub struct Parts {
    pub old: Vec<Strip>,
    pub new: Vec<Strip>,
}

impl Parts {
    pub fn new(state: usize, next: &[ColumnId]) -> Self {
        let mut old = by_source(state, next);
        if old.len() > MAX_PARTS || old.iter().any(|part| part.len() != old[0].len()) {
            old = vec![columns_of(state, next.len())];
        }
        let new = old.iter().map(|part| part.iter().map(|each| next[each.column]).collect()).collect();
        Self { old, new }
    }

    pub fn points(&self) -> usize {
        self.old[0].len()
    }

    pub fn reordered(&self, order: &[usize]) -> Self {
        let each =
            |parts: &[Strip]| parts.iter().map(|part| order.iter().map(|&at| part[at]).collect()).collect();
        Self { old: each(&self.old), new: each(&self.new) }
    }
}

/// Sorts a state's columns by the value that each next one comes from. A complex state falls into its real
/// and its imaginary part, and a convolution's kept ticks into a part for each age.
fn by_source(state: usize, next: &[ColumnId]) -> Vec<Strip> {
    let mut parts: BTreeMap<_, Strip> = BTreeMap::new();
    for old in columns_of(state, next.len()) {
        let mut source = next[old.column];
        let mut age = 0;
        while source.value == state && age < MAX_PARTS {
            source = next[source.column];
            age += 1;
        }
        // The oldest first, as a convolution lists its taps.
        parts.entry((source.value, MAX_PARTS - age)).or_default().push(old);
    }
    parts.into_values().collect()
}

/// Makes a state of its own of each piece that no elementwise arithmetic joins to the rest. The layers of a
/// model that stacks their states in one tensor then get a stage each, and not one loop over them all.
pub fn separate_pieces(values: &mut Values) {
    let mut moves = HashMap::new();
    for id in 0..values.list.len() {
        let Rule::Next { state } = values.list[id].rule else { continue };
        let next = values.list[id].inputs[0].clone();
        let pieces = pieces(values, state, &next);
        if !(2..=MAX_PIECES).contains(&pieces.len()) {
            continue;
        }
        let Rule::State { first, kept } = values.list[state].rule.clone() else {
            unreachable!("a next value names a state")
        };
        values.list[id] = Value::unread();
        for piece in pieces {
            let own = values.list.len();
            moves.extend(piece.iter().copied().zip(columns_of(own, piece.len())));
            let columns = piece.iter().map(|old| kept.columns[old.column]).collect();
            let rule = Rule::State { first: first.clone(), kept: KeptColumns { columns, ..kept } };
            let own_next = piece.iter().map(|old| next[old.column]).collect();
            values.list.push(Value { rule, width: piece.len(), ..Value::unread() });
            values.list.push(Value {
                rule: Rule::Next { state: own },
                inputs: vec![own_next],
                ..Value::unread()
            });
        }
    }
    if !moves.is_empty() {
        values.all_reads().for_each(|column| *column = moves.get(column).copied().unwrap_or(*column));
    }
}

/// One column of each part stands for it. Any way of cutting is right, so a link that this misses only costs
/// time.
fn pieces(values: &Values, state: usize, next: &[ColumnId]) -> Vec<Strip> {
    let parts = by_source(state, next);
    let mut part_of = vec![0; next.len()];
    for (part, columns) in parts.iter().enumerate() {
        columns.iter().for_each(|old| part_of[old.column] = part);
    }
    let mut links = vec![Vec::new(); parts.len()];
    let mut seen = HashSet::new();
    for (part, columns) in parts.iter().enumerate().take(MAX_PIECES * MAX_PARTS) {
        let mut pending = vec![next[columns[0].column]];
        seen.clear();
        while let Some(column) = pending.pop() {
            let value = &values.list[column.value];
            if column.value == state {
                links[part].push(part_of[column.column]);
                links[part_of[column.column]].push(part);
            } else if is_elementwise(value) && seen.insert(column) {
                pending.extend(value.inputs.iter().map(|side| side[column.column]));
            }
        }
    }
    let columns_in_order = |linked: Vec<usize>| {
        let mut piece: Strip = linked.iter().flat_map(|&part| &parts[part]).copied().collect();
        piece.sort_unstable();
        piece
    };
    loops_in_order(&links).into_iter().map(columns_in_order).collect()
}
