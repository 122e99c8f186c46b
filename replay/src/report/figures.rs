//! The report's charts.

use attick_bench::{Latencies, three_digits};
use plotters::style::RGBColor;
use time::UtcDateTime;

use super::chart::{Axis, Dot, Series, panel};
use super::timeline::Timeline;
use super::traces::{Extent, MAX_OUTPUTS, Point, Trace};

const BLUE: RGBColor = RGBColor(37, 116, 214);
const AMBER: RGBColor = RGBColor(226, 142, 24);
const SLATE: RGBColor = RGBColor(112, 126, 146);
const OUTPUT_COLOURS: [RGBColor; MAX_OUTPUTS] = [BLUE, AMBER, RGBColor(22, 160, 133), RGBColor(155, 99, 214)];
pub const LATENCY_LINES: [(&str, f64, RGBColor); 3] =
    [("max", 1.0, RGBColor(226, 132, 140)), ("p99", 0.99, AMBER), ("p50", 0.5, BLUE)];
/// The widths of the page's cards, inside their padding.
const NARROW: u32 = 420;
const WIDE: u32 = 680;
const FULL: u32 = 1160;
/// The straight pieces of the percentile curve, each under two pixels wide.
const CURVE_STEPS: u32 = 240;
const DAY_NS: i64 = 86_400_000_000_000;

fn latency_axis(series: &[Series]) -> Axis {
    let values = series.iter().flat_map(|series| &series.dots).map(|dot| dot.y);
    Axis::logarithmic(values, round_time)
}

/// A time without the zeros that `three_digits` would add.
fn round_time(time_ns: f64) -> String {
    let text = three_digits(time_ns.round() as u64);
    match text.split_once(' ') {
        Some(("0", _)) => "0".into(),
        Some((number, unit)) if number.contains('.') => {
            format!("{} {unit}", number.trim_end_matches('0').trim_end_matches('.'))
        }
        _ => text,
    }
}

/// Latency against the number of nines in its percentile, as far as there are ticks to tell.
pub fn percentiles(latencies: &Latencies) -> anyhow::Result<String> {
    let most_nines = (latencies.count() as f64).log10().ceil().max(2.0);
    let dots = (0..=CURVE_STEPS).map(|step| most_nines * f64::from(step) / f64::from(CURVE_STEPS));
    let dots = dots.map(|nines| {
        let quantile = if nines < most_nines { 1.0 - 0.1f64.powf(nines) } else { 1.0 };
        Dot::bare(nines, latencies.quantile_ns(quantile) as f64)
    });
    let series = [Series { colour: BLUE, dots: dots.collect() }];
    let label = |nines: usize| match nines {
        0 => "min".into(),
        _ if nines == most_nines as usize => "max".into(),
        1 => "p90".into(),
        2 => "p99".into(),
        _ => format!("p99.{}", "9".repeat(nines - 2)),
    };
    let marks = (0..=most_nines as usize).rev().step_by(1 + most_nines as usize / 7);
    let x = Axis::new(0.0..most_nines, marks.map(|nines| (nines as f64, label(nines))).collect());
    panel((NARROW, 300), &x, true, &latency_axis(&series), &series)
}

/// Latency, and under it the tick rate.
pub fn over_time(timeline: &Timeline) -> anyhow::Result<[String; 2]> {
    let bins = &timeline.bins;
    let bin_ns = timeline.bin_ns as f64;
    let middles = || bins.iter().zip(0..).map(|(bin, at)| (bin, (f64::from(at) + 0.5) * bin_ns));
    let x = Axis::rounded(0.0..bins.len().max(1) as f64 * bin_ns, 9, |mark, _| round_time(mark));
    let lines = LATENCY_LINES.map(|(_, quantile, colour)| {
        let value =
            |bin: &Latencies| if bin.count() > 0 { bin.quantile_ns(quantile) as f64 } else { f64::NAN };
        Series { colour, dots: middles().map(|(bin, x)| Dot::bare(x, value(bin))).collect() }
    });
    // The replay ended somewhere inside the last bin, so its rate is not known.
    let rates = middles().take(bins.len().saturating_sub(1));
    let rates = rates.map(|(bin, x)| Dot { low: 0.0, ..Dot::bare(x, bin.count() as f64 * 1e9 / bin_ns) });
    let rates = [Series { colour: SLATE, dots: rates.collect() }];
    let highest = rates[0].dots.iter().map(|dot| dot.y).fold(1.0, f64::max);
    let y = Axis::rounded(0.0..highest * 1.1, 4, |rate, decimals| match rate {
        1e6.. => format!("{} M/s", (rate / 1e6) as f32),
        1e3.. => format!("{} k/s", (rate / 1e3) as f32),
        _ => format!("{rate:.decimals$}/s"),
    });
    Ok([
        panel((WIDE, 195), &x, false, &latency_axis(&lines), &lines)?,
        panel((WIDE, 105), &x, true, &y, &rates)?,
    ])
}

/// Titled panels: the mid, if the symbol ever had one, and then each output on a scale of its own.
pub fn trace<'a>(trace: &Trace, output_names: &'a [String]) -> anyhow::Result<Vec<(&'a str, String)>> {
    let series = |colour, extent: &dyn Fn(&Point) -> Extent| {
        let dot = |(extent, at): (Extent, u32)| Dot {
            x: at.into(),
            y: extent.mean(),
            low: extent.low,
            high: extent.high,
        };
        Series { colour, dots: trace.points.iter().map(extent).zip(0..).map(dot).collect() }
    };
    let mids = series(SLATE, &|point| point.mid);
    let mids = mids.dots.iter().any(|dot| !dot.y.is_nan()).then_some(("mid price", 170, mids));
    let outputs = output_names.iter().zip(OUTPUT_COLOURS).enumerate();
    let outputs =
        outputs.map(|(at, (name, colour))| (&**name, 90, series(colour, &|point| point.outputs[at])));
    let panels: Vec<_> = mids.into_iter().chain(outputs).collect();
    let x = tick_axis(trace);
    let count = panels.len();
    let draw = |(at, (title, height, series)): (usize, (&'a str, u32, Series))| {
        let y = Axis::around(series.dots.iter().flat_map(|dot| [dot.low, dot.high]));
        let is_last = at + 1 == count;
        Ok((title, panel((FULL, height + 20 * u32::from(is_last)), &x, is_last, &y, &[series])?))
    };
    panels.into_iter().enumerate().map(draw).collect()
}

/// Ticks lie evenly, so that a night or a new recording takes no room, and are labelled with their times.
fn tick_axis(trace: &Trace) -> Axis {
    let last = trace.points.len().saturating_sub(1);
    let marked: Vec<_> = trace.points.iter().enumerate().step_by(last / 8 + 1).collect();
    let times = || marked.iter().map(|(_, point)| point.time_ns);
    let earliest = times().min().unwrap_or(0);
    let latest = times().max().unwrap_or(0);
    let label = |at: usize, time_ns: i64| {
        let time = UtcDateTime::UNIX_EPOCH + time::Duration::nanoseconds(time_ns);
        let (hour, minute, second, millisecond) = time.as_hms_milli();
        match latest.abs_diff(earliest) {
            0 => format!("tick {}", at as u64 * trace.ticks_per_point()),
            _ if latest >= 2 * DAY_NS && earliest / DAY_NS != latest / DAY_NS => {
                format!("{} {hour:02}:{minute:02}", time.date())
            }
            1..30_000_000_000 => format!("{hour:02}:{minute:02}:{second:02}.{millisecond:03}"),
            _ => format!("{hour:02}:{minute:02}:{second:02}"),
        }
    };
    let marks = marked.iter().map(|&(at, point)| (at as f64, label(at, point.time_ns)));
    Axis::new(0.0..last.max(1) as f64, marks.collect())
}
