#pragma once

#include <functional>
#include <torch/csrc/distributed/c10d/Work.hpp>

#include "bridge.h"

namespace vbsweep {

// Starts to sum a full bucket over the ranks.
using Send = std::function<c10::intrusive_ptr<c10d::Work>(at::Tensor flat)>;

std::unique_ptr<Buckets> make_buckets(Send send);

}  // namespace vbsweep
