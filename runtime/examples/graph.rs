//! Generates tokens with a small transformer, and checks each step against the host.
//!
//! The weights, the cache and the activations are views of one buffer. A token's work is recorded once,
//! as a graph. Between replays only the token, its position and its row of the cache change.

mod common;

use hsa::{AnyArg, Graph, In, Launch, Out, Pointer, Step, ViewMut};

const WIDTH: usize = 16;
const HEAD: usize = 8;
const HIDDEN: usize = 32;
const LAYERS: usize = 2;
const VOCABULARY: usize = 20;
const TOKENS: usize = 8;

/// The weights, on the host or on the GPU. Each matrix has a row for each output.
struct Model<M> {
    tokens: M,
    positions: M,
    layers: Vec<Layer<M>>,
    logits: M,
}

struct Layer<M> {
    query: M,
    key_and_value: M,
    output: M,
    up: M,
    down: M,
}

impl<M> Model<M> {
    /// `next` gives the next so many weights.
    fn new(mut next: impl FnMut(usize) -> M) -> Self {
        let layer = |_| Layer {
            query: next(WIDTH * WIDTH),
            key_and_value: next(2 * WIDTH * WIDTH),
            output: next(WIDTH * WIDTH),
            up: next(HIDDEN * WIDTH),
            down: next(WIDTH * HIDDEN),
        };
        let layers = (0..LAYERS).map(layer).collect();
        let [tokens, positions, logits] =
            [VOCABULARY, TOKENS, VOCABULARY].map(|it| next(it * WIDTH));
        Self { tokens, positions, layers, logits }
    }
}

/// The graph, and the steps that change from token to token.
struct Recording {
    graph: Graph,
    embed: Step,
    /// For each layer, the step that writes a row of the cache, and the one that reads it.
    layers: Vec<[Step; 2]>,
}

fn record(
    model: &Model<ViewMut<'_, f32>>,
    caches: &mut [ViewMut<'_, f32>],
    free: &mut ViewMut<'_, f32>,
    logits: &mut impl hsa::Buffer<f32>,
) -> hsa::Result<Recording> {
    let module = free.device().load(include_bytes!("kernels/transformer.bundle"))?;
    let embed = module.kernel::<(u32, u32, In<f32>, In<f32>, Out<f32>)>("embed")?;
    let normalize = module.kernel::<(In<f32>, Out<f32>)>("normalize")?;
    let project = module.kernel::<(u32, u32, In<f32>, In<f32>, In<f32>, Out<f32>)>("project")?;
    let attend = module.kernel::<(u32, In<f32>, In<f32>, Out<f32>)>("attend")?;

    let [mut x, mut normal, mut query, mut mixed, mut hidden] =
        [WIDTH, WIDTH, WIDTH, WIDTH, HIDDEN].map(|len| free.split_off(len));
    let (each, none) = (|outputs: usize| Launch::new(outputs, 64), Pointer::null());
    let (width, mut graph, mut layers) = (WIDTH as u32, Graph::new(free.device()), Vec::new());
    let embed =
        graph.dispatch(&embed, each(WIDTH), (0, 0, &model.tokens, &model.positions, &mut x))?;
    for (layer, cache) in model.layers.iter().zip(caches) {
        graph.dispatch(&normalize, each(WIDTH), (&x, &mut normal))?;
        graph.dispatch(
            &project,
            each(WIDTH),
            (width, 0, &layer.query, &normal, none, &mut query),
        )?;
        let args =
            (width, 0, &layer.key_and_value, &normal, none, &mut cache.slice_mut(..2 * WIDTH));
        let store = graph.dispatch(&project, each(2 * WIDTH), args)?;
        let look = graph.dispatch(&attend, each(WIDTH), (1, &query, &*cache, &mut mixed))?;
        layers.push([store, look]);
        let sum = x.in_place();
        graph.dispatch(&project, each(WIDTH), (width, 0, &layer.output, &mixed, sum, sum))?;

        graph.dispatch(&normalize, each(WIDTH), (&x, &mut normal))?;
        graph.dispatch(
            &project,
            each(HIDDEN),
            (width, 1, &layer.up, &normal, none, &mut hidden),
        )?;
        let sum = x.in_place();
        graph.dispatch(
            &project,
            each(WIDTH),
            (HIDDEN as u32, 0, &layer.down, &hidden, sum, sum),
        )?;
    }
    graph.dispatch(&normalize, each(WIDTH), (&x, &mut normal))?;
    graph.dispatch(&project, each(VOCABULARY), (width, 0, &model.logits, &normal, none, logits))?;
    Ok(Recording { graph, embed, layers })
}

fn main() -> hsa::Result<()> {
    // Random numbers stand in for trained weights.
    let (random, mut weights) = (&mut fastrand::Rng::with_seed(1), Vec::new());
    let on_host = Model::new(|len| {
        weights.extend((0..len).map(|_| random.f32() - 0.5));
        weights[weights.len() - len..].to_vec()
    });

    let device = common::device()?;
    let mut queue = device.queue()?;
    let mut pool = device.alloc_unzeroed::<f32>(1 << 14)?;
    queue.upload(&mut pool.slice_mut(..weights.len()), &weights)?;
    let mut free = pool.slice_mut(..);
    let model = Model::new(|len| free.split_off(len));
    let mut caches = [(); LAYERS].map(|()| free.split_off(TOKENS * 2 * WIDTH));
    let mut logits = free.split_off(VOCABULARY);
    let Recording { mut graph, embed, layers } =
        record(&model, &mut caches, &mut free, &mut logits)?;

    let (mut text, mut host_caches) = (vec![1_u32], vec![Vec::new(); LAYERS]);
    for position in 0..TOKENS {
        let token = text[position];
        graph.set_argument(embed, 0, AnyArg::value(&token))?;
        graph.set_argument(embed, 1, AnyArg::value(&(position as u32)))?;
        for (&[store, look], cache) in layers.iter().zip(&mut caches) {
            let mut row = cache.slice_mut(position * 2 * WIDTH..(position + 1) * 2 * WIDTH);
            graph.set_argument(store, 5, AnyArg::output(&mut row))?;
            graph.set_argument(look, 0, AnyArg::value(&(position as u32 + 1)))?;
        }
        // SAFETY: each view has its step's shape, the token and the position lie in their tables, and no
        // other thread or slice uses the pool.
        unsafe { queue.replay(&graph) }?;
        let scores = logits.to_vec()?;

        let expected = step_on_host(&on_host, &mut host_caches, token as usize, position);
        let is_close = |(score, expected): (&f32, &f32)| (score - expected).abs() < 1e-3;
        assert!(scores.iter().zip(&expected).all(is_close), "{scores:?} is not {expected:?}");
        text.extend(
            (0..VOCABULARY).max_by(|&a, &b| scores[a].total_cmp(&scores[b])).map(|it| it as u32),
        );
    }
    println!("{device} generated {text:?}, with {} kernels a token, as the host does", graph.len());
    Ok(())
}

fn step_on_host(
    model: &Model<Vec<f32>>,
    caches: &mut [Vec<f32>],
    token: usize,
    position: usize,
) -> Vec<f32> {
    let dot = |a: &[f32], b: &[f32]| a.iter().zip(b).map(|(a, b)| a * b).sum::<f32>();
    let add =
        |a: &[f32], b: &[f32]| a[..WIDTH].iter().zip(b).map(|(a, b)| a + b).collect::<Vec<_>>();
    let project = |matrix: &[f32], x: &[f32]| {
        matrix.chunks(x.len()).map(|row| dot(row, x)).collect::<Vec<_>>()
    };
    let normalize = |x: &[f32]| {
        x.iter().map(|it| it / (dot(x, x) / WIDTH as f32 + 1e-5).sqrt()).collect::<Vec<_>>()
    };

    let mut x = add(&model.tokens[token * WIDTH..], &model.positions[position * WIDTH..]);
    for (layer, cache) in model.layers.iter().zip(caches) {
        let query = project(&layer.query, &normalize(&x));
        cache.extend(project(&layer.key_and_value, &normalize(&x)));
        let attend = |i: usize| {
            let (head, rows) = (i / HEAD * HEAD..i / HEAD * HEAD + HEAD, cache.chunks(2 * WIDTH));
            let weight =
                |row: &[f32]| (dot(&query[head.clone()], &row[head.clone()]) / HEAD as f32).exp2();
            rows.clone().map(|row| weight(row) * row[WIDTH + i]).sum::<f32>()
                / rows.map(weight).sum::<f32>()
        };
        x = add(&x, &project(&layer.output, &(0..WIDTH).map(attend).collect::<Vec<_>>()));
        let hidden: Vec<_> =
            project(&layer.up, &normalize(&x)).iter().map(|it| it.max(0.0)).collect();
        x = add(&x, &project(&layer.down, &hidden));
    }
    project(&model.logits, &normalize(&x))
}

#[test]
fn agrees_with_the_host() -> hsa::Result<()> {
    main()
}
