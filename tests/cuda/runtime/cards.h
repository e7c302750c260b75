// The cards that the stand-in pretends to have, and each thread's current one.
#pragma once

#include <cuda_runtime_api.h>

#include <cstddef>

namespace stand_in {

// As many as NVML's stand-in has.
constexpr int kMostCards = 4;
constexpr int kRuntimeVersion = 13000;

// The whole number in an environment variable.
long setting(const char* variable, long otherwise);

int driver_version();
// Ten times the major number plus the minor one, as in "sm_90".
int compute_capability();
std::size_t card_bytes();

// The cards that CUDA_VISIBLE_DEVICES leaves. A device is an index among those.
int device_count();
bool is_device(int device);
cudaDeviceProp properties(int device);
// False for an attribute that the stand-in does not know.
bool read_attribute(int device, cudaDeviceAttr attribute, int* value);

int& current_device();
bool has_context(int device);

// Keeps an error for cudaGetLastError, and returns it.
cudaError_t fail(cudaError_t error);
cudaError_t& last_error();

// Fails if the driver is too old or no card is visible.
cudaError_t check_driver();
// The same, and the current device gets its context if it has none.
cudaError_t use_device();

}  // namespace stand_in
