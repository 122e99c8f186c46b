//! Each symbol's mid and outputs, thinned to a bounded number of points that keep every extreme.

use attick::Prediction;

use super::pairs::merge_pairs;

/// The outputs that are traced, from the first.
pub const MAX_OUTPUTS: usize = 4;
const MAX_POINTS: usize = 640;
/// For all symbols together, about 45 MB. Past it the quiet symbols are thinned first.
const POINT_BUDGET: usize = 1 << 18;

/// The finite values among some.
#[derive(Clone, Copy)]
pub struct Extent {
    pub low: f64,
    pub high: f64,
    sum: f64,
    count: f64,
}

impl Extent {
    fn of(value: f64) -> Self {
        let count = f64::from(value.is_finite());
        let value = if value.is_finite() { value } else { f64::NAN };
        Self { low: value, high: value, sum: if count > 0.0 { value } else { 0.0 }, count }
    }

    fn merge(&mut self, other: &Self) {
        // `min` and `max` pass over NaN.
        self.low = self.low.min(other.low);
        self.high = self.high.max(other.high);
        self.sum += other.sum;
        self.count += other.count;
    }

    /// NaN, like the extremes, if there was no value.
    pub fn mean(&self) -> f64 {
        self.sum / self.count
    }
}

/// A run of one symbol's ticks.
pub struct Point {
    /// Of its first tick.
    pub time_ns: i64,
    pub mid: Extent,
    pub outputs: [Extent; MAX_OUTPUTS],
}

impl Point {
    fn merge(&mut self, later: &Self) {
        self.mid.merge(&later.mid);
        self.outputs.iter_mut().zip(&later.outputs).for_each(|(own, other)| own.merge(other));
    }
}

#[derive(Default)]
pub struct Trace {
    pub ticks: u64,
    halvings: u32,
    pub points: Vec<Point>,
}

impl Trace {
    pub fn ticks_per_point(&self) -> u64 {
        1 << self.halvings
    }

    /// Gives the number of points that this frees.
    fn halve(&mut self) -> usize {
        let freed = self.points.len() / 2;
        merge_pairs(&mut self.points, Point::merge);
        self.halvings += 1;
        freed
    }
}

#[derive(Default)]
pub struct Traces {
    /// By symbol.
    pub all: Vec<Trace>,
    points: usize,
    least_halvings: u32,
}

impl Traces {
    pub fn record(&mut self, prediction: &Prediction, mid: f64) {
        let symbol = prediction.symbol as usize;
        let halvings = self.least_halvings;
        if symbol >= self.all.len() {
            self.all.resize_with(symbol + 1, || Trace { halvings, ..Trace::default() });
        }
        let output =
            |at| Extent::of(prediction.outputs.get(at).map_or(f64::NAN, |&value: &f32| value.into()));
        let point =
            Point { time_ns: prediction.time_ns, mid: Extent::of(mid), outputs: std::array::from_fn(output) };
        let trace = &mut self.all[symbol];
        let has_room = !trace.ticks.is_multiple_of(trace.ticks_per_point());
        trace.ticks += 1;
        if let Some(last) = trace.points.last_mut().filter(|_| has_room) {
            return last.merge(&point);
        }
        trace.points.push(point);
        self.points += 1;
        if trace.points.len() == MAX_POINTS {
            self.points -= trace.halve();
        }
        if self.points > POINT_BUDGET {
            self.least_halvings += 1;
            let too_fine = self.all.iter_mut().filter(|trace| trace.halvings < self.least_halvings);
            self.points -= too_fine.map(Trace::halve).sum::<usize>();
        }
    }
}

#[cfg(test)]
mod tests {
    use attick::Status;

    use super::*;

    #[test]
    fn many_symbols_stay_in_the_budget_and_the_busy_one_keeps_its_detail() {
        let mut traces = Traces::default();
        for tick in 0..1_000_000 {
            let prediction = Prediction {
                symbol: if tick % 2 == 0 { 0 } else { 1 + tick % 4999 },
                sequence: 0,
                time_ns: tick.into(),
                published_ns: 0,
                status: Status::Ok,
                model_version: 0,
                outputs: &[if tick == 123_456 { 9.0 } else { 1.0 }],
                ..Prediction::default()
            };
            traces.record(&prediction, if tick % 4 == 0 { tick.into() } else { f64::NAN });
        }
        let points: usize = traces.all.iter().map(|trace| trace.points.len()).sum();
        assert!(points == traces.points && points <= POINT_BUDGET, "{points}");
        let busy = &traces.all[0];
        assert_eq!((busy.ticks, busy.ticks_per_point(), busy.points.len()), (500_000, 1024, 489));
        let Point { time_ns, mid, outputs } = &busy.points[123_456 / 2048];
        assert_eq!((*time_ns, mid.low, mid.mean(), mid.high), (122_880, 122_880.0, 123_902.0, 124_924.0));
        assert_eq!((outputs[0].low, outputs[0].high), (1.0, 9.0));
        assert!(outputs[1].mean().is_nan());
    }
}
