//! Worker threads that build batches ahead of the training thread.
//!
//! Worker `w` builds every `workers`-th batch from the `w`-th on, and they are read in turn,
//! so the number of workers cannot change the order.

use std::sync::mpsc::sync_channel;

use tch::Device;

use crate::batch::{Batch, Collator};
use crate::tokens::Sample;

pub struct Loader<'a> {
    pub samples: &'a [Sample],
    pub collator: Collator,
    pub workers: usize,
    pub prefetch: usize,
    pub device: Device,
}

impl Loader<'_> {
    /// Gives `consume` the samples of `order`, `batch_size` at a time.
    pub fn load<T>(
        &self,
        order: &[usize],
        batch_size: usize,
        consume: impl FnOnce(&mut dyn Iterator<Item = Batch>) -> T,
    ) -> T {
        let build = |indices: &[usize]| {
            self.collator
                .collate(&indices.iter().map(|&index| &self.samples[index]).collect::<Vec<_>>())
        };
        let batches = order.chunks(batch_size);
        let count = batches.len();
        let workers = self.workers.min(count);
        if workers == 0 {
            return consume(&mut batches.map(|indices| build(indices).on(self.device)));
        }
        std::thread::scope(|scope| {
            let start = |worker| {
                // The batch that a worker holds while it waits is one of those prefetched.
                let (sender, receiver) = sync_channel(self.prefetch.min(count) - 1);
                let own = batches.clone().skip(worker).step_by(workers);
                scope.spawn(move || own.map(build).try_for_each(|batch| sender.send(batch).ok()));
                receiver
            };
            let queues: Vec<_> = (0..workers).map(start).collect();
            consume(
                &mut queues
                    .iter()
                    .cycle()
                    .take(count)
                    .map_while(|queue| queue.recv().ok())
                    .map(|batch| batch.on(self.device)),
            )
        })
    }
}
