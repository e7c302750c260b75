//! What the stages of the trainer's text encoder hold.

use super::{FLOAT, INDEX, Shapes, Stage};
use crate::workload::model::encoder::{EncoderConfig, Family};

/// In numbers. The CPU's attention pads each row of weights to a multiple of it.
const CACHE_LINE: f64 = 16.0;

pub(super) fn stages(config: &EncoderConfig, length: f64, shapes: Shapes) -> Vec<Stage> {
    let Shapes { batch, classes, number, on_gpu } = shapes;
    let [width, inner, heads] =
        [config.width, config.inner_width, config.heads].map(|size| size as f64);
    let (tokens, is_fp32) = (batch * length, number == FLOAT);
    // The trainer's own attention is for fp32 on x86 processors.
    let is_fused = on_gpu || is_fp32 && cfg!(target_arch = "x86_64");
    let hidden = tokens * width * FLOAT;
    // A GPU's dropout keeps a byte for each unit; that of the CPU keeps nothing.
    let mask = |numbers: f64| if on_gpu && config.dropout > 0.0 { numbers } else { 0.0 };
    let embedding = Stage {
        parameters: (config.vocabulary + config.positions + config.token_types + 2) as f64 * width,
        largest_parameter: config.vocabulary as f64 * width,
        input: tokens * INDEX,
        saved: 3.0 * tokens * INDEX + hidden + mask(tokens * width),
        scratch: 2.0 * hidden,
        working: 2.0 * hidden,
    };
    let matrices = 4.0 * width * width + 2.0 * width * inner;
    let layer = |queries: f64| {
        let (narrow, wide) = (queries * width, queries * inner);
        // The products' input; then queries, keys, values and context.
        let projected = (tokens * width + 2.0 * (narrow + tokens * width)) * number;
        let attention = if on_gpu {
            // A fused kernel keeps one number for each query.
            queries * heads * FLOAT
        } else if is_fused {
            queries * heads * (length / CACHE_LINE).ceil() * CACHE_LINE * FLOAT
        } else {
            // libtorch's operators keep the scaled queries, and the weights before and after dropout.
            let copies = if config.attention_dropout > 0.0 { 2.0 } else { 1.0 };
            (narrow + queries * heads * length * copies) * number
        };
        // In fp32, only the matrices that are stacked for one product are copied.
        let copied = if is_fp32 { 3.0 * width * width } else { matrices } * number;
        let normalised = 2.0 * (narrow + 2.0 * queries) * FLOAT;
        let dropped = mask(narrow) * if config.family == Family::DistilBert { 1.0 } else { 2.0 };
        let one_text = if is_fused { 0.0 } else { 2.0 * heads * length * queries / batch * number };
        Stage {
            parameters: matrices + 9.0 * width + inner,
            largest_parameter: width * inner.max(width),
            input: hidden,
            saved: projected
                + attention
                + normalised
                + dropped
                + (narrow + 2.0 * wide) * number
                + copied,
            scratch: (wide * number + narrow * FLOAT).max(one_text).max(2.0 * hidden),
            working: hidden
                + (2.0 * wide * number + 5.0 * narrow * FLOAT).max(3.0 * hidden + one_text),
        }
    };
    let head = Stage {
        parameters: (width + 1.0) * (width + classes),
        largest_parameter: width * width.max(classes),
        input: batch * width * FLOAT,
        saved: batch * (3.0 * width + 2.0 * classes) * FLOAT
            + shapes.cast(width * (width + classes)),
        scratch: batch * (width + classes) * FLOAT,
        working: batch * (width + classes) * FLOAT,
    };
    let mut stages = vec![embedding];
    stages.extend(std::iter::repeat_n(layer(tokens), config.layers - 1));
    stages.extend([layer(batch), head]);
    stages
}
