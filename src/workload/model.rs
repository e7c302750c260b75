//! A model's folder and its `config.json`.

use std::path::Path;

use serde::Deserialize;

use crate::diagnostic::{Checked, Diagnostic};

pub const CONFIG_FILE: &str = "config.json";
pub const TOKENIZER_FILE: &str = "tokenizer.json";
pub const WEIGHTS_FILE: &str = "model.safetensors";

/// DistilBERT's keys, with transformers' defaults.
#[derive(Debug, Clone, Deserialize)]
#[serde(default)]
pub struct ModelConfig {
    pub model_type: String,
    pub vocab_size: i64,
    pub max_position_embeddings: i64,
    pub dim: i64,
    pub hidden_dim: i64,
    pub n_layers: usize,
    pub n_heads: i64,
    pub activation: String,
    pub dropout: f64,
    pub attention_dropout: f64,
    pub seq_classif_dropout: f64,
    pub initializer_range: f64,
    pub pad_token_id: i64,
    pub sinusoidal_pos_embds: bool,
}

impl Default for ModelConfig {
    fn default() -> Self {
        Self {
            model_type: String::new(),
            vocab_size: 30522,
            max_position_embeddings: 512,
            dim: 768,
            hidden_dim: 3072,
            n_layers: 6,
            n_heads: 12,
            activation: "gelu".into(),
            dropout: 0.1,
            attention_dropout: 0.1,
            seq_classif_dropout: 0.2,
            initializer_range: 0.02,
            pad_token_id: 0,
            sinusoidal_pos_embds: false,
        }
    }
}

impl ModelConfig {
    pub fn read(folder: &Path) -> Checked<Self> {
        let path = folder.join(CONFIG_FILE);
        let refuse = |why: String, help: &str| {
            Diagnostic::new(format!("{}: {why}", path.display())).help(help)
        };
        let damaged =
            |why: String| refuse(why, "use the file that transformers' `save_pretrained` writes");
        let config: Self = serde_json::from_str(&crate::text::read(&path)?)
            .map_err(|error| damaged(error.to_string()))?;
        let other_model = "use a DistilBERT model, or train this one with a `command`";
        if config.model_type != "distilbert" {
            return Err(refuse(
                format!("the trainer has no model of type `{}`", config.model_type),
                other_model,
            ));
        }
        if config.activation != "gelu" || config.sinusoidal_pos_embds {
            return Err(refuse(
                "the trainer has only GELU and learned positions".into(),
                other_model,
            ));
        }
        let sizes = [
            config.vocab_size,
            config.max_position_embeddings,
            config.dim,
            config.hidden_dim,
            config.n_layers as i64,
            config.n_heads,
        ];
        let rates = [config.dropout, config.attention_dropout, config.seq_classif_dropout];
        if sizes.iter().any(|size| *size < 1)
            || config.dim % config.n_heads != 0
            || !rates.iter().all(|rate| (0.0..1.0).contains(rate))
        {
            return Err(damaged("its sizes or dropout rates make no model".into()));
        }
        Ok(config)
    }

    /// With every dropout rate replaced by `rate`, if there is one.
    pub fn with_dropout(mut self, rate: Option<f64>) -> Self {
        if let Some(rate) = rate {
            (self.dropout, self.attention_dropout, self.seq_classif_dropout) = (rate, rate, rate);
        }
        self
    }

    /// The tokens kept of each text.
    pub fn max_length(&self, asked: Option<usize>) -> Checked<usize> {
        let limit = self.max_position_embeddings as usize;
        match asked {
            Some(asked) if asked > limit => Err(Diagnostic::new(format!(
                "`max_length` is {asked}, but the model has {limit} positions"
            ))
            .help(format!("use at most {limit}"))),
            _ => Ok(asked.unwrap_or(limit)),
        }
    }
}
