// One row times a matrix, by a whole block.

// How a block shares out a matrix. A *crew* is `LANES` neighbouring lanes, which divide the inputs among them
// and make `COLUMNS` outputs. All crews together make a panel of outputs. A thread holds `STEPS` packs of
// each of its columns in registers at a time, which is one load; packs lie as
// [panel][load][step][column][thread].
//
// For example, 128 inputs and 32 outputs in float32 can be 32 crews of 8 lanes, with one column and four
// steps.
template <class Format_, int INS_, int OUTS_, int LANES_, int COLUMNS_, int STEPS_>
struct Layout {
  using Format = Format_;
  static constexpr int INS = INS_;
  static constexpr int OUTS = OUTS_;
  static constexpr int LANES = LANES_;
  static constexpr int COLUMNS = COLUMNS_;
  static constexpr int STEPS = STEPS_;
  // The quads of the input that a thread takes in one load.
  static constexpr int QUADS = STEPS * Format::QUADS;
  static constexpr int LOADS = ceil_div(INS, 4 * QUADS * LANES);
  static constexpr int PANEL = THREADS / LANES * COLUMNS;
  static constexpr int PANELS = ceil_div(OUTS, PANEL);

  // Lists with a number for each output follow each other at this distance. As in program/matrix.rs:
  // the bias, the scales, and what `NormedLinear` needs.
  static constexpr int LIST = PANELS * PANEL;
  static constexpr int SCALES_AT = LIST;
  static constexpr int NORM_LISTS_AT = Format::HAS_SCALES ? 2 * LIST : LIST;

  // Pack `index` of an output's column, of which lane `index % LANES` of its crew is the reader.
  static DEVICE int pack_at(int output, int index) {
    const int step = output / PANEL * LOADS * STEPS + index / LANES;
    return (step * COLUMNS + output % COLUMNS) * THREADS + output % PANEL / COLUMNS * LANES + index % LANES;
  }
  // The quad of the input that a part of that pack multiplies.
  static DEVICE int quad_of(int index, int part) {
    return (index / LANES * Format::QUADS + part) * LANES + index % LANES;
  }
};

// A warp's `COUNT` neighbouring outputs, as a product leaves them: each in the registers of a run of lanes.
template <int OUTS, int LANES, int COLUMNS>
struct Sums {
  static constexpr int COUNT = 32 / LANES * COLUMNS;
  static constexpr int RUN = LANES / power_of_two(COLUMNS);
  int panel_start;
  float value;

  DEVICE int first() const { return panel_start + warp_index() * COUNT; }
  DEVICE int in_warp() const { return lane_index() / LANES * COLUMNS + least(in_crew(), COLUMNS - 1); }
  // It may lie past the last output, but not past the end of the panel.
  DEVICE int column() const { return first() + in_warp(); }
  // True in one lane for each output.
  DEVICE bool is_owner() const { return lane_index() % RUN == 0 && in_crew() < COLUMNS && column() < OUTS; }
  // Output `first() + index`. All lanes have to call it.
  DEVICE float of(int index) const {
    return as_float(from_lane(as_bits(value), index / COLUMNS * LANES + index % COLUMNS * RUN));
  }
  DEVICE void store(float* outputs) const {
    if (is_owner()) outputs[column()] = value;
  }

 private:
  DEVICE int in_crew() const { return lane_index() % LANES / RUN; }
};

// `fetch` starts the loads of the weights, some stages before `run` needs them. Most matrices are a single
// load, so that none of their reading is on the tick's path.
template <class Layout>
struct Linear {
  using Format = typename Layout::Format;
  using Outputs = Sums<Layout::OUTS, Layout::LANES, Layout::COLUMNS>;
  static constexpr int PACKS = Layout::STEPS * Layout::COLUMNS;
  static constexpr int SUMS = power_of_two(Layout::COLUMNS);

  uint4 held[PACKS];
  float bias;
  float scale;
  const uint4* next;
  const float* lists;

  DEVICE void fetch(const uint4* weights, const uint4* first_list, int bias_at = 0) {
    lists = as_one_address(reinterpret_cast<const float*>(first_list));
    fetch_weights(weights);
    fetch_lists(0, bias_at);
  }

  // For another row. A matrix of one load is still held.
  DEVICE void refetch(const uint4* weights, const uint4* first_list) {
    if (Layout::PANELS * Layout::LOADS > 1) fetch(weights, first_list);
  }

  // `input(quad)` gives the row, and zeros past its end. `finish(sums)` is called for each panel by all
  // lanes. The sums include the bias and `residual(column)`.
  template <class Input, class Residual, class Finish>
  DEVICE void run(Input input, Residual residual, Finish finish) {
#pragma unroll 1
    for (int panel = 0; panel < Layout::PANELS; panel++) {
      Outputs outputs{panel * Layout::PANEL};
      const float added = residual(least(outputs.column(), Layout::OUTS - 1));
      float sums[SUMS] = {};
#pragma unroll 1
      for (int load = 0; load < Layout::LOADS; load++) {
        multiply(sums, [&](int i) { return input(quad_of(load * Layout::QUADS + i)); });
        if (panel + 1 < Layout::PANELS || load + 1 < Layout::LOADS) fetch_weights(next);
      }
      outputs.value = total(sums, [](int) {}) + (bias + added);
      if (panel + 1 < Layout::PANELS) fetch_lists(panel + 1, 0);
      finish(outputs);
    }
  }

 protected:
  // The thread's quad number `i`.
  static DEVICE int quad_of(int i) { return i * Layout::LANES + thread_index() % Layout::LANES; }

  DEVICE void fetch_weights(const uint4* weights) {
    const uint4* own = as_one_address(weights + thread_index());
#pragma unroll
    for (int i = 0; i < PACKS; i++) held[i] = load_weights(own + i * THREADS);
    next = weights + PACKS * THREADS;
  }

  DEVICE void fetch_lists(int panel, int bias_at) {
    const float* own = lists + Outputs{panel * Layout::PANEL}.column();
    bias = load_weight(own + bias_at);
    if constexpr (Format::HAS_SCALES) scale = load_weight(own + Layout::SCALES_AT);
  }

  template <class Input>
  DEVICE void multiply(float* sums, Input input) const {
#pragma unroll
    for (int i = 0; i < Layout::QUADS; i++) {
      const float4 x = input(i);
#pragma unroll
      for (int column = 0; column < Layout::COLUMNS; column++) {
        const uint4 pack = held[i / Format::QUADS * Layout::COLUMNS + column];
        const float product = dot(Format::widen(Format::part(pack, i % Format::QUADS)), x);
        sums[column] = i == 0 && Layout::LOADS == 1 ? product : sums[column] + product;
      }
    }
  }

  template <class Beside>
  DEVICE float total(const float* sums, Beside beside) const {
    const float sum = sum_each<SUMS, 1, Layout::LANES>(sums, beside);
    if constexpr (Format::HAS_SCALES) return sum * scale;
    return sum;
  }
};

// A norm and the product after it, in one pass and with no barrier between them.
//
// With d = x - p for any pivot p, and m the mean of d, the product of the normed row is
//     ((d gain) W - m (gain W)) / spread + (shift W + bias),
// whose two brackets of constants are worked out when the weights are packed. Every crew sees the whole row,
// so it finds m and the spread in the same shuffles as its sums. The pivot is the middle one of the first
// three numbers. It takes away what they all share, which would cost the digits of prices, and is no lone
// outlier.
template <class Layout, bool CENTERED, bool KEEPS_NORM>
struct NormedLinear : Linear<Layout> {
  using Base = Linear<Layout>;
  static_assert(Layout::PANELS * Layout::LOADS == 1, "the row passes through the registers once");
  static constexpr int INS = Layout::INS;
  static constexpr int GAIN_SUMS_AT = Layout::NORM_LISTS_AT + Layout::LIST;
  static constexpr int GAINS_AT = GAIN_SUMS_AT + Layout::LIST;
  static constexpr int SHIFTS_AT = GAINS_AT + 4 * Layout::QUADS * Layout::LANES;
  // The columns of the normed row that each thread writes, where a later stage reads it too.
  static constexpr int KEPT = ceil_div(INS, THREADS);

  float4 gains[Layout::QUADS];
  float gain_sum;
  float kept_gains[KEPT];
  float kept_shifts[KEPT];

  DEVICE void fetch(const uint4* weights, const uint4* first_list) {
    Base::fetch(weights, first_list, Layout::NORM_LISTS_AT);
    const uint4* own_gains = aligned<uint4>(this->lists + GAINS_AT) + Base::quad_of(0);
#pragma unroll
    for (int i = 0; i < Layout::QUADS; i++)
      gains[i] = F32::widen(load_weights(own_gains + i * Layout::LANES));
    if (CENTERED) gain_sum = load_weight(this->lists + GAIN_SUMS_AT + typename Base::Outputs{}.column());
#pragma unroll
    for (int i = 0; i < KEPT * KEEPS_NORM; i++) {
      kept_gains[i] = load_weight(this->lists + GAINS_AT + kept_column(i));
      kept_shifts[i] = load_weight(this->lists + SHIFTS_AT + kept_column(i));
    }
  }

  template <class Residual, class Finish>
  DEVICE void run(const float* input, float epsilon, float* normed, Residual residual, Finish finish) {
    const float4 head = quad_at(input, 0);
    const float pivot = CENTERED ? fmaxf(fminf(head.x, head.y), fminf(fmaxf(head.x, head.y), head.z)) : 0;
    typename Base::Outputs outputs{};
    const float added = residual(least(outputs.column(), Layout::OUTS - 1));
    float kept[KEPT];
#pragma unroll
    for (int i = 0; i < KEPT * KEEPS_NORM; i++) kept[i] = input[kept_column(i)] - pivot;

    float sums[Base::SUMS] = {};
    float distances = 0;
    float squares = 0;
    this->multiply(sums, [&](int i) {
      const float4 distance = read_quad<INS, true>(input, Base::quad_of(i), pivot) - splat(pivot);
      distances = i == 0 ? total_of(distance) : distances + total_of(distance);
      squares = i == 0 ? dot(distance, distance) : squares + dot(distance, distance);
      return distance * gains[i];
    });
    const float sum = this->total(sums, [&](int bit) {
      if (CENTERED) distances += swap(distances, bit);
      squares += swap(squares, bit);
    });
    const float mean = CENTERED ? distances * (1.0f / INS) : 0;
    const float scale = rsqrtf(fmaxf(squares * (1.0f / INS) - mean * mean, 0) + epsilon);
    // A spread that overflows would scale the row to zeros, and so give an answer that is finite and wrong.
    const float nan_on_overflow = squares * 0;
    outputs.value = (CENTERED ? sum - mean * gain_sum : sum) * scale + (this->bias + added + nan_on_overflow);
    finish(outputs);
#pragma unroll
    for (int i = 0; i < KEPT * KEEPS_NORM; i++)
      if (i * THREADS + thread_index() < INS)
        normed[kept_column(i)] =
            (kept[i] - mean) * kept_gains[i] * scale + (kept_shifts[i] + nan_on_overflow);
  }

 private:
  static DEVICE int kept_column(int i) { return least(i * THREADS + thread_index(), INS - 1); }
};

// What `Linear::run` takes for a row in scratch, and for no residual. Adding -0 is no work at all.
template <int LEN, bool ALIGNED>
struct Quads {
  const float* span;
  DEVICE float4 operator()(int quad) const { return read_quad<LEN, ALIGNED>(span, quad); }
};
struct NoResidual {
  DEVICE float operator()(int) const { return -0.0f; }
};

// A row of the table, which is padded to whole packs, for each of `COUNT` indices.
template <int SCOPE, class Format, int COUNT, int ENTRIES, int WIDTH>
DEVICE void lookup(const float* indices, const uint4* table, float* output) {
  constexpr int PACKS = ceil_div(WIDTH, 4 * Format::QUADS);
  each_in<SCOPE, COUNT * PACKS>([&](int i) {
    const float index = indices[i / PACKS];
    const bool is_valid = index > -1 && double(index) < ENTRIES;
    const uint4 pack = load_weights(table + u64(is_valid ? int(index) : 0) * PACKS + i % PACKS);
#pragma unroll
    for (int quad = 0; quad < Format::QUADS; quad++)
      write_quad<WIDTH>(output + i / PACKS * WIDTH, i % PACKS * Format::QUADS + quad,
                        is_valid ? Format::widen(Format::part(pack, quad)) : splat(not_a_number()));
  });
}
