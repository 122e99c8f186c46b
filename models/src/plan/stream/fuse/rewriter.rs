//! Adds fused values to the list, sends the readers of what they replace to them, and then tidies up.

use super::expression::Draft;
use crate::ordering::loops_in_order;
use crate::plan::fused::FusedOutput;
use crate::plan::stream::values::{ColumnId, Fusion, KeptColumns, Rule, Value, Values};
use std::collections::{BTreeSet, HashMap};

/// Until [`finish`](Self::finish), new values are at the end of the list, after those that read them.
pub struct Rewriter<'a> {
    pub values: &'a mut Values,
    /// How often each column was read at the start.
    pub reads: Vec<Vec<u32>>,
    /// The values that read each value, or did.
    readers: Vec<BTreeSet<usize>>,
}

impl<'a> Rewriter<'a> {
    pub fn new(values: &'a mut Values) -> Self {
        let mut readers = vec![BTreeSet::new(); values.list.len()];
        for (id, value) in values.list.iter().enumerate() {
            for source in sources(value) {
                readers[source].insert(id);
            }
        }
        Self { reads: values.reads(), values, readers }
    }

    pub fn is_needed(&self, id: usize) -> bool {
        self.reads[id].iter().any(|&count| count > 0)
    }

    pub fn is_read_once(&self, strip: &[ColumnId]) -> bool {
        strip.iter().all(|each| self.reads[each.value][each.column] == 1)
    }

    /// Marks `roots`, and all that is computed from them. A value that `passes` refuses is marked, and what
    /// reads it is not.
    pub fn downstream(&self, roots: &[usize], passes: impl Fn(&Value) -> bool) -> Vec<bool> {
        let mut is_marked = vec![false; self.values.list.len()];
        roots.iter().for_each(|&root| is_marked[root] = true);
        let mut pending = roots.to_vec();
        while let Some(id) = pending.pop() {
            for &reader in &self.readers[id] {
                if !std::mem::replace(&mut is_marked[reader], true) && passes(&self.values.list[reader]) {
                    pending.push(reader);
                }
            }
        }
        is_marked
    }

    /// Nothing that the draft reads may depend on what it replaces.
    pub fn add(&mut self, draft: Draft, kept: Option<KeptColumns>) {
        let id = self.values.list.len();
        let moves: HashMap<_, _> = draft
            .replaced
            .iter()
            .zip(0..)
            .map(|(&old, column)| (old, ColumnId { value: id, column }))
            .collect();
        let follow = |column: &mut ColumnId| *column = moves.get(column).copied().unwrap_or(*column);
        let replaced_values: BTreeSet<_> = draft.replaced.iter().map(|old| old.value).collect();
        let readers: BTreeSet<_> =
            replaced_values.iter().flat_map(|&old| &self.readers[old]).copied().collect();
        for &reader in &readers {
            self.values.list[reader].inputs.iter_mut().flatten().for_each(follow);
        }
        self.values.output.iter_mut().for_each(follow);

        let rule = Rule::Fused(Box::new(Fusion { stage: draft.stage, kept }));
        let value =
            Value { rule, inputs: draft.inputs, width: draft.replaced.len().max(1), affine: Vec::new() };
        for source in sources(&value) {
            self.readers[source].insert(id);
        }
        self.readers.push(readers);
        self.reads.push(vec![0; value.width]);
        self.values.list.push(value);
    }

    /// Puts the values in order again, without those that nothing needs, and without outputs that nothing
    /// reads.
    pub fn finish(self) {
        let values = self.values;
        let in_order = loops_in_order(&predecessors(values)).concat();
        keep_only(values, &in_order);
        let reads = values.reads();
        let is_needed = |&id: &usize| id == 0 || reads[id].iter().any(|&count| count > 0);
        keep_only(values, &(0..reads.len()).filter(is_needed).collect::<Vec<_>>());
        drop_unread_outputs(values);
    }
}

/// The values that `value` reads, some perhaps more than once.
fn sources(value: &Value) -> Vec<usize> {
    let mut ids: Vec<_> = value.inputs.iter().flatten().map(|column| column.value).collect();
    ids.dedup();
    ids
}

/// What must come before each value: what it reads and, before a state is replaced, whatever else reads that.
fn predecessors(values: &Values) -> Vec<Vec<usize>> {
    let mut before: Vec<_> = values.list.iter().map(sources).collect();
    let mut users: HashMap<_, Vec<_>> = HashMap::new();
    for (id, value) in values.list.iter().enumerate() {
        if let Rule::Fused(fusion) = &value.rule
            && let Some(kept) = &fusion.kept
        {
            users
                .entry((kept.owner.node, kept.columns[0]))
                .or_default()
                .push((fusion.stage.updates_state(), id));
        }
    }
    for mut users in users.into_values() {
        users.sort_unstable();
        if let [(false, reader), (true, writer)] = users[..] {
            before[writer].push(reader);
        }
    }
    before
}

/// Keeps the values `ids`, in that order. They read no others.
fn keep_only(values: &mut Values, ids: &[usize]) {
    let mut renamed = vec![usize::MAX; values.list.len()];
    ids.iter().enumerate().for_each(|(new, &old)| renamed[old] = new);
    let mut old_list: Vec<_> = values.list.drain(..).map(Some).collect();
    values.list.extend(ids.iter().filter_map(|&id| old_list[id].take()));
    values.all_reads().for_each(|column| column.value = renamed[column.value]);
}

/// A fused value starts with an output for all that it could replace, such as its whole state before and
/// after.
fn drop_unread_outputs(values: &mut Values) {
    let mut is_read: Vec<_> = values.list.iter().map(|value| vec![false; value.width]).collect();
    values.all_reads().for_each(|column| is_read[column.value][column.column] = true);
    // The new place of each column, for the values that are fused.
    let mut places = vec![Vec::new(); values.list.len()];
    for (id, value) in values.list.iter_mut().enumerate() {
        let Rule::Fused(fusion) = &mut value.rule else { continue };
        let mut width = 0;
        for output in std::mem::take(&mut fusion.stage.outputs) {
            let len = fusion.stage.len_of(&output);
            places[id].extend(width..width + len);
            if is_read[id][output.column..][..len].contains(&true) {
                fusion.stage.outputs.push(FusedOutput { column: width, ..output });
                width += len;
            }
        }
        value.width = width.max(1);
    }
    for column in values.all_reads() {
        column.column = places[column.value].get(column.column).copied().unwrap_or(column.column);
    }
}
