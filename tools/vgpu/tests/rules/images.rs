//! L7, L8 and L10: images.

use crate::harness::*;

const KERNELS: [(&str, &[u8]); 6] = [
    ("gfx803", include_bytes!("../kernels/images-gfx803.hsaco")),
    ("gfx906", include_bytes!("../kernels/images-gfx906.hsaco")),
    ("gfx1010", include_bytes!("../kernels/images-gfx1010.hsaco")),
    ("gfx1030", include_bytes!("../kernels/images-gfx1030.hsaco")),
    ("gfx1100", include_bytes!("../kernels/images-gfx1100.hsaco")),
    ("gfx1200", include_bytes!("../kernels/images-gfx1200.hsaco")),
];

/// Three floats by two, in a page whose every float is its own number plus one.
struct Picture {
    process: Process,
    target: &'static str,
    file: &'static [u8],
    data: Buffer,
}

fn pictures() -> impl Iterator<Item = Picture> {
    KERNELS.into_iter().map(|(target, file)| {
        println!("{target}");
        let process = Process::start(target, "");
        let data = process.buffer(SYSTEM, PAGE);
        data.write(0, std::array::from_fn::<_, 1024, _>(|place| place as f32 + 1.0));
        Picture { process, target, file, data }
    })
}

impl Picture {
    /// A 2D image, or an array of two. `pitch` is stated wherever the descriptor has room for it.
    fn descriptor(&self, is_array: bool, pitch: u32) -> [u32; 8] {
        let (low, high) = ((self.data.address >> 8) as u32, (self.data.address >> 40) as u32);
        let (kind, last_layer) =
            (if is_array { 13 << 28 } else { 9 << 28 } | 0x204, is_array.into());
        let (pitch, height) = (pitch - 1, 1 << 14);
        let shared = if is_array { last_layer } else { pitch };
        let [format, sizes, selects, slices, layers] = match self.target {
            "gfx803" => [
                0x1c4 << 20,
                2 | height,
                kind | 8 << 20,
                last_layer | pitch << 13,
                last_layer << 13,
            ],
            "gfx906" => [0x1c4 << 20, 2 | height, kind, last_layer | pitch << 13, 0],
            "gfx1010" => [22 << 20 | 2 << 30, height | 1 << 31, kind, last_layer, 0],
            "gfx1030" => [22 << 20 | 2 << 30, height | 1 << 31, kind, shared, 0],
            "gfx1100" => [22 << 20 | 2 << 30, height, kind, shared, 0],
            _ => [22 << 17 | 2 << 30, height, kind, shared, 0],
        };
        [low, high | format, sizes, selects, slices, layers, 0, 0]
    }

    fn run<const N: usize>(&self, kernel: &str, descriptor: [u32; 8]) -> Result<[f32; N], Outcome> {
        // It clamps to the edge, filters linearly, and passes a reference that is less.
        const SAMPLER: [u32; 4] = [2 | 2 << 3 | 1 << 12, 0, 1 << 20 | 1 << 22, 0];
        let (to, from) = (self.process.buffer(SYSTEM, PAGE), self.process.buffer(SYSTEM, PAGE));
        from.write(0, descriptor);
        from.write(32, SAMPLER);
        let code = Code::of(&self.process, self.file, COARSE);
        code.write(code.image, code.image.address);
        match self.process.queue().run(code.dispatch(kernel, &[to.address, from.address, 1])) {
            Done => Ok(to.read(0)),
            trouble => Err(trouble),
        }
    }
}

#[test]
fn l7_a_descriptor_must_be_a_linear_images() {
    let damages: [fn(&mut [u32; 8]); 3] =
        [|words| words[3] |= 5 << 20, |words| words[6] |= 1 << 21, |words| words[3] &= !(8 << 28)];
    for damage in damages {
        for picture in pictures() {
            let mut descriptor = picture.descriptor(false, 64);
            assert_eq!(picture.run("second_row", descriptor), Ok([65.0]));
            damage(&mut descriptor);
            assert_eq!(picture.run::<1>("second_row", descriptor), Err(Objected("L7")));
        }
    }
}

#[test]
fn l8_a_pitch_is_aligned_and_counts_only_where_it_is_stated() {
    for picture in pictures() {
        let (row, layer) = match picture.target {
            "gfx803" | "gfx906" => (129.0, 257.0),
            "gfx1010" => (65.0, 129.0),
            _ => (129.0, 129.0),
        };
        assert_eq!(picture.run("second_row", picture.descriptor(false, 128)), Ok([row]));
        assert_eq!(picture.run("second_layer", picture.descriptor(true, 128)), Ok([layer]));
        let odd = if picture.target == "gfx1010" { Ok([65.0]) } else { Err(Objected("L8")) };
        assert_eq!(picture.run("second_row", picture.descriptor(false, 72)), odd);
    }
}

#[test]
fn l10_mipmaps_lie_where_the_chip_puts_them_and_state_no_pitch() {
    // An objection stops the GPU, so the second mistake gets another.
    for (picture, other) in pictures().zip(pictures()).filter(|(it, _)| it.target != "gfx803") {
        let is_gfx9 = picture.target == "gfx906";
        // Kernels see the first of two levels, which have three rows together.
        let of_two_levels = |picture: &Picture, pitch| {
            let mut words = picture.descriptor(false, pitch);
            let (word, low) = match picture.target {
                "gfx906" => (5, 28),
                "gfx1010" | "gfx1030" => (5, 4),
                "gfx1100" => (1, 16),
                _ => (1, 12),
            };
            words[word] |= 1 << low;
            words
        };
        let mut descriptor = of_two_levels(&picture, if is_gfx9 { 3 } else { 1 });
        let row = match picture.target {
            "gfx906" => 65.0,
            "gfx1200" => 97.0,
            _ => 129.0,
        };
        assert_eq!(picture.run("second_row", descriptor), Ok([row]));
        if picture.target != "gfx1010" {
            assert_eq!(
                other.run::<1>("second_row", of_two_levels(&other, 64)),
                Err(Objected("L10"))
            );
        }
        descriptor[3] |= 2 << 16;
        assert_eq!(picture.run::<1>("second_row", descriptor), Err(Objected("L10")));
    }
}

#[test]
fn queries_gathers_atomics_and_short_operands_work() {
    for picture in pictures() {
        let [width, height, rest @ ..] =
            picture.run::<15>("assorted", picture.descriptor(false, 64)).unwrap();
        assert_eq!([width, height], [3.0, 2.0]);
        let expected: [&[f32]; 5] = [
            &[66.0, 67.0, 3.0, 2.0],
            // 16-bit data, then a texel and a level that do not exist.
            &[66.0, 1.0, 0.0, 0.0],
            // With an offset, a comparison, and gradients.
            &[2.25, 0.75, 33.5],
            &[67.0],
            &[2.0],
        ];
        assert_eq!(rest[..], expected.concat());
        assert_eq!(picture.data.read::<[f32; 2]>(0), [7.5, 9.0]);
    }
}
