//! Classifies a batch of samples with a small neural network, and checks that against the host.

mod common;

use hsa::{Device, DeviceBuffer, In, Launch, Out};

const SAMPLES: u32 = 32;
const WIDTHS: [u32; 4] = [64, 48, 24, 10];

struct Layer {
    inputs: u32,
    outputs: u32,
    rectify: bool,
    weights: Vec<f32>,
    biases: Vec<f32>,
}

/// Stands in for trained weights and real samples. Eighths keep every sum exact.
fn numbers(count: u32, random: &mut fastrand::Rng) -> Vec<f32> {
    (0..count).map(|_| f32::from(random.i8(-2..=2)) / 8.0).collect()
}

fn classify(device: &Device, layers: &[Layer], samples: &[f32]) -> hsa::Result<Vec<u32>> {
    let module = device.load(include_bytes!("kernels/network.bundle"))?;
    let dense = module.kernel::<(u32, u32, In<f32>, In<f32>, In<f32>, Out<f32>)>("dense")?;
    let choose = module.kernel::<(u32, In<f32>, Out<u32>)>("choose")?;

    // One batch, so one doorbell. A buffer that goes out of scope is freed after its last use.
    let mut queue = device.queue()?;
    let mut batch = queue.batch();
    let mut values = device.upload(samples)?;
    for layer in layers {
        let (weights, biases) = (device.upload(&layer.weights)?, device.upload(&layer.biases)?);
        let mut next: DeviceBuffer<f32> = device.alloc((SAMPLES * layer.outputs) as usize)?;
        let launch = Launch::new([layer.outputs, SAMPLES], [16, 4]);
        let args = (layer.inputs, u32::from(layer.rectify), &weights, &biases, &values, &mut next);
        // SAFETY: the buffers have the layer's shape, and the grid has a work-item for each output.
        unsafe { batch.dispatch(&dense, launch, args) }?;
        values = next;
    }
    let mut choices = device.alloc(SAMPLES as usize)?;
    let classes = values.len() as u32 / SAMPLES;
    // SAFETY: each work-item reads one sample's scores, and writes its choice.
    unsafe { batch.dispatch(&choose, Launch::new(SAMPLES, 64), (classes, &values, &mut choices)) }?;
    batch.submit();
    choices.to_vec()
}

fn classify_on_host(layers: &[Layer], sample: &[f32]) -> u32 {
    let scores = layers.iter().fold(sample.to_vec(), |values, layer| {
        let neuron = |(row, bias): (&[f32], &f32)| {
            let sum = bias + row.iter().zip(&values).map(|(w, v)| w * v).sum::<f32>();
            if layer.rectify { sum.max(0.0) } else { sum }
        };
        layer.weights.chunks(values.len()).zip(&layer.biases).map(neuron).collect()
    });
    (0..scores.len()).fold(0, |best, i| if scores[i] > scores[best] { i } else { best }) as u32
}

fn main() -> hsa::Result<()> {
    let random = &mut fastrand::Rng::with_seed(1);
    let layers: Vec<Layer> = (WIDTHS.array_windows())
        .map(|&[inputs, outputs]| Layer {
            inputs,
            outputs,
            rectify: Some(&outputs) != WIDTHS.last(),
            weights: numbers(inputs * outputs, random),
            biases: numbers(outputs, random),
        })
        .collect();
    let samples = numbers(SAMPLES * WIDTHS[0], random).iter().map(|x| x * 32.0).collect::<Vec<_>>();

    let device = common::device()?;
    let choices = classify(&device, &layers, &samples)?;
    println!("{device} chose {choices:?}");
    let on_host = samples.chunks(WIDTHS[0] as usize).map(|it| classify_on_host(&layers, it));
    assert_eq!(choices, on_host.collect::<Vec<_>>());
    Ok(())
}

#[test]
fn agrees_with_the_host() -> hsa::Result<()> {
    main()
}
