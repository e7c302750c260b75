#include "call.h"

#include "../runtime/memory.h"

namespace stand_in {

// SplitMix64's number at `index` of the sequence that starts from `key`.
std::uint64_t hashed(std::uint64_t key, std::uint64_t index) {
  std::uint64_t bits = key + (index + 1) * 0x9e3779b97f4a7c15;
  bits = (bits ^ (bits >> 30)) * 0xbf58476d1ce4e5b9;
  bits = (bits ^ (bits >> 27)) * 0x94d049bb133111eb;
  return bits ^ (bits >> 31);
}

std::uint64_t RandomState::key() const { return hashed(hashed(seed, 0), offset); }

at::Tensor shadow(const at::Tensor& tensor) {
  if (!tensor.defined() || !tensor.is_cuda()) return tensor;
  c10::Storage bytes(c10::Storage::use_byte_size_t(), tensor.storage().nbytes(),
                     c10::DataPtr(shadow_of(tensor.storage().data()), c10::kCPU));
  const at::Tensor on_cpu = at::detail::make_tensor<c10::TensorImpl>(
      std::move(bytes), c10::DispatchKeySet(c10::DispatchKey::CPU), tensor.dtype());
  on_cpu.unsafeGetTensorImpl()->set_sizes_and_strides(tensor.sizes(), tensor.strides(), tensor.storage_offset());
  return on_cpu;
}

void fill_with_garbage(const at::Tensor& tensor) {
  if (tensor.is_cuda()) fill_with_garbage(shadow_of(tensor.storage().data()), tensor.storage().nbytes());
}

c10::IValue Call::argument(std::string_view name) const {
  const std::optional<int> index = schema.argumentIndexWithName(name);
  return index ? arguments[*index] : c10::IValue();
}

at::Tensor Call::tensor(std::string_view name) const {
  const c10::IValue value = argument(name);
  return value.isNone() ? at::Tensor() : shadow(value.toTensor());
}

at::Tensor Call::result(std::size_t index) const { return shadow(results.at(index).toTensor()); }

}  // namespace stand_in
