// What tch does not wrap. See bridge.rs.
#pragma once

#include <cstdint>

#include "rust/cxx.h"

namespace at {
class Tensor;
}

namespace vbsweep {

struct TensorRef;
struct AdamWSettings;
using Tensors = rust::Slice<const TensorRef>;

void fused_adamw(Tensors parameters, Tensors means, Tensors variances, TensorRef step,
                 TensorRef gradient_divisor, AdamWSettings settings);
void gradient_norm(Tensors parameters, TensorRef out);
void clear_gradients(Tensors parameters);
std::int64_t peak_gpu_bytes();
void keep_freed_memory();

}  // namespace vbsweep
