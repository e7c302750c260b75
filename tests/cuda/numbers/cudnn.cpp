// cuDNN's operators, by way of the CPU's own convolution and batch norm.
#include <ATen/ops/convolution.h>
#include <ATen/ops/native_batch_norm.h>
#include <ATen/ops/native_batch_norm_backward.h>

#include "twins.h"

namespace stand_in {
namespace {

at::Tensor widened(const at::Tensor& tensor) {
  return tensor.to(c10::promoteTypes(tensor.scalar_type(), at::kFloat));
}

}  // namespace

void cudnn_convolution(Call& call) {
  const std::vector<std::int64_t> stride = call.argument("stride").toIntVector();
  const std::vector<std::int64_t> no_output_padding(stride.size(), 0);
  call.result(0).copy_(at::convolution(widened(call.tensor("self")), widened(call.tensor("weight")),
                                       /*bias=*/{}, stride, call.argument("padding").toIntVector(),
                                       call.argument("dilation").toIntVector(), /*transposed=*/false,
                                       no_output_padding, call.argument("groups").toInt()));
}

// Both cuDNN and the CPU save the mean and the inverse of the standard deviation.
void cudnn_batch_norm(Call& call) {
  const bool is_training = call.argument("training").toBool();
  const auto [output, mean, inverse_deviation] = at::native_batch_norm(
      widened(call.tensor("input")), call.tensor("weight"), call.tensor("bias"), call.tensor("running_mean"),
      call.tensor("running_var"), is_training, call.argument("exponential_average_factor").toDouble(),
      call.argument("epsilon").toDouble());
  call.result(0).copy_(output);
  if (is_training) {
    call.result(1).copy_(mean);
    call.result(2).copy_(inverse_deviation);
  }
}

void cudnn_batch_norm_backward(Call& call) {
  const auto [of_input, of_weight, of_bias] = at::native_batch_norm_backward(
      widened(call.tensor("grad_output")), widened(call.tensor("input")), call.tensor("weight"),
      call.tensor("running_mean"), call.tensor("running_var"), call.tensor("save_mean"),
      call.tensor("save_var"), /*train=*/true, call.argument("epsilon").toDouble(), {true, true, true});
  call.result(0).copy_(of_input);
  call.result(1).copy_(of_weight);
  call.result(2).copy_(of_bias);
}

}  // namespace stand_in
