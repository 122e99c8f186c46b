// A batch's rows times a matrix, which is read from the same packs as in a tick.
//
// A warp makes a tile of 16 outputs for 8 rows. Lane 4g + t loads the weights of outputs g and g + 8, for
// every fourth pack from t on, and is left with those outputs of rows 2t and 2t + 1. Neighbouring warps take
// other rows of the same outputs at the same time, so that a weight comes from L2 once.

constexpr int TILE_OUTPUTS = 16;
constexpr int TILE_ROWS = 8;
constexpr int TILE_LANES = 4;

// In float32. A lane multiplies its quads by all 8 rows, and four lanes add up at the end.
struct PlainTile {
  const float* inputs[TILE_ROWS];
  // As [output's half][row].
  float sums[2][TILE_ROWS] = {};

  template <class Input>
  DEVICE PlainTile(Input input) {
#pragma unroll
    for (int row = 0; row < TILE_ROWS; row++) inputs[row] = input(row);
  }
  template <class Read>
  DEVICE void add(float4 low, float4 high, Read read) {
#pragma unroll
    for (int row = 0; row < TILE_ROWS; row++) {
      const float4 x = read(inputs[row]);
      sums[0][row] = add_dot(sums[0][row], low, x);
      sums[1][row] = add_dot(sums[1][row], high, x);
    }
  }
  DEVICE float4 results() const {
    auto total = [&](const float* first) {
      const float values[TILE_LANES] = {first[0], first[2], first[4], first[6]};
      return sum_each<TILE_LANES, 1, TILE_LANES>(values, [](int) {});
    };
    return {total(sums[0]), total(sums[0] + 1), total(sums[1]), total(sums[1] + 1)};
  }
};

// On tensor cores, which keep 11 binary digits of each number. That holds any weight of 16 or 8 bits exactly.
// An input goes in as two numbers, its first 11 digits and the rest, so it loses no more than its last digit.
struct TensorTile {
  static constexpr u32 DROPPED_BITS = 0x1fff;
  const float* own_input;
  float4 large = splat(0);
  float4 small = splat(0);

  template <class Input>
  DEVICE TensorTile(Input input) : own_input(input(lane_index() / TILE_LANES)) {}

  template <class Read>
  DEVICE void add(float4 low, float4 high, Read read) {
    auto rounded = [](float x) { return as_float((as_bits(x) + DROPPED_BITS / 2) & ~DROPPED_BITS); };
    const float4 x = read(own_input);
    const float4 lead = {rounded(x.x), rounded(x.y), rounded(x.z), rounded(x.w)};
    const float4 rest = x - lead;
    multiply_add_tiles({low.x, high.x, low.y, high.y}, lead.x, lead.y, large);
    multiply_add_tiles({low.x, high.x, low.y, high.y}, rest.x, rest.y, small);
    multiply_add_tiles({low.z, high.z, low.w, high.w}, lead.z, lead.w, large);
    multiply_add_tiles({low.z, high.z, low.w, high.w}, rest.z, rest.w, small);
  }
  DEVICE float4 results() const { return large + small; }
};

// Calls `finish(row, column, sum)` for each output of each row. The sum includes the bias.
template <class Layout, class Tile, bool ALIGNED, class Finish>
DEVICE void multiply_rows(const Batch& batch, int input_at, const uint4* weights, const uint4* first_list,
                          Finish finish) {
  using Format = typename Layout::Format;
  constexpr int PACKS = round_up(ceil_div(Layout::INS, 4 * Format::QUADS), Layout::LANES);
  constexpr int HALF = TILE_OUTPUTS / 2;
  const float* lists = reinterpret_cast<const float*>(first_list);
  const int lane = lane_index() % TILE_LANES;
  const int row_tiles = ceil_div(batch.count, TILE_ROWS);
#pragma unroll 1
  for (int item = warp_index(); item < row_tiles * ceil_div(Layout::OUTS, TILE_OUTPUTS); item += WARPS) {
    const int first_row = item % row_tiles * TILE_ROWS;
    const int first_output = item / row_tiles * TILE_OUTPUTS + lane_index() / TILE_LANES;
    // Spare places in a tile repeat the last row, output or pack.
    auto output = [&](int half) { return least(first_output + half * HALF, Layout::OUTS - 1); };
    Tile tile([&](int row) { return batch.row_at(least(first_row + row, batch.count - 1)) + input_at; });
#pragma unroll 2
    for (int first = 0; first < PACKS; first += TILE_LANES) {
      const uint4 low = weights[Layout::pack_at(output(0), least(first + lane, PACKS - 1))];
      const uint4 high = weights[Layout::pack_at(output(1), least(first + lane, PACKS - 1))];
#pragma unroll
      for (int part = 0; part < Format::QUADS; part++) {
        const int quad = Layout::quad_of(first + lane, part);
        tile.add(Format::widen(Format::part(low, part)), Format::widen(Format::part(high, part)),
                 [&](const float* input) { return read_quad<Layout::INS, ALIGNED>(input, quad); });
      }
    }
    const float4 results = tile.results();
#pragma unroll
    for (int i = 0; i < 4; i++) {
      const int row = first_row + 2 * lane + i % 2;
      const int column = first_output + i / 2 * HALF;
      if (row >= batch.count || column >= Layout::OUTS) continue;
      const float scale = Format::HAS_SCALES ? lists[Layout::SCALES_AT + column] : 1;
      finish(batch.row_at(row), column, number_of(results, i) * scale + lists[column]);
    }
  }
}
