//! DistilBERT with a classification head, over a matrix with a row for each token.
//!
//! The head reads only each text's first token, so the last layer computes queries, the
//! feed-forward block and the norms for that token alone. The result is the same.

use anyhow::Result;
use tch::Tensor;
use vbsweep::internal::ModelConfig;

use crate::attention::{Attention, Queries};
use crate::batch::Batch;
use crate::dropout::Dropout;
use crate::weights::{Initial, Weights};

const NORM_EPSILON: f64 = 1e-12;

/// A weight and a bias: of a linear map, or of a layer norm.
struct Affine {
    weight: Tensor,
    bias: Tensor,
}

impl Affine {
    fn linear(&self, rows: &Tensor) -> Tensor {
        rows.linear(&self.weight, Some(&self.bias))
    }

    fn normalise(&self, rows: &Tensor) -> Tensor {
        rows.layer_norm(
            self.weight.size(),
            Some(&self.weight),
            Some(&self.bias),
            NORM_EPSILON,
            false,
        )
    }
}

struct Layer {
    query: Affine,
    key: Affine,
    value: Affine,
    attention_output: Affine,
    attention_norm: Affine,
    expand: Affine,
    contract: Affine,
    output_norm: Affine,
}

pub struct DistilBert {
    config: ModelConfig,
    words: Tensor,
    positions: Tensor,
    embedding_norm: Affine,
    layers: Vec<Layer>,
    pre_classifier: Affine,
    classifier: Affine,
}

struct Builder<'a> {
    weights: &'a mut Weights,
    config: &'a ModelConfig,
}

impl Builder<'_> {
    fn take(&mut self, name: &str, shape: &[i64], initial: Initial) -> Result<Tensor> {
        self.weights.take(name, shape, initial, !name.starts_with("distilbert."))
    }

    fn matrix(&mut self, name: &str, rows: i64, columns: i64) -> Result<Tensor> {
        self.take(
            &format!("{name}.weight"),
            &[rows, columns],
            Initial::Normal { deviation: self.config.initializer_range },
        )
    }

    fn linear(&mut self, name: &str, inputs: i64, outputs: i64) -> Result<Affine> {
        Ok(Affine {
            weight: self.matrix(name, outputs, inputs)?,
            bias: self.take(&format!("{name}.bias"), &[outputs], Initial::Constant(0.0))?,
        })
    }

    fn norm(&mut self, name: &str) -> Result<Affine> {
        let mut vector = |part, value| {
            self.take(&format!("{name}.{part}"), &[self.config.dim], Initial::Constant(value))
        };
        Ok(Affine { weight: vector("weight", 1.0)?, bias: vector("bias", 0.0)? })
    }

    fn layer(&mut self, index: usize) -> Result<Layer> {
        let ModelConfig { dim, hidden_dim, .. } = *self.config;
        let name = |part| format!("distilbert.transformer.layer.{index}.{part}");
        Ok(Layer {
            query: self.linear(&name("attention.q_lin"), dim, dim)?,
            key: self.linear(&name("attention.k_lin"), dim, dim)?,
            value: self.linear(&name("attention.v_lin"), dim, dim)?,
            attention_output: self.linear(&name("attention.out_lin"), dim, dim)?,
            attention_norm: self.norm(&name("sa_layer_norm"))?,
            expand: self.linear(&name("ffn.lin1"), dim, hidden_dim)?,
            contract: self.linear(&name("ffn.lin2"), hidden_dim, dim)?,
            output_norm: self.norm(&name("output_layer_norm"))?,
        })
    }
}

impl DistilBert {
    pub fn new(config: &ModelConfig, classes: i64, weights: &mut Weights) -> Result<Self> {
        let mut builder = Builder { weights, config };
        Ok(Self {
            config: config.clone(),
            words: builder.matrix(
                "distilbert.embeddings.word_embeddings",
                config.vocab_size,
                config.dim,
            )?,
            positions: builder.matrix(
                "distilbert.embeddings.position_embeddings",
                config.max_position_embeddings,
                config.dim,
            )?,
            embedding_norm: builder.norm("distilbert.embeddings.LayerNorm")?,
            layers: (0..config.n_layers)
                .map(|index| builder.layer(index))
                .collect::<Result<_>>()?,
            pre_classifier: builder.linear("pre_classifier", config.dim, config.dim)?,
            classifier: builder.linear("classifier", config.dim, classes)?,
        })
    }

    /// A row for each text.
    pub fn logits(&self, batch: &Batch, dropout: &mut Dropout) -> Tensor {
        let config = &self.config;
        let words =
            Tensor::embedding(&self.words, &batch.tokens, config.pad_token_id, false, false);
        let embedded =
            words + Tensor::embedding(&self.positions, &batch.positions, -1, false, false);
        let mut hidden =
            dropout.tokens(self.embedding_norm.normalise(&embedded), config.dropout, batch);
        for (index, layer) in self.layers.iter().enumerate() {
            let queries = if index + 1 == self.layers.len() {
                Queries::FirstToken
            } else {
                Queries::AllTokens
            };
            let asking = match queries {
                Queries::AllTokens => hidden.shallow_clone(),
                Queries::FirstToken => hidden.index_select(0, &batch.first_rows),
            };
            let attention = Attention {
                batch,
                heads: config.n_heads,
                queries,
                dropout_rate: config.attention_dropout,
            };
            let context = attention.attend(
                &layer.query.linear(&asking),
                &layer.key.linear(&hidden),
                &layer.value.linear(&hidden),
                dropout,
            );
            let attended =
                layer.attention_norm.normalise(&(layer.attention_output.linear(&context) + asking));
            let transformed = layer.contract.linear(&layer.expand.linear(&attended).gelu("none"));
            let transformed = match queries {
                Queries::AllTokens => dropout.tokens(transformed, config.dropout, batch),
                Queries::FirstToken => dropout.all(transformed, config.dropout),
            };
            hidden = layer.output_norm.normalise(&(transformed + attended));
        }
        self.classifier.linear(
            &dropout.all(self.pre_classifier.linear(&hidden).relu(), config.seq_classif_dropout),
        )
    }
}
