//! Makes a node out of elements, which may come from many nodes, each with its own scale and lag.

use super::builder::StreamBuilder;
use super::elements::{Element, Source, intern};
use crate::graph::{Binary, KernelAxis, NodeId, Op};
use crate::tensor::Tensor;
use std::collections::{BTreeMap, BTreeSet};

/// From this many lags of one node on, they share one history in place of a ring and a stage each.
const FEWEST_SHARED_LAGS: usize = 4;
/// A history copies all of its ticks, so one in this many at least must be wanted.
const SPARSEST_HISTORY: usize = 4;

impl StreamBuilder {
    /// Columns that take the rows of `table` at the first ticks, and keep its last row from then on.
    pub fn settling(&mut self, table: &Tensor<f64>) -> Vec<Element> {
        let &[rows, width] = &table.shape[..] else { unreachable!("a table has two axes") };
        let mut distinct = Vec::new();
        let courses = table.permute(&[1, 0]);
        let picks: Vec<_> = courses.rows().map(|course| intern(&mut distinct, course)).collect();
        // A convolution over ones adds up the table's changes as they come into its reach.
        let changes = Tensor::from_fn([rows, 1, distinct.len()], |at| {
            let course = distinct[at % distinct.len()];
            let row = rows - 1 - at / distinct.len();
            course[row] - row.checked_sub(1).map_or(0.0, |before| course[before])
        });
        let ones = self.ones();
        let ones = self.gather(&[ones]);
        let changes = self.floats(&changes);
        let conv = Op::Conv { axes: vec![KernelAxis::causal(rows, 1)], groups: 1 };
        let node = self.push(conv, &[ones, changes]);
        (0..width).map(|at| Element::new(Source::Column { node, column: picks[at] })).collect()
    }

    /// The flat node that holds these elements, all of which are columns.
    pub fn gather(&mut self, elements: &[Element]) -> NodeId {
        let elements = self.without_held_lags(elements);
        let elements = self.with_histories(elements);
        let mut parts: Vec<((NodeId, usize), Vec<usize>)> = Vec::new();
        let mut known_places = BTreeMap::new();
        let mut places = Vec::new();
        for element in &elements {
            let (node, column) = element.column();
            let part = parts.iter().position(|part| part.0 == (node, element.lag)).unwrap_or(parts.len());
            if part == parts.len() {
                parts.push(((node, element.lag), vec![]));
            }
            let columns = &mut parts[part].1;
            let place = *known_places.entry((part, column)).or_insert(columns.len());
            if place == columns.len() {
                columns.push(column);
            }
            places.push((part, place));
        }
        let mut nodes = Vec::new();
        let mut starts = Vec::new();
        let mut width = 0;
        for ((node, lag), columns) in parts {
            let mut node = self.select(node, &columns);
            if lag > 0 {
                let oldest = Tensor::from_fn([2, columns.len()], |at| f64::from(at < columns.len()));
                node = self.depthwise(node, oldest, lag);
            }
            nodes.push(node);
            starts.push(width);
            width += columns.len();
        }
        let joined = match nodes[..] {
            [node] => node,
            _ => self.push(Op::Concat { axis: 1 }, &nodes),
        };
        let order: Vec<_> = places.into_iter().map(|(part, place)| starts[part] + place).collect();
        let node = self.select(joined, &order);
        if elements.iter().all(|element| element.scale == 1.0) {
            return node;
        }
        self.with_numbers(Binary::Mul, node, elements.iter().map(|element| element.scale).collect())
    }

    /// The same elements with plain lags only. A held lag of k is the plain one from tick k on, and
    /// tick 0 before.
    fn without_held_lags(&mut self, elements: &[Element]) -> Vec<Element> {
        let held: Vec<_> = elements.iter().filter(|element| element.held_lag > 0).collect();
        let Some(oldest) = held.iter().map(|element| element.held_lag).max() else {
            return elements.to_vec();
        };
        let one = self.ones();
        let each =
            |make: &dyn Fn(&Element) -> Element| held.iter().map(|element| make(element)).collect::<Vec<_>>();

        // A moving sum of a value that is zero after tick 0 keeps that tick for as long as it is needed.
        let sources: BTreeSet<_> = held.iter().map(|element| element.source).collect();
        let sources: Vec<_> = sources.into_iter().collect();
        let current = self.gather(&sources.iter().map(|&source| Element::new(source)).collect::<Vec<_>>());
        let has_started = self.gather(&[one.lagged(1)]);
        let zero = self.floats(&Tensor::new([1], vec![0.0]));
        let pulse = self.push(Op::Where, &[has_started, zero, current]);
        let kept = self.depthwise(pulse, Tensor::from_fn([oldest, sources.len()], |_| 1.0), 1);
        let kept = self.elements(kept);

        let is_reached = self.gather(&each(&|element| one.lagged(element.held_lag)));
        let lagged = self.gather(&each(&|element| Element::new(element.source).lagged(element.held_lag)));
        let first =
            self.gather(&each(&|element| kept[sources.partition_point(|&source| source < element.source)]));
        let chosen = self.push(Op::Where, &[is_reached, lagged, first]);
        let mut chosen = self.elements(chosen).into_iter();
        let plain = |&element: &Element| match element.held_lag {
            0 => element,
            _ => chosen.next().expect("one for each held element").times(element.scale).lagged(element.lag),
        };
        elements.iter().map(plain).collect()
    }

    /// The same elements, where those that take many lags of one node read a history of it.
    fn with_histories(&mut self, mut elements: Vec<Element>) -> Vec<Element> {
        let mut wanted: BTreeMap<NodeId, (BTreeSet<usize>, BTreeSet<usize>)> = BTreeMap::new();
        for element in elements.iter().filter(|element| element.lag > 0) {
            let (node, column) = element.column();
            let (lags, columns) = wanted.entry(node).or_default();
            lags.insert(element.lag);
            columns.insert(column);
        }
        for (node, (lags, columns)) in wanted {
            let oldest = *lags.last().expect("an entry has a lag");
            if lags.len() < FEWEST_SHARED_LAGS || oldest > SPARSEST_HISTORY * lags.len() {
                continue;
            }
            let columns: Vec<_> = columns.into_iter().collect();
            let read = self.select(node, &columns);
            let history = self.push(Op::History { taps: oldest + 1 }, &[read]);
            for element in elements.iter_mut().filter(|element| element.column().0 == node) {
                if let Ok(place) = columns.binary_search(&element.column().1) {
                    let column = (oldest - element.lag) * columns.len() + place;
                    *element = Element::new(Source::Column { node: history, column }).times(element.scale);
                }
            }
        }
        elements
    }
}
