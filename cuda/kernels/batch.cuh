// The frame of a batch: rows from any streams, taken through each stage together.
//
// A tick is short of time, so its team shares out the model. A batch has rows enough, so its blocks share out
// the rows: each takes a few through the whole model, with their scratch in its shared memory. Blocks then
// meet only where a row needs what an earlier row of its stream has stored.
//
// A team of the resident kernel takes a `Backlog`. A `Burst` is a long run of one stream, on as many blocks
// as it can fill. They are not all on the card at once, so it is cut into *parts*, with a launch for each.

// In the header of a batch's row, the command's place holds how many rows of its stream come before and
// after.
constexpr int LATER_SHIFT = 16;
DEVICE int earlier_rows(const Header& header) { return header.command % (1 << LATER_SHIFT); }
DEVICE int later_rows(const Header& header) { return header.command >> LATER_SHIFT; }

// What a stage's statements know as `tick` in a batch.
template <bool IS_BURST>
struct BatchRow {
  Header header;
  u64 position;
  uint4* state;
  uint4* entries;

  template <class Format, int GROUPS, int ROWS, int WIDTH, class Homes>
  DEVICE auto ring(Homes homes, int entry_at) const {
    using Bits = typename Format::Bits;
    return BatchRing<RingShape<Format, GROUPS, ROWS, WIDTH>, Homes, IS_BURST>{
        {position}, homes, aligned<Bits>(state), aligned<Bits>(entries + entry_at), earlier_rows(header)};
  }
  template <int WIDTH, class Homes>
  DEVICE auto memory(Homes homes) const {
    return BatchMemory<WIDTH, Homes>{position, homes, aligned<float>(state)};
  }
};

// One block's rows. They lie in its shared memory from `AT` on, as `block_len` in batch_layout.rs has it.
template <int ROWS_, int AT, bool IS_BURST_>
struct BlockRows {
  static constexpr int ROWS = ROWS_;
  static constexpr bool IS_BURST = IS_BURST_;
  static constexpr int SOFTMAXES_AT = AT + round_up(ROWS, 4);
  static constexpr int ROWS_AT = SOFTMAXES_AT + WARPS * BATCH_SOFTMAX_LEN;

  uint4* states;
  // The entries of the block's first row. Those of its next lie as many rows on as there are in between.
  uint4* entries;
  // The rows that stages take now: all of the block's, or those of a wave.
  int count;
  bool is_in_wave = false;

  static DEVICE int* wave_rows() { return aligned<int>(shared_memory() + AT); }
  static DEVICE float* warp_softmax() {
    return shared_memory() + SOFTMAXES_AT + warp_index() * BATCH_SOFTMAX_LEN;
  }
  static DEVICE float* scratch_of(int own) { return shared_memory() + ROWS_AT + own * BATCH_ROW_LEN; }
  // A row's header and inputs, as in a request.
  static DEVICE float* request_of(int own) { return scratch_of(own) + BATCH_INPUT_AT - HEADER_LEN; }

  DEVICE int own_at(int index) const { return is_in_wave ? wave_rows()[index] : index; }
  DEVICE float* row_at(int index) const { return scratch_of(own_at(index)); }
  DEVICE BatchRow<IS_BURST> tick_at(int index) const {
    const int own = own_at(index);
    const Header header = Header::at(request_of(own));
    return {header, header.position, states + u64(header.slot) * WORKERS * STATE_PACKS,
            entries + own * (IS_BURST ? 1 : WORKERS) * ENTRIES_PACKS};
  }

  // Calls `body(tick, row)` with a warp for each row. A row stays with its warp from one call to the next.
  template <class Body>
  DEVICE void each_row(Body body) const {
#pragma unroll 1
    for (int index = hidden_thread_index() / 32; index < count; index += WARPS)
      body(tick_at(index), row_at(index));
    warp_sync();
  }
};

// Block `w` of a team has rows w, w + WORKERS, and so on.
struct Backlog : BlockRows<BACKLOG_BLOCK_ROWS, BACKLOG_AT, false> {
  const int worker = block_index() % WORKERS;
  Link& link;
  // In the host's memory: each row's header and inputs, and then each one's answer.
  float* box;
  int own_rows;
  // The most rows that any one stream has.
  int waves;

  // As `ClaimedBox::post_batch` in mailbox.rs.
  DEVICE Backlog(const Arguments& arguments, Resident& resident) : link(resident.link) {
    const Header header = Header::at(resident.request());
    box = aligned<float>(resident.mailbox.words + BATCHES_AT + header.slot * BATCH_STRIDE);
    states = arguments.states;
    entries = arguments.entries + (team_index() * BATCH_ROWS + worker) * u64(ENTRIES_PACKS);
    count = own_rows = ceil_div(int(u32(header.position)) - worker, WORKERS);
    waves = header.position >> 32;
    fence();
  }

  DEVICE bool runs_part() const { return true; }

  DEVICE void take_requests() {
    constexpr int QUADS = REQUEST_LEN / 4;
    for (int i = hidden_thread_index(); i < count * QUADS; i += THREADS) {
      const float* request = box + (i / QUADS * WORKERS + worker) * REQUEST_LEN;
      u64 low;
      u64 high;
      load_words(aligned<u64>(request) + 2 * (i % QUADS), low, high);
      const uint4 quad = {u32(low), u32(low >> 32), u32(high), u32(high >> 32)};
      aligned<uint4>(request_of(i / QUADS))[i % QUADS] = quad;
    }
    // Any block may read what the last ticks have left in another's rings.
    link.meet();
  }

  // What follows sees what has been stored for the earlier rows of each stream.
  DEVICE void meet() {
    if (waves > 1) link.meet();
    else block_sync();
  }
  // Scratch stays where it is, and rings are read in place.
  template <int LEN>
  DEVICE void put_aside(int, int) const {}
  template <int LEN>
  DEVICE void take_back(int, int) const {}
  template <class Ring>
  DEVICE void recall_history(Ring) const {}
  // No slot may be replaced while another row can still read it.
  DEVICE void finish_reading_rings() { meet(); }

  // Stages that need their own last result take the rows in waves: first each stream's first row, then each
  // one's second. It returns false, and goes back to all rows, when no stream has that many.
  DEVICE bool start_wave(int wave) {
    is_in_wave = wave < waves;
    if (is_in_wave && wave > 0) meet();
    else block_sync();
    count = is_in_wave ? 0 : own_rows;
    for (int first = 0; is_in_wave && first < own_rows; first += 32) {
      const int own = least(first + lane_index(), own_rows - 1);
      const bool is_in = first + lane_index() < own_rows && earlier_rows(Header::at(request_of(own))) == wave;
      const u32 members = ballot(is_in);
      const int rank = count + count_bits(members & ((1u << lane_index()) - 1));
      if (is_in && warp_index() == 0) wave_rows()[rank] = own;
      count += count_bits(members);
    }
    block_sync();
    return is_in_wave;
  }

  DEVICE void answer(int output_at) const {
    float* answers = box + BATCH_ROWS * REQUEST_LEN;
    block_sync();
    for (int i = hidden_thread_index(); i < count * OUTPUTS; i += THREADS)
      answers[(i / OUTPUTS * WORKERS + worker) * OUTPUTS + i % OUTPUTS] =
          scratch_of(i / OUTPUTS)[output_at + i % OUTPUTS];
  }
};

// Each block has a run of neighbouring rows. The model has no recurrence, so there are no waves.
struct Burst : BlockRows<BURST_BLOCK_ROWS, 0, true> {
  const int first = block_index() * ROWS;
  const Arguments& arguments;
  // The part that this launch runs, counted from the present one.
  int parts_to_go;

  DEVICE Burst(const Arguments& arguments) : arguments(arguments), parts_to_go(arguments.part) {
    states = arguments.states;
    entries = arguments.entries + u64(first) * ENTRIES_PACKS;
    count = least(ROWS, arguments.rows - first);
    for (int own = hidden_thread_index(); own < count; own += THREADS) {
      const u32 earlier = first + own;
      const u64 position = arguments.position + earlier;
      *aligned<uint4>(request_of(own)) = {earlier | (arguments.rows - 1 - earlier) << LATER_SHIFT,
                                          arguments.slot, u32(position), u32(position >> 32)};
    }
    block_sync();
  }

  DEVICE bool runs_part() const { return parts_to_go == 0; }

  DEVICE void take_requests() const {
    const float* inputs = arguments.inputs + u64(first) * INPUTS;
#pragma unroll 4
    for (int i = hidden_thread_index(); i < count * INPUTS; i += THREADS)
      request_of(i / INPUTS)[HEADER_LEN + i % INPUTS] = inputs[i];
    block_sync();
  }

  DEVICE void meet() { parts_to_go--; }
  // Shared memory ends with its launch, so what a later part needs waits in global memory.
  template <int LEN>
  DEVICE void put_aside(int at, int aside_at) const {
    each_quad<LEN>(at, aside_at, [](float4& own, float4& aside) { aside = own; });
  }
  template <int LEN>
  DEVICE void take_back(int at, int aside_at) const {
    each_quad<LEN>(at, aside_at, [](float4& own, float4& aside) { own = aside; });
  }
  // `ring(tick)` gives a ring as a row sees it. All blocks share the work.
  template <class Ring>
  DEVICE void recall_history(Ring ring) const {
    const BatchRow<true> first_row = {{0, arguments.slot, arguments.position}, arguments.position,
                                      tick_at(0).state, arguments.entries};
    const int threads = ceil_div(arguments.rows, ROWS) * THREADS;
    ring(first_row).recall_history(block_index() * THREADS + thread_index(), threads);
  }
  // Only the first part has read them.
  DEVICE void finish_reading_rings() const {}
  DEVICE bool start_wave(int) const { return false; }

  DEVICE void answer(int output_at) const {
    float* answers = arguments.answers + u64(first) * OUTPUTS;
    block_sync();
    for (int i = hidden_thread_index(); i < count * OUTPUTS; i += THREADS)
      answers[i] = scratch_of(i / OUTPUTS)[output_at + i % OUTPUTS];
  }

 private:
  // A row's quads go with its warp, as in `each_row`.
  template <int LEN, class Move>
  DEVICE void each_quad(int at, int aside_at, Move move) const {
#pragma unroll
    for (int turn = 0; turn < ceil_div(ROWS, WARPS); turn++) {
      const int own = turn * WARPS + hidden_thread_index() / 32;
      float* aside = arguments.aside + u64(first + own) * BURST_ASIDE_LEN + aside_at;
      float* scratch = scratch_of(own) + at;
      if (own < count)
        each_in<32, LEN / 4>([&](int quad) { move(quad_at(scratch, quad), quad_at(aside, quad)); });
    }
    warp_sync();
  }
};
