//! Self-attention within each text of a batch.
//!
//! A CPU takes the texts one by one, so that nothing is computed for padding. On a GPU that
//! would launch many small kernels, so there the rows are laid in a rectangle for one fused call.

use tch::{Kind, Tensor};

use crate::batch::{Batch, Rectangle};
use crate::dropout::Dropout;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Queries {
    AllTokens,
    /// There is one query a text.
    FirstToken,
}

pub struct Attention<'a> {
    pub batch: &'a Batch,
    pub heads: i64,
    pub queries: Queries,
    pub dropout_rate: f64,
}

impl Attention<'_> {
    /// Takes and returns rows of tokens, with the heads side by side.
    pub fn attend(
        &self,
        query: &Tensor,
        key: &Tensor,
        value: &Tensor,
        dropout: &mut Dropout,
    ) -> Tensor {
        match &self.batch.rectangle {
            Some(rectangle) => self.fused(rectangle, query, key, value, dropout),
            None => self.text_by_text(query, key, value, dropout),
        }
    }

    fn text_by_text(
        &self,
        query: &Tensor,
        key: &Tensor,
        value: &Tensor,
        dropout: &mut Dropout,
    ) -> Tensor {
        let batch = self.batch;
        let spans: Vec<i64> =
            batch.lengths.iter().map(|length| batch.padded_length.unwrap_or(*length)).collect();
        let query_spans =
            if self.queries == Queries::AllTokens { spans.clone() } else { vec![1; spans.len()] };
        let width = key.size()[1];
        let head_width = width / self.heads;
        // One split, not a slice a text: the gradient of a slice is as large as the whole batch.
        let by_text = |rows: &Tensor, spans: &[i64]| {
            rows.view([-1, self.heads, head_width])
                .split_with_sizes(spans, 0)
                .into_iter()
                .map(|text| text.transpose(0, 1))
        };
        let scaled = query / (head_width as f64).sqrt();
        let texts = by_text(&scaled, &query_spans)
            .zip(by_text(key, &spans))
            .zip(by_text(value, &spans))
            .zip(&batch.lengths);
        let contexts = texts.map(|(((query, key), value), &length)| {
            let mut scores = query.bmm(&key.transpose(1, 2));
            if let Some(span) = batch.padded_length {
                scores = scores.masked_fill(
                    &Tensor::arange(span, (Kind::Int64, scores.device())).ge(length),
                    f64::NEG_INFINITY,
                );
            }
            let real_queries = if self.queries == Queries::AllTokens { length } else { 1 };
            dropout
                .attention(
                    scores.softmax(-1, None),
                    self.dropout_rate,
                    [self.heads, real_queries, length],
                )
                .bmm(&value)
                .transpose(0, 1)
        });
        Tensor::cat(&contexts.collect::<Vec<_>>(), 0).reshape([-1, width])
    }

    fn fused(
        &self,
        rectangle: &Rectangle,
        query: &Tensor,
        key: &Tensor,
        value: &Tensor,
        dropout: &Dropout,
    ) -> Tensor {
        let (texts, width) = (self.batch.lengths.len() as i64, key.size()[1]);
        let is_packed = self.batch.padded_length.is_none();
        let by_head =
            |rows: Tensor| rows.view([texts, -1, self.heads, width / self.heads]).transpose(1, 2);
        let laid_out = |rows: &Tensor, spread: bool| {
            by_head(if spread {
                rows.index_select(0, &rectangle.rows_of_cells)
            } else {
                rows.shallow_clone()
            })
        };
        let spread_queries = is_packed && self.queries == Queries::AllTokens;
        let rate = if dropout.is_on() { self.dropout_rate } else { 0.0 };
        let (query, key, value) =
            (laid_out(query, spread_queries), laid_out(key, is_packed), laid_out(value, is_packed));
        let context = Tensor::scaled_dot_product_attention(
            &query,
            &key,
            &value,
            Some(&rectangle.is_token),
            rate,
            false,
            None,
            false,
        );
        let context = context.transpose(1, 2).reshape([-1, width]);
        if spread_queries { context.index_select(0, &rectangle.cells_of_tokens) } else { context }
    }
}
