// A batch norm in training with the shortcut and the ReLU behind it, over pixels whose channels lie side by side.
#pragma once

#include "vector.h"

namespace vbsweep::cpu {
namespace {

// Calls `visit(at, channel, count)` for each vector of each row, where `at` counts from the first row.
template <class Visit>
inline INLINED void for_pixels(Index rows, Index channels, Visit visit) {
  for (Index row = 0; row < rows; ++row) {
    for_vectors(channels, [&](Index channel, Index count) INLINED { visit(row * channels + channel, channel, count); });
  }
}

inline INLINED void add_to(float* sums, Vector more, Index count) { store(sums, load(sums, count) + more, count); }

void channel_moments(const float* input, Index rows, Index channels, float* moments) {
  float *means = moments, *squares = moments + channels;
  // Distances are taken from the first row. Plain squares would lose the variance to rounding where the mean is large.
  for_pixels(rows, channels, [&](Index at, Index channel, Index count) INLINED {
    const Vector distance = load_stream(input + at, count) - load(input + channel, count);
    add_to(means + channel, distance, count);
    add_to(squares + channel, distance * distance, count);
  });
  for (Index channel = 0; channel < channels; ++channel) {
    const float offset = means[channel] / rows;
    squares[channel] -= offset * means[channel];
    means[channel] = input[channel] + offset;
  }
}

inline INLINED Vector centred(const BatchNorm& norm, Index at, Index channel, Index count) {
  return load_stream(norm.input + at, count) - load(norm.mean + channel, count);
}

inline INLINED Vector normalised(const BatchNorm& norm, Index at, Index channel, Index count) {
  return centred(norm, at, channel, count) * load(norm.factor + channel, count) + load(norm.shift + channel, count);
}

// The gradient before the ReLU. Computing the ReLU's input again is cheaper than reading its output.
inline INLINED Vector before_relu(const BatchNorm& norm, const float* gradient, Index at, Index channel, Index count) {
  const Vector incoming = load_stream(gradient + at, count);
  if (!norm.has_relu) return incoming;
  return normalised(norm, at, channel, count) <= 0.0f ? Vector{} : incoming;
}

void batch_norm(BatchNorm norm, const float* shortcut, float* out) {
  for_pixels(norm.rows, norm.channels, [&](Index at, Index channel, Index count) INLINED {
    Vector result = normalised(norm, at, channel, count);
    if (shortcut) result += load_stream(shortcut + at, count);
    // This form lets a NaN through, so that a run that diverges is noticed.
    if (norm.has_relu) result = result < 0.0f ? Vector{} : result;
    store_stream(out + at, result, count);
  });
}

void batch_norm_sums(BatchNorm norm, const float* gradient, const float* out, float* passed, float* sums) {
  for_pixels(norm.rows, norm.channels, [&](Index at, Index channel, Index count) INLINED {
    Vector own;
    if (out) {
      own = load_stream(out + at, count) <= 0.0f ? Vector{} : load_stream(gradient + at, count);
      store_stream(passed + at, own, count);
    } else {
      own = before_relu(norm, gradient, at, channel, count);
    }
    add_to(sums + channel, own, count);
    add_to(sums + norm.channels + channel, own * centred(norm, at, channel, count), count);
  });
}

void batch_norm_backward(BatchNorm norm, const float* gradient, const float* terms, float* of_input) {
  for_pixels(norm.rows, norm.channels, [&](Index at, Index channel, Index count) INLINED {
    const Vector along_input = centred(norm, at, channel, count) * load(terms + norm.channels + channel, count);
    const Vector rest = before_relu(norm, gradient, at, channel, count) - load(terms + channel, count) - along_input;
    store(of_input + at, rest * load(norm.factor + channel, count), count);
  });
}

}  // namespace
}  // namespace vbsweep::cpu
