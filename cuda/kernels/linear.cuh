// A row times a matrix.

// Sums each of `N` values over `LANES` lanes, with half as many shuffles at each level as at the last.
// Lane i is left with the total of value i / (LANES / N).
template <int N, int LANES>
DEVICE float sum_each(const float* values, int lane) {
  if constexpr (N == 1) {
    return sum_lanes<1, LANES>(values[0]);
  } else {
    const bool is_upper = lane & (LANES / 2);
    float kept[N / 2];
#pragma unroll
    for (int i = 0; i < N / 2; i++) {
      const float low = values[i], high = values[i + N / 2];
      kept[i] = (is_upper ? high : low) + swap(is_upper ? low : high, LANES / 2);
    }
    return sum_each<N / 2, LANES / 2>(kept, lane);
  }
}

// A crew of `LANES` lanes shares out the inputs and makes `COLUMNS` outputs; all crews together make a tile.
// Weights are packs in the order [tile][batch][step][column][thread]. A thread holds one batch at a time, and
// most matrices are one batch, so that `fetch` takes all of their reading off the tick's path.
template <class Format, int INS, int OUTS, int LANES, int COLUMNS, int STEPS>
struct Linear {
  static constexpr int BATCHES = ceil_div(INS, 4 * Format::QUADS * LANES * STEPS);
  static constexpr int TILE = THREADS / LANES * COLUMNS, TILES = ceil_div(OUTS, TILE), SUMS = power_of_two(COLUMNS);
  uint4 held[STEPS * COLUMNS];
  const uint4* next;

  DEVICE void fetch(const uint4* weights) {
#pragma unroll
    for (int i = 0; i < STEPS * COLUMNS; i++) held[i] = load_weights(weights + thread_index() + i * THREADS);
    next = weights + STEPS * COLUMNS * THREADS;
  }

  // For another row. A matrix of one batch is still held.
  DEVICE void refetch(const uint4* weights) {
    if (TILES * BATCHES > 1) fetch(weights);
  }

  // Calls `finish(column, sum)` once for each output. The sum includes `addend(column)`, which is read early.
  template <bool ALIGNED, class Addend, class Finish>
  DEVICE void run(const float* input, Addend addend, Finish finish) {
    const int lane = thread_index() % LANES, crew = thread_index() / LANES;
#pragma unroll 1
    for (int tile = 0; tile < TILES; tile++) {
      const int own = lane / (LANES / SUMS), output = tile * TILE + crew * COLUMNS + own;
      float sums[SUMS] = {};
      const float added = addend(least(output, OUTS - 1));
#pragma unroll 1
      for (int batch = 0; batch < BATCHES; batch++) {
#pragma unroll
        for (int i = 0; i < STEPS * Format::QUADS; i++) {
          const float4 x = read_quad<INS, ALIGNED>(input, (batch * STEPS * Format::QUADS + i) * LANES + lane);
#pragma unroll
          for (int column = 0; column < COLUMNS; column++) {
            const uint4 pack = held[i / Format::QUADS * COLUMNS + column];
            sums[column] += dot(Format::widen(Format::part(pack, i % Format::QUADS)), x);
          }
        }
        if (tile + 1 < TILES || batch + 1 < BATCHES) fetch(next);
      }
      const float sum = sum_each<SUMS, LANES>(sums, lane) + added;
      if (lane % (LANES / SUMS) == 0 && own < COLUMNS && output < OUTS) finish(output, sum);
    }
  }
};

// A row of the table, which is padded to whole packs, for each of `COUNT` indices.
template <class Format, int COUNT, int ENTRIES, int WIDTH>
DEVICE void lookup(const float* indices, const uint4* table, float* output) {
  constexpr int PACKS = ceil_div(WIDTH, 4 * Format::QUADS);
  each<COUNT * PACKS>([&](int i) {
    const float index = indices[i / PACKS];
    const bool is_valid = index > -1 && double(index) < ENTRIES;
    const uint4 pack = load_weights(table + u64(is_valid ? int(index) : 0) * PACKS + i % PACKS);
#pragma unroll
    for (int quad = 0; quad < Format::QUADS; quad++)
      write_quad<WIDTH>(output + i / PACKS * WIDTH, i % PACKS * Format::QUADS + quad,
                        is_valid ? Format::widen(Format::part(pack, quad)) : splat(not_a_number()));
  });
}
