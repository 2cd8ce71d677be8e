// exercise squares
__global__ void squares(int* out) {
  int i = threadIdx.x;
  out[i] = i * i;
}
// wrong output
// - i * i
// + i ^ 2

// exercise subtract
__global__ void subtract(const float* a, const float* b, float* out) {
  int i = threadIdx.x;
  out[i] = a[i] - b[i];
}
// wrong output
// - threadIdx.x
// + blockIdx.x

// exercise reverse
__global__ void reverse(const int* x, int* out, int n) {
  int i = threadIdx.x;
  out[i] = x[n - 1 - i];
}
// wrong bug
// - n - 1 - i
// + n - i

// exercise relu
__global__ void relu(const float* x, float* out, int n) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) out[i] = fmaxf(x[i], 0);
}
// wrong output
// - blockIdx.x * blockDim.x + threadIdx.x
// + threadIdx.x

// exercise changes
__global__ void changes(const int* x, int* out, int n) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) out[i] = x[i] - (i > 0 ? x[i - 1] : 0);
}
// wrong output
// - i > 0
// + threadIdx.x > 0

// exercise saxpy
__global__ void saxpy(float a, const float* x, float* y, int n) {
  for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < n; i += gridDim.x * blockDim.x)
    y[i] += a * x[i];
}
// wrong bug
// - i += gridDim.x * blockDim.x
// + i += blockDim.x

// exercise mirror
__global__ void mirror(const float* image, float* out, int width, int height) {
  int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y;
  if (x < width && y < height) out[y * width + x] = image[y * width + width - 1 - x];
}
// wrong output
// - image[y * width + width - 1 - x]
// + image[(height - 1 - y) * width + x]

// exercise grey
__global__ void grey(const float* rgb, float* out, int width, int height) {
  int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y;
  if (x >= width || y >= height) return;
  int p = y * width + x;
  const float* colour = rgb + 3 * p;
  out[p] = 0.3f * colour[0] + 0.6f * colour[1] + 0.1f * colour[2];
}
// wrong output
// - 3 * p
// + p

// exercise dilate
__global__ void dilate(const float* image, float* out, int width, int height) {
  int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y;
  if (x >= width || y >= height) return;
  float most = -INFINITY;
  for (int dy = -1; dy <= 1; dy++)
    for (int dx = -1; dx <= 1; dx++) {
      int row = min(max(y + dy, 0), height - 1), column = min(max(x + dx, 0), width - 1);
      most = fmaxf(most, image[row * width + column]);
    }
  out[y * width + x] = most;
}
// wrong output
// - dx <= 1
// + dx < 1

// exercise round_trip
#include <cstdio>
#include <cstdlib>
__global__ void twice(int* x, int n) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) x[i] *= 2;
}
int main(int argc, char** argv) {
  int n = atoi(argv[1]), *host = new int[n], *device;
  for (int i = 0; i < n; i++) host[i] = i;
  cudaMalloc(&device, n * sizeof(int));
  cudaMemcpy(device, host, n * sizeof(int), cudaMemcpyHostToDevice);
  twice<<<(n + 255) / 256, 256>>>(device, n);
  cudaMemcpy(host, device, n * sizeof(int), cudaMemcpyDeviceToHost);
  cudaFree(device);
  for (int i = 0; i < n; i++) printf("%d ", host[i]);
}
// wrong output
// - (n + 255) / 256, 256
// + 1, 256

// exercise two_steps
#include <cstdio>
#include <cstdlib>
__global__ void fill_squares(int* out, int n) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) out[i] = i * i;
}
__global__ void gaps(const int* x, int* out, int n) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) out[i] = x[i + 1] - x[i];
}
int main(int argc, char** argv) {
  int n = atoi(argv[1]), *host = new int[n], *squares, *out;
  cudaMalloc(&squares, (n + 1) * sizeof(int));
  cudaMalloc(&out, n * sizeof(int));
  fill_squares<<<n / 256 + 1, 256>>>(squares, n + 1);
  gaps<<<(n + 255) / 256, 256>>>(squares, out, n);
  cudaMemcpy(host, out, n * sizeof(int), cudaMemcpyDeviceToHost);
  cudaFree(squares), cudaFree(out);
  for (int i = 0; i < n; i++) printf("%d ", host[i]);
}
// wrong bug
// - cudaFree(squares), cudaFree(out);
// + cudaFree(out);

// exercise pair_sums
__global__ void pair_sums(const int* x, int* out, int n) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) out[i] = x[i] + (i + 1 < n ? x[i + 1] : 0);
}
// wrong output
// - if (i < n)
// + if (i < n - 1)

// exercise rotate
__global__ void rotate(int* x, int n) {
  int i = threadIdx.x, next = x[(i + 1) % n];
  __syncthreads();
  x[i] = next;
}
// wrong bug
// - __syncthreads
// + __syncwarp

// exercise row_sums
__global__ void row_sums(const int* x, int* out, int width, int height) {
  __shared__ int sums[32];
  int t = threadIdx.x, row = blockIdx.x * blockDim.x + t;
  if (row >= height) return;
  sums[t] = 0;
  for (int column = 0; column < width; column++) sums[t] += x[row * width + column];
  out[row] = sums[t];
}
// wrong output
// - row * width
// + row * height
