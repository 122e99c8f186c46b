// The meetings inside a tick. Each block sends `LEN` numbers straight from the registers of the product that
// made them, and gets either the sum over the first `SENDERS` blocks, or all blocks' numbers side by side.
//
// Within one cluster, every block sends to every block. A team of several clusters sums in two steps, so that
// few words go through L2: each block adds up one slice of the columns for its cluster and leaves it in L2,
// and then all add up the clusters' sums. Every block adds in the same order, so they agree to the bit.

enum class Combine { sum, side_by_side };

template <Combine COMBINE, int LEN, int SENDERS>
struct Exchange {
  static constexpr bool SUMS = COMBINE == Combine::sum;
  static constexpr bool SUMS_SLICES = SUMS && CLUSTER > 1 && !IS_ONE_CLUSTER;
  static constexpr bool USES_CLUSTER = IS_ONE_CLUSTER || SUMS_SLICES;
  static constexpr int PADDED = round_up(LEN, 4);
  // What a block of a cluster gets from each.
  static constexpr int SLICE = SUMS_SLICES ? 4 * ceil_div(PADDED / 4, CLUSTER) : PADDED;
  // More words than this would not stay in registers.
  static constexpr int MAX_POLLED = 32;
  Link& link;

  // A warp's outputs are whole quads. Its lanes share out the quads and the blocks that get them.
  template <class Outputs>
  DEVICE void send(const Outputs& sums) const {
    if constexpr (USES_CLUSTER) {
      constexpr int QUADS = Outputs::COUNT / 4;
      constexpr int COPIES = 32 / QUADS;
      const int at = 4 * (lane_index() % QUADS);
      const float4 quad = {sums.of(at), sums.of(at + 1), sums.of(at + 2), sums.of(at + 3)};
      const int column = sums.first() + at;
      float* to = link.inbox() + link.worker % CLUSTER * SLICE + column % SLICE;
      if (column < LEN && lane_index() < COPIES * QUADS)
        each<SUMS_SLICES ? 1 : CLUSTER, COPIES>(lane_index() / QUADS, [&](int peer) {
          send_quad(to, quad, arrival(link.cluster_exchanges % 2), SUMS_SLICES ? column / SLICE : peer);
        });
    } else if (sums.is_owner()) {
      store_word(link.outbox(link.worker) + sums.column(), stamped(sums.value, link.stamp()));
    }
  }

  // Sends `number(column)`, where no product has just made them.
  template <class Number>
  DEVICE void send_each(Number number) const {
#pragma unroll 1
    for (int first = 0; first < LEN; first += THREADS)
      send(Sums<LEN, 1, 1>{first, number(least(first + thread_index(), LEN - 1))});
  }

  // In the blocks from `SENDERS` on.
  DEVICE void send_nothing() const {
    if constexpr (USES_CLUSTER) send_each([](int) { return 0.0f; });
    else if (thread_index() == 0) store_word(link.outbox(link.worker), stamped(0, link.stamp()));
  }

  // Calls `finish(column, result)`. The result includes `residual(column)`, which is read before the wait.
  template <class Residual, class Finish>
  DEVICE void receive(Residual residual, Finish finish) const {
    constexpr int COLUMNS = SUMS ? LEN : WORKERS * LEN;
    const float first_residual = residual(least(thread_index(), COLUMNS - 1));
    if constexpr (USES_CLUSTER) await_cluster();
    if constexpr (!USES_CLUSTER)
      each<WORKERS - SENDERS>([&](int other) {
        float token;
        await_words<1, 0>(link.outbox(SENDERS + other), link.stamp(), &token);
      });
    each<COLUMNS>([&](int column) {
      const float added = COLUMNS <= THREADS ? first_residual : residual(column);
      finish(column, result(column) + added);
    });
    link.cluster_exchanges += USES_CLUSTER;
    link.l2_exchanges += !IS_ONE_CLUSTER;
  }

 private:
  DEVICE void await_cluster() const {
    const int start = SUMS_SLICES ? link.worker % CLUSTER * SLICE : 0;
    const int len = most(0, least(SLICE, PADDED - start));
    await_bytes(link.cluster_exchanges % 2, link.cluster_exchanges / 2, CLUSTER * len * sizeof(float));
    if constexpr (SUMS_SLICES)
      each<SLICE>([&](int i) {
        u64* word = link.outbox(link.worker / CLUSTER) + start + i;
        if (i < len) store_word(word, stamped(inbox_sum<0, CLUSTER>(i), link.stamp()));
      });
  }

  // As a tree, whose additions need not wait for each other.
  template <int FIRST, int COUNT>
  DEVICE float inbox_sum(int column) const {
    if constexpr (COUNT == 1) return link.inbox()[FIRST * SLICE + column];
    else return inbox_sum<FIRST, COUNT / 2>(column) + inbox_sum<FIRST + COUNT / 2, COUNT - COUNT / 2>(column);
  }

  template <int FIRST, int COUNT>
  DEVICE float outbox_sum(const u64* words) const {
    constexpr int AT_ONCE = least(COUNT, MAX_POLLED);
    float values[AT_ONCE];
    await_words<AT_ONCE, EXCHANGE_LEN>(words + FIRST * EXCHANGE_LEN, link.stamp(), values);
    float sum = values[0];
#pragma unroll
    for (int i = 1; i < AT_ONCE; i++) sum += values[i];
    if constexpr (COUNT > AT_ONCE) sum += outbox_sum<FIRST + AT_ONCE, COUNT - AT_ONCE>(words);
    return sum;
  }

  DEVICE float result(int column) const {
    if constexpr (IS_ONE_CLUSTER) return inbox_sum<0, SUMS ? SENDERS : 1>(column);
    else if constexpr (!SUMS) return outbox_sum<0, 1>(link.outbox(column / LEN) + column % LEN);
    else return outbox_sum<0, SUMS_SLICES ? WORKERS / CLUSTER : SENDERS>(link.outbox(0) + column);
  }
};

// Where a model has fewer heads than the team has blocks, `SHARERS` neighbouring blocks of a cluster share
// each head. Each keeps some of its columns for the whole band, so its keys and values fit on chip, and its
// queries, keys, values and outputs need no exchange. Only the scores are added up. One inbox is enough for
// them, since an exchange follows. `meanwhile` is called while they travel.
template <int SHARERS, class Meanwhile>
struct SharedHead {
  const Link& link;
  Meanwhile meanwhile;

  // All `LANES` lanes of a crew have the same `COUNT` scores.
  template <int LANES, int COUNT>
  DEVICE void complete(float* scores) const {
    constexpr int QUADS = ceil_div(COUNT, 4);
    constexpr int CREWS = THREADS / LANES;
    const int own = link.worker % SHARERS;
    auto place = [&](int sender, int quad) {
      return shared_memory() + SCORES_AT + 4 * ((sender * QUADS + quad) * CREWS + thread_index() / LANES);
    };
#pragma unroll
    for (int quad = 0; quad < QUADS; quad++) {
      auto score = [&](int i) { return scores[least(4 * quad + i, COUNT - 1)]; };
      each<SHARERS, LANES>(thread_index() % LANES, [&](int sharer) {
        const int peer = link.worker % CLUSTER - own + sharer;
        send_quad(place(own, quad), {score(0), score(1), score(2), score(3)}, arrival(SCORES_ARRIVAL), peer);
      });
    }
    meanwhile();
    await_bytes(SCORES_ARRIVAL, link.score_exchanges, SHARERS * QUADS * CREWS * sizeof(float4));
#pragma unroll
    for (int quad = 0; quad < QUADS; quad++) {
      float4 sum = quad_at(place(0, quad), 0);
#pragma unroll
      for (int sender = 1; sender < SHARERS; sender++) sum = sum + quad_at(place(sender, quad), 0);
#pragma unroll
      for (int i = 4 * quad; i < least(4 * quad + 4, COUNT); i++) scores[i] = number_of(sum, i % 4);
    }
  }
};
template <int SHARERS, class Meanwhile>
DEVICE SharedHead<SHARERS, Meanwhile> shared_head(const Link& link, Meanwhile meanwhile) {
  return {link, meanwhile};
}
