//! Times on a GPU, host to host. Each load is checked against the reference before it is timed.
//!
//! ```text
//! gpu_times goals [WORD...]   ticks, backlogs and runs; with words, only the rows whose names hold one
//! gpu_times reduced           loads of those kinds that are small enough for the stand-in driver
//! gpu_times stages FILE...    where a tick spends its cycles
//! gpu_times teams [MODEL...]  a tick on each kind of team
//! ```

mod goals;
mod stages;
mod teams;

fn main() -> anyhow::Result<()> {
    let arguments: Vec<_> = std::env::args().skip(1).filter(|argument| argument != "--bench").collect();
    match arguments.split_first().map(|(first, rest)| (first.as_str(), rest)) {
        Some(("goals", words)) => goals::run(words),
        Some(("reduced", [])) => goals::run_reduced(),
        Some(("stages", files)) => stages::run(files),
        Some(("teams", models)) => teams::run(models),
        _ => anyhow::bail!("expected goals, reduced, stages or teams, found {arguments:?}"),
    }
}
