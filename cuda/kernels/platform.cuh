// All PTX and intrinsics. The stand-in driver puts emulation.h in this file's place, and changes no other.

#define DEVICE __device__ __forceinline__
#define CONSTANT __device__ constexpr
// The compiler leaves registers for this many blocks on a multiprocessor. Before Hopper the same code needs
// more of them, and would spill.
#define KERNEL(BLOCKS) extern "C" __global__ __launch_bounds__(THREADS, __CUDA_ARCH__ >= 900 ? BLOCKS : 1)

using u32 = unsigned;
using u64 = unsigned long long;

// The compiler works out each stage's addresses once, before the first tick, and keeps them in registers.
// Where those registers are needed for loads in flight, the index is hidden from it.
DEVICE int hidden_thread_index() {
  u32 index;
  asm volatile("mov.u32 %0, %%tid.x;" : "=r"(index));
  __builtin_assume(index < THREADS);
  return index;
}
DEVICE int thread_index() {
  const u32 index = threadIdx.x;
  __builtin_assume(index < THREADS);
  return HIDES_THREAD_INDEX ? hidden_thread_index() : index;
}
DEVICE int block_index() { return blockIdx.x; }
DEVICE float* shared_memory() {
  extern __shared__ float4 memory[];
  return reinterpret_cast<float*>(memory);
}
template <class T>
DEVICE T* aligned(const void* address) {
  return static_cast<T*>(const_cast<void*>(address));
}
// Hides how an address was made, so that loads near it share its registers and need no arithmetic of their
// own.
template <class T>
DEVICE const T* as_one_address(const T* address) {
  asm("" : "+l"(address));
  return address;
}

DEVICE void block_sync() { __syncthreads(); }
DEVICE void warp_sync() { __syncwarp(); }
DEVICE float swap(float value, int bit) { return __shfl_xor_sync(~0u, value, bit); }
DEVICE u32 from_lane(u32 value, int lane) { return __shfl_sync(~0u, value, lane); }
DEVICE u32 ballot(bool vote) { return __ballot_sync(~0u, vote); }
DEVICE int warp_max(int value) { return __reduce_max_sync(~0u, value); }
DEVICE int count_bits(u32 bits) { return __popc(bits); }
DEVICE int lowest_bit(u32 bits) { return __ffs(bits) - 1; }

DEVICE float as_float(u32 bits) { return __uint_as_float(bits); }
DEVICE u32 as_bits(float value) { return __float_as_uint(value); }
DEVICE float from_half(unsigned short bits) {
  float value;
  asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(bits));
  return value;
}
DEVICE u32 to_half(float value) {
  unsigned short bits;
  asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(value));
  return bits;
}
DEVICE float quick_divide(float a, float b) { return __fdividef(a, b); }
// Never fused with an addition.
DEVICE float rounded_product(float a, float b) { return __fmul_rn(a, b); }

// The warp adds a 16 x 8 matrix times an 8 x 8 one to `sums`, on tensor cores, which read the top 19 bits of
// each number. Lane 4g + t has rows g and g + 8 of `left` in columns t and then t + 4; rows t and t + 4 of
// `right` in column g; and columns 2t and 2t + 1 of `sums` in rows g and then g + 8.
DEVICE void multiply_add_tiles(float4 left, float right_low, float right_high, float4& sums) {
  asm volatile("mma.sync.aligned.m16n8k8.row.col.f32.tf32.tf32.f32 "
               "{%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"
               : "+f"(sums.x), "+f"(sums.y), "+f"(sums.z), "+f"(sums.w)
               : "r"(as_bits(left.x)), "r"(as_bits(left.y)), "r"(as_bits(left.z)), "r"(as_bits(left.w)),
                 "r"(as_bits(right_low)), "r"(as_bits(right_high)));
}

// These loads have to stay where they were put, stages ahead of their use. ptxas moves a read-only (`.nc`)
// load across barriers.
DEVICE float load_weight(const float* at) {
  float value;
  asm volatile("ld.global.f32 %0, [%1];" : "=f"(value) : "l"(at) : "memory");
  return value;
}
DEVICE uint4 load_weights(const uint4* at) {
  uint4 v;
  asm volatile("ld.global.v4.u32 {%0,%1,%2,%3}, [%4];"
               : "=r"(v.x), "=r"(v.y), "=r"(v.z), "=r"(v.w) : "l"(at) : "memory");
  return v;
}
// For what no kernel writes. The compiler may move such a load, or make one of several.
DEVICE float load_constant(const float* at) {
  float value;
  asm("ld.global.nc.f32 %0, [%1];" : "=f"(value) : "l"(at));
  return value;
}
// Skips L1, which does not hear of what the host or another kernel has written.
template <class Bits>
DEVICE Bits load_state(const Bits* at) {
  return __ldcg(at);
}

// Volatile accesses are relaxed atomics among all of the system's processors, 8 bytes at a time.
DEVICE u64 load_word(const u64* at) {
  u64 word;
  asm volatile("ld.volatile.global.u64 %0, [%1];" : "=l"(word) : "l"(at) : "memory");
  return word;
}
DEVICE void load_words(const u64* at, u64& first, u64& second) {
  asm volatile("ld.volatile.global.v2.u64 {%0,%1}, [%2];" : "=l"(first), "=l"(second) : "l"(at) : "memory");
}
DEVICE void store_word(u64* at, u64 word) {
  asm volatile("st.volatile.global.u64 [%0], %1;" ::"l"(at), "l"(word) : "memory");
}
// Each of these returns the word as it was.
DEVICE u64 add_to_word(u64* at, u64 amount) { return atomicAdd(at, amount); }
DEVICE u64 replace_word(u64* at, u64 expected, u64 word) { return atomicCAS(at, expected, word); }
DEVICE void fence() { __threadfence_system(); }
DEVICE void card_fence() { __threadfence(); }

DEVICE u64 now_ns() {
  u64 time;
  asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(time));
  return time;
}
DEVICE u32 now_cycles() {
  u32 cycles;
  asm volatile("mov.u32 %0, %%clock;" : "=r"(cycles) : : "memory");
  return cycles;
}
DEVICE void nap(u32 duration_ns) { __nanosleep(duration_ns); }
// Marks a turn of a polling loop. Only the emulation has anything to do there.
DEVICE void polled() {}

#if CLUSTER > 1
DEVICE u32 local_address(const void* shared) { return __cvta_generic_to_shared(shared); }
DEVICE u32 peer_address(const void* shared, int peer) {
  u32 address;
  asm("mapa.shared::cluster.u32 %0, %1, %2;" : "=r"(address) : "r"(local_address(shared)), "r"(peer));
  return address;
}
DEVICE void cluster_sync() { asm volatile("barrier.cluster.arrive; barrier.cluster.wait;" ::: "memory"); }
DEVICE void barrier_init(u64* barrier) {
  asm volatile("mbarrier.init.shared::cta.b64 [%0], 1;" ::"r"(local_address(barrier)) : "memory");
  asm volatile("fence.mbarrier_init.release.cluster;" ::: "memory");
}
// The phase ends once this has been called and that many bytes have come, in either order.
DEVICE void barrier_expect(u64* barrier, u32 bytes) {
  asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;"
               ::"r"(local_address(barrier)), "r"(bytes) : "memory");
}
DEVICE bool barrier_passed(u64* barrier, u32 parity) {
  u32 passed;
  asm volatile("{.reg .pred p; mbarrier.try_wait.parity.acquire.cluster.shared::cta.b64 p, [%1], %2;"
               "selp.u32 %0, 1, 0, p;}"
               : "=r"(passed) : "r"(local_address(barrier)), "r"(parity) : "memory");
  return passed;
}
// Stores into block `peer`'s copy of `to`, and credits 16 bytes to its copy of `barrier`.
DEVICE void send_quad(float* to, float4 v, u64* barrier, int peer) {
  asm volatile("st.async.weak.shared::cluster.mbarrier::complete_tx::bytes.v4.f32 [%0], {%1,%2,%3,%4}, [%5];"
               ::"r"(peer_address(to, peer)), "f"(v.x), "f"(v.y), "f"(v.z), "f"(v.w),
                 "r"(peer_address(barrier, peer)) : "memory");
}
#endif
