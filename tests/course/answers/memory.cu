// exercise brighten
__global__ void brighten(float* image, int width, int height) {
  int column = blockIdx.x * blockDim.x + threadIdx.x, row = blockIdx.y * blockDim.y + threadIdx.y;
  if (row < height && column < width) image[row * width + column] += 0.25f;
}
// wrong budget
// - row * width + column
// + column * height + row

// exercise halve
__global__ void halve(float* x, int n) {
  int first = blockIdx.x * blockDim.x + threadIdx.x;
  for (int i = first; i < n; i += gridDim.x * blockDim.x) x[i] /= 2;
}
// wrong budget
// - blockIdx.x * blockDim.x + threadIdx.x
// + threadIdx.x * gridDim.x + blockIdx.x

// exercise row_totals
__global__ void row_totals(const float* image, float* out, int width) {
  __shared__ float sums[32];
  int t = threadIdx.x;
  float sum = 0;
  for (int column = t; column < width; column += 32) sum += image[blockIdx.x * width + column];
  sums[t] = sum;
  __syncthreads();
  if (t > 0) return;
  for (int i = 1; i < 32; i++) sum += sums[i];
  out[blockIdx.x] = sum;
}
// wrong output
// - column += 32
// + column++

// exercise smooth
__global__ void smooth(const float* x, float* out, int n) {
  __shared__ float near[256 + 8];
  int start = blockIdx.x * 256, t = threadIdx.x;
  for (int j = t; j < 256 + 8; j += 256) {
    int i = start + j - 4;
    near[j] = i >= 0 && i < n ? x[i] : 0;
  }
  __syncthreads();
  float sum = 0;
  for (int j = 0; j < 9; j++) sum += near[t + j];
  if (start + t < n) out[start + t] = sum / 9;
}
// wrong bug
// - j < 256 + 8
// + j < 256

// exercise transpose
__global__ void transpose(const float* image, float* out, int width, int height) {
  __shared__ float tile[32][33];
  int x = threadIdx.x, y = threadIdx.y, left = 32 * blockIdx.x, top = 32 * blockIdx.y;
  if (left + x < width && top + y < height) tile[y][x] = image[(top + y) * width + left + x];
  __syncthreads();
  if (left + y < width && top + x < height) out[(left + y) * height + top + x] = tile[x][y];
}
// wrong budget
// - [33]
// + [32]

// exercise eight_sums
__device__ int place(int j) { return j + j / 32; }
__global__ void eight_sums(const int* x, int* out, int n) {
  __shared__ int s[2 * 256];
  int t = threadIdx.x, start = 256 * blockIdx.x;
  for (int j = t; j < 256; j += 32) s[place(j)] = start + j < n ? x[start + j] : 0;
  __syncthreads();
  int sum = 0;
  for (int j = 0; j < 8; j++) sum += s[place(8 * t + j)];
  if (start + 8 * t < n) out[32 * blockIdx.x + t] = sum;
}
// wrong budget
// - j + j / 32
// + j + 1

// exercise product
__global__ void product(const float* a, const float* b, float* c, int m, int n, int k) {
  int column = blockIdx.x * blockDim.x + threadIdx.x, row = blockIdx.y * blockDim.y + threadIdx.y;
  if (row >= m || column >= n) return;
  float sum = 0;
  for (int i = 0; i < k; i++) sum += a[row * k + i] * b[i * n + column];
  c[row * n + column] = sum;
}
// wrong output
// - b[i * n + column]
// + b[i * k + column]

// exercise tiled_product
__global__ void tiled_product(const float* a, const float* b, float* c, int m, int n, int k) {
  __shared__ float left[16][16], right[16][16];
  int x = threadIdx.x, y = threadIdx.y, row = 16 * blockIdx.y + y, column = 16 * blockIdx.x + x;
  float sum = 0;
  for (int start = 0; start < k; start += 16) {
    left[y][x] = row < m && start + x < k ? a[row * k + start + x] : 0;
    right[y][x] = column < n && start + y < k ? b[(start + y) * n + column] : 0;
    __syncthreads();
    for (int i = 0; i < 16; i++) sum += left[y][i] * right[i][x];
    __syncthreads();  // before the next tiles
  }
  if (row < m && column < n) c[row * n + column] = sum;
}
// wrong bug
// - __syncthreads();  // before
// + // before

// exercise coarse_product
__global__ void coarse_product(const float* a, const float* b, float* c, int m, int n, int k) {
  __shared__ float left[16][16], right[16][16];
  int x = threadIdx.x, first = 4 * threadIdx.y, top = 16 * blockIdx.y, column = 16 * blockIdx.x + x;
  float sums[4] = {};
  for (int start = 0; start < k; start += 16) {
    for (int y = first; y < first + 4; y++) {
      left[y][x] = top + y < m && start + x < k ? a[(top + y) * k + start + x] : 0;
      right[y][x] = column < n && start + y < k ? b[(start + y) * n + column] : 0;
    }
    __syncthreads();
    for (int i = 0; i < 16; i++) {
      float shared_by_all = right[i][x];
      for (int j = 0; j < 4; j++) sums[j] += left[first + j][i] * shared_by_all;
    }
    __syncthreads();
  }
  for (int j = 0; j < 4; j++)
    if (top + first + j < m && column < n) c[(top + first + j) * n + column] = sums[j];
}
// wrong output
// - left[first + j][i]
// + left[j][i]

// exercise slim
__global__ void slim(const int* x, int* out, int n) {
  __shared__ int s[256];
  int t = threadIdx.x, i = blockIdx.x * 256 + t;
  s[t] = i < n ? x[i] : 0;
  __syncthreads();
  if (i < n) out[i] = s[255 - t];
}
// wrong budget
// - s[256]
// + s[1024]

// exercise any_block
__global__ void any_block(const int* x, int* out, int n) {
  extern __shared__ int s[];
  int t = threadIdx.x, i = blockIdx.x * blockDim.x + t;
  s[t] = i < n ? x[i] : 0;
  for (int count = blockDim.x; count > 1;) {
    int kept = (count + 1) / 2;
    __syncthreads();
    if (t < kept && t + kept < count) s[t] += s[t + kept];
    count = kept;
  }
  if (t == 0) out[blockIdx.x] = s[0];
}
// wrong output
// - (count + 1) / 2
// + count / 2

// exercise cubic
__global__ void cubic(const float* x, float* out, int first, int n) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i >= n) return;
  float powers[4] = {1, x[i], x[i] * x[i], x[i] * x[i] * x[i]}, sum = 0;
  for (int p = 0; p < 4; p++)
    if (p >= first) sum += powers[p];
  out[i] = sum;
}
// wrong output
// - p >= first
// + p > first

// exercise strip_product
#include <mma.h>
using namespace nvcuda;
__global__ void strip_product(const half* a, const half* b, float* c, int k) {
  wmma::fragment<wmma::matrix_a, 16, 16, 16, half, wmma::row_major> left;
  wmma::fragment<wmma::matrix_b, 16, 16, 16, half, wmma::row_major> right;
  wmma::fragment<wmma::accumulator, 16, 16, 16, float> sum;
  wmma::fill_fragment(sum, 0);
  for (int i = 0; i < k; i += 16) {
    wmma::load_matrix_sync(left, a + i, k);
    wmma::load_matrix_sync(right, b + 16 * i, 16);
    wmma::mma_sync(sum, left, right, sum);
  }
  wmma::store_matrix_sync(c, sum, 16, wmma::mem_row_major);
}
// wrong output
// - a + i, k
// + a + i, 16

// exercise tensor_gemm
#include <mma.h>
using namespace nvcuda;
__global__ void tensor_gemm(const half* a, const half* b, float* c, int n, int k) {
  wmma::fragment<wmma::matrix_a, 16, 16, 16, half, wmma::row_major> left;
  wmma::fragment<wmma::matrix_b, 16, 16, 16, half, wmma::row_major> right;
  wmma::fragment<wmma::accumulator, 16, 16, 16, float> sum;
  int top = 16 * blockIdx.y, column = 16 * blockIdx.x;
  float* corner = c + top * n + column;
  wmma::load_matrix_sync(sum, corner, n, wmma::mem_row_major);
  for (int i = 0; i < k; i += 16) {
    wmma::load_matrix_sync(left, a + top * k + i, k);
    wmma::load_matrix_sync(right, b + i * n + column, n);
    wmma::mma_sync(sum, left, right, sum);
  }
  wmma::store_matrix_sync(corner, sum, n, wmma::mem_row_major);
}
// wrong output
// - wmma::load_matrix_sync(sum, corner, n, wmma::mem_row_major);
// + wmma::fill_fragment(sum, 0);
