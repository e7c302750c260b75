#include "table.h"

#include "adamw.h"
#include "attention.h"
#include "batch_norm.h"
#include "layer_norm.h"
#include "product.h"

namespace vbsweep::cpu {

// build.rs defines this name as `avx512` or `avx2`.
const Kernels INSTRUCTION_SET{
    kTileColumns,      pack_next_block,
    multiply_group,    attend,
    attend_backward,   add_and_normalise,
    add_and_normalise_backward,
    channel_moments,   batch_norm,
    batch_norm_sums,   batch_norm_backward,
    adamw,             sum_of_squares};

}  // namespace vbsweep::cpu
