//! Lays samples out as tensors: end to end, or each padded to one length.

use tch::{Device, Tensor};
use vbsweep::internal::Padding;

use crate::tokens::Sample;

pub struct Batch {
    /// One for each row: a token, or padding.
    pub tokens: Tensor,
    pub positions: Tensor,
    /// One for each text.
    pub first_rows: Tensor,
    pub labels: Tensor,
    pub lengths: Vec<i64>,
    /// The rows of each text, when they are padded.
    pub padded_length: Option<i64>,
    /// Present when attention is to be one fused call.
    pub rectangle: Option<Rectangle>,
}

/// The batch as texts by positions. The indices are built on the host, so the GPU never has to be asked.
pub struct Rectangle {
    /// By text, head (1), query (1) and key.
    pub is_token: Tensor,
    /// For packed rows: the row that fills each cell, and the cell of each row.
    pub rows_of_cells: Tensor,
    pub cells_of_tokens: Tensor,
}

#[derive(Debug, Clone, Copy)]
pub struct Collator {
    pub padding: Padding,
    pub max_length: usize,
    pub pad_token: i64,
    pub fused_attention: bool,
}

impl Collator {
    pub fn collate(&self, samples: &[&Sample]) -> Batch {
        let lengths: Vec<i64> = samples.iter().map(|sample| sample.tokens.len() as i64).collect();
        let longest = lengths.iter().copied().max().unwrap_or(0);
        let padded_length = match self.padding {
            Padding::None => None,
            Padding::Longest => Some(longest),
            Padding::MaxLength => Some(self.max_length as i64),
        };
        let (mut tokens, mut positions, mut first_rows) = (Vec::new(), Vec::new(), Vec::new());
        for (sample, &length) in samples.iter().zip(&lengths) {
            first_rows.push(tokens.len() as i64);
            positions.extend(0..padded_length.unwrap_or(length));
            tokens.extend(sample.tokens.iter().map(|&token| i64::from(token)));
            tokens.resize(positions.len(), self.pad_token);
        }
        let labels: Vec<i64> = samples.iter().map(|sample| sample.class as i64).collect();
        Batch {
            rectangle: self
                .fused_attention
                .then(|| Rectangle::new(&lengths, &first_rows, padded_length.unwrap_or(longest))),
            tokens: Tensor::from_slice(&tokens),
            positions: Tensor::from_slice(&positions),
            first_rows: Tensor::from_slice(&first_rows),
            labels: Tensor::from_slice(&labels),
            lengths,
            padded_length,
        }
    }
}

impl Rectangle {
    fn new(lengths: &[i64], first_rows: &[i64], width: i64) -> Self {
        let cells = || {
            lengths.iter().zip(first_rows).flat_map(|(&length, &first)| {
                (0..width)
                    .map(move |position| (position < length, first + position.min(length - 1)))
            })
        };
        let (is_token, rows_of_cells): (Vec<bool>, Vec<i64>) = cells().unzip();
        let cells_of_tokens: Vec<i64> =
            (0..).zip(&is_token).filter(|(_, is_token)| **is_token).map(|(cell, _)| cell).collect();
        Self {
            is_token: Tensor::from_slice(&is_token).view([-1, 1, 1, width]),
            rows_of_cells: Tensor::from_slice(&rows_of_cells),
            cells_of_tokens: Tensor::from_slice(&cells_of_tokens),
        }
    }
}

impl Batch {
    pub fn on(mut self, device: Device) -> Self {
        let of_rectangle = self.rectangle.iter_mut().flat_map(|rectangle| {
            [&mut rectangle.is_token, &mut rectangle.rows_of_cells, &mut rectangle.cells_of_tokens]
        });
        for tensor in
            [&mut self.tokens, &mut self.positions, &mut self.first_rows, &mut self.labels]
                .into_iter()
                .chain(of_rectangle)
        {
            *tensor = tensor.to_device(device);
        }
        self
    }
}
