//! DistilBERT, BERT and RoBERTa with a classification head, over a matrix with a row for each token.

use anyhow::Result;
use tch::Tensor;
use vbsweep::internal::{EncoderConfig, Family};

use super::collation::{Rows, TextLayout};
use super::dropout::Dropout;
use super::layer::{Affine, Layer, LayerPass};
use super::names::Names;
use crate::model::{Model, Pass};
use crate::weights::{Initial, Wanted, Weights};

pub struct Encoder {
    words: Tensor,
    positions: Tensor,
    token_types: Option<Tensor>,
    embedding_norm: Affine,
    layers: Vec<Layer>,
    pooler: Affine,
    classifier: Affine,
    config: EncoderConfig,
}

struct Builder<'a> {
    weights: &'a mut Weights,
    config: &'a EncoderConfig,
    names: &'static Names,
}

impl Builder<'_> {
    fn wanted<'s>(&self, name: String, shape: &'s [i64], initial: Initial) -> Wanted<'s> {
        let is_head =
            name.starts_with(self.names.pooler) || name.starts_with(self.names.classifier);
        Wanted { aliases: self.names.aliases(&name), name, shape, initial, is_head }
    }

    /// As in Trainer, biases and layer norms get no weight decay.
    fn take(&mut self, name: String, shape: &[i64], initial: Initial) -> Result<Tensor> {
        self.weights.parameter(self.wanted(name, shape, initial), shape.len() > 1)
    }

    fn random(&self) -> Initial {
        Initial::Normal { deviation: self.config.initializer_range }
    }

    fn embedding(&mut self, kind: &str, rows: i64) -> Result<Tensor> {
        let name = format!("{}embeddings.{kind}_embeddings.weight", self.names.prefix);
        let shape = [rows, self.config.width];
        let wanted = self.wanted(name, &shape, self.random());
        if kind == "word" {
            self.weights.word_embedding(wanted)
        } else {
            self.weights.parameter(wanted, true)
        }
    }

    fn linear(&mut self, name: &str, inputs: i64, outputs: i64) -> Result<Affine> {
        Ok(Affine {
            weight: self.take(format!("{name}.weight"), &[outputs, inputs], self.random())?,
            bias: self.take(format!("{name}.bias"), &[outputs], Initial::Constant(0.0))?,
        })
    }

    fn norm(&mut self, name: &str) -> Result<Affine> {
        let mut vector = |part, value| {
            self.take(format!("{name}.{part}"), &[self.config.width], Initial::Constant(value))
        };
        Ok(Affine { weight: vector("weight", 1.0)?, bias: vector("bias", 0.0)? })
    }

    fn layer(&mut self, index: usize) -> Result<Layer> {
        let (EncoderConfig { width, inner_width, .. }, names) = (self.config.clone(), self.names);
        let name = |part| format!("{}{}.{index}.{part}", names.prefix, names.layers);
        Ok(Layer {
            query: self.linear(&name(names.query), width, width)?,
            key: self.linear(&name(names.key), width, width)?,
            value: self.linear(&name(names.value), width, width)?,
            attention_output: self.linear(&name(names.attention_output), width, width)?,
            attention_norm: self.norm(&name(names.attention_norm))?,
            expand: self.linear(&name(names.expand), width, inner_width)?,
            contract: self.linear(&name(names.contract), inner_width, width)?,
            output_norm: self.norm(&name(names.output_norm))?,
        })
    }
}

impl Encoder {
    pub fn new(config: EncoderConfig, classes: i64, weights: &mut Weights) -> Result<Self> {
        let names = Names::of(config.family);
        let mut builder = Builder { weights, config: &config, names };
        let types = Some(config.token_types).filter(|types| *types > 0);
        Ok(Self {
            words: builder.embedding("word", config.vocabulary)?,
            positions: builder.embedding("position", config.positions)?,
            token_types: types.map(|types| builder.embedding("token_type", types)).transpose()?,
            embedding_norm: builder.norm(&format!("{}embeddings.LayerNorm", names.prefix))?,
            layers: (0..config.layers).map(|index| builder.layer(index)).collect::<Result<_>>()?,
            pooler: builder.linear(names.pooler, config.width, config.width)?,
            classifier: builder.linear(names.classifier, config.width, classes)?,
            config,
        })
    }

    fn embed(&self, tokens: &Tensor, layout: &TextLayout, dropout: &mut Dropout) -> Result<Tensor> {
        let config = &self.config;
        let unlearnt_position = config.first_position() - 1;
        let mut sum = Tensor::embedding(&self.words, tokens, config.pad_token, false, false);
        sum +=
            Tensor::embedding(&self.positions, &layout.positions, unlearnt_position, false, false);
        if let Some(types) = &self.token_types {
            sum += types.get(0);
        }
        dropout.apply(
            self.embedding_norm.normalise(&sum, config.norm_epsilon),
            config.dropout,
            layout.names(Rows::AllTokens),
        )
    }

    fn classify(
        &self,
        first_tokens: &Tensor,
        layout: &TextLayout,
        dropout: &mut Dropout,
    ) -> Result<Tensor> {
        let mut thin =
            |rows| dropout.apply(rows, self.config.head_dropout, layout.names(Rows::FirstToken));
        let stacks = Affine::stack_for_products(&[&[&self.pooler], &[&self.classifier]])?;
        let (pooler, classifier) = (&stacks[0], &stacks[1]);
        let pooled = match self.config.family {
            Family::DistilBert => pooler.linear(first_tokens)?.relu(),
            Family::Bert => pooler.linear(first_tokens)?.tanh(),
            Family::Roberta => pooler.linear(&thin(first_tokens.shallow_clone())?)?.tanh(),
        };
        classifier.linear(&thin(pooled)?)
    }
}

impl Model for Encoder {
    type Layout = TextLayout;

    fn stages(&self) -> usize {
        self.layers.len() + 2
    }

    fn stage(
        &self,
        index: usize,
        input: &Tensor,
        layout: &TextLayout,
        pass: Pass,
    ) -> Result<Tensor> {
        let dropout = &mut Dropout::new(pass, index, input.device());
        match index {
            0 => self.embed(input, layout, dropout),
            _ if index <= self.layers.len() => {
                let is_last = index == self.layers.len();
                let rows = if is_last { Rows::FirstToken } else { Rows::AllTokens };
                let config = &self.config;
                LayerPass { config, layout, rows, dropout }.apply(&self.layers[index - 1], input)
            }
            _ => self.classify(input, layout, dropout),
        }
    }
}
