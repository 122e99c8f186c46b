// How the blocks of a team talk. The first passes on each request, and all meet at exchanges (exchange.cuh).
//
// Blocks of one cluster write into each other's shared memory, and each counts the bytes that reach it with
// an arrival barrier. Other blocks leave stamped words in L2, and poll for each other's. A team is one
// cluster, or several, or blocks with no cluster.
//
// Every block sends in every exchange, if only a token, and passes a block barrier between one exchange and
// the next. So whoever has received exchange n + 1 knows that all have finished reading exchange n, and two
// inboxes used in turn are enough. One place for the request is enough too, since the blocks meet after each.
// A block may still be reading the inputs after the last exchange, but only the first block's results are
// used then.

constexpr bool IS_ONE_CLUSTER = WORKERS > 1 && WORKERS == CLUSTER;

// A value and a sequence number in one 8-byte word, which no bus splits: it needs no flag or fence.
DEVICE u64 stamped(float value, u32 sequence) { return u64(sequence) << 32 | as_bits(value); }
DEVICE u32 stamp_of(u64 word) { return word >> 32; }
DEVICE float value_of(u64 word) { return as_float(word); }

// Waits for a teammate. It needs no bound, since a team takes requests only once all of its blocks are on the
// card (see lease.cuh). The host has its own deadline, and a trap would end every other user of the context.
template <class Ready>
DEVICE void wait_until(Ready ready) {
#pragma unroll 1
  while (!ready()) polled();
}

// Reads `COUNT` words, `STRIDE` apart, until all have the stamp.
template <int COUNT, int STRIDE>
DEVICE void await_words(const u64* first, u32 stamp, float* values) {
  wait_until([&] {
    u64 words[COUNT];
#pragma unroll
    for (int i = 0; i < COUNT; i++) words[i] = load_word(first + i * STRIDE);
    u32 stale = 0;
#pragma unroll
    for (int i = 0; i < COUNT; i++) {
      stale |= stamp_of(words[i]) ^ stamp;
      values[i] = value_of(words[i]);
    }
    return stale == 0;
  });
}

// The arrival barriers in each block of a cluster. The first two serve exchanges in turn.
enum Arrival { REQUEST_ARRIVAL = 2, SCORES_ARRIVAL, ARRIVALS };
DEVICE u64* arrival(int index) { return aligned<u64>(shared_memory() + ARRIVALS_AT) + index; }

#if CLUSTER > 1
// Waits for the bytes of the barrier's use number `count`.
DEVICE void await_bytes(int index, u32 count, u32 bytes) {
  if (thread_index() == 0) barrier_expect(arrival(index), bytes);
  wait_until([&] { return barrier_passed(arrival(index), count % 2); });
}
#else
// They are named only in code that is left out without a cluster.
void await_bytes(int index, u32 count, u32 bytes);
void send_quad(float* to, float4 v, u64* barrier, int peer);
void barrier_init(u64* barrier);
void cluster_sync();
#endif

struct Link {
  const int worker = block_index() % WORKERS;
  // The team's words in L2: the request, each block's counts, and two outboxes for each block.
  u64* const relay;
  // These two give the stamps. They go on from lease to lease, so that no old word is taken for a new one.
  u32 requests = 0;
  u32 l2_exchanges = 0;
  u32 cluster_exchanges = 0;
  u32 score_exchanges = 0;

  DEVICE Link(u64* relay) : relay(relay) {
    if constexpr (CLUSTER > 1) {
      each<ARRIVALS>([](int index) { barrier_init(arrival(index)); });
      cluster_sync();
    }
    if constexpr (WORKERS > CLUSTER) {
      const u64 saved = load_word(counts());
      l2_exchanges = saved;
      requests = saved >> 32;
    }
  }

  DEVICE void leave() const {
    if (WORKERS > CLUSTER && thread_index() == 0) store_word(counts(), u64(requests) << 32 | l2_exchanges);
    // No block may end while another can still write to it.
    if constexpr (CLUSTER > 1) cluster_sync();
  }

  DEVICE u64* counts() const { return relay + REQUEST_LEN + worker; }
  DEVICE u32 stamp() const { return l2_exchanges + 1; }
  DEVICE u64* outbox(int sender) const {
    return relay + OUTBOXES_AT + l2_exchanges % 2 * (WORKERS * EXCHANGE_LEN) + sender * EXCHANGE_LEN;
  }
  DEVICE float* inbox() const { return shared_memory() + INBOXES_AT + cluster_exchanges % 2 * INBOX_LEN; }

  // By one warp of the first block.
  DEVICE void announce(float* request) const {
    constexpr int QUADS = REQUEST_LEN / 4;
    // Lanes that have the same quad share out the other blocks.
    constexpr int COPIES = most(1, least(32 / QUADS, WORKERS - 1));
    if constexpr (IS_ONE_CLUSTER)
      each<QUADS * COPIES, 32>(lane_index(), [&](int i) {
        float* place = request + i % QUADS * 4;
        const float4 quad = quad_at(place, 0);
        each<WORKERS - 1, COPIES>(i / QUADS, [&](int other) {
          send_quad(place, quad, arrival(REQUEST_ARRIVAL), 1 + other);
        });
      });
    else if constexpr (WORKERS > 1)
      each<REQUEST_LEN, 32>(lane_index(),
                            [&](int i) { store_word(relay + i, stamped(request[i], requests + 1)); });
  }

  // Waits until this block has the request.
  DEVICE void hear(float* request) {
    if (worker == 0) {
      block_sync();
    } else if constexpr (IS_ONE_CLUSTER) {
      await_bytes(REQUEST_ARRIVAL, requests, REQUEST_LEN * sizeof(float));
    } else {
      each<REQUEST_LEN>([&](int i) { await_words<1, 0>(relay + i, requests + 1, request + i); });
      block_sync();
    }
    requests++;
  }

  // After it, every block sees what any block wrote to global memory before it.
  DEVICE void meet() {
    block_sync();
    if constexpr (IS_ONE_CLUSTER) {
      cluster_sync();
    } else if constexpr (WORKERS > 1) {
      if (thread_index() == 0) {
        card_fence();
        store_word(outbox(worker), stamped(0, stamp()));
      }
      each<WORKERS>([&](int other) {
        float token;
        await_words<1, 0>(outbox(other), stamp(), &token);
        card_fence();
      });
      l2_exchanges++;
      block_sync();
    }
  }
};
