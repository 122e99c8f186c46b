//! The code that takes a batch or a burst through the steps of the plan for one worker. See batch.cuh.

use attick_models::Plan;
use attick_models::plan::{Kind, Span};

use super::batch_layout::BatchNeeds;
use super::data::Data;
use super::expressions::{activated, is_aligned, literal, number, offset};
use super::fuse::Group;
use super::homes::BatchRings;
use super::loops;
use super::lower::lower;
use super::matrix::{self, PACK_BYTES};
use super::rings::{RingNames, Rings};
use super::scratch::Scratch;
use super::spread::gather_rotations;
use super::statements::Writer;
use super::steps::{Attend, Heads, INPUT_BUFFER, Op, Product, Step, Steps, buffer_of, locate};
use super::text::Text;

const SIGNATURE: &str =
    "template <class Batch>\nDEVICE void run_batch(const Arguments& arguments, Batch batch)";

/// Writes the function `run_batch`, and appends all that it reads to `weights`. It returns `None`, and the
/// function does nothing, if a batch could not find its rings among the team's.
pub(super) fn write(
    whole: &Plan,
    team: (&Plan, &Rings),
    weights: &mut Vec<u8>,
    text: &mut Text,
) -> Option<BatchNeeds> {
    let steps = batch_steps(whole);
    let mut data = Data::new(1);
    let Some(rings) = BatchRings::new((whole, Rings::new(whole, Some(&steps))), team, &mut data) else {
        text.lines(&format!("{SIGNATURE} {{}}"));
        return None;
    };
    data.weights = std::mem::take(weights);
    let writer = Writer { rings: &rings, data, spare_len: 0 };
    let mut writer = BatchWriter::new(&steps, whole.input.len, writer);
    let own_code: Vec<_> = (0..steps.list.len()).map(|index| writer.step(index)).collect();
    let alone = |main| Group { before: None, main, after: None, layout: None };
    let groups: Vec<_> = (0..steps.list.len()).map(alone).collect();
    let scratch = Scratch::new(&steps, whole.input.len, &groups, &own_code);
    let statements = frame(&steps, &rings, &own_code);
    let statements: Vec<_> = statements.iter().map(|statement| scratch.fill_in(statement)).collect();

    let BatchWriter { writer: Writer { mut data, .. }, aside_len, softmax_len, .. } = writer;
    data.fill_in_places(|offset| scratch.place_of(offset));
    *weights = data.weights;
    let vectors_at = weights.len() / PACK_BYTES;
    weights.extend(bytemuck::cast_slice(&data.vectors[0]));
    text.lines(&format!(
        "{SIGNATURE} {{
if constexpr (Batch::ROWS > 0) {{
constexpr int SCOPE = 32;
const uint4* const weights = arguments.weights;
const float* const vectors = aligned<float>(weights + {vectors_at});"
    ));
    loops::write(&statements, text);
    text.lines("}\n}");
    let meetings = steps.list.iter().filter(|step| ends_part(step)).count();
    Some(BatchNeeds {
        input_at: scratch.input_at(),
        row_len: scratch.len,
        softmax_len,
        entries_packs: rings.entries_packs,
        history_rows: rings.history_rows(),
        aside_len,
        // A burst's blocks work on one stream's rows side by side, which a recurrence forbids.
        burst_parts: steps.list.iter().all(|step| step.recurrence.is_none()).then_some(1 + meetings as u32),
    })
}

/// Nothing runs ahead in a batch, and attention is merged by the warp that attends.
fn batch_steps(plan: &Plan) -> Steps {
    let mut steps = lower(plan);
    gather_rotations(&mut steps);
    for mut step in std::mem::take(&mut steps.list) {
        // This gives the rotations a place of their own, as all layers need them.
        step.is_ahead = matches!(step.op, Op::Rotations { .. });
        match (&step.op, steps.list.last_mut()) {
            (Op::Merge { .. }, Some(attend)) => attend.output = step.output,
            _ => steps.list.push(step),
        }
    }
    steps
}

/// Whether later rows of the stream have to see what the step stores.
fn ends_part(step: &Step) -> bool {
    !step.op.stored_rings().is_empty()
}

fn in_part(code: &str) -> String {
    format!("if (batch.runs_part()) {{\n{code}\n}}")
}

fn each_row(code: &str) -> String {
    format!("batch.each_row([&](const auto& tick, float* row) {{\n{code}\n}});")
}

/// A function from a row to a ring as it sees it.
fn ring_of_row(rings: &dyn RingNames, ring: usize) -> String {
    format!("[&](const auto& tick) {{ return {}; }}", rings.ring(ring))
}

/// The steps' own code, with all that comes before and after it.
fn frame(steps: &Steps, rings: &BatchRings, own_code: &[String]) -> Vec<String> {
    let stored: Vec<_> = steps.list.iter().flat_map(|step| step.op.stored_rings()).collect();
    let mut statements = vec![in_part("batch.take_requests();")];
    let recall = |&ring: &usize| in_part(&format!("batch.recall_history({});", ring_of_row(rings, ring)));
    statements.extend(stored.iter().map(recall));
    let coded: Vec<_> = steps.list.iter().zip(own_code).collect();
    for run in coded.chunk_by(|(a, _), (b, _)| a.recurrence.is_some() && a.recurrence == b.recurrence) {
        let code = run.iter().map(|(_, code)| code.as_str()).collect::<Vec<_>>().join("\n");
        statements.push(match run[0].0.recurrence {
            Some(_) => format!("for (int wave = 0; batch.start_wave(wave); wave++) {{\n{code}\n}}"),
            None => code,
        });
    }
    statements.push(in_part(&format!("batch.answer({});", offset(steps.answer))));
    statements.extend((!stored.is_empty()).then(|| "batch.finish_reading_rings();".into()));
    let commit = |&ring: &usize| format!("{}.commit(later_rows(tick.header));", rings.ring(ring));
    statements.extend(stored.iter().map(|ring| in_part(&each_row(&commit(ring)))));
    statements
}

/// What is known of one of the steps' buffers.
#[derive(Clone, Copy, Default)]
struct Buffer {
    /// All of it that has been written so far.
    written: Span,
    /// The last step that needs it.
    last_reader: usize,
    /// Whether it may hold the input's numbers with all their digits, such as prices.
    is_raw: bool,
}

struct BatchWriter<'a> {
    steps: &'a Steps,
    writer: Writer<'a>,
    buffers: Vec<Buffer>,
    aside_len: usize,
    softmax_len: usize,
}

impl<'a> BatchWriter<'a> {
    fn new(steps: &'a Steps, inputs: usize, writer: Writer<'a>) -> Self {
        let mut buffers = vec![Buffer::default(); steps.buffers];
        buffers[INPUT_BUFFER].written.len = inputs;
        buffers[INPUT_BUFFER].is_raw = true;
        for (index, step) in steps.list.iter().enumerate() {
            for span in step.op.inputs().into_iter().chain([step.output]) {
                buffers[buffer_of(span)].last_reader = index;
            }
        }
        // Keeping the rotations to the end leaves the last layer like the others.
        let lasting = steps.list.iter().filter(|step| step.is_ahead).map(|step| step.output);
        lasting.chain([steps.answer]).for_each(|span| buffers[buffer_of(span)].last_reader = usize::MAX);
        Self { steps, writer, buffers, aside_len: 0, softmax_len: 0 }
    }

    /// Steps have to be asked for in order.
    fn step(&mut self, index: usize) -> String {
        let step = &self.steps.list[index];
        let reads_raw = step.op.inputs().into_iter().any(|span| self.buffers[buffer_of(span)].is_raw);
        let code = match &step.op {
            Op::Product(product) => self.product(product, step.output),
            Op::Attend(attend) => self.attend(attend, step.output),
            op => each_row(&self.writer.statement(op, step.output).expect("one worker has no exchange")),
        };
        let (buffer, inside) = locate(step.output.offset);
        let output = &mut self.buffers[buffer];
        let len = output.written.len.max(inside + step.output.len);
        output.written = Span { offset: step.output.offset - inside, len, stride: 0 };
        output.is_raw |= match step.op {
            Op::Plain(Kind::Norm(_)) | Op::Attend(_) | Op::Gates(_) | Op::Recall { .. } => false,
            Op::OlderTaps(_) => true,
            _ => reads_raw,
        };
        if ends_part(step) { self.end_part(index, &code) } else { in_part(&code) }
    }

    /// The step's code, the meeting after it, and the way of the buffers that outlive that.
    fn end_part(&mut self, index: usize, code: &str) -> String {
        let mut before = vec![code.to_owned()];
        let mut after = Vec::new();
        let mut aside_at = 0;
        for buffer in
            self.buffers.iter().filter(|buffer| buffer.written.len > 0 && buffer.last_reader > index)
        {
            let len = buffer.written.len.next_multiple_of(4);
            let arguments = format!("<{len}>({}, {aside_at});", offset(buffer.written));
            before.push(format!("batch.template put_aside{arguments}"));
            after.push(format!("batch.template take_back{arguments}"));
            aside_at += len;
        }
        self.aside_len = self.aside_len.max(aside_at);
        format!("{}\nbatch.meet();\n{}", in_part(&before.join("\n")), in_part(&after.join("\n")))
    }

    fn attend(&mut self, attend: &Attend, output: Span) -> String {
        let heads = attend.heads;
        self.softmax_len = self.softmax_len.max(Heads { count: 1, parts: 1, ..heads }.softmaxes_len());
        let [keys, values] =
            [heads.key_ring, heads.value_ring].map(|ring| ring_of_row(self.writer.rings, ring));
        format!(
            "batch_attention<{}, {}>({keys}, {values}, {}, {}, {}, {}).run(batch);",
            heads.count,
            attend.bias.is_some(),
            offset(attend.query),
            offset(output),
            literal(attend.scale),
            self.writer.bias_by_age(attend)
        )
    }

    fn product(&mut self, product: &Product, output: Span) -> String {
        let sum = product.residual.map_or("sum".into(), |residual| format!("sum + {}", number(residual)));
        format!(
            "TiledProduct<{}, {}, {}, {}, {}>{{{}}}.run(batch, {}, [&](float* row, int i, float sum) {{\n\
             {} = {};\n}});",
            matrix::format(product.weights[0].encoding()),
            product.input.len,
            output.len,
            is_aligned(&[product.input], &[]),
            self.buffers[buffer_of(product.input)].is_raw,
            self.writer.data.tiled_product(product),
            offset(product.input),
            number(output),
            activated(product.activation, sum)
        )
    }
}
