//! Loss, accuracy and macro F1 on the evaluation split.

use std::collections::BTreeMap;

use anyhow::Result;
use tch::{Kind, Tensor};

use crate::batch::Batch;
use crate::distilbert::DistilBert;
use crate::dropout::Dropout;
use crate::learner::loss_sum;

pub struct Scores {
    pub loss: f64,
    pub accuracy: f64,
    pub macro_f1: f64,
}

/// `None` if the batches end before all `samples` are seen.
pub fn evaluate(
    model: &DistilBert,
    batches: impl Iterator<Item = Batch>,
    samples: usize,
) -> Result<Option<Scores>> {
    let _no_gradients = tch::no_grad_guard();
    let (logits, labels): (Vec<_>, Vec<_>) =
        batches.map(|batch| (model.logits(&batch, &mut Dropout::Off), batch.labels)).unzip();
    if labels.iter().map(Tensor::numel).sum::<usize>() < samples {
        return Ok(None);
    }
    let (logits, labels) = (Tensor::cat(&logits, 0), Tensor::cat(&labels, 0));
    let loss = loss_sum(&logits.to_kind(Kind::Double), &labels).double_value(&[]);
    let (predicted, labels): (Vec<i64>, Vec<i64>) =
        (logits.argmax(1, false).try_into()?, labels.try_into()?);
    let right =
        predicted.iter().zip(&labels).filter(|(predicted, label)| predicted == label).count();
    let count = labels.len() as f64;
    Ok(Some(Scores {
        loss: loss / count,
        accuracy: right as f64 / count,
        macro_f1: macro_f1(&predicted, &labels),
    }))
}

/// As in scikit-learn, the mean is over the classes that occur or are predicted.
fn macro_f1(predicted: &[i64], labels: &[i64]) -> f64 {
    // By class: twice its hits, and how often it was predicted or true.
    let mut classes: BTreeMap<i64, (f64, f64)> = BTreeMap::new();
    for (&predicted, &label) in predicted.iter().zip(labels) {
        for class in [predicted, label] {
            let (hits, mentions) = classes.entry(class).or_default();
            *hits += f64::from(predicted == label);
            *mentions += 1.0;
        }
    }
    classes.values().map(|(hits, mentions)| hits / mentions).sum::<f64>() / classes.len() as f64
}

#[cfg(test)]
mod tests {
    #[test]
    fn macro_f1_weighs_each_class_the_same() {
        // F1 is 0.8 for class 0, 1 for class 1, and 0 for class 2.
        assert!((super::macro_f1(&[0, 0, 1, 0], &[0, 0, 1, 2]) - 0.6).abs() < 1e-12);
    }
}
