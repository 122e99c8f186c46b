//! `attick verify`: a device against the float64 reference, and against the answer stored at export.

use std::io::{self, Write};

use attick::{Comparison, Device, TOLERANCE};
use attick_replay::InputNotes;
use attick_replay::verify::{Watcher, verify};

use crate::feed_args::FeedArgs;
use crate::model_args::ModelArgs;
use crate::terminal::{StepProgress, show_notes};

const TICKS_HELP: &str = "The number of ticks to check [default: the warm-up plus 1000, \
                          with a sample of them for a costly window]";

#[derive(clap::Args)]
#[command(mut_arg("ticks", |arg| arg.help(TICKS_HELP)))]
pub struct Args {
    #[command(flatten)]
    feed: FeedArgs,

    #[command(flatten)]
    model: ModelArgs,

    /// The error allowed, as a share of each output's root mean square; --half needs about 0.01,
    /// and --int8 about 0.2
    #[arg(long, value_name = "SHARE", default_value_t = TOLERANCE)]
    tolerance: f64,
}

pub fn run(args: Args) -> anyhow::Result<()> {
    let model = args.model.load()?;
    let mut screen = Screen { device: args.model.device, step: None };
    verify(&model, &args.feed.source(), &args.model.settings(), args.tolerance, &mut screen)
}

struct Screen {
    device: Device,
    step: Option<StepProgress>,
}

impl Watcher for Screen {
    fn read(&mut self, notes: &InputNotes) {
        show_notes(notes);
    }

    fn begin(&mut self, step: &'static str, total: Option<usize>) {
        // The last step's bar is cleared before the next is drawn.
        self.step = None;
        self.step = Some(StepProgress::new(step, total));
    }

    fn advance(&mut self, count: usize) {
        self.step.iter().for_each(|step| step.advance(count));
    }

    fn compared(&mut self, what: &str, comparison: Comparison, has_passed: bool) {
        self.step = None;
        let verdict = if has_passed { "ok    " } else { "FAILED" };
        // A reader that has gone must not turn a failure into a quiet success.
        let _ = writeln!(io::stdout(), "{verdict} {} {what}: {comparison}", self.device);
    }

    fn largest_changed(&mut self, share: f64) {
        let _ = writeln!(io::stdout(), "       the largest output changes in {:.2}% of them", 100.0 * share);
    }
}
