//! Dropout that is fixed by a seed.
//!
//! On a CPU, masks are cut from 16 random bits each, several times faster than libtorch draws
//! them. They are drawn for real tokens only, so padding changes no mask, and no loss.

use tch::Tensor;

use crate::batch::Batch;

const LEVELS: f64 = 65_536.0;

pub enum Dropout {
    Off,
    Masks(fastrand::Rng),
    /// The GPU's own generator.
    Native,
}

impl Dropout {
    pub fn seeded(seed: u64, batch: &Batch) -> Self {
        if batch.tokens.device().is_cuda() {
            tch::manual_seed(seed as i64);
            return Self::Native;
        }
        Self::Masks(fastrand::Rng::with_seed(seed))
    }

    pub fn is_on(&self) -> bool {
        !matches!(self, Self::Off)
    }

    /// For a tensor without padding.
    pub fn all(&mut self, values: Tensor, rate: f64) -> Tensor {
        let shape = values.size();
        self.apply(values, rate, &shape, |mask| mask)
    }

    /// For a row a token, padding included.
    pub fn tokens(&mut self, rows: Tensor, rate: f64, batch: &Batch) -> Tensor {
        let Some(span) = batch.padded_length else { return self.all(rows, rate) };
        let shape = [batch.lengths.iter().sum(), rows.size()[1]];
        self.apply(rows, rate, &shape, |mask| {
            let texts = mask.split_with_sizes(&batch.lengths, 0);
            Tensor::cat(
                &texts
                    .iter()
                    .map(|text| text.constant_pad_nd([0, 0, 0, span - text.size()[0]]))
                    .collect::<Vec<_>>(),
                0,
            )
        })
    }

    /// For one text's weights by head, query and key, of which the corner `real` is not padding.
    pub fn attention(&mut self, weights: Tensor, rate: f64, real: [i64; 3]) -> Tensor {
        let whole = weights.size();
        self.apply(weights, rate, &real, |mask| {
            if whole == real {
                mask
            } else {
                mask.constant_pad_nd([0, whole[2] - real[2], 0, whole[1] - real[1]])
            }
        })
    }

    /// Draws a mask of `shape`, which `pad` brings to the shape of `values`.
    fn apply(
        &mut self,
        values: Tensor,
        rate: f64,
        shape: &[i64],
        pad: impl FnOnce(Tensor) -> Tensor,
    ) -> Tensor {
        match self {
            Self::Masks(random) if rate > 0.0 => {
                let threshold = (rate * LEVELS).round() as u16;
                let mut bits = vec![0; 2 * shape.iter().product::<i64>() as usize];
                random.fill(&mut bits);
                let kept: Vec<bool> = bits
                    .as_chunks()
                    .0
                    .iter()
                    .map(|pair| u16::from_le_bytes(*pair) >= threshold)
                    .collect();
                // Despite its name, this is the differentiable `values * mask * scale`.
                Tensor::native_dropout_backward(
                    &values,
                    &pad(Tensor::from_slice(&kept).view(shape)),
                    LEVELS / (LEVELS - f64::from(threshold)),
                )
            }
            Self::Native => values.dropout(rate, true),
            _ => values,
        }
    }
}

#[cfg(test)]
mod tests {
    use tch::{Device, Kind};

    use super::*;

    #[test]
    fn a_tenth_is_dropped_the_mean_is_kept_and_the_gradient_follows_the_mask() {
        let ones = Tensor::ones([1000, 1000], (Kind::Float, Device::Cpu)).set_requires_grad(true);
        let dropped = Dropout::Masks(fastrand::Rng::with_seed(1)).all(ones.shallow_clone(), 0.1);
        assert!((dropped.eq(0.0).mean(Kind::Double).double_value(&[]) - 0.1).abs() < 0.002);
        assert!((dropped.mean(Kind::Double).double_value(&[]) - 1.0).abs() < 0.002);
        dropped.sum(Kind::Float).backward();
        assert!(ones.grad().equal(&dropped));
    }
}
