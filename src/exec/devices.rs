//! Chooses the run's own cards among those that the job may use.
//!
//! The program then sees exactly these, by UUID, so what it uses is what is measured.

use anyhow::{Result, bail};

use crate::diagnostic::counted;
use crate::energy::nvml;

#[derive(Debug, PartialEq)]
pub struct Gpus {
    pub cards: Vec<String>,
    /// False when only the scheduler knows which cards these are.
    named: bool,
}

impl Gpus {
    /// The value for `CUDA_VISIBLE_DEVICES`.
    pub fn visible(&self) -> Option<String> {
        self.named.then(|| self.cards.join(","))
    }
}

/// `asked` is the parameter `gpus`; without it, a run takes one card if there is one.
pub fn choose(asked: Option<u64>, in_job: bool) -> Result<Gpus> {
    if asked == Some(0) {
        return Ok(Gpus { cards: Vec::new(), named: true });
    }
    choose_among(
        asked.map(|count| count as usize),
        in_job,
        std::env::var("CUDA_VISIBLE_DEVICES").ok().as_deref(),
        nvml::cards(),
    )
}

fn choose_among(
    asked: Option<usize>,
    in_job: bool,
    visible: Option<&str>,
    on_node: Result<Vec<Option<String>>, String>,
) -> Result<Gpus> {
    let identify = |entry: &str| match (&on_node, entry.parse::<usize>()) {
        (Ok(cards), Ok(index)) => cards.get(index).cloned().flatten(),
        (Ok(cards), _) if entry.starts_with("GPU-") => {
            cards.iter().flatten().find(|uuid| uuid.starts_with(entry)).cloned()
        }
        (_, index) => (index.is_ok() || entry.starts_with("MIG-") || entry.starts_with("GPU-"))
            .then(|| entry.to_owned()),
    };
    let mut cards: Vec<String> = match (visible, &on_node, asked) {
        // Like CUDA, stop at the first entry that names no card.
        (Some(list), ..) => list.split(',').map_while(|entry| identify(entry.trim())).collect(),
        (None, Ok(cards), _) => cards.iter().flatten().cloned().collect(),
        (None, Err(_), Some(count)) if in_job => {
            return Ok(Gpus {
                cards: (0..count).map(|index| index.to_string()).collect(),
                named: false,
            });
        }
        (None, Err(_), _) => Vec::new(),
    };
    if let Some(count) = asked.filter(|count| *count > cards.len()) {
        let why = visible
            .map(|list| format!("CUDA_VISIBLE_DEVICES is `{list}`"))
            .or(on_node.err())
            .unwrap_or_else(|| "NVML lists no more".into());
        bail!(
            "the run asks for {}, but {} can be used here ({why}); `gpus: 0` runs on the CPU",
            counted(count, "GPU"),
            cards.len()
        );
    }
    // Unasked, take a card only if the driver confirms it: a left-over variable is no GPU.
    cards.truncate(asked.unwrap_or(usize::from(on_node.is_ok())));
    Ok(Gpus { cards, named: true })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn chosen(asked: Option<usize>, visible: Option<&str>) -> Result<String> {
        let on_node = Ok(["GPU-aa", "GPU-bb", "GPU-cc"].map(|uuid| Some(uuid.to_owned())).into());
        Ok(choose_among(asked, false, visible, on_node)?.cards.join(","))
    }

    #[test]
    fn a_run_gets_the_first_of_the_visible_cards_by_uuid() {
        assert_eq!(chosen(None, None).unwrap(), "GPU-aa");
        assert_eq!(chosen(Some(2), Some("2,0,1")).unwrap(), "GPU-cc,GPU-aa");
        assert_eq!(chosen(Some(1), Some("GPU-b")).unwrap(), "GPU-bb");
        assert_eq!(chosen(None, Some("")).unwrap(), "");
    }

    #[test]
    fn a_gpu_that_is_not_there_is_an_error_and_never_a_cpu_run() {
        assert!(chosen(Some(4), None).unwrap_err().to_string().contains("asks for 4 GPUs, but 3"));
        assert!(chosen(Some(1), Some("-1")).is_err());
        assert!(
            choose_among(Some(1), false, None, Err("no driver".into()))
                .unwrap_err()
                .to_string()
                .contains("no driver")
        );
    }
}
