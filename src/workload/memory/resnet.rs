//! What the stages of the trainer's ResNet hold.

use super::{FLOAT, INDEX, Shapes, Stage};
use crate::workload::model::resnet::{Convolution, ResNetConfig};

fn kernel_size(convolution: &Convolution) -> f64 {
    (convolution.inputs * convolution.outputs * convolution.kernel.pow(2)) as f64
}

fn with_norm(convolution: &Convolution) -> f64 {
    kernel_size(convolution) + 2.0 * convolution.outputs as f64
}

pub(super) fn stages(config: &ResNetConfig, image_size: f64, shapes: Shapes) -> Vec<Stage> {
    let Shapes { batch, classes, number, .. } = shapes;
    let numbers = |channels: i64, side: f64| batch * channels as f64 * side * side;
    let shrunk = |side: f64, stride: i64| (side / stride as f64).ceil();

    let stem = config.stem();
    let mut side = shrunk(shrunk(image_size, stem.stride), 2);
    let (pixels, pooled) = (numbers(3, image_size), numbers(stem.outputs, side));
    let convolved = numbers(stem.outputs, shrunk(image_size, stem.stride)) * number;
    // In half precision, the standardised pixels stay in fp32 as well until the stem has ended.
    let uncast = if number < FLOAT { pixels * FLOAT } else { 0.0 };
    let mut stages = vec![Stage {
        parameters: with_norm(&stem),
        largest_parameter: kernel_size(&stem),
        input: pixels,
        saved: pixels * (1.0 + number) + 2.0 * convolved + pooled * INDEX,
        scratch: (2.0 * convolved - pooled * INDEX).max(uncast),
        working: pixels * (1.0 + FLOAT) + 2.0 * convolved,
    }];
    for block in config.blocks() {
        let input = numbers(block.path[0].inputs, side) * number;
        let outputs = block.path.iter().map(|convolution| {
            side = shrunk(side, convolution.stride);
            numbers(convolution.outputs, side) * number
        });
        let outputs = Vec::from_iter(outputs);
        let output = outputs.last().copied().unwrap_or_default();
        let units = || block.path.iter().chain(&block.shortcut);
        let shortcut = if block.shortcut.is_some() { output } else { 0.0 };
        stages.push(Stage {
            parameters: units().map(with_norm).sum(),
            largest_parameter: units().map(kernel_size).fold(0.0, f64::max),
            input,
            // Each convolution's input and output. The block's own output is the next one's input.
            saved: input + 2.0 * outputs.iter().sum::<f64>() - output
                + shortcut
                + shapes.cast(units().map(kernel_size).sum()),
            scratch: 3.0 * output,
            working: input + 2.0 * output + shortcut,
        });
    }
    let (features, input) = (config.features() as f64, numbers(config.features(), side) * number);
    stages.push(Stage {
        parameters: (features + 1.0) * classes,
        largest_parameter: features * classes,
        input,
        saved: input + batch * (features + 2.0 * classes) * FLOAT,
        scratch: input,
        working: input,
    });
    stages
}
