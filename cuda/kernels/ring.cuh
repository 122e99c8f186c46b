// What outlives a tick, and the stages other than attention that use it.

// A ring holds the last `ROWS` rows of some columns, and the row of position p is in slot p % ROWS. Its quads
// lie as [group][slot][quad]. A group is a key head, whose `WIDTH` is padded with zeros.
template <class Format_, int GROUPS_, int ROWS_, int WIDTH_>
struct RingShape {
  using Format = Format_;
  using Bits = typename Format::Bits;
  static constexpr int GROUPS = GROUPS_;
  static constexpr int ROWS = ROWS_;
  static constexpr int WIDTH = WIDTH_;
  static constexpr int QUADS = ceil_div(WIDTH, 4);
  u64 position;

  DEVICE int now() const { return position % ROWS; }
  // The slots from this one on may hold anything.
  DEVICE int written() const { return position < ROWS ? position + 1 : ROWS; }
  // Turns an age into a slot, and a slot into an age.
  DEVICE int back(int count) const { return now() - count + (now() < count ? ROWS : 0); }
  static DEVICE int at(int group, int slot, int quad) { return (group * ROWS + slot) * QUADS + quad; }
};

// A ring in global memory. With a copy in shared memory, it is read from the copy and written to both.
template <class Shape, bool HAS_COPY>
struct Ring : Shape {
  using Format = typename Shape::Format;
  using Bits = typename Shape::Bits;
  using Number = typename Format::Number;
  Bits* kept;
  Bits* copy;

  DEVICE Bits read(int group, int slot, int quad) const {
    const int at = Shape::at(group, slot, quad);
    return HAS_COPY ? copy[at] : load_state(kept + at);
  }
  // Writes to the current row.
  DEVICE void write(int group, int quad, float4 v) const {
    const int at = Shape::at(group, this->now(), quad);
    if (HAS_COPY) copy[at] = Format::narrow(v);
    kept[at] = Format::narrow(v);
  }

  // Single numbers, counted from the start of the ring.
  DEVICE int index_now(int group, int column) const { return 4 * Shape::at(group, this->now(), 0) + column; }
  DEVICE float get(int index) const {
    return HAS_COPY ? aligned<float>(copy)[index] : load_state(aligned<float>(kept) + index);
  }
  DEVICE void set(int index, float value) const {
    if (HAS_COPY) aligned<Number>(copy)[index] = Format::narrow(value);
    aligned<Number>(kept)[index] = Format::narrow(value);
  }
};

// Stores `quad(group, index)` as the ring's current row.
template <int SCOPE, class Rows, class Quad>
DEVICE void remember_quads(const Rows& ring, Quad quad) {
  // The last threads do it, since the first have other work.
  each<Rows::GROUPS * Rows::QUADS, SCOPE>(SCOPE - 1 - thread_index() % SCOPE, [&](int i) {
    ring.write(i / Rows::QUADS, i % Rows::QUADS, quad(i / Rows::QUADS, i % Rows::QUADS));
  });
}
template <int SCOPE, bool ALIGNED, class Rows>
DEVICE void remember(const Rows& ring, const float* span) {
  remember_quads<SCOPE>(ring, [&](int group, int quad) {
    return read_quad<Rows::WIDTH, ALIGNED>(span + group * Rows::WIDTH, quad);
  });
}

// A quad of the row of `age` ticks ago. Rows from before position 0 count as zeros.
template <class Rows>
DEVICE float4 recall_quad(const Rows& ring, int age, int quad) {
  const float4 stored = Rows::Format::widen(ring.read(0, ring.back(age), quad));
  return age < ring.written() ? stored : splat(0);
}

// All of a convolution's taps but the newest, side by side and oldest first. They need no tick.
template <int SCOPE, int TAPS, int DILATION, class Rows>
DEVICE void older_taps(const Rows& ring, float* output) {
  each_in<SCOPE, (TAPS - 1) * Rows::QUADS>([&](int i) {
    const int tap = i / Rows::QUADS;
    const float4 quad = recall_quad(ring, (TAPS - 1 - tap) * DILATION, i % Rows::QUADS);
    write_quad<Rows::WIDTH>(output + tap * Rows::WIDTH, i % Rows::QUADS, quad);
  });
}

// Each column's own weighted sum of its taps. The newest comes from `input`, so nothing waits for its store.
template <int SCOPE, int TAPS, int DILATION, bool ALIGNED, class Rows>
DEVICE void depthwise(const Rows& ring, const float* input, const float* weights, float* output) {
  constexpr int WIDTH = Rows::WIDTH;
  each_in<SCOPE, Rows::QUADS>([&](int quad) {
    float4 sums = splat(0);
#pragma unroll 8
    for (int tap = 0; tap < TAPS; tap++) {
      const int age = (TAPS - 1 - tap) * DILATION;
      const float4 x = age == 0 ? read_quad<WIDTH, ALIGNED>(input, quad) : recall_quad(ring, age, quad);
      sums = sums + x * read_quad<WIDTH, WIDTH % 4 == 0>(weights + tap * WIDTH, quad);
    }
    quad_at(output, quad) = sums;
  });
}

// A recurrent layer's last output and, for an LSTM, its memory after that.
template <int SCOPE, class Rows>
DEVICE void recall(const Rows& ring, bool restarts, float* state) {
  each_in<SCOPE, Rows::WIDTH>([&](int i) { state[i] = ring.position && !restarts ? ring.get(i) : 0; });
}

// The gates, in PyTorch's order, from the input's and the state's products. `keep(index, value)` takes the
// next state.
template <int SCOPE, int WIDTH, class Keep>
DEVICE void lstm(const float* from_input, const float* from_state, const float* state, float* output,
                 Keep keep) {
  enum { INPUT, FORGET, CANDIDATE, OUTPUT };
  each_in<SCOPE, WIDTH>([&](int i) {
    auto gate = [&](int index) { return from_input[index * WIDTH + i] + from_state[index * WIDTH + i]; };
    const float added = sigmoid(gate(INPUT)) * tanhf(gate(CANDIDATE));
    const float memory = sigmoid(gate(FORGET)) * state[WIDTH + i] + added;
    const float result = sigmoid(gate(OUTPUT)) * tanhf(memory);
    output[i] = result;
    keep(i, result);
    keep(WIDTH + i, memory);
  });
}

template <int SCOPE, int WIDTH, class Keep>
DEVICE void gru(const float* from_input, const float* from_state, const float* state, float* output,
                Keep keep) {
  enum { RESET, UPDATE, CANDIDATE };
  each_in<SCOPE, WIDTH>([&](int i) {
    auto gate = [&](int index) { return from_input[index * WIDTH + i] + from_state[index * WIDTH + i]; };
    const int at = CANDIDATE * WIDTH + i;
    const float candidate = tanhf(from_input[at] + sigmoid(gate(RESET)) * from_state[at]);
    const float update = sigmoid(gate(UPDATE));
    const float result = (1 - update) * candidate + update * state[i];
    output[i] = result;
    keep(i, result);
  });
}
