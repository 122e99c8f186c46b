//! A Mamba model on the crate mamba-rs, for `ctypes`.

use mamba_rs::{MambaBackbone, MambaConfig, MambaWeights};

/// Steps a model, whose answer is the normalised output of its last layer.
type Step = Box<dyn FnMut()>;

/// Makes a model that reads each tick from `input` and writes its answer to `output`. It is never freed.
///
/// # Safety
/// `numbers` holds `len` weights, in the order of [`tensors`]. `input` and `output` hold `inputs` and `width`
/// numbers for as long as the model is stepped.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn mamba_new(
    inputs: usize,
    width: usize,
    layers: usize,
    numbers: *const f32,
    len: usize,
    input: *const f32,
    output: *mut f32,
) -> *mut Step {
    let config = MambaConfig { d_model: width, n_layers: layers, ..MambaConfig::default() };
    let mut weights = MambaWeights::zeros(&config, inputs);
    // SAFETY: the caller's promise.
    let mut numbers = unsafe { std::slice::from_raw_parts(numbers, len) };
    for tensor in tensors(&mut weights) {
        tensor.copy_from_slice(numbers.split_off(..tensor.len()).expect("enough weights"));
    }
    assert!(numbers.is_empty(), "{} weights are left over", numbers.len());
    let model = MambaBackbone::new(weights, config, inputs).expect("a valid model");
    let mut state = model.alloc_state();
    let mut scratch = model.alloc_scratch();
    let step: Step = Box::new(move || {
        // SAFETY: the caller's promise.
        let input = unsafe { std::slice::from_raw_parts(input, inputs) };
        // SAFETY: the caller's promise.
        let output = unsafe { std::slice::from_raw_parts_mut(output, width) };
        model.forward_step(input, output, &mut state, &mut scratch);
    });
    Box::into_raw(Box::new(step))
}

#[unsafe(no_mangle)]
pub extern "C" fn mamba_step(step: &mut Step) {
    step();
}

/// Matrices have a row for each input.
fn tensors(weights: &mut MambaWeights) -> Vec<&mut [f32]> {
    let mut all = vec![&mut weights.input_proj_w[..], &mut weights.input_proj_b];
    for layer in &mut weights.layers {
        all.extend([
            &mut layer.norm_weight[..],
            &mut layer.in_proj_w,
            &mut layer.conv1d_weight,
            &mut layer.conv1d_bias,
            &mut layer.x_proj_w,
            &mut layer.dt_proj_w,
            &mut layer.dt_proj_b,
            &mut layer.a_log,
            &mut layer.d_param,
            &mut layer.out_proj_w,
        ]);
    }
    all.push(&mut weights.norm_f_weight);
    all
}
