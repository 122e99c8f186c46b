//! One panel of lines and bands, as SVG.

use std::ops::Range;

use plotters::coord::ranged1d::{DefaultFormatting, KeyPointHint, Ranged};
use plotters::coord::types::RangedCoordf64;
use plotters::prelude::*;

/// plotters rounds to whole pixels, so panels are drawn this many times as large as they are shown.
const ZOOM: u32 = 4;

pub struct Axis {
    range: Range<f64>,
    logarithmic: bool,
    marks: Vec<(f64, String)>,
}

impl Axis {
    pub fn new(range: Range<f64>, marks: Vec<(f64, String)>) -> Self {
        Self { range, logarithmic: false, marks }
    }

    /// With at most `count` marks at round numbers. `label` gets a mark, and the decimals that tell it from
    /// the next.
    pub fn rounded(range: Range<f64>, count: usize, label: impl Fn(f64, usize) -> String) -> Self {
        let marks = RangedCoordf64::from(range.clone()).key_points(count);
        let step = if let [first, second, ..] = marks[..] { second - first } else { range.end - range.start };
        let decimals = (-(step * 1.01).log10().floor()).max(0.0) as usize;
        // Adding zero turns -0 into 0.
        Self::new(range, marks.into_iter().map(|mark| (mark, label(mark + 0.0, decimals))).collect())
    }

    /// Holds all the values that are not NaN, with a margin.
    pub fn around(values: impl Iterator<Item = f64>) -> Self {
        let (low, high) = extremes(values).unwrap_or((0.0, 1.0));
        let margin = ((high - low) / 16.0).max(low.abs().max(high.abs()) * 1e-6).max(1e-9);
        Self::rounded(low - margin..high + margin, 5, |mark, decimals| match mark.abs() {
            size if size >= 1e10 || decimals > 7 => format!("{mark:.3e}"),
            _ => format!("{mark:.decimals$}"),
        })
    }

    /// The whole decades that hold all the values, which are 1 or more.
    pub fn logarithmic(values: impl Iterator<Item = f64>, label: impl Fn(f64) -> String) -> Self {
        let (low, high) = extremes(values).unwrap_or((1.0, 1.0));
        let first = low.max(1.0).log10() as i32;
        let last = high.max(1.0).log10() as i32 + 1;
        let marks = (first..=last).map(|power| 10f64.powi(power)).map(|mark| (mark, label(mark))).collect();
        Self { range: 10f64.powi(first)..10f64.powi(last), logarithmic: true, marks }
    }

    fn label(&self, value: f64) -> String {
        self.marks.iter().find(|(mark, _)| *mark == value).map(|(_, label)| label.clone()).unwrap_or_default()
    }
}

fn extremes(values: impl Iterator<Item = f64>) -> Option<(f64, f64)> {
    let pairs = values.filter(|value| !value.is_nan()).map(|value| (value, value));
    pairs.reduce(|(low, high), (value, _)| (low.min(value), high.max(value)))
}

impl Ranged for &Axis {
    type FormatOption = DefaultFormatting;
    type ValueType = f64;

    fn map(&self, value: &f64, limit: (i32, i32)) -> i32 {
        let scaled = |value: f64| if self.logarithmic { value.max(1.0).ln() } else { value };
        RangedCoordf64::from(scaled(self.range.start)..scaled(self.range.end)).map(&scaled(*value), limit)
    }

    fn key_points<Hint: KeyPointHint>(&self, hint: Hint) -> Vec<f64> {
        let marks = self.marks.iter().map(|(mark, _)| *mark);
        if hint.weight().allow_light_points() { Vec::new() } else { marks.collect() }
    }

    fn range(&self) -> Range<f64> {
        self.range.clone()
    }
}

/// One point of a series: the line goes through `y`, and the band reaches from `low` to `high`.
#[derive(Clone, Copy)]
pub struct Dot {
    pub x: f64,
    pub y: f64,
    pub low: f64,
    pub high: f64,
}

impl Dot {
    pub fn bare(x: f64, y: f64) -> Self {
        Self { x, y, low: y, high: y }
    }
}

pub struct Series {
    pub colour: RGBColor,
    /// A `y` of NaN breaks the line.
    pub dots: Vec<Dot>,
}

/// `size` is in CSS pixels. Panels that are stacked on one `x` axis label it only under the last.
pub fn panel(size: (u32, u32), x: &Axis, labels_x: bool, y: &Axis, all: &[Series]) -> anyhow::Result<String> {
    let mut svg = String::new();
    let area = SVGBackend::with_string(&mut svg, (size.0 * ZOOM, size.1 * ZOOM)).into_drawing_area();
    let mut chart = ChartBuilder::on(&area)
        .margin(7 * ZOOM)
        .margin_right(30 * ZOOM)
        .y_label_area_size(62 * ZOOM)
        .x_label_area_size(if labels_x { 20 * ZOOM } else { 0 })
        .build_cartesian_2d(x, y)?;
    chart
        .configure_mesh()
        .axis_style(TRANSPARENT)
        .bold_line_style(RGBColor(128, 138, 152).mix(0.2).stroke_width(ZOOM))
        .set_all_tick_mark_size(4 * ZOOM)
        .label_style(("sans-serif", 14 * ZOOM))
        .x_label_formatter(&|&mark| x.label(mark))
        .y_label_formatter(&|&mark| y.label(mark))
        .draw()?;
    for Series { colour, dots } in all {
        for run in dots.split(|dot| dot.y.is_nan()) {
            if run.iter().any(|dot| dot.low < dot.high) {
                let lower = run.iter().rev().map(|dot| (dot.x, dot.low));
                let outline = run.iter().map(|dot| (dot.x, dot.high)).chain(lower);
                chart.draw_series([Polygon::new(outline.collect::<Vec<_>>(), colour.mix(0.18))])?;
            }
            let line: Vec<_> = run.iter().map(|dot| (dot.x, dot.y)).collect();
            match line[..] {
                [] => {}
                [lone] => _ = chart.draw_series([Circle::new(lone, 3 * ZOOM / 2, colour.filled())])?,
                _ => _ = chart.draw_series([PathElement::new(line, colour.stroke_width(3 * ZOOM / 2))])?,
            }
        }
    }
    area.present()?;
    drop((chart, area));
    Ok(svg)
}
