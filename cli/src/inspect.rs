//! `attick inspect`: what a model file holds, and how it will run.

use std::io::{self, Write};
use std::path::PathBuf;

use attick::{Model, Options};
use attick_market::Recipe;
use attick_models::graph::Op;

use crate::feed_args::FeedArgs;
use crate::heatmap;
use crate::model_args::load;

const FEED_HELP: &str = "Files or folders for --heatmap [default: the simulator]";
const TICKS_HELP: &str = "Draws the first symbol's N-th row to reach the model [default: warm-up plus 1000]";

#[derive(clap::Args)]
#[command(mut_arg("feeds", |arg| arg.long("feed").num_args(1..).help(FEED_HELP)))]
#[command(mut_arg("ticks", |arg| arg.help(TICKS_HELP)))]
#[command(mut_group("FeedArgs", |group| group.requires("heatmap")))]
pub struct Args {
    /// A file written by attick.export [default: the embedded demonstration model]
    file: Option<PathBuf>,

    /// The same as FILE, as the other commands take it
    #[arg(long, value_name = "FILE", conflicts_with = "file")]
    model: Option<PathBuf>,

    /// Prints the CUDA kernel's source, and nothing else
    #[arg(long)]
    cuda: bool,

    /// Shows the plan for this many CPU cores
    #[arg(long, value_name = "N", default_value_t = 1, conflicts_with = "cuda")]
    threads: usize,

    /// Shows the plan or the kernel with matrices and cache in 16 bits
    #[arg(long)]
    half: bool,

    /// Shows the plan for matrices in 8 bits
    #[arg(long, conflicts_with = "half")]
    int8: bool,

    /// Draws each head's attention weights on a feed, and prints their entropy
    #[arg(long, value_name = "FILE.svg", conflicts_with_all = ["cuda", "threads", "half", "int8"])]
    heatmap: Option<PathBuf>,

    #[command(flatten)]
    attention: heatmap::Args,

    #[command(flatten)]
    feed: FeedArgs,
}

pub fn run(args: Args) -> anyhow::Result<()> {
    let file = args.file.or(args.model);
    let model = load(file.as_deref())?;
    if let Some(path) = args.heatmap {
        return heatmap::run(&model, file, path, args.feed.source(), args.attention);
    }
    let mut out = io::stdout().lock();
    let Args { threads, half, int8, .. } = args;
    let options = Options { threads, half, int8, ..Options::default() };
    if args.cuda {
        return Ok(write!(out, "{}", attick_cuda::source(&model.file().graph, options.accuracy()?)?)?);
    }
    let runner = model.runner(options)?;
    let cpu = runner.cpu().expect("the default device is the CPU");
    let memory = model.memory().map_or("all earlier rows".into(), |ticks| format!("the last {ticks} rows"));
    let kilobytes = |bytes: usize| format!("{:.1} kB", bytes as f64 / 1e3);
    writeln!(out, "version   {:016x}", model.version())?;
    writeln!(
        out,
        "mode      {}",
        model.window().map_or("stream".into(), |ticks| format!("window of {ticks} ticks"))
    )?;
    writeln!(out, "inputs    {}, {}", model.inputs(), model.recipe().unwrap_or("plain vectors"))?;
    if !model.file().input_names.is_empty() {
        writeln!(out, "names     {:?}", model.file().input_names)?;
    }
    if model.statics() > 0 {
        writeln!(out, "static    {}", model.statics())?;
    }
    writeln!(out, "outputs   {:?}", model.output_names())?;
    if !model.metadata().is_empty() {
        // JSON escapes the control characters below a space, but a terminal also obeys those from 0x7f on.
        let text = serde_json::to_string(model.metadata())?;
        writeln!(out, "metadata  {}", text.replace(char::is_control, "\u{fffd}"))?;
    }
    let scaler_ticks =
        model.recipe().map(Recipe::from_json).transpose()?.map_or(0, |recipe| recipe.warm_up());
    let scaler = if scaler_ticks > 0 {
        format!(", {scaler_ticks} of them for the moving scaler")
    } else {
        String::new()
    };
    writeln!(
        out,
        "warm-up   {} ticks{scaler}; an answer depends on {memory}",
        model.warm_up() + scaler_ticks
    )?;
    writeln!(out, "matrices  {}", kilobytes(cpu.plan.weight_bytes()))?;
    let cache = match model.window() {
        Some(_) => String::new(),
        None => format!(", of which the cache is {}", kilobytes(cpu.plan.ring_bytes())),
    };
    writeln!(out, "a stream  {}{cache}", kilobytes(cpu.stream_bytes))?;
    let gpu = attick_cuda::describe(&model.file().graph, options.accuracy()?);
    writeln!(out, "gpu       {}", gpu.unwrap_or_else(|why| format!("none: {why}")))?;
    let span = model.window().map_or("tick", |_| "window");
    writeln!(out, "\ngraph, with shapes for one {span}; ' marks an input that is reshaped or permuted")?;
    write_graph(&mut out, &model)?;
    Ok(writeln!(out, "\nplan for {}, with scratch as offset+length\n{}", cpu.instructions, cpu.plan)?)
}

fn write_graph(out: &mut impl Write, model: &Model) -> anyhow::Result<()> {
    let graph = &model.file().graph;
    let shapes = graph.shapes(model.window().unwrap_or(1))?;
    let mut names: Vec<String> = Vec::new();
    for (id, node) in graph.nodes.iter().enumerate() {
        if let Some(constant) = graph.constant(id) {
            names.push(format!("{:?}{:?}", constant.precision(), constant.shape()).to_lowercase());
            continue;
        }
        let op = match &node.op {
            // These cost nothing, and would be most of a window's lines.
            Op::Reshape { .. } | Op::Permute { .. } => {
                names.push(format!("{}'", names[node.inputs[0]].trim_end_matches('\'')));
                continue;
            }
            Op::Unary { function } => format!("{function:?}"),
            Op::Binary { function } => format!("{function:?}"),
            Op::Rope { rates } => format!("rope of {} pairs", rates.len()),
            Op::TimeRope { steps } => format!("rope by time of {} pairs", steps.len()),
            Op::Input { .. } => node.op.name().into(),
            op => format!("{op:?}"),
        };
        let inputs: Vec<_> = node.inputs.iter().map(|&input| names[input].clone()).collect();
        names.push(format!("%{id}"));
        writeln!(
            out,
            "{:>5} = {} ({}) -> {:?}",
            names[id],
            op.to_lowercase(),
            inputs.join(", "),
            shapes[id]
        )?;
    }
    Ok(())
}
