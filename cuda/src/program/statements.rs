//! The statement that takes one row through a step, the same in a tick, a batch and a window.
//!
//! A statement finds its row at `row`, its stream through `tick`, and its threads in `SCOPE`.

use attick_models::graph::{Cell, Reduce};
use attick_models::plan::{Elementwise, FullAttention, General, Kind, Norm, Operand, Span};

use super::cells;
use super::data::Data;
use super::expressions::{activated, binary, for_each, is_aligned, literal, number, reduction, start};
use super::matrix;
use super::rings::RingNames;
use super::steps::{Attend, Combine, Exchange, Gates, Heads, Op, Store, Taps};
use crate::protocol::THREADS;

pub(super) struct Writer<'a> {
    pub rings: &'a dyn RingNames,
    pub data: Data,
    /// The shared memory that a window's statements need as `spare`.
    pub spare_len: usize,
}

impl Writer<'_> {
    /// `None` for a step whose code depends on who runs it.
    pub fn statement(&mut self, op: &Op, output: Span) -> Option<String> {
        let to = start(output);
        Some(match op {
            Op::Product(_) | Op::Exchange(_) | Op::Attend(_) | Op::Merge { .. } => return None,
            Op::Plain(kind) => self.plain(kind, output),
            Op::Copy(input) => for_each(output, &number(*input)),
            Op::Rotations { rates, time } => {
                let as_floats = |rates: &Vec<u64>| bytemuck::cast_slice(rates).to_vec();
                let list = self.data.vector(&rates.iter().map(as_floats).collect::<Vec<_>>());
                let position =
                    time.map_or("tick.position".into(), |time| format!("join_time({})", start(time)));
                format!("find_rotations<SCOPE, {}>({list}, {position}, {to});", rates[0].len())
            }
            Op::Store(store @ Store { query, key, value, heads, .. }) => {
                let aligned = is_aligned(&[*query, *key, *value], &[heads.key_width, heads.value_width]);
                let sizes = format!("SCOPE, {}, {}, {aligned}", heads.count, store.rotations.is_some());
                let inputs = [*query, *key, *value].map(start).join(", ");
                format!("rotate_and_store<{sizes}>({inputs}, {}, {to});", self.stored_with(store))
            }
            &Op::Remember { input, ring } => {
                let aligned = is_aligned(&[input], &[]);
                format!("remember<SCOPE, {aligned}>({}, {});", self.rings.ring(ring), start(input))
            }
            &Op::OlderTaps(Taps { count, dilation, ring }) => {
                format!("older_taps<SCOPE, {count}, {dilation}>({}, {to});", self.rings.ring(ring))
            }
            Op::Depthwise { input, taps, weights } => {
                let sizes =
                    format!("SCOPE, {}, {}, {}", taps.count, taps.dilation, is_aligned(&[*input], &[]));
                let weights = self.data.shared_vector(weights);
                format!(
                    "depthwise<{sizes}>({}, {}, {weights}, {to});",
                    self.rings.ring(taps.ring),
                    start(*input)
                )
            }
            &Op::Recall { ring } => format!("recall<SCOPE>({}, false, {to});", self.rings.memory(ring)),
            &Op::Gates(Gates { cell, from_input, from_state, state, ring }) => {
                let inputs = [from_input, from_state, state].map(start).join(", ");
                gates(cell, &inputs, output, &format!("{}.set(i, value);", self.rings.memory(ring)))
            }
        })
    }

    /// The rotations and the two rings.
    pub fn stored_with(&self, store: &Store) -> String {
        let rotations = store.rotations.map_or("nullptr".into(), start);
        let [keys, values] = [store.heads.key_ring, store.heads.value_ring].map(|ring| self.rings.ring(ring));
        format!("{rotations}, {keys}, {values}")
    }

    /// The expression for attention's bias by age.
    pub fn bias_by_age(&mut self, attend: &Attend) -> String {
        attend.bias.as_ref().map_or("nullptr".into(), |bias| self.data.vector(bias))
    }

    pub fn plain(&mut self, kind: &Kind, output: Span) -> String {
        match kind {
            Kind::Norm(norm) => self.norm(norm, output),
            Kind::FullAttention(attention) => self.full_attention(attention, output),
            Kind::Elementwise(elementwise) => for_each(output, &self.elementwise(elementwise)),
            Kind::Fused(fused) => cells::statement(fused, output, self.rings, &mut self.data),
            Kind::General(general) => self.general(general, output),
            Kind::Linear(_) | Kind::Attention(_) | Kind::Rnn(_) | Kind::Conv(_) | Kind::Exchange(_) => {
                unreachable!("these stages have steps of their own")
            }
        }
    }

    fn norm(&mut self, norm: &Norm, output: Span) -> String {
        let &Norm { input, group, centered, epsilon, .. } = norm;
        let aligned =
            is_aligned(&[input], if group == input.len { &[] } else { std::slice::from_ref(&group) });
        let sizes = format!("SCOPE, {}, {group}, {centered}, {aligned}", input.len);
        let lists = [&norm.gain, &norm.shift].map(|list| self.data.shared_vector(list)).join(", ");
        format!("norm<{sizes}>({}, {lists}, {}, {});", start(input), literal(epsilon), start(output))
    }

    fn full_attention(&mut self, attention: &FullAttention, output: Span) -> String {
        let &FullAttention { query, key, value, heads, key_heads, bias_head_rows, .. } = attention;
        let key_width = key.len / key_heads;
        let value_width = value.len / key_heads;
        let most_seen = attention.seen.iter().max().unwrap_or(&1);
        let shares = 4 * THREADS.max(heads * value_width.div_ceil(4));
        self.spare_len = self.spare_len.max((heads * most_seen).next_multiple_of(4) + shares);
        let aligned = is_aligned(&[query, key, value], &[key_width, value_width]);
        let sizes = format!("{heads}, {key_heads}, {key_width}, {value_width}, {most_seen}, {aligned}");
        let seen = self.data.counts(std::slice::from_ref(&attention.seen));
        let bias = match attention.bias.filter(|_| !attention.is_only_masked) {
            Some(Span { offset, stride, .. }) => {
                format!("row[{offset} + (head * {bias_head_rows} + key) * {stride} + r]")
            }
            None => "0.0f".into(),
        };
        let [keys, values] = [key, value].map(|span| format!("row + {}, {}", span.offset, span.stride));
        format!(
            "FullAttention<{sizes}>::attend({}, {keys}, {values}, as_bits({seen}[r]), {}, \
             [&](int head, int key) {{ return {bias}; }}, spare, {});",
            start(query),
            literal(attention.scale),
            start(output)
        )
    }

    fn fold_columns(&mut self, term: &str, function: Reduce, count: usize, output: Span) -> String {
        self.spare_len = self.spare_len.max(THREADS);
        format!(
            "fold_columns<{}, {count}>([&](int i, int index) {{ return {term}; }}, {}, spare, {});",
            output.len,
            reduction(function, count),
            start(output)
        )
    }

    fn operand(&mut self, operand: &Operand) -> String {
        match operand {
            Operand::Row(span) => number(*span),
            Operand::Fixed(numbers) => format!("{}[i]", self.data.vector(&numbers.0)),
        }
    }

    fn elementwise(&mut self, elementwise: &Elementwise) -> String {
        match elementwise {
            Elementwise::Unary { function, input } => activated(Some(*function), number(*input)),
            Elementwise::Binary { function, activation, left, right } => {
                binary(*function, &activated(*activation, self.operand(left)), &self.operand(right))
            }
            Elementwise::Where { condition, chosen, otherwise } => {
                let [condition, chosen, otherwise] =
                    [condition, chosen, otherwise].map(|side| self.operand(side));
                format!("{condition} != 0 ? {chosen} : {otherwise}")
            }
        }
    }

    fn general(&mut self, general: &General, output: Span) -> String {
        let to = start(output);
        match general {
            General::Gather { inputs, sources } => {
                let table = |of: fn(Span) -> usize| {
                    let entry = |&(input, column): &(usize, usize)| of(inputs[input].part(column, 1));
                    sources.map(|sources| sources.iter().map(entry).collect::<Vec<_>>()).0
                };
                let mut place = format!("as_bits({}[i])", self.data.offsets(&table(|span| span.offset)));
                if inputs.iter().any(|input| input.stride > 0) {
                    place += &format!(" + r * as_bits({}[i])", self.data.counts(&table(|span| span.stride)));
                }
                for_each(output, &format!("row[{place}]"))
            }
            General::Lookup { indices, table } => {
                let format = matrix::format(table.encoding);
                let sizes =
                    format!("SCOPE, {format}, {}, {}, {}", indices.len, table.rows(), table.columns());
                format!("lookup<{sizes}>({}, {}, {to});", start(*indices), self.data.table(table))
            }
            &General::Reduce { function, input, group } => {
                let reduction = reduction(function, group);
                format!("reduce<SCOPE, {}, {group}>({}, {reduction}, {to});", input.len, start(input))
            }
            &General::Fold { function, input, count, step } => {
                self.fold_columns(&format!("({})[index * {step} + i]", start(input)), function, count, output)
            }
            &General::Matmul { left, right, group, skipped } => {
                let right_row = format!("({skipped} + r) / {group} * {} + index", left.len);
                let factor = format!("row[{} + ({right_row}) * {} + i]", right.offset, right.stride);
                self.fold_columns(
                    &format!("({})[index] * {factor}", start(left)),
                    Reduce::Sum,
                    left.len,
                    output,
                )
            }
            General::Shift { input } => format!("shift<{}>({}, {to});", input.len / 4, start(*input)),
            General::Softmax { input, group } => {
                format!("softmax<SCOPE, {}, {group}>({}, {to});", input.len, start(*input))
            }
        }
    }
}

/// `inputs` are the two products and the state, and `keep` stores `value` as number `i` of the next state.
pub(super) fn gates(cell: Cell, inputs: &str, output: Span, keep: &str) -> String {
    let name = match cell {
        Cell::Lstm => "lstm",
        Cell::Gru => "gru",
    };
    format!(
        "{name}<SCOPE, {}>({inputs}, {}, [&](int i, float value) {{ {keep} }});",
        output.len,
        start(output)
    )
}

/// The parts of an attention, as an object.
pub(super) fn softmaxes(heads: Heads, span: Span) -> String {
    format!("Softmaxes<{}, {}, {}>{{{}}}", heads.count, heads.parts, heads.value_width, start(span))
}

/// The call of `Softmaxes::attend`, up to its last argument. `sources` are the queries and the two rings.
pub(super) fn attend(attend: &Attend, softmaxes: &str, sources: &str, bias: &str) -> String {
    let scale = literal(attend.scale);
    format!("{softmaxes}.attend<SCOPE, {}>({sources}, {scale}, {bias}, ", attend.bias.is_some())
}

pub(super) fn own_queries(attend: &Attend) -> String {
    format!("OwnQueries<{}>{{{}}}", attend.heads.key_width.div_ceil(4), start(attend.query))
}

/// A function of a column, for a product or an exchange.
pub(super) fn residual(span: Option<Span>) -> String {
    match span {
        Some(span) => format!("[&](int i) {{ return ({})[least(i, {})]; }}", start(span), span.len - 1),
        None => "NoResidual{}".into(),
    }
}

/// An exchange's template arguments, and those of its `receive`.
pub(super) fn exchange_arguments(exchange: &Exchange, output: Span) -> [String; 2] {
    let combine = match exchange.combine {
        Combine::Sum => "sum",
        Combine::SideBySide => "side_by_side",
    };
    let value = activated(exchange.activation, "sum".into());
    let finish = format!("[&](int i, float sum) {{ if (i < {}) {} = {value}; }}", output.len, number(output));
    [
        format!("Combine::{combine}, {}, {}", exchange.input.len, exchange.senders),
        format!("{}, {finish}", residual(exchange.residual)),
    ]
}
