// The frame of a batch: rows from any streams, taken through each stage together.
//
// A team of the resident kernel takes a whole batch. A burst is a long batch of one stream, with a launched
// team for each few rows. Both run the same code, in parts: a part ends wherever a block needs another's
// results. There the resident team meets, and a burst starts its next launch.
//
// Each worker has a *record* for each row, in global memory: its scratch, two outboxes, and the row's entry
// for each ring. Entries wait there until the end of the batch, since earlier rows of the stream still need
// the slots that they replace. A warp takes each row through the stages that have no matrix.

constexpr int BATCH_ROW_STRIDE = WORKERS * RECORD_LEN;

// A ring as one row of a batch sees it. With `SHARERS`, that many workers' rings are read side by side.
template <class Shape, int SHARERS>
struct BatchRing : Shape {
  using Format = typename Shape::Format;
  using Bits = typename Shape::Bits;
  static constexpr int QUADS = SHARERS * Shape::QUADS;
  static constexpr int BITS_A_PACK = sizeof(uint4) / sizeof(Bits);
  Bits* kept;
  Bits* entry;
  // The rows of the same stream that come before and after this one in the batch.
  int earlier;
  int later;
  // A launch starts with an empty L1, through which the rows of a burst then share their keys and values.
  bool may_use_l1;

  DEVICE Bits read(int group, int slot, int quad) const {
    const int sharer = SHARERS == 1 ? 0 : quad / Shape::QUADS;
    const int own = quad - sharer * Shape::QUADS;
    const int age = this->back(slot);
    const int record = (sharer * RECORD_LEN - least(age, earlier) * BATCH_ROW_STRIDE) / 4 * BITS_A_PACK;
    const Bits* waiting = entry + record + group * Shape::QUADS + own;
    const Bits* stored = kept + u64(sharer) * STATE_PACKS * BITS_A_PACK + Shape::at(group, slot, own);
    const Bits* at = age <= earlier ? waiting : stored;
    return may_use_l1 ? *at : load_state(at);
  }
  DEVICE void write(int group, int quad, float4 v) const { entry[group * QUADS + quad] = Format::narrow(v); }

  // Moves the entry to the ring, unless a later row takes the same slot.
  DEVICE void commit() const {
    if (later >= Shape::ROWS) return;
    each_in<32, Shape::GROUPS * QUADS>(
        [&](int i) { kept[Shape::at(i / QUADS, this->now(), i % QUADS)] = entry[i]; });
  }
};

// In the header of a batch's row, the command's place holds how many rows of its stream come before and
// after.
DEVICE int earlier_rows(const Header& header) { return header.command & 0xffff; }
DEVICE int later_rows(const Header& header) { return header.command >> 16; }

// What a stage's statements know as `tick` in a batch.
struct BatchRow {
  float* row;
  Header header;
  u64 position;
  uint4* state;
  bool may_use_l1;

  template <class Format, int GROUPS, int ROWS, int WIDTH, int SHARERS = 1>
  DEVICE auto ring(int at, int entry_at) const {
    using Bits = typename Format::Bits;
    const int own = block_index() % WORKERS % SHARERS;
    return BatchRing<RingShape<Format, GROUPS, ROWS, WIDTH>, SHARERS>{
        {position},
        aligned<Bits>(state + at - u64(own) * STATE_PACKS),
        aligned<Bits>(row + ENTRIES_AT + 4 * entry_at - own * RECORD_LEN),
        earlier_rows(header),
        later_rows(header),
        may_use_l1};
  }
  template <int WIDTH>
  DEVICE auto memory(int at) const {
    return Ring<RingShape<F32, 1, 1, WIDTH>, false>{{position}, state + at, nullptr};
  }
};

struct Batch {
  const int worker = block_index() % WORKERS;
  uint4* const states;
  // The resident team's. A burst has none.
  Link* const link;
  // Each row's header and inputs, and a place for its answer.
  const float* requests;
  float* answers;
  // This worker's record of the first row that its team takes.
  float* records;
  int rows;
  // The part that a burst's launch runs, counted from the present one.
  int parts_to_go = 0;
  int exchanges = 0;
  // The rows that stages take now: all, or those of a wave.
  int count;
  bool is_in_wave = false;

  // The request has the box in place of the slot, and the rows in place of the position.
  DEVICE Batch(const Arguments& arguments, Resident& resident)
      : states(arguments.states), link(&resident.link) {
    const Header header = Header::at(resident.request());
    float* box = aligned<float>(resident.mailbox.words + BATCHES_AT + header.slot * BATCH_STRIDE);
    requests = box;
    answers = box + BATCH_ROWS * REQUEST_LEN;
    records = arguments.batches + (u64(team_index()) * BATCH_ROWS * WORKERS + worker) * RECORD_LEN;
    count = rows = header.position;
    fence();
  }

  // A burst's area starts with its number of rows.
  DEVICE Batch(const Arguments& arguments) : states(arguments.states), link(nullptr) {
    const int first = team_index() * BURST_TEAM_ROWS;
    requests = arguments.burst + HEADER_LEN + first * REQUEST_LEN;
    answers = arguments.burst + BURST_ANSWERS_AT + first * OUTPUTS;
    records = arguments.burst + BURST_RECORDS_AT + (u64(first) * WORKERS + worker) * RECORD_LEN;
    count = rows = least(BURST_TEAM_ROWS, int(as_bits(arguments.burst[0])) - first);
    parts_to_go = arguments.part;
  }

  DEVICE bool runs_part() const { return parts_to_go == 0; }
  // What follows sees the other workers' results.
  DEVICE void meet_workers() {
    if (link) link->meet();
    else parts_to_go--;
  }
  // What follows sees this worker's results for the other rows.
  DEVICE void meet_rows() {
    if (link) block_sync();
    else parts_to_go--;
  }

  static DEVICE int* wave_rows() { return aligned<int>(shared_memory() + WAVE_AT); }
  DEVICE float* row_at(int index) const {
    return records + (is_in_wave ? wave_rows()[index] : index) * BATCH_ROW_STRIDE;
  }

  // Calls `body(tick, row)` with a warp for each row. A row stays with its warp from one call to the next.
  template <class Body>
  DEVICE void each_row(Body body) const {
#pragma unroll 1
    for (int index = warp_index(); index < count; index += WARPS) {
      float* row = row_at(index);
      const Header header = Header::at(row + INPUT_AT - HEADER_LEN);
      uint4* state = states + (u64(header.slot) * WORKERS + worker) * STATE_PACKS;
      body(BatchRow{row, header, header.position, state, !link}, row);
    }
    warp_sync();
  }

  // Stages that need their own last result take the rows in waves: first each stream's first row, then each
  // one's second. It returns false, and goes back to all rows, when no stream has that many.
  DEVICE bool start_wave(int wave) {
    block_sync();
    count = 0;
    for (int first = 0; first < rows; first += 32) {
      const int index = least(first + lane_index(), rows - 1);
      const Header header = Header::at(records + index * BATCH_ROW_STRIDE + INPUT_AT - HEADER_LEN);
      const bool is_in = first + lane_index() < rows && earlier_rows(header) == wave;
      const u32 members = ballot(is_in);
      const int rank = count + count_bits(members & ((1u << lane_index()) - 1));
      if (is_in && warp_index() == 0) wave_rows()[rank] = index;
      count += count_bits(members);
    }
    is_in_wave = count > 0;
    if (!is_in_wave) count = rows;
    block_sync();
    return is_in_wave;
  }

  // The workers share out the reading, which may cross the bus, and each copies what it reads to all.
  DEVICE void take_requests() const {
    constexpr int QUADS = REQUEST_LEN / 4;
    for (int i = worker * THREADS + thread_index(); i < rows * QUADS; i += WORKERS * THREADS) {
      u64 low;
      u64 high;
      load_words(aligned<u64>(requests) + 2 * i, low, high);
      float* own = row_at(i / QUADS) + INPUT_AT - HEADER_LEN + i % QUADS * 4;
#pragma unroll 4
      for (int other = 0; other < WORKERS; other++)
        *aligned<uint4>(own + (other - worker) * RECORD_LEN) = {u32(low), u32(low >> 32), u32(high),
                                                                u32(high >> 32)};
    }
  }

  DEVICE void answer(int output_at) const {
    if (worker != 0) return;
    for (int i = thread_index(); i < rows * OUTPUTS; i += THREADS)
      answers[i] = row_at(i / OUTPUTS)[output_at + i % OUTPUTS];
  }

  // A part may read one exchange and write the next, so they use two outboxes in turn.
  DEVICE float* outbox(float* row, int sender) const {
    return row + (sender - worker) * RECORD_LEN + RECORD_OUTBOXES_AT + exchanges % 2 * EXCHANGE_LEN;
  }
  template <int LEN>
  DEVICE void send(float* row, const float* numbers) const {
    each_in<32, LEN>([&](int i) { outbox(row, worker)[i] = numbers[i]; });
  }
  // As `Exchange::receive`.
  template <Combine COMBINE, int LEN, int SENDERS, class Residual, class Finish>
  DEVICE void receive(float* row, Residual residual, Finish finish) const {
    constexpr bool SUMS = COMBINE == Combine::sum;
    each_in<32, SUMS ? LEN : WORKERS * LEN>([&](int column) {
      float result = outbox(row, column / LEN)[column % LEN];
#pragma unroll 8
      for (int sender = 1; sender < SENDERS * SUMS; sender++) result += outbox(row, sender)[column];
      finish(column, result + residual(column));
    });
  }
  // For `attend`: the query of a head that `SHARERS` workers share, each of which has sent `QUADS` of it.
  template <int SHARERS, int QUADS>
  DEVICE auto shared_query(float* row) const {
    const float* first = outbox(row, worker / SHARERS * SHARERS);
    return [=](int, int quad) { return quad_at(first + quad / QUADS * RECORD_LEN, quad % QUADS); };
  }
};
