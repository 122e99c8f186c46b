//! The statements that run each stage, the same in both kernels, and the weights and vectors that they read.

use super::expressions::{
    activated, binary, finish, for_each, is_aligned, literal, number, plus, reduction, start,
};
use super::matrix::{self, PACK_BYTES, Tiling};
use super::rings::Rings;
use crate::protocol::THREADS;
use attick_models::Plan;
use attick_models::graph::{Cell, Reduce};
use attick_models::plan::{
    Attention, Conv, Elementwise, FullAttention, General, Kind, Linear, Matrix, Norm, Operand, Rnn, Span,
    Stage,
};
use std::collections::HashMap;

#[derive(Default)]
pub(super) struct Code {
    pub stages: Vec<StageCode>,
    /// Statements that fill `turns` for the tick's position.
    pub turns: Vec<String>,
    pub turns_len: usize,
    pub spare_len: usize,
    pub weights: Vec<u8>,
    /// The pack among the weights at which each of a window's constants starts.
    pub constants_at: Vec<usize>,
    /// One list for each worker, all of one length.
    pub vectors: Vec<Vec<f32>>,
}

#[derive(Default)]
pub(super) struct StageCode {
    pub product: Option<Product>,
    /// For an exchange, just what is done with each sum.
    pub run: String,
    /// What `run` needs once before the first of a stage's rows, and once after the last.
    pub before: String,
    pub after: String,
    /// Puts the tick's row into the rings. `run` does not need it to have been done, nor the reverse.
    pub store: Option<String>,
    pub rings: Vec<String>,
}

impl StageCode {
    /// All of the statements for a single row.
    pub fn whole(&self) -> String {
        [self.before.as_str(), &self.run, &self.after].join("\n").trim().into()
    }
}

/// A matrix whose first batch has to be fetched before its stage runs.
pub(super) struct Product {
    pub name: String,
    pub declaration: String,
    pub fetch: String,
    pub packs: usize,
}

pub(super) fn write(plan: &Plan, rings: &Rings) -> Code {
    let code = Code { vectors: vec![Vec::new(); plan.workers], ..Code::default() };
    let mut writer = Writer { rings, input: plan.input, code, rates: Vec::new(), packed: HashMap::new() };
    for mut stage in plan.stages.iter().cloned() {
        // A stream's kernels move `row` itself from one row to the next.
        if plan.window.is_none() {
            stage.spans_mut().for_each(|span| span.stride = 0);
        }
        let code = writer.stage(&stage);
        writer.code.stages.push(code);
    }
    for (_, numbers) in plan.window.iter().flat_map(|window| &window.constants) {
        writer.code.constants_at.push(writer.code.weights.len() / PACK_BYTES);
        writer.code.weights.extend(bytemuck::cast_slice(numbers));
    }
    writer.code
}

struct Writer<'a> {
    rings: &'a Rings,
    input: Span,
    code: Code,
    /// Each distinct list of RoPE rates, the time that it multiplies if any, and where its turns are.
    rates: Vec<(Vec<u64>, Option<Span>, usize)>,
    /// Where each matrix is among the weights, by [`Matrix::identity`].
    packed: HashMap<usize, usize>,
}

impl Writer<'_> {
    fn stage(&mut self, stage: &Stage) -> StageCode {
        let output = stage.output;
        let plain = |run| StageCode { run, ..StageCode::default() };
        match &stage.kind {
            Kind::Linear(linear) => self.linear(linear, output),
            Kind::Norm(norm) => plain(self.norm(norm, output)),
            Kind::Attention(attention) => self.attention(attention, output),
            Kind::FullAttention(attention) => plain(self.full_attention(attention, output)),
            Kind::Rnn(rnn) => self.rnn(rnn, output),
            Kind::Conv(conv) => self.conv(conv, output),
            Kind::Elementwise(elementwise) => plain(for_each(output, &self.elementwise(elementwise))),
            Kind::Fused(_) => plain("static_assert(false, \"step cells do not run on CUDA\");".into()),
            Kind::General(general) => plain(self.general(general, output)),
            Kind::Exchange(exchange) => plain(finish(&number(output), &plus("sum", exchange.residual))),
        }
    }

    /// Appends a list to each worker's vectors, and returns its offset. Workers past the shards get zeros.
    fn vector(&mut self, shards: &[Vec<f32>]) -> usize {
        let at = self.code.vectors[0].len();
        for (worker, vectors) in self.code.vectors.iter_mut().enumerate() {
            vectors.extend(shards.get(if shards.len() == 1 { 0 } else { worker }).into_iter().flatten());
            // The spare quad lets a kernel read whole quads from any place in the list.
            vectors.resize(at + shards[0].len().next_multiple_of(4) + 4, 0.0);
        }
        at
    }

    fn shared_vector(&mut self, numbers: &[f32]) -> String {
        format!("vectors + {}", self.vector(&[numbers.to_vec()]))
    }

    fn product(&mut self, matrices: &[Matrix]) -> Product {
        let (tiling, name) = (Tiling::new(matrices), format!("product_{}", self.code.stages.len()));
        let at = *self.packed.entry(matrices[0].identity()).or_insert_with(|| {
            let at = self.code.weights.len() / PACK_BYTES;
            matrices.iter().for_each(|matrix| tiling.pack(matrix, &mut self.code.weights));
            at
        });
        let Tiling { precision, lanes, columns, steps, .. } = tiling;
        let (format, inputs, outputs) =
            (matrix::format(precision), matrices[0].rows(), matrices[0].columns());
        let own = if matrices.len() > 1 { format!(" + worker * {}", tiling.packs()) } else { String::new() };
        Product {
            declaration: format!(
                "Linear<{format}, {inputs}, {outputs}, {lanes}, {columns}, {steps}> {name};"
            ),
            fetch: format!("{name}.fetch(weights + {at}{own});"),
            packs: tiling.batch_packs(),
            name,
        }
    }

    fn linear(&mut self, linear: &Linear, output: Span) -> StageCode {
        let product = self.product(&linear.weights.0);
        let name = &product.name;
        let addend = plus(&format!("vectors[{} + i]", self.vector(&linear.bias.0)), linear.residual);
        let finish = finish(&number(output), &activated(linear.activation, "sum".into()));
        let run = format!(
            "{name}.run<{}>({}, [&](int i) {{ return {addend}; }}, {finish});",
            is_aligned(&[linear.input], &[]),
            start(linear.input)
        );
        StageCode { product: Some(product), run, ..StageCode::default() }
    }

    fn norm(&mut self, norm: &Norm, output: Span) -> String {
        let &Norm { input, group, centered, epsilon, .. } = norm;
        let aligned =
            is_aligned(&[input], if group == input.len { &[] } else { std::slice::from_ref(&group) });
        let (gain, shift) = (self.shared_vector(&norm.gain), self.shared_vector(&norm.shift));
        let (len, input, epsilon, output) = (input.len, start(input), literal(epsilon), start(output));
        format!("norm<{len}, {group}, {centered}, {aligned}>({input}, {gain}, {shift}, {epsilon}, {output});")
    }

    /// Where the turns for these rates are, padded with no turn at all to a head's whole quads.
    fn turns(&mut self, rates: &[u64], time: Option<Span>, head_width: usize) -> usize {
        let mut rates = rates.to_vec();
        rates.resize(2 * head_width.div_ceil(4), 0);
        if let Some((.., at)) = self.rates.iter().find(|known| (&known.0, known.1) == (&rates, time)) {
            return *at;
        }
        let (pairs, at, vector) =
            (rates.len(), self.code.turns_len, self.shared_vector(bytemuck::cast_slice(&rates)));
        let position = time.map_or("tick.position".into(), |time| {
            format!("join_time(tick.inputs() + {})", time.offset - self.input.offset)
        });
        self.code.turns.push(format!("find_turns<{pairs}>({vector}, {position}, turns + {at});"));
        self.code.turns_len += 2 * pairs;
        self.rates.push((rates, time, at));
        at
    }

    fn attention(&mut self, attention: &Attention, output: Span) -> StageCode {
        let &Attention { query, key, value, heads, band, scale, .. } = attention;
        let widths = [attention.head_width(), attention.value_width()];
        let ticks_at_once = 32 / widths[0].max(widths[1]).div_ceil(4).next_power_of_two().min(32);
        let parts = (THREADS / 32 / heads).clamp(1, band.div_ceil(ticks_at_once));
        self.code.spare_len = self.code.spare_len.max(heads * parts * (widths[1].next_multiple_of(4) + 4));
        let (has_rope, has_bias) = (!attention.rope.is_empty(), attention.bias.is_some());
        let turns = if has_rope { self.turns(&attention.rope, attention.time, widths[0]) } else { 0 };
        let bias = attention.bias.as_ref().map_or(0, |bias| self.vector(&bias.0));
        let aligned = is_aligned(&[query, key, value], &widths);
        let spans = [query, key, value].map(start).join(", ");
        let this = format!(
            "Attention<{heads}, {parts}, {has_rope}, {has_bias}, {aligned}>{{{spans}, turns + {turns}}}"
        );
        let rings = vec![self.rings.ring(attention.key_ring), self.rings.ring(attention.value_ring)];
        let (both, scale, output) = (rings.join(", "), literal(scale), start(output));
        StageCode {
            run: format!("{this}.attend({both}, {scale}, vectors + {bias}, spare, {output});"),
            store: Some(format!("{this}.store({both});")),
            rings,
            ..StageCode::default()
        }
    }

    fn rnn(&mut self, rnn: &Rnn, output: Span) -> StageCode {
        let product = self.product(std::slice::from_ref(&rnn.weights));
        let name = &product.name;
        let (width, ring) = (rnn.weights.rows(), self.rings.memory(rnn.ring));
        // The state comes first in `spare`, then its product with the weights.
        let gates_at = (2 * width).next_multiple_of(4);
        self.code.spare_len = self.code.spare_len.max(gates_at + rnn.weights.columns());
        let bias = self.vector(std::slice::from_ref(&rnn.bias));
        let finish = finish(&format!("spare[{gates_at} + i]"), "sum");
        let cell = match rnn.cell {
            Cell::Lstm => "lstm",
            Cell::Gru => "gru",
        };
        let steps = [
            format!("{name}.run<true>(spare, [&](int i) {{ return vectors[{bias} + i]; }}, {finish});"),
            format!("{cell}<{width}>({}, spare + {gates_at}, spare, {});", start(rnn.gates), start(output)),
        ];
        StageCode {
            product: Some(product),
            before: format!("recall({ring}, {}, spare);\nblock_sync();", rnn.restarts),
            run: steps.join("\nblock_sync();\n") + "\nblock_sync();",
            after: format!("remember<true>({ring}, spare);"),
            ..StageCode::default()
        }
    }

    fn full_attention(&mut self, attention: &FullAttention, output: Span) -> String {
        let &FullAttention { query, key, value, heads, key_heads, bias_head_rows, .. } = attention;
        let (key_width, value_width) = (key.len / key_heads, value.len / key_heads);
        let most_seen = attention.seen.iter().max().unwrap_or(&1);
        let shares = 4 * THREADS.max(heads * value_width.div_ceil(4));
        self.code.spare_len = self.code.spare_len.max((heads * most_seen).next_multiple_of(4) + shares);
        let aligned = is_aligned(&[query, key, value], &[key_width, value_width]);
        let seen = self.vector(&[whole_numbers(attention.seen.iter().copied())]);
        let bias = attention.bias.filter(|_| !attention.is_only_masked).map_or(
            "0.0f".into(),
            |Span { offset, stride, .. }| {
                format!("row[{offset} + (head * {bias_head_rows} + key) * {stride} + r]")
            },
        );
        let [keys, values] = [key, value].map(|span| format!("row + {}, {}", span.offset, span.stride));
        format!(
            "FullAttention<{heads}, {key_heads}, {key_width}, {value_width}, {most_seen}, {aligned}>::attend({}, {keys}, \
             {values}, as_bits(vectors[{seen} + r]), {}, [&](int head, int key) {{ return {bias}; }}, spare, {});",
            start(query),
            literal(attention.scale),
            start(output)
        )
    }

    fn fold_columns(&mut self, term: &str, function: Reduce, count: usize, output: Span) -> String {
        self.code.spare_len = self.code.spare_len.max(THREADS);
        let (columns, reduction, to) = (output.len, reduction(function, count), start(output));
        format!(
            "fold_columns<{columns}, {count}>([&](int i, int index) {{ return {term}; }}, {reduction}, spare, {to});"
        )
    }

    fn conv(&mut self, conv: &Conv, output: Span) -> StageCode {
        let Conv { taps, dilation, .. } = conv;
        let (ring, aligned, is_weighted) =
            (self.rings.ring(conv.ring), is_aligned(&[conv.input], &[]), conv.weights.is_some());
        let weights = conv.weights.as_ref().map_or("nullptr".into(), |weights| self.shared_vector(weights));
        let (input, output) = (start(conv.input), start(output));
        StageCode {
            run: format!(
                "conv<{taps}, {dilation}, {is_weighted}, {aligned}>({ring}, {input}, {weights}, {output});"
            ),
            store: Some(format!("remember<{aligned}>({ring}, {input});")),
            rings: vec![ring],
            ..StageCode::default()
        }
    }

    fn operand(&mut self, operand: &Operand) -> String {
        match operand {
            Operand::Row(span) => number(*span),
            Operand::Fixed(numbers) => format!("vectors[{} + i]", self.vector(&numbers.0)),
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
                let mut table = |of: &dyn Fn(Span) -> usize| {
                    let spans = |sources: &Vec<(usize, usize)>| {
                        whole_numbers(
                            sources.iter().map(|&(input, column)| of(inputs[input].part(column, 1))),
                        )
                    };
                    format!("as_bits(vectors[{} + i])", self.vector(&sources.map(spans).0))
                };
                let mut place = table(&|span| span.offset);
                if inputs.iter().any(|input| input.stride > 0) {
                    place += &format!(" + r * {}", table(&|span| span.stride));
                }
                for_each(output, &format!("row[{place}]"))
            }
            General::Lookup { indices, table } => {
                let (format, at) = (matrix::format(table.precision), self.code.weights.len() / PACK_BYTES);
                matrix::pack_table(table, &mut self.code.weights);
                let (count, entries, width) = (indices.len, table.rows(), table.columns());
                format!(
                    "lookup<{format}, {count}, {entries}, {width}>({}, weights + {at}, {to});",
                    start(*indices)
                )
            }
            &General::Reduce { function, input, group } => {
                format!(
                    "reduce<{}, {group}>({}, {}, {to});",
                    input.len,
                    start(input),
                    reduction(function, group)
                )
            }
            &General::Fold { function, input, count, step } => {
                self.fold_columns(&format!("({})[index * {step} + i]", start(input)), function, count, output)
            }
            &General::Matmul { left, right, group, skipped } => {
                let right_row = format!("({skipped} + r) / {group} * {} + index", left.len);
                let term = format!(
                    "({})[index] * row[{} + ({right_row}) * {} + i]",
                    start(left),
                    right.offset,
                    right.stride
                );
                self.fold_columns(&term, Reduce::Sum, left.len, output)
            }
            General::Shift { input } => format!("shift<{}>({}, {to});", input.len / 4, start(*input)),
            General::Softmax { input, group } => {
                format!("softmax<{}, {group}>({}, {to});", input.len, start(*input))
            }
        }
    }
}

/// Whole numbers as the bits of floats, to travel among the vectors.
fn whole_numbers(numbers: impl Iterator<Item = usize>) -> Vec<f32> {
    numbers.map(|number| f32::from_bits(number as u32)).collect()
}
