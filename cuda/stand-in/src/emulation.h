// Stands in for platform.cuh on a CPU. Each CUDA thread is a fiber. Blocks, warps and lanes run in shuffled
// order, each as far ahead of the others as it can get, and shared memory starts as NaN. That tests the
// kernels' logic and barriers; it says nothing of speed, or of how a card orders memory.

#include <math.h>
#include <setjmp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <ucontext.h>
#include <unistd.h>

#define DEVICE inline
#define CONSTANT constexpr
#define KERNEL(BLOCKS) extern "C"

using u32 = unsigned;
using u64 = unsigned long long;
struct alignas(16) float4 { float x, y, z, w; };
struct alignas(16) uint4 { u32 x, y, z, w; };
struct alignas(8) uint2 { u32 x, y; };
struct Arguments;

namespace emulation {
constexpr int STACK_BYTES = 64 << 10;
constexpr int GUARD_BYTES = 4096;

// As `Condition` and `Switch` in card.rs.
enum Condition : u32 { WORKING, STALLED, LOST };
struct Switch { u32 condition, rounds_under_way; };

struct Gate { u32 opened, waiting; };
struct Fiber {
  const u32* gate;  // it can run once this differs from `seen`
  u32 seen;
  bool is_started;
  bool is_finished;
  jmp_buf registers;
};
struct Warp {
  Gate gate;
  u32 values[2][32];
  // The operands of tensor cores. Both kinds are used in turn, since a lane can be one meeting ahead.
  float operands[2][6][32];
  Fiber lanes[32];
};
struct Block {
  int index;
  int running;
  Gate gate;
  Gate cluster;  // a cluster uses its first block's
  char* shared;
  Warp warps[THREADS / 32];
};
struct Machine {
  void (*kernel)(Arguments*);
  Arguments* arguments;
  Block* blocks;
  Block* block;
  Fiber* fiber;
  char* stacks;
  int thread;
  u32 round;
  u32 progress;
  u64 random;
  const char* fault;
  jmp_buf scheduler;
};
static thread_local Machine* machine;

// The linear congruential generator of Knuth's MMIX, whose upper bits are the good ones.
inline u32 random() {
  constexpr u64 MULTIPLIER = 6364136223846793005;
  constexpr u64 INCREMENT = 1442695040888963407;
  machine->random = machine->random * MULTIPLIER + INCREMENT;
  return machine->random >> 33;
}

static void wait_while(const u32* gate, u32 seen) {
  Machine& m = *machine;
  m.fiber->gate = gate;
  m.fiber->seen = seen;
  if (!_setjmp(m.fiber->registers)) _longjmp(m.scheduler, 1);
}
[[noreturn]] static void fail(const char* fault) {
  machine->fault = fault;
  _longjmp(machine->scheduler, 1);
}
// The last to arrive yields like the others, so that it is not always the first to go on.
static void meet(Gate& gate, u32 count) {
  const u32 seen = gate.opened;
  if (++gate.waiting == count) gate = {seen + 1, 0};
  wait_while(&gate.opened, seen);
}
static const u32* all_lanes(u32 value) {
  Warp& warp = machine->block->warps[machine->thread / 32];
  u32* values = warp.values[warp.gate.opened % 2];
  values[machine->thread % 32] = value;
  meet(warp.gate, 32);
  return values;
}

static void run_fiber() {
  for (;;) {
    machine->kernel(machine->arguments);
    machine->fiber->is_finished = true;
    machine->block->running--;
    wait_while(&machine->round, machine->round - 1);
  }
}
__attribute__((noinline)) static void resume(Machine& m) {
  if (_setjmp(m.scheduler)) return;
  if (m.fiber->is_started) _longjmp(m.fiber->registers, 1);
  m.fiber->is_started = true;
  ucontext_t context;
  getcontext(&context);
  // Staggered, so that the stacks' tops do not all compete for the same cache sets.
  context.uc_stack.ss_sp = m.stacks + ((m.block - m.blocks) * THREADS + m.thread) * size_t(STACK_BYTES);
  context.uc_stack.ss_size = STACK_BYTES - m.thread % 64 * 64;
  makecontext(&context, run_fiber, 0);
  setcontext(&context);
}

// Calls `step` on 0 to `COUNT - 1`, a power of two, in shuffled order and over again until none moves.
template <int COUNT, class Step>
bool exhaust(Step step) {
  for (bool has_moved = false;; has_moved = true) {
    bool moves = false;
    const u32 start = random();
    const u32 stride = random() | 1;
    for (u32 i = 0; i < COUNT; i++) moves |= step((start + i * stride) % COUNT);
    if (!moves) return has_moved;
  }
}
static bool run_block(Machine& m, Block& block) {
  m.block = &block;
  return exhaust<THREADS / 32>([&](int warp) {
    return exhaust<32>([&](int lane) {
      Fiber& fiber = block.warps[warp].lanes[lane];
      if (m.fault || fiber.is_finished || (fiber.gate && *fiber.gate == fiber.seen)) return false;
      m.fiber = &fiber;
      m.thread = warp * 32 + lane;
      resume(m);
      return true;
    });
  });
}

static void begin_round(Machine& m, Switch* card) {
  for (;; usleep(200)) {
    __atomic_fetch_add(&card->rounds_under_way, 1, __ATOMIC_SEQ_CST);
    const u32 condition = __atomic_load_n(&card->condition, __ATOMIC_SEQ_CST);
    if (condition == LOST) m.fault = "the device was taken away";
    if (condition != STALLED) return;
    __atomic_fetch_sub(&card->rounds_under_way, 1, __ATOMIC_SEQ_CST);
  }
}

// Runs blocks `first` to `first + count - 1` together, to their end.
static void run_blocks(Machine& m, int first, int count, int shared_bytes, Switch* card) {
  for (int i = 0; i < count; i++) {
    Block& block = m.blocks[i];
    block.index = first + i;
    block.running = THREADS;
    memset(block.shared, 0xff, shared_bytes + GUARD_BYTES);
    for (Warp& warp : block.warps)
      for (Fiber& fiber : warp.lanes) fiber.is_finished = false;
  }
  for (int running = count, idle_rounds = 0; running && !m.fault; m.round++) {
    begin_round(m, card);
    const u32 progress = m.progress;
    bool has_moved = false;
    bool has_skipped = false;
    running = 0;
    for (u32 i = 0, start = random() % count; i < u32(count); i++) {
      Block& block = m.blocks[(start + i) % count];
      if (count > 1 && random() % 4 == 0) has_skipped = true;
      else has_moved |= run_block(m, block);
      running += block.running > 0;
    }
    __atomic_fetch_sub(&card->rounds_under_way, 1, __ATOMIC_SEQ_CST);
    if (running && !has_moved && !has_skipped && !m.fault)
      m.fault = "threads wait at a barrier that the rest never reach";
    idle_rounds = m.progress == progress ? idle_rounds + 1 : 0;
    if (idle_rounds > 3) usleep(100);
  }
  for (int i = 0; i < count; i++)
    for (int at = 0; at < GUARD_BYTES; at += 4)
      if (m.blocks[i].shared[shared_bytes + at] != char(0xff))
        m.fault = "a write past the end of shared memory";
}
}  // namespace emulation

// Runs a grid, `together` blocks at a time. Returns what went wrong, or null.
extern "C" const char* emulate(void (*kernel)(Arguments*), Arguments* arguments, int blocks, int together,
                               int shared_bytes, u64 seed, emulation::Switch* card) {
  using namespace emulation;
  Machine m = {kernel, arguments, static_cast<Block*>(calloc(together, sizeof(Block)))};
  m.stacks = static_cast<char*>(malloc(size_t(together) * THREADS * STACK_BYTES));
  m.random = seed;
  machine = &m;
  for (int i = 0; i < together; i++)
    m.blocks[i].shared = static_cast<char*>(malloc(shared_bytes + GUARD_BYTES));
  // A card starts blocks in the order of their numbers, but does not promise to.
  const bool is_reversed = together == 1 && emulation::random() % 2;
  for (int done = 0; done < blocks && !m.fault; done += together) {
    const int count = blocks - done < together ? blocks - done : together;
    run_blocks(m, is_reversed ? blocks - done - count : done, count, shared_bytes, card);
  }
  for (int i = 0; i < together; i++) free(m.blocks[i].shared);
  free(m.blocks);
  free(m.stacks);
  return m.fault;
}

inline int thread_index() { return emulation::machine->thread; }
inline int hidden_thread_index() { return thread_index(); }
inline int block_index() { return emulation::machine->block->index; }
inline float* shared_memory() { return reinterpret_cast<float*>(emulation::machine->block->shared); }
template <class T>
T* aligned(const void* address) {
  if (u64(address) % sizeof(T)) emulation::fail("a misaligned address");
  return static_cast<T*>(const_cast<void*>(address));
}
template <class T>
const T* as_one_address(const T* address) { return address; }

inline float as_float(u32 bits) { return __builtin_bit_cast(float, bits); }
inline u32 as_bits(float value) { return __builtin_bit_cast(u32, value); }
inline float from_half(unsigned short bits) { return __builtin_bit_cast(_Float16, bits); }
inline u32 to_half(float value) { return __builtin_bit_cast(unsigned short, _Float16(value)); }
inline float quick_divide(float a, float b) { return a / b; }
inline float rsqrtf(float x) { return 1 / sqrtf(x); }
inline void sincospif(float x, float* sine, float* cosine) { *sine = sin(x * M_PI), *cosine = cos(x * M_PI); }

inline void block_sync() {
  emulation::machine->progress++;
  emulation::meet(emulation::machine->block->gate, THREADS);
}
inline void warp_sync() { emulation::all_lanes(0); }
inline u32 from_lane(u32 value, int lane) { return emulation::all_lanes(value)[lane]; }
inline float swap(float value, int bit) {
  return as_float(from_lane(as_bits(value), thread_index() % 32 ^ bit));
}
inline u32 ballot(bool vote) {
  const u32* votes = emulation::all_lanes(vote);
  u32 bits = 0;
  for (int lane = 0; lane < 32; lane++) bits |= votes[lane] << lane;
  return bits;
}
inline int warp_max(int value) {
  const u32* values = emulation::all_lanes(value);
  for (int lane = 0; lane < 32; lane++) value = int(values[lane]) > value ? values[lane] : value;
  return value;
}
inline int count_bits(u32 bits) { return __builtin_popcount(bits); }
inline int lowest_bit(u32 bits) { return __builtin_ctz(bits); }
inline float rounded_product(float a, float b) {
  volatile float product = a * b;
  return product;
}

// With the layouts that the PTX manual gives for mma.m16n8k8 on tf32.
__attribute__((optimize("O3"))) inline void multiply_add_tiles(
    float4 left, float right_low, float right_high, float4& sums) {
  constexpr u32 TF32_BITS = 0xffffe000;
  const float own[6] = {left.x, left.y, left.z, left.w, right_low, right_high};
  const int lane = thread_index() % 32;
  emulation::Warp& warp = emulation::machine->block->warps[thread_index() / 32];
  auto& all = warp.operands[warp.gate.opened % 2];
  for (int i = 0; i < 6; i++) all[i][lane] = as_float(as_bits(own[i]) & TF32_BITS);
  emulation::meet(warp.gate, 32);
  float* const results[4] = {&sums.x, &sums.y, &sums.z, &sums.w};
  for (int i = 0; i < 4; i++) {
    const int row = lane / 4 + i / 2 * 8;
    const int column = lane % 4 * 2 + i % 2;
    double sum = *results[i];
    for (int k = 0; k < 8; k++)
      sum += double(all[row / 8 + k / 4 * 2][row % 8 * 4 + k % 4]) * all[4 + k / 4][column * 4 + k % 4];
    *results[i] = sum;
  }
}

inline float load_weight(const float* at) { return *aligned<float>(at); }
inline float load_constant(const float* at) { return *aligned<float>(at); }
inline uint4 load_weights(const uint4* at) { return *aligned<uint4>(at); }
template <class Bits>
Bits load_state(const Bits* at) { return *aligned<Bits>(at); }
inline u64 load_word(const u64* at) { return __atomic_load_n(aligned<u64>(at), __ATOMIC_RELAXED); }
inline void load_words(const u64* at, u64& first, u64& second) {
  aligned<uint4>(at);
  first = load_word(at);
  second = load_word(at + 1);
}
inline void store_word(u64* at, u64 word) { __atomic_store_n(aligned<u64>(at), word, __ATOMIC_RELAXED); }
inline u64 add_to_word(u64* at, u64 amount) {
  return __atomic_fetch_add(aligned<u64>(at), amount, __ATOMIC_RELAXED);
}
inline u64 replace_word(u64* at, u64 expected, u64 word) {
  return __sync_val_compare_and_swap(aligned<u64>(at), expected, word);
}
inline void fence() { __atomic_thread_fence(__ATOMIC_SEQ_CST); }
inline void card_fence() {}

inline u64 now_ns() {
  timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return now.tv_sec * 1000000000ull + now.tv_nsec;
}
// A cycle here is a thread's arrival at a barrier.
inline u32 now_cycles() { return emulation::machine->progress; }
inline void nap(u32) {}
inline void polled() { emulation::wait_while(&emulation::machine->round, emulation::machine->round); }

#if CLUSTER > 1
namespace emulation {
struct Barrier {
  u32 phase;
  int is_expecting : 2, bytes_due : 30;

  void count(int bytes) {
    if (phase == ~0u) fail("a barrier used before it was set up");
    if ((bytes_due += bytes) == 0 && is_expecting) phase++, is_expecting = 0;
  }
};
inline Block& peer_block(int peer) { return machine->block[peer - block_index() % CLUSTER]; }
template <class T>
T* in_peer(const void* address, int peer) {
  if (peer < 0 || peer >= CLUSTER || !peer_block(peer).running) fail("a write to a block that is not there");
  return aligned<T>(peer_block(peer).shared + (static_cast<const char*>(address) - machine->block->shared));
}
}  // namespace emulation

inline void cluster_sync() { emulation::meet(emulation::peer_block(0).cluster, CLUSTER * THREADS); }
inline void barrier_init(u64* barrier) { *aligned<emulation::Barrier>(barrier) = {}; }
inline void barrier_expect(u64* address, u32 bytes) {
  emulation::Barrier& barrier = *aligned<emulation::Barrier>(address);
  if (barrier.is_expecting) emulation::fail("two arrivals in one phase of a barrier");
  barrier.is_expecting = 1;
  barrier.count(bytes);
}
inline bool barrier_passed(u64* address, u32 parity) {
  const u32& phase = aligned<emulation::Barrier>(address)->phase;
  if (phase % 2 == parity) emulation::wait_while(&phase, phase);
  return phase % 2 != parity;
}
inline void send_quad(float* to, float4 v, u64* barrier, int peer) {
  *emulation::in_peer<float4>(to, peer) = v;
  emulation::in_peer<emulation::Barrier>(barrier, peer)->count(-16);
}
#endif
