// A batch's rows times a matrix, on tensor cores.
//
// Tensor cores keep 11 binary digits of each number. So a float32 goes in as two numbers, its first 11 digits
// and the rest, and a product is the sum of three: only the two rests are not multiplied. That loses about as
// much as float32's own rounding. A weight of 16 or 8 bits has no rest.

constexpr int TILE_OUTPUTS = 16;
constexpr int TILE_ROWS = 8;
// A warp is eight *crews* of four lanes. Lane 4g + t is lane t of crew g.
constexpr int TILE_LANES = 4;
// The inputs that a warp takes at once. As in program/tiles.rs.
constexpr int CHUNK_INPUTS = 32;

// Where a thread stands. Each stage finds that out anew, so that its addresses take no registers from others.
struct TilePlace {
  const int thread = hidden_thread_index();
  const int warp = thread / 32;
  const int crew = thread % 32 / TILE_LANES;
  const int lane = thread % TILE_LANES;
};

template <class Format>
constexpr bool HAS_REST = Format::QUADS == 1;

// Four numbers as tensor cores take them. `rest` has up to 12 digits, so they may still drop the very last.
struct Digits {
  // A float32 has 13 digits more than tensor cores keep.
  static constexpr float DROPPED = 1 << 13;
  float4 lead;
  float4 rest;

  static DEVICE Digits of(float4 v) {
    // Veltkamp's splitting: adding a far larger number rounds the last digits away. Masking them off would
    // take the integer unit, which is half as fast.
    auto rounded = [](float x) { return fmaf(x, -DROPPED, rounded_product(x, DROPPED + 1)); };
    const float4 lead = {rounded(v.x), rounded(v.y), rounded(v.z), rounded(v.w)};
    return {lead, v - lead};
  }
  template <class Format>
  static DEVICE Digits stored(typename Format::Bits bits) {
    return HAS_REST<Format> ? of(Format::widen(bits)) : Digits{Format::widen(bits), splat(0)};
  }
};

// Sums for 16 by 8 places. The small terms are kept apart, since tensor cores cut each sum short.
struct Tile {
  float4 large = splat(0);
  float4 small = splat(0);

  // `left` is as for `multiply_add_tiles`, and `right` gives its first two numbers or its last two.
  template <bool LEFT_HAS_REST = true, bool RIGHT_HAS_REST = true>
  DEVICE void add(const Digits& left, const Digits& right, bool takes_last_two) {
    multiply(left.lead, right.lead, takes_last_two, large);
    if (LEFT_HAS_REST) multiply(left.rest, right.lead, takes_last_two, small);
    if (RIGHT_HAS_REST) multiply(left.lead, right.rest, takes_last_two, small);
  }
  DEVICE float4 sums() const { return large + small; }

  static DEVICE void multiply(float4 left, float4 right, bool takes_last_two, float4& sums) {
    multiply_add_tiles(left, takes_last_two ? right.z : right.x, takes_last_two ? right.w : right.y, sums);
  }
};

// A warp makes 16 outputs for `ROW_TILES` tiles of 8 rows, with each weight going from L2 straight to the
// register in which the tensor cores want it. In a chunk of inputs, lane t of a crew has inputs 8t to 8t + 7:
// their weights for outputs g and g + 8, and their values in row g. It is left with those outputs of rows 2t
// and 2t + 1. Packs lie as [tile of outputs][chunk][pack][lane].
//
// With `KEEPS_LAST_DIGIT`, the inputs lose nothing at all. The difference of two raw prices needs that.
template <class Format, int INS, int OUTS, bool ALIGNED, bool KEEPS_LAST_DIGIT>
struct TiledProduct {
  static constexpr int CHUNKS = ceil_div(INS, CHUNK_INPUTS);
  static constexpr int TILES = ceil_div(OUTS, TILE_OUTPUTS);
  static constexpr int PACKS = 4 / Format::QUADS;
  const uint4* weights;
  // The bias, and in 8 bits the scales, each padded to whole tiles.
  const uint4* lists;
  TilePlace me;

  // Calls `finish(row, column, sum)` for each output of each row. The sum includes the bias.
  template <class Batch, class Finish>
  DEVICE void run(const Batch& batch, int input_at, Finish finish) const {
    constexpr int ROW_TILES = least(ceil_div(Batch::ROWS, TILE_ROWS), Batch::IS_BURST ? 4 : 2);
    // Chunks on their way at once. With few rows, the time goes into waiting for them.
    constexpr int DEPTH = least(CHUNKS, ROW_TILES > 2 ? 2 : 3);
    const int items = TILES * ceil_div(batch.count, ROW_TILES * TILE_ROWS);
    uint4 held[DEPTH][PACKS];
#pragma unroll
    for (int chunk = 0; chunk < DEPTH; chunk++) fetch(held[chunk], me.warp, chunk);
    block_sync();
#pragma unroll 1
    for (int item = me.warp; item < items; item += WARPS) {
      const int first_row = item / TILES * ROW_TILES * TILE_ROWS;
      const int column = item % TILES * TILE_OUTPUTS + me.crew;
      const Affine affines[2] = {affine(column), affine(column + TILE_OUTPUTS / 2)};
      // Spare places in a tile repeat the last row.
      const float* inputs[ROW_TILES];
#pragma unroll
      for (int i = 0; i < ROW_TILES; i++)
        inputs[i] = batch.row_at(least(first_row + i * TILE_ROWS + me.crew, batch.count - 1)) + input_at;
      Tile tiles[ROW_TILES];
#pragma unroll 1
      for (int first = 0; first < CHUNKS; first += DEPTH)
#pragma unroll
        for (int i = 0; i < DEPTH; i++) {
          if (CHUNKS % DEPTH != 0 && first + i >= CHUNKS) break;
          add_chunk<ROW_TILES>(held[i], inputs, first + i, tiles);
          const bool is_last = first + i + DEPTH >= CHUNKS;
          if (!is_last || item + WARPS < items)
            fetch(held[i], is_last ? item + WARPS : item, is_last ? i : first + i + DEPTH);
        }
#pragma unroll
      for (int i = 0; i < 4 * ROW_TILES; i++) {
        const int row = first_row + i / 4 * TILE_ROWS + 2 * me.lane + i % 2;
        const int half = i % 4 / 2;
        const int output = column + half * TILE_OUTPUTS / 2;
        const float sum = number_of(tiles[i / 4].sums(), i % 4) * affines[half].scale + affines[half].bias;
        if (row < batch.count && output < OUTS) finish(batch.row_at(row), output, sum);
      }
    }
    block_sync();
  }

 private:
  struct Affine {
    float bias;
    float scale;
  };

  DEVICE Affine affine(int column) const {
    const float* bias = reinterpret_cast<const float*>(lists) + column;
    return {load_weight(bias), Format::HAS_SCALES ? load_weight(bias + TILES * TILE_OUTPUTS) : 1};
  }

  DEVICE void fetch(uint4* packs, int item, int chunk) const {
    const uint4* own = weights + (item % TILES * CHUNKS + chunk) * (PACKS * 32) + me.thread % 32;
#pragma unroll
    for (int i = 0; i < PACKS; i++) packs[i] = load_weights(own + i * 32);
  }

  template <int ROW_TILES>
  DEVICE void add_chunk(const uint4* packs, const float* const* inputs, int chunk, Tile* tiles) const {
#pragma unroll
    for (int half = 0; half < 2; half++) {
      auto weights_at = [&](int step) {
        return Digits::stored<Format>(Format::part(packs[step / Format::QUADS], step % Format::QUADS));
      };
      const Digits weights[2] = {weights_at(2 * half), weights_at(2 * half + 1)};
      const int quad = chunk * (CHUNK_INPUTS / 4) + 2 * me.lane + half;
      Digits values[ROW_TILES];
#pragma unroll
      for (int i = 0; i < ROW_TILES; i++) {
        constexpr bool IS_WHOLE = ALIGNED && INS % CHUNK_INPUTS == 0;
        const float* row = inputs[i];
        values[i] = Digits::of(IS_WHOLE ? quad_at(row, quad) : read_quad<INS, ALIGNED>(row, quad));
      }
#pragma unroll
      for (int step = 0; step < 2; step++)
#pragma unroll
        for (int i = 0; i < ROW_TILES; i++) {
          tiles[i].template add<HAS_REST<Format>, !KEEPS_LAST_DIGIT>(weights[step], values[i], step);
          if (KEEPS_LAST_DIGIT) {
            const Digits rest = Digits::of(values[i].rest);
            Tile::multiply(weights[step].lead, rest.lead, step, tiles[i].small);
            Tile::multiply(weights[step].lead, rest.rest, step, tiles[i].small);
          }
        }
    }
  }
};
