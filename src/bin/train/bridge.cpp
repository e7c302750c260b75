#include "vbsweep/src/bin/train/bridge.rs.h"

#include <ATen/DeviceAccelerator.h>
#include <ATen/core/Tensor.h>
#include <ATen/ops/_foreach_norm.h>
#include <ATen/ops/_fused_adamw.h>
#include <ATen/ops/linalg_vector_norm.h>
#include <ATen/ops/stack.h>
#include <c10/core/GradMode.h>
#include <malloc.h>

#include <climits>
#include <vector>

namespace vbsweep {
namespace {

std::vector<at::Tensor> tensors(Tensors references) {
  std::vector<at::Tensor> list;
  for (const TensorRef& reference : references) list.push_back(*reference.pointer);
  return list;
}

std::vector<at::Tensor> gradients(Tensors parameters) {
  std::vector<at::Tensor> list;
  for (const TensorRef& parameter : parameters) {
    const at::Tensor& gradient = parameter.pointer->grad();
    // The fused kernel walks raw memory, and does not check this itself on a CPU.
    TORCH_CHECK(gradient.defined() && gradient.is_contiguous(), "a parameter has no dense gradient");
    list.push_back(gradient);
  }
  return list;
}

}  // namespace

void fused_adamw(Tensors parameters, Tensors means, Tensors variances, TensorRef step,
                 TensorRef gradient_divisor, AdamWSettings settings) {
  c10::NoGradGuard no_grad;
  const std::vector<at::Tensor> steps(parameters.size(), *step.pointer);
  std::optional<at::Tensor> divisor;
  if (gradient_divisor.pointer) divisor = *gradient_divisor.pointer;
  at::_fused_adamw_(tensors(parameters), gradients(parameters), tensors(means), tensors(variances),
                    /*max_exp_avg_sqs=*/{}, steps, settings.learning_rate, settings.beta1,
                    settings.beta2, settings.weight_decay, settings.epsilon, /*amsgrad=*/false,
                    /*maximize=*/false, divisor, /*found_inf=*/std::nullopt);
}

void gradient_norm(Tensors parameters, TensorRef out) {
  c10::NoGradGuard no_grad;
  out.pointer->copy_(at::linalg_vector_norm(at::stack(at::_foreach_norm(gradients(parameters)))));
}

void clear_gradients(Tensors parameters) {
  for (const TensorRef& parameter : parameters) parameter.pointer->mutable_grad().reset();
}

std::int64_t peak_gpu_bytes() {
  const auto all_pools = static_cast<std::size_t>(c10::CachingAllocator::StatType::AGGREGATE);
  return at::accelerator::getDeviceStats(0).allocated_bytes[all_pools].peak;
}

void keep_freed_memory() {
#ifdef __GLIBC__
  mallopt(M_MMAP_MAX, 0);
  mallopt(M_TRIM_THRESHOLD, INT_MAX);
#endif
}

}  // namespace vbsweep
