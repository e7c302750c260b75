//! The parts of libtorch that tch does not wrap. A tch tensor is a pointer to an `at::Tensor`.
#![allow(unsafe_code)]

use anyhow::{Result, ensure};
use tch::{Kind, Tensor};

pub use ffi::AdamWSettings;

#[cxx::bridge(namespace = "vbsweep")]
mod ffi {
    struct TensorRef {
        pointer: *const AtTensor,
    }

    #[derive(Debug, Clone, Copy)]
    struct AdamWSettings {
        learning_rate: f64,
        beta1: f64,
        beta2: f64,
        epsilon: f64,
        weight_decay: f64,
    }

    // SAFETY: the signatures are checked against bridge.h, and C++ exceptions become errors.
    // Those that take tensors need every pointer to be to a live one.
    unsafe extern "C++" {
        include!("vbsweep/src/bin/train/bridge.h");

        #[namespace = "at"]
        #[cxx_name = "Tensor"]
        type AtTensor;

        unsafe fn fused_adamw(
            parameters: &[TensorRef],
            means: &[TensorRef],
            variances: &[TensorRef],
            step: TensorRef,
            gradient_divisor: TensorRef,
            settings: AdamWSettings,
        ) -> Result<()>;
        unsafe fn gradient_norm(parameters: &[TensorRef], out: TensorRef) -> Result<()>;
        unsafe fn clear_gradients(parameters: &[TensorRef]) -> Result<()>;
        fn peak_gpu_bytes() -> Result<i64>;
        fn keep_freed_memory();
    }
}

// Linked here, not by build.rs, which could only link it into both programs.
#[link(name = "vbsweep_bridge", kind = "static")]
unsafe extern "C" {}

fn reference(tensor: &Tensor) -> ffi::TensorRef {
    ffi::TensorRef { pointer: tensor.as_ptr().cast() }
}

fn references<'a>(tensors: impl IntoIterator<Item = &'a Tensor>) -> Vec<ffi::TensorRef> {
    tensors.into_iter().map(reference).collect()
}

/// One AdamW update from the parameters' gradients, in one pass over memory.
/// `step` counts from 1. Gradients are divided by `gradient_divisor` on the way.
pub fn fused_adamw(
    parameters: &[Tensor],
    means: &[Tensor],
    variances: &[Tensor],
    step: &Tensor,
    gradient_divisor: Option<&Tensor>,
    settings: AdamWSettings,
) -> Result<()> {
    ensure!(
        parameters.len() == means.len() && parameters.len() == variances.len(),
        "the optimiser's state does not fit the model"
    );
    let divisor = gradient_divisor.map_or(ffi::TensorRef { pointer: std::ptr::null() }, reference);
    // SAFETY: the tensors are borrowed for the whole call, and only the divisor may be null.
    Ok(unsafe {
        ffi::fused_adamw(
            &references(parameters),
            &references(means),
            &references(variances),
            reference(step),
            divisor,
            settings,
        )
    }?)
}

/// The norm of all the gradients together, left on their device.
pub fn gradient_norm<'a>(
    parameters: impl IntoIterator<Item = &'a Tensor>,
    device: tch::Device,
) -> Result<Tensor> {
    let norm = Tensor::empty([0; 0], (Kind::Float, device));
    // SAFETY: the tensors are borrowed for the whole call.
    unsafe { ffi::gradient_norm(&references(parameters), reference(&norm)) }?;
    Ok(norm)
}

/// Drops the gradients, which is cheaper than filling them with zeros and adding to them.
pub fn clear_gradients(parameters: &[Tensor]) -> Result<()> {
    // SAFETY: the tensors are borrowed for the whole call.
    Ok(unsafe { ffi::clear_gradients(&references(parameters)) }?)
}

/// The most that tensors have taken on the first GPU.
pub fn peak_gpu_bytes() -> Result<i64> {
    Ok(ffi::peak_gpu_bytes()?)
}

/// Stops malloc from giving large blocks back to the kernel, only to fault them in again
/// page by page in the next step.
pub fn keep_freed_memory() {
    ffi::keep_freed_memory();
}

/// Maps a file of weights, so that it is not in memory twice while it loads.
pub fn map_file(path: &std::path::Path) -> std::io::Result<memmap2::Mmap> {
    // SAFETY: the map is only read, for a moment. A model's files do not change while a sweep uses them.
    unsafe { memmap2::Mmap::map(&std::fs::File::open(path)?) }
}
