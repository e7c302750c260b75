/* Prints the processor's peak in GFLOP/s: fp32 multiply-adds that never leave the registers, on every thread.
 * It is the best of five attempts. */
#include <omp.h>
#include <stdio.h>

#ifdef __AVX512F__
enum { LANES = 16 };
#else
enum { LANES = 8 };
#endif
/* Each sum waits for its own last result, so it takes this many to keep the arithmetic units full. */
enum { SUMS = 12, ROUNDS = 100000000, ATTEMPTS = 5 };

typedef float Vector __attribute__((vector_size(4 * LANES)));

/* These are volatile, so that the compiler can neither compute the sums ahead nor drop them. */
static volatile float factor = 0.999f, term = 1e-3f, result;

static void multiply_and_add(void) {
  const Vector zero = {0}, factors = zero + factor, terms = zero + term;
  Vector sums[SUMS];
  for (int sum = 0; sum < SUMS; sum++) sums[sum] = zero + (float)sum;
  for (long round = 0; round < ROUNDS; round++) {
#pragma GCC unroll 12
    for (int sum = 0; sum < SUMS; sum++) sums[sum] = sums[sum] * factors + terms;
  }
  for (int sum = 0; sum < SUMS; sum++) result = sums[sum][0] + sums[sum][LANES - 1];
}

int main(void) {
  double best = 0;
  for (int attempt = 0; attempt < ATTEMPTS; attempt++) {
    const double start = omp_get_wtime();
#pragma omp parallel
    multiply_and_add();
    const double flops = 2.0 * LANES * SUMS * ROUNDS * omp_get_max_threads() / (omp_get_wtime() - start);
    if (flops > best) best = flops;
  }
  printf("%.0f\n", best / 1e9);
}
