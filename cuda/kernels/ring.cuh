// What outlives a tick, and the stages other than attention that use it.

enum class Keep {
  direct,  // in global memory alone
  cached,  // read from `near`, a copy in shared memory, and written to both
  burst,   // the burst's own rows wait in `near` until `commit`, since earlier ticks still need the old ones
};

// Quads in the order [group][slot][quad]. A group is a key head; its `WIDTH` is padded with zeros.
template <class Format, int GROUPS_, int ROWS_, int WIDTH_, Keep KEEP>
struct Ring {
  static constexpr int GROUPS = GROUPS_, ROWS = ROWS_, WIDTH = WIDTH_, QUADS = ceil_div(WIDTH, 4);
  using Bits = typename Format::Bits;
  Bits *kept, *near;
  u64 position;
  int burst_row;

  DEVICE int now() const { return position % ROWS; }
  DEVICE int written() const { return position < ROWS ? position + 1 : ROWS; }
  // Turns an age into a slot, and a slot into an age.
  DEVICE int back(int count) const { return now() - count + (now() < count ? ROWS : 0); }
  static DEVICE float4 rounded(float4 v) { return Format::widen(Format::narrow(v)); }

  DEVICE Bits* in_burst(int group, int age, int quad) const {
    return near + (group * BURST_ROWS + burst_row - age) * QUADS + quad;
  }
  // Anything at all, for the current slot or one that is not yet written.
  DEVICE Bits past(int group, int slot, int quad) const {
    const int at = (group * ROWS + slot) * QUADS + quad;
    if constexpr (KEEP == Keep::cached) return near[at];
    if constexpr (KEEP == Keep::burst) return *(back(slot) <= burst_row ? in_burst(group, back(slot), quad) : kept + at);
    if constexpr (KEEP == Keep::direct) return load_state(kept + at);
  }
  static DEVICE float4 widen(Bits bits) { return Format::widen(bits); }

  // Stores `quad(group, index)` as the current row. The last threads do it, since the first have other work.
  template <class Quad>
  DEVICE void store(Quad quad) const {
    each<GROUPS * QUADS>(THREADS - 1 - thread_index(), [&](int i) {
      const Bits bits = Format::narrow(quad(i / QUADS, i % QUADS));
      const int at = (i / QUADS * ROWS + now()) * QUADS + i % QUADS;
      if constexpr (KEEP == Keep::cached) near[at] = bits;
      *(KEEP == Keep::burst ? in_burst(i / QUADS, 0, i % QUADS) : kept + at) = bits;
    });
  }
  DEVICE void commit(int burst_rows) const {
    if (burst_row + ROWS < burst_rows) return;
    Ring<Format, GROUPS, ROWS, WIDTH, Keep::direct>{kept, nullptr, position, 0}.store(
        [&](int group, int quad) { return widen(*in_burst(group, 0, quad)); });
  }
};

template <bool ALIGNED, class Rows>
DEVICE void remember(const Rows& ring, const float* span) {
  ring.store([&](int group, int quad) { return read_quad<Rows::WIDTH, ALIGNED>(span + group * Rows::WIDTH, quad); });
}

// With `weights`, each column's weighted sum; without, the taps side by side.
template <int TAPS, int DILATION, bool IS_WEIGHTED, bool ALIGNED, class Rows>
DEVICE void conv(const Rows& ring, const float* input, const float* weights, float* output) {
  constexpr int WIDTH = Rows::WIDTH;
  each<Rows::QUADS>([&](int quad) {
    float4 sums = splat(0);
#pragma unroll 8
    for (int tap = 0; tap < TAPS; tap++) {
      const int age = (TAPS - 1 - tap) * DILATION;
      float4 x = age == 0 ? read_quad<WIDTH, ALIGNED>(input, quad) : ring.widen(ring.past(0, ring.back(age), quad));
      if (age >= ring.written()) x = splat(0);
      if constexpr (IS_WEIGHTED) sums = sums + x * read_quad<WIDTH, WIDTH % 4 == 0>(weights + tap * WIDTH, quad);
      else write_quad<WIDTH>(output + tap * WIDTH, quad, x);
    }
    if constexpr (IS_WEIGHTED) quad_at(output, quad) = sums;
  });
}

// A recurrent layer's last output and, for an LSTM, its memory.
template <class Rows>
DEVICE void recall(const Rows& ring, bool restarts, float* state) {
  each<Rows::QUADS>([&](int quad) {
    quad_at(state, quad) = ring.position && !restarts ? ring.widen(ring.past(0, 0, quad)) : splat(0);
  });
}

template <int WIDTH>
DEVICE void lstm(const float* from_input, const float* from_state, float* state, float* output) {
  each<WIDTH>([&](int i) {
    auto gate = [&](int index) { return from_input[index * WIDTH + i] + from_state[index * WIDTH + i]; };
    const float memory = sigmoid(gate(1)) * state[WIDTH + i] + sigmoid(gate(0)) * tanhf(gate(2));
    output[i] = state[i] = sigmoid(gate(3)) * tanhf(memory);
    state[WIDTH + i] = memory;
  });
}

template <int WIDTH>
DEVICE void gru(const float* from_input, const float* from_state, float* state, float* output) {
  each<WIDTH>([&](int i) {
    auto gate = [&](int index) { return sigmoid(from_input[index * WIDTH + i] + from_state[index * WIDTH + i]); };
    const float candidate = tanhf(from_input[2 * WIDTH + i] + gate(0) * from_state[2 * WIDTH + i]);
    output[i] = state[i] = (1 - gate(1)) * candidate + gate(1) * state[i];
  });
}
