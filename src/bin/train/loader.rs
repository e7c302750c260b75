//! Worker threads that build batches ahead of the training thread.
//!
//! Worker `w` builds every `workers`-th batch from the `w`-th on, and they are read in turn,
//! so the number of workers cannot change the order.

use std::sync::mpsc::{Receiver, sync_channel};

use anyhow::{Context, Result};
use tch::Device;

use crate::batch::{Batch, Layout, Samples};
use crate::bridge::device::prepare_loader_thread;

pub type Batches<'a, L> = dyn Iterator<Item = Result<Batch<L>>> + 'a;

pub struct Loader<'a, L> {
    pub samples: &'a dyn Samples<L>,
    pub workers: usize,
    pub prefetch: usize,
    pub device: Device,
}

impl<L: Layout> Loader<'_, L> {
    /// Gives `consume` a batch, still in host memory, for each of `batches`.
    pub fn load<T>(
        &self,
        batches: &[&[usize]],
        seed: Option<u64>,
        consume: impl FnOnce(&mut Batches<'_, L>) -> Result<T>,
    ) -> Result<T> {
        let build = |indices: &&[usize]| self.samples.batch(indices, seed)?.pinned_for(self.device);
        let count = batches.len();
        let workers = self.workers.min(count);
        if workers == 0 {
            return consume(&mut batches.iter().map(build));
        }
        std::thread::scope(|scope| {
            let start = |worker| {
                // The batch that a worker holds while it waits is one of those prefetched.
                let (sender, receiver) = sync_channel(self.prefetch.min(count) - 1);
                let own = batches.iter().skip(worker).step_by(workers);
                let work = move || match prepare_loader_thread(self.device) {
                    Ok(()) => own.map(build).try_for_each(|batch| sender.send(batch).ok()),
                    Err(error) => sender.send(Err(error)).ok(),
                };
                std::thread::Builder::new()
                    .name("loader".into())
                    .spawn_scoped(scope, work)
                    .map(|_| receiver)
            };
            let queues: Vec<_> = (0..workers)
                .map(start)
                .collect::<Result<_, _>>()
                .context("cannot start the `workers`")?;
            let next = |queue: &Receiver<_>| queue.recv().context("a loader worker ended early")?;
            consume(&mut queues.iter().cycle().take(count).map(next))
        })
    }
}

#[cfg(test)]
mod tests {
    use tch::Tensor;

    use super::*;

    /// Each batch's label is the number of threads that libtorch would use to build it.
    struct ThreadCounts;

    impl Samples<()> for ThreadCounts {
        fn count(&self) -> usize {
            2
        }

        fn batch(&self, _: &[usize], _: Option<u64>) -> Result<Batch<()>> {
            let input = Tensor::from_slice(&[1.0; 100_000]).sqrt();
            let labels = Tensor::from(tch::get_num_threads());
            Ok(Batch { input, labels, layout: (), corrupt: Vec::new() })
        }
    }

    #[test]
    fn a_worker_starts_no_team_of_threads_and_the_training_thread_keeps_its_own() {
        tch::set_num_threads(2);
        let loader =
            Loader { samples: &ThreadCounts, workers: 2, prefetch: 1, device: Device::Cpu };
        let counts: Result<Vec<i64>> = loader.load(&[&[0], &[1]], None, |batches| {
            batches.map(|batch| Ok(batch?.labels.int64_value(&[]))).collect()
        });
        assert_eq!((counts.unwrap(), tch::get_num_threads()), (vec![1, 1], 2));
    }
}
