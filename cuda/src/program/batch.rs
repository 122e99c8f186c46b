//! The code that takes a batch or a burst through the steps. See batch.cuh.

use attick_models::plan::Span;

use super::data::Packed;
use super::expressions::{activated, is_aligned, number, offset, start};
use super::loops;
use super::rings::Rings;
use super::scratch::Scratch;
use super::statements;
use super::steps::{Attend, Heads, Op, Product, Step, Steps};
use super::text::{Text, on_workers};
use super::tick::Prepared;

/// Each of these ends a part.
const MEET_WORKERS: &str = "batch.meet_workers();";
const MEET_ROWS: &str = "batch.meet_rows();";

pub(super) struct BatchWriter<'a> {
    pub steps: &'a Steps,
    pub prepared: &'a [Prepared],
    pub rings: &'a Rings,
    pub scratch: &'a Scratch,
    /// Whether the user's choice of accuracy lets a product round its inputs' last digit.
    pub may_use_tensor_cores: bool,
}

impl BatchWriter<'_> {
    /// Writes the function `run_batch`, and returns the number of its parts.
    pub fn write(&self, text: &mut Text) -> u32 {
        let all = self.steps.workers;
        let steps: Vec<_> = self.steps.list.iter().zip(self.prepared).collect();
        let mut statements = vec![format!("{}\n{MEET_WORKERS}", self.part(all, "batch.take_requests();"))];
        for run in steps.chunk_by(|(a, _), (b, _)| a.recurrence.is_some() && a.recurrence == b.recurrence) {
            let code =
                run.iter().map(|(step, prepared)| self.step(step, prepared)).collect::<Vec<_>>().join("\n");
            statements.push(match run[0].0.recurrence {
                Some(_) => format!("for (int wave = 0; batch.start_wave(wave); wave++) {{\n{code}\n}}"),
                None => code,
            });
        }
        statements
            .push(self.part(all, &format!("block_sync();\nbatch.answer({});", offset(self.steps.answer))));
        let commits = self.steps.list.iter().flat_map(|step| {
            let commit = |ring| self.each_row(step.workers, &format!("{}.commit();", self.rings.ring(ring)));
            step.op.stored_rings().into_iter().map(commit)
        });
        let commits: Vec<_> = commits.collect();
        // No slot may be replaced while another block can still read it.
        statements.extend((!commits.is_empty()).then(|| MEET_WORKERS.into()));
        statements.extend(commits);

        let statements: Vec<_> = statements.iter().map(|statement| self.scratch.fill_in(statement)).collect();
        text.lines(
            "DEVICE void run_batch(const Arguments& arguments, Batch batch) {
if (batch.rows <= 0) return;
constexpr int SCOPE = 32;
const int worker = batch.worker;
const uint4* const weights = arguments.weights;
const float* const vectors = arguments.vectors + worker * VECTORS_LEN;",
        );
        loops::write(&statements, text);
        text.lines("}");
        let whole = statements.concat();
        1 + [MEET_WORKERS, MEET_ROWS].map(|meeting| whole.matches(meeting).count() as u32).iter().sum::<u32>()
    }

    fn part(&self, workers: usize, code: &str) -> String {
        format!("if (batch.runs_part()) {{\n{}\n}}", on_workers(workers, self.steps.workers, code))
    }

    fn each_row(&self, workers: usize, code: &str) -> String {
        self.part(workers, &format!("batch.each_row([&](const BatchRow& tick, float* row) {{\n{code}\n}});"))
    }

    fn send(&self, workers: usize, span: Span) -> String {
        let send = self.each_row(workers, &format!("batch.send<{}>(row, {});", span.len, start(span)));
        format!("{send}\n{MEET_WORKERS}")
    }

    fn step(&self, step: &Step, prepared: &Prepared) -> String {
        let each_row = |code: &str| self.each_row(step.workers, code);
        match (&step.op, prepared) {
            (Op::Store(store), Prepared::Statement(code)) if store.heads.sharers > 1 => {
                format!("{}\n{}", each_row(code), self.send(step.workers, step.output))
            }
            (op, Prepared::Statement(code)) if !op.stored_rings().is_empty() => {
                format!("{}\n{MEET_ROWS}", each_row(code))
            }
            (_, Prepared::Statement(code)) => each_row(code),
            (Op::Product(product), Prepared::Product(packed)) => {
                self.part(step.workers, &self.product(product, packed, step.output))
            }
            (Op::Attend(attend), Prepared::Bias(bias)) => {
                let after = if attend.heads.sharers > 1 { "\nbatch.exchanges++;" } else { "" };
                each_row(&self.attend(attend, step.output, bias)) + after
            }
            (&Op::Merge { softmaxes, heads }, _) => {
                let softmaxes = statements::softmaxes(Heads { parts: 1, ..heads }, softmaxes);
                each_row(&format!("{softmaxes}.merge<SCOPE>({});", start(step.output)))
            }
            (Op::Exchange(exchange), _) => {
                let [sizes, receiving] = statements::exchange_arguments(exchange, step.output);
                let receive = each_row(&format!("batch.receive<{sizes}>(row, {receiving});"));
                format!("{}\n{receive}\nbatch.exchanges++;", self.send(exchange.senders, exchange.input))
            }
            _ => unreachable!("`prepare` has given every other step its statement"),
        }
    }

    /// A warp takes a row's whole band. Of a shared head it scores all columns, and weighs its own values.
    fn attend(&self, attend: &Attend, output: Span, bias: &str) -> String {
        let heads = Heads { parts: 1, ..attend.heads };
        let queries = match heads.sharers {
            1 => statements::own_queries(attend),
            sharers => format!("batch.shared_query<{sharers}, {}>(row)", heads.key_width / 4),
        };
        let keys = self.rings.whole_head(heads.key_ring);
        let sources = format!("{queries}, {keys}, {}", self.rings.ring(heads.value_ring));
        statements::attend(attend, &statements::softmaxes(heads, output), &sources, bias) + "WholeHeads{});"
    }

    fn product(&self, product: &Product, packed: &Packed, output: Span) -> String {
        let is_narrow = packed.layout.encoding.bytes() < size_of::<f32>();
        let tile = if self.may_use_tensor_cores && is_narrow { "TensorTile" } else { "PlainTile" };
        let sum = product.residual.map_or("sum".into(), |residual| format!("sum + {}", number(residual)));
        format!(
            "block_sync();\nmultiply_rows<{}, {tile}, {}>(batch, {}, {}, \
             [&](float* row, int i, float sum) {{\n\
             {} = {};\n}});\nblock_sync();",
            packed.layout,
            is_aligned(&[product.input], &[]),
            offset(product.input),
            packed.addresses,
            number(output),
            activated(product.activation, sum)
        )
    }
}
