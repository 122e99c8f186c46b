// The frame of a burst: a block for each row and worker, and a launch for each part. A part ends wherever a
// block needs another's results, so scratch rows are in global memory.

struct Burst {
  const int worker = block_index() % WORKERS;
  int index = block_index() / WORKERS;
  float* const area;
  // As in an order, but with the number of rows in place of a command.
  const uint4 header = *aligned<uint4>(area);
  const int rows = header.x;
  u64 position = (u64(header.w) << 32 | header.z) + index;
  float* row = area + BURST_SCRATCH_AT + u64(block_index()) * ROW_LEN;
  const float* const vectors;
  uint4* const state;

  DEVICE Burst(const Arguments& arguments)
      : area(arguments.burst),
        vectors(arguments.vectors + worker * VECTORS_LEN),
        state(arguments.states + (u64(header.y) * WORKERS + worker) * STATE_PACKS) {}

  template <class Format, int GROUPS, int ROWS, int WIDTH>
  DEVICE auto ring(int at, int burst_at) const {
    using Bits = typename Format::Bits;
    uint4* near = aligned<uint4>(area + BURST_RINGS_AT) + u64(worker) * BURST_RING_PACKS + burst_at;
    return Ring<Format, GROUPS, ROWS, WIDTH, Keep::burst>{aligned<Bits>(state + at), aligned<Bits>(near), position, index};
  }
  template <int WIDTH>
  DEVICE auto memory(int at) const {
    return Ring<F32, 1, 1, WIDTH, Keep::direct>{state + at, nullptr, position, 0};
  }

  // The first row's block takes a recurrent layer through all rows.
  DEVICE void next_row() { index++, position++, row += WORKERS * ROW_LEN; }

  DEVICE const float* inputs() const { return area + 4 + index * INPUTS; }
  DEVICE void begin() const {
    each<INPUTS>([&](int i) { row[INPUT_AT + i] = inputs()[i]; });
  }
  DEVICE void answer(const float* outputs) const {
    if (worker == 0) each<OUTPUTS>([&](int i) { area[BURST_OUTPUTS_AT + index * OUTPUTS + i] = outputs[i]; });
  }

  // A part may receive one exchange and send the next, so they use two inboxes in turn.
  DEVICE float* inbox(int side) const {
    return area + BURST_INBOXES_AT + u64(side * BURST_ROWS + index) * WORKERS * EXCHANGE_LEN;
  }
  template <int LEN, int SENDERS>
  DEVICE void send(int side, const float* part) const {
    if (worker < SENDERS) each<LEN>([&](int i) { inbox(side)[worker * EXCHANGE_LEN + i] = part[i]; });
  }
};
