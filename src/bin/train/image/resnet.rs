//! A ResNet with a classification head. Its weights go by transformers' names, or by those
//! that timm and torchvision share.

use anyhow::Result;
use tch::{Kind, Tensor};
use vbsweep::internal::{Convolution, ResNetConfig};

use crate::bridge::cpu::{self, AfterNorm};
use crate::model::{Model, Pass};
use crate::weights::{Initial, Wanted, Weights};

/// Of ImageNet's colours.
pub const MEAN: [f64; 3] = [0.485, 0.456, 0.406];
pub const DEVIATION: [f64; 3] = [0.229, 0.224, 0.225];
const NORM_MOMENTUM: f64 = 0.1;
const NORM_EPSILON: f64 = 1e-5;

/// A convolution and its batch norm.
struct Unit {
    shape: Convolution,
    kernel: Tensor,
    scale: Tensor,
    shift: Tensor,
    mean: Tensor,
    variance: Tensor,
}

struct Block {
    path: Vec<Unit>,
    shortcut: Option<Unit>,
}

pub struct ResNet {
    /// Bytes times the first, plus the second, are standardised colours.
    standardising: [Tensor; 2],
    stem: Unit,
    blocks: Vec<Block>,
    head_weight: Tensor,
    head_bias: Tensor,
}

impl Unit {
    /// As in the study and in torchvision's recipe, the norm's parameters decay too.
    fn new(
        shape: Convolution,
        name: &str,
        [convolution, norm]: [String; 2],
        weights: &mut Weights,
    ) -> Result<Self> {
        let Convolution { inputs, outputs, kernel, .. } = shape;
        let vector = [outputs];
        let bare = |name: String| name.replacen("resnet.", "", 1);
        let of_norm = |part: &str, value| Wanted {
            name: format!("{name}.normalization.{part}"),
            aliases: vec![format!("{norm}.{part}"), bare(format!("{name}.normalization.{part}"))],
            shape: &vector,
            initial: Initial::Constant(value),
            is_head: false,
        };
        let kernel = Wanted {
            name: format!("{name}.convolution.weight"),
            aliases: vec![
                format!("{convolution}.weight"),
                bare(format!("{name}.convolution.weight")),
            ],
            shape: &[outputs, inputs, kernel, kernel],
            initial: Initial::Normal {
                deviation: (2.0 / (outputs * kernel * kernel) as f64).sqrt(),
            },
            is_head: false,
        };
        Ok(Self {
            shape,
            kernel: weights.parameter(kernel, true)?,
            scale: weights.parameter(of_norm("weight", 1.0), true)?,
            shift: weights.parameter(of_norm("bias", 0.0), true)?,
            mean: weights.statistic(of_norm("running_mean", 0.0))?,
            variance: weights.statistic(of_norm("running_var", 1.0))?,
        })
    }

    fn apply(&self, input: &Tensor, after: AfterNorm<'_>, pass: Pass) -> Result<Tensor> {
        let Convolution { kernel, stride, outputs, .. } = self.shape;
        let convolved = if cpu::serve(input) {
            cpu::convolution(input, &self.kernel, stride)?
        } else {
            input.conv2d(&self.kernel, None::<&Tensor>, [stride; 2], [kernel / 2; 2], [1; 2], 1)
        };
        // One value a channel has no variance, and would make the running one NaN for good.
        let by_batch = pass != Pass::Evaluate && convolved.numel() as i64 > outputs;
        let momentum = if matches!(pass, Pass::Train { .. }) { NORM_MOMENTUM } else { 0.0 };
        let norm = [&self.scale, &self.shift, &self.mean, &self.variance];
        if by_batch && cpu::serve(&convolved) {
            return cpu::batch_norm(&convolved, norm, after, momentum, NORM_EPSILON);
        }
        let [scale, shift, mean, variance] = norm.map(Some);
        let mut normalised = convolved.batch_norm(
            scale,
            shift,
            mean,
            variance,
            by_batch,
            momentum,
            NORM_EPSILON,
            true,
        );
        Ok(match after {
            AfterNorm::Nothing => normalised,
            AfterNorm::Relu => normalised.relu_(),
            AfterNorm::Shortcut(shortcut) => {
                normalised += shortcut;
                normalised.relu_()
            }
        })
    }
}

impl Block {
    fn apply(&self, input: &Tensor, pass: Pass) -> Result<Tensor> {
        let shortcut = match &self.shortcut {
            Some(unit) => unit.apply(input, AfterNorm::Nothing, pass)?,
            None => input.shallow_clone(),
        };
        let mut hidden = input.shallow_clone();
        for (index, unit) in self.path.iter().enumerate() {
            let is_last = index + 1 == self.path.len();
            let after = if is_last { AfterNorm::Shortcut(&shortcut) } else { AfterNorm::Relu };
            hidden = unit.apply(&hidden, after, pass)?;
        }
        Ok(hidden)
    }
}

impl ResNet {
    pub fn new(config: &ResNetConfig, classes: i64, weights: &mut Weights) -> Result<Self> {
        let stem = Unit::new(
            config.stem(),
            "resnet.embedder.embedder",
            ["conv1", "bn1"].map(String::from),
            weights,
        )?;
        let mut blocks = Vec::new();
        for block in config.blocks() {
            let name = format!("resnet.encoder.stages.{}.layers.{}", block.stage, block.index);
            let aliases = |parts: [String; 2]| {
                parts.map(|part| format!("layer{}.{}.{part}", block.stage + 1, block.index))
            };
            let mut unit = |shape, part: &str, parts| {
                Unit::new(shape, &format!("{name}.{part}"), aliases(parts), weights)
            };
            let path = block.path.iter().zip(1..).map(|(shape, number)| {
                unit(
                    *shape,
                    &format!("layer.{}", number - 1),
                    [format!("conv{number}"), format!("bn{number}")],
                )
            });
            let path = path.collect::<Result<_>>()?;
            let shortcut = block.shortcut.map(|shape| {
                unit(shape, "shortcut", ["downsample.0", "downsample.1"].map(String::from))
            });
            blocks.push(Block { path, shortcut: shortcut.transpose()? });
        }
        let by_colour = |figure: fn(f64, f64) -> f64| {
            let figures = [0, 1, 2].map(|colour| figure(MEAN[colour], DEVIATION[colour]) as f32);
            Tensor::from_slice(&figures).to_device(weights.device)
        };
        let standardising = [
            by_colour(|_, deviation| 1.0 / 255.0 / deviation),
            by_colour(|mean, deviation| -mean / deviation),
        ];
        let mut head = |part: &str, shape: &[i64]| {
            let initial = Initial::Uniform { bound: (config.features() as f64).sqrt().recip() };
            let (name, aliases) = (format!("classifier.1.{part}"), vec![format!("fc.{part}")]);
            weights.parameter(Wanted { name, aliases, shape, initial, is_head: true }, true)
        };
        let (head_weight, head_bias) =
            (head("weight", &[classes, config.features()])?, head("bias", &[classes])?);
        Ok(Self { standardising, stem, blocks, head_weight, head_bias })
    }
}

impl Model for ResNet {
    type Layout = ();

    fn stages(&self) -> usize {
        self.blocks.len() + 2
    }

    fn stage(&self, index: usize, input: &Tensor, (): &(), pass: Pass) -> Result<Tensor> {
        Ok(match index {
            0 => {
                let mut colours = input.to_kind(Kind::Float);
                colours *= &self.standardising[0];
                colours += &self.standardising[1];
                let stemmed =
                    self.stem.apply(&colours.permute([0, 3, 1, 2]), AfterNorm::Relu, pass)?;
                stemmed.max_pool2d([3; 2], [2; 2], [1; 2], [1; 2], false)
            }
            _ if index <= self.blocks.len() => self.blocks[index - 1].apply(input, pass)?,
            _ => input
                .adaptive_avg_pool2d([1; 2])
                .flatten(1, -1)
                .linear(&self.head_weight, Some(&self.head_bias)),
        })
    }
}
