// exercise block_max
__global__ void block_max(const float* x, float* out, int n) {
  __shared__ float s[256];
  int t = threadIdx.x, i = blockIdx.x * 256 + t;
  s[t] = i < n ? x[i] : -INFINITY;
  for (int step = 128; step > 0; step /= 2) {
    __syncthreads();
    if (t < step) s[t] = fmaxf(s[t], s[t + step]);
  }
  if (t == 0) out[blockIdx.x] = s[0];
}
// wrong output
// - -INFINITY
// + 0

// exercise warp_sums
__global__ void warp_sums(const int* x, int* out, int n) {
  int i = blockIdx.x * blockDim.x + threadIdx.x, sum = i < n ? x[i] : 0;
  for (int step = 16; step > 0; step /= 2) sum += __shfl_down_sync(0xffffffff, sum, step);
  if (i % 32 == 0 && i < n) out[i / 32] = sum;
}
// wrong output
// - step > 0
// + step > 1

// exercise warp_votes
__global__ void warp_votes(const int* x, int* out, int n) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  unsigned votes = __ballot_sync(0xffffffff, i < n && x[i] > 0);
  if (i % 32 == 0 && i < n) out[i / 32] = __popc(votes);
}
// wrong bug
// - i < n && x[i] > 0
// + x[i] > 0

// exercise smallest
__global__ void smallest(const int* x, int* least, int n) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) atomicMin(least, x[i]);
}
// wrong bug
// - atomicMin(least, x[i])
// + if (x[i] < *least) atomicExch(least, x[i])

// exercise total
__global__ void total(const int* x, int* sum, int n) {
  int i = blockIdx.x * blockDim.x + threadIdx.x, part = i < n ? x[i] : 0;
  for (int step = 16; step > 0; step /= 2) part += __shfl_down_sync(0xffffffff, part, step);
  if (threadIdx.x % 32 == 0) atomicAdd(sum, part);
}
// wrong output
// - threadIdx.x % 32 == 0
// + threadIdx.x == 0

// exercise tally
__global__ void tally(const int* x, int* bins, int n) {
  __shared__ int own[100];
  for (int bin = threadIdx.x; bin < 100; bin += blockDim.x) own[bin] = 0;
  __syncthreads();
  for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < n; i += gridDim.x * blockDim.x)
    atomicAdd(&own[x[i]], 1);
  __syncthreads();
  for (int bin = threadIdx.x; bin < 100; bin += blockDim.x) atomicAdd(&bins[bin], own[bin]);
}
// wrong bug
// - atomicAdd(&bins[bin], own[bin])
// + bins[bin] += own[bin]

// exercise warp_scan
__global__ void warp_scan(const int* x, int* out, int n) {
  int i = blockIdx.x * blockDim.x + threadIdx.x, sum = i < n ? x[i] : 0;
  for (int step = 1; step < 32; step *= 2) {
    int below = __shfl_up_sync(0xffffffff, sum, step);
    if (i % 32 >= step) sum += below;
  }
  if (i < n) out[i] = sum;
}
// wrong output
// - if (i % 32 >= step)
// + if (i >= step)

// exercise offsets
__global__ void offsets(const int* x, int* out, int n) {
  __shared__ int s[256];
  int t = threadIdx.x, own = t < n ? x[t] : 0, sum = own;
  for (int step = 1; step < 256; step *= 2) {
    s[t] = sum;
    __syncthreads();
    if (t >= step) sum += s[t - step];
    __syncthreads();
  }
  if (t < n) out[t] = sum - own;
}
// wrong output
// - sum - own
// + sum

// exercise compact
__global__ void compact(const int* x, int* out, int* count, int n) {
  __shared__ int s[256];
  int t = threadIdx.x, own = t < n ? x[t] : 0, sum = own > 0;
  for (int step = 1; step < 256; step *= 2) {
    s[t] = sum;
    __syncthreads();
    if (t >= step) sum += s[t - step];
    __syncthreads();
  }
  if (own > 0) out[sum - 1] = own;
  if (t == 255) *count = sum;
}
// wrong output
// - out[sum - 1]
// + out[sum]
