// The frame of a window's tick, and the stages that only a window has. A stage's rows are dealt out to the
// team's blocks. Scratch is in global memory, and the blocks meet wherever one needs another's rows.

struct Window : Resident {
  float* scratch;

  DEVICE Window(const Arguments& arguments) : Resident(arguments) {}

  // Each mask has a bit for each command to which it applies.
  DEVICE bool is_any(u32 commands) const { return commands >> command & 1; }
  DEVICE int first_row(int first_block) const { return (worker + WORKERS - first_block) % WORKERS; }

  // Waits for a request, or returns false when the lease is over. One that has no answer is acknowledged at
  // once, so that the host goes on while the card works.
  template <u32 WITH_INPUT, u32 WITH_ANSWER>
  DEVICE bool begin() {
    Header header;
    while ((header = next_request()).command == COMMAND_FLUSH) flush();
    if (header.command == COMMAND_LEAVE) return leave(), false;
    mark_cycles(0);
    turn_to(header);
    scratch = reinterpret_cast<float*>(state) + SCRATCH_AT;
    if (!is_any(WITH_ANSWER)) answer(row);
    if (is_any(WITH_INPUT) && worker == 0)
      each<INPUTS>([&](int i) { scratch[INPUT_AT + i] = request()[HEADER_LEN + i]; });
    return true;
  }

  template <int QUADS>
  DEVICE void place(const uint4* constants, int at) const {
    each<QUADS, WORKERS * THREADS>(worker * THREADS + thread_index(),
                                   [&](int i) { aligned<uint4>(scratch + at)[i] = constants[i]; });
  }
};

// Moves numbers to a lower place, which may overlap them.
// Each round is read before it is written, and writes only below what later rounds read.
template <int QUADS>
DEVICE void shift(const float* input, float* output) {
  constexpr int AT_ONCE = least(8, ceil_div(QUADS, THREADS));
#pragma unroll 1
  for (int round = 0; round < QUADS; round += AT_ONCE * THREADS) {
    float4 quads[AT_ONCE];
#pragma unroll
    for (int i = 0; i < AT_ONCE; i++)
      quads[i] = quad_at(input, least(round + i * THREADS + thread_index(), QUADS - 1));
    block_sync();
#pragma unroll
    for (int i = 0; i < AT_ONCE; i++)
      if (round + i * THREADS + thread_index() < QUADS)
        quad_at(output, round + i * THREADS + thread_index()) = quads[i];
  }
}

// Combines `term(i, 0)` to `term(i, COUNT - 1)` for each column i. Idle threads take a share of the terms.
template <int COLUMNS, int COUNT, class Term, class Combine>
DEVICE void fold_columns(Term term, float neutral, Combine combine, float scale, float* spare,
                         float* output) {
  constexpr int PARTS = most(1, least(THREADS / COLUMNS, COUNT / 4));
  each<PARTS * COLUMNS>([&](int item) {
    float result = neutral;
#pragma unroll 8
    for (int index = item / COLUMNS; index < COUNT; index += PARTS)
      result = combine(result, term(item % COLUMNS, index));
    if (PARTS == 1) output[item] = result * scale;
    else spare[item] = result;
  });
  if constexpr (PARTS > 1) {
    block_sync();
    each<COLUMNS>([&](int i) {
      float result = spare[i];
      for (int part = 1; part < PARTS; part++) result = combine(result, spare[part * COLUMNS + i]);
      output[i] = result * scale;
    });
    block_sync();
  }
}

// Attention for one query over a whole window, in four passes with a barrier after each: a thread for each
// head and key scores it; a warp for each head turns the scores into weights; `PARTS` threads for each quad
// of the output each sum a share of the values; and the shares are added. Scores and shares are in `spare`.
template <int HEADS, int KEY_HEADS, int KEY_WIDTH, int VALUE_WIDTH, int MOST_SEEN, bool ALIGNED>
struct FullAttention {
  static constexpr int GROUP = HEADS / KEY_HEADS;
  static constexpr int QUADS = ceil_div(VALUE_WIDTH, 4);
  static constexpr int PARTS = most(1, THREADS / (HEADS * QUADS));
  static constexpr int SHARES_AT = ceil_div(HEADS * MOST_SEEN, 4) * 4;

  template <class Bias>
  static DEVICE void attend(const float* query, const float* keys, int key_stride, const float* values,
                            int value_stride, int seen, float scale, Bias bias, float* spare, float* output) {
#pragma unroll 2
    for (int item = thread_index(); item < HEADS * seen; item += THREADS) {
      const int head = item % HEADS;
      const int key = item / HEADS;
      float sum = 0;
#pragma unroll 8
      for (int quad = 0; quad < ceil_div(KEY_WIDTH, 4); quad++)
        sum += dot(read_quad<KEY_WIDTH, ALIGNED>(query + head * KEY_WIDTH, quad),
                   read_quad<KEY_WIDTH, ALIGNED>(keys + key * key_stride + head / GROUP * KEY_WIDTH, quad));
      spare[head * MOST_SEEN + key] = sum * scale + bias(head, key);
    }
    block_sync();
    each<HEADS, WARPS>(warp_index(), [&](int head) {
      float* scores = spare + head * MOST_SEEN;
      auto score = [&](int key) { return key < seen ? scores[key] : -infinity(); };
      const float peak = fold<MOST_SEEN>(-infinity(), score, Larger{});
      auto weight = [&](int key) { return scores[key] = expf(score(key) - peak); };
      const float total = fold<MOST_SEEN>(0, weight, Add{});
      each<MOST_SEEN, 32>(lane_index(), [&](int key) { scores[key] = quick_divide(scores[key], total); });
    });
    block_sync();
    each<PARTS * HEADS * QUADS>([&](int item) {
      const int quad = item % QUADS;
      const int head = item / QUADS % HEADS;
      float4 sum = splat(0);
#pragma unroll 8
      for (int key = item / (HEADS * QUADS); key < seen; key += PARTS) {
        const float* value = values + key * value_stride + head / GROUP * VALUE_WIDTH;
        sum = sum + splat(spare[head * MOST_SEEN + key]) * read_quad<VALUE_WIDTH, ALIGNED>(value, quad);
      }
      quad_at(spare + SHARES_AT, item) = sum;
    });
    block_sync();
    each<HEADS * QUADS>([&](int item) {
      float4 sum = splat(0);
      for (int part = 0; part < PARTS; part++)
        sum = sum + quad_at(spare + SHARES_AT, part * HEADS * QUADS + item);
      write_quad<VALUE_WIDTH>(output + item / QUADS * VALUE_WIDTH, item % QUADS, sum);
    });
    block_sync();
  }
};
