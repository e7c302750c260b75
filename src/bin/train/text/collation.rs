//! Lays texts out as tensors: end to end, or each padded to one length.
//!
//! Every index is built here on the host, so that the GPU never has to be asked for one.

use anyhow::Result;
use tch::Tensor;
use vbsweep::internal::{EncoderConfig, Family, Padding};

use super::kernel::Kernel;
use super::tokens::Sample;
use crate::batch::{Batch, Layout, Samples};

pub struct Texts {
    pub samples: Vec<Sample>,
    pub config: EncoderConfig,
    pub padding: Padding,
    pub max_length: usize,
    pub kernel: Kernel,
}

/// What a matrix has rows for.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Rows {
    /// And any padding.
    AllTokens,
    FirstToken,
}

pub struct TextLayout {
    pub positions: Tensor,
    pub first_rows: Tensor,
    pub lengths: Vec<i64>,
    /// The rows of each text, when they are padded.
    pub padded_length: Option<i64>,
    pub indices: Indices,
    /// These two stay on the host.
    token_names: Tensor,
    text_names: Tensor,
}

/// What each [`Kernel`] needs.
pub enum Indices {
    TextByText,
    Rectangle(Rectangle),
    /// Where each text's rows start, and where the last end.
    Offsets {
        all_tokens: Tensor,
        first_token: Tensor,
    },
}

/// The batch as texts by positions.
pub struct Rectangle {
    /// By text, head (1), query (1) and key.
    pub is_token: Tensor,
    /// For packed rows: the row that fills each cell, and the cell of each row.
    pub rows_of_cells: Tensor,
    pub cells_of_tokens: Tensor,
}

/// A number for each of `counts[group]` rows of each group, whatever the other counts are.
pub fn row_names(counts: impl Iterator<Item = i64>) -> Tensor {
    let names =
        (0..).zip(counts).flat_map(|(group, count)| (0..count).map(move |row| group << 32 | row));
    Tensor::from_slice(&Vec::from_iter(names))
}

impl TextLayout {
    pub fn names(&self, rows: Rows) -> &Tensor {
        if rows == Rows::AllTokens { &self.token_names } else { &self.text_names }
    }
}

impl Layout for TextLayout {
    fn tensors(&mut self) -> Vec<&mut Tensor> {
        let mut tensors = vec![&mut self.positions, &mut self.first_rows];
        match &mut self.indices {
            Indices::TextByText => {}
            Indices::Rectangle(Rectangle { is_token, rows_of_cells, cells_of_tokens }) => {
                tensors.extend([is_token, rows_of_cells, cells_of_tokens]);
            }
            Indices::Offsets { all_tokens, first_token } => {
                tensors.extend([all_tokens, first_token])
            }
        }
        tensors
    }
}

impl Texts {
    /// RoBERTa does not count a padding token, even one that a text spells out.
    fn positions(&self, tokens: &[i64]) -> impl Iterator<Item = i64> {
        let mut next = self.config.first_position();
        tokens.iter().map(move |&token| {
            if self.config.family == Family::Roberta && token == self.config.pad_token {
                return token;
            }
            next += 1;
            next - 1
        })
    }
}

impl Samples<TextLayout> for Texts {
    fn count(&self) -> usize {
        self.samples.len()
    }

    fn length(&self, index: usize) -> usize {
        self.samples[index].tokens.len()
    }

    fn work(&self, indices: &[usize]) -> usize {
        let lengths = indices.iter().map(|index| self.length(*index));
        match self.padding {
            Padding::None => lengths.sum(),
            Padding::Longest => indices.len() * lengths.max().unwrap_or(0),
            Padding::MaxLength => indices.len(),
        }
    }

    fn distinct_tokens(&self, indices: &[usize]) -> Option<Vec<i64>> {
        let mut occurs = vec![false; self.config.vocabulary as usize];
        for &token in indices.iter().flat_map(|&index| &self.samples[index].tokens) {
            occurs[token as usize] = true;
        }
        Some((0..self.config.vocabulary).filter(|&token| occurs[token as usize]).collect())
    }

    fn batch(&self, indices: &[usize], _seed: Option<u64>) -> Result<Batch<TextLayout>> {
        let samples = || indices.iter().map(|&index| &self.samples[index]);
        let lengths: Vec<i64> = samples().map(|sample| sample.tokens.len() as i64).collect();
        let longest = lengths.iter().copied().max().unwrap_or(0);
        let padded_length = match self.padding {
            Padding::None => None,
            Padding::Longest => Some(longest),
            Padding::MaxLength => Some(self.max_length as i64),
        };
        let spans = || lengths.iter().map(|length| padded_length.unwrap_or(*length));
        let (mut tokens, mut positions, mut first_rows) = (Vec::new(), Vec::new(), Vec::new());
        for (sample, span) in samples().zip(spans()) {
            let first = tokens.len();
            first_rows.push(first as i64);
            tokens.extend(sample.tokens.iter().map(|&token| i64::from(token)));
            tokens.resize(first + span as usize, self.config.pad_token);
            positions.extend(self.positions(&tokens[first..]));
        }
        let offsets = |starts: &mut dyn Iterator<Item = i64>| {
            Tensor::from_slice(&Vec::from_iter(starts.map(|row| row as i32)))
        };
        let indices = match self.kernel {
            Kernel::TextByText => Indices::TextByText,
            Kernel::Rectangle => Indices::Rectangle(Rectangle::new(
                &lengths,
                &first_rows,
                padded_length.unwrap_or(longest),
            )),
            Kernel::VariableLength => Indices::Offsets {
                all_tokens: offsets(&mut first_rows.iter().copied().chain([tokens.len() as i64])),
                first_token: offsets(&mut (0..=lengths.len() as i64)),
            },
        };
        Ok(Batch {
            input: Tensor::from_slice(&tokens),
            labels: Tensor::from_slice(&Vec::from_iter(
                samples().map(|sample| sample.class as i64),
            )),
            layout: TextLayout {
                positions: Tensor::from_slice(&positions),
                first_rows: Tensor::from_slice(&first_rows),
                token_names: row_names(spans()),
                text_names: row_names(spans().map(|_| 1)),
                lengths,
                padded_length,
                indices,
            },
            corrupt: Vec::new(),
        })
    }
}

impl Rectangle {
    fn new(lengths: &[i64], first_rows: &[i64], width: i64) -> Self {
        let cells = lengths.iter().zip(first_rows).flat_map(|(&length, &first)| {
            (0..width).map(move |position| (position < length, first + position.min(length - 1)))
        });
        let (is_token, rows_of_cells): (Vec<bool>, Vec<i64>) = cells.unzip();
        let cells_of_tokens: Vec<i64> =
            (0..).zip(&is_token).filter(|(_, is_token)| **is_token).map(|(cell, _)| cell).collect();
        Self {
            is_token: Tensor::from_slice(&is_token).view([-1, 1, 1, width]),
            rows_of_cells: Tensor::from_slice(&rows_of_cells),
            cells_of_tokens: Tensor::from_slice(&cells_of_tokens),
        }
    }
}
