//! Image instructions, half a wave at a time.

use super::host::{Request, Space};
use super::{Executor, Step, Stop, object, stop};
use crate::bits::{field, set_bits, signed_field};
use crate::float::{Float, Half, Rounding};
use crate::image::sampler::{Sampler, Tap};
use crate::image::surface::{Flaw, Surface};
use crate::image::{Action, Image, Shape};
use crate::operation::lanes::Lane;
use crate::operation::memory::Atomic;
use crate::operation::texel::unselect;
use crate::row::{LANES, Row, Rows};
use crate::wave::half_of;

/// Red, green, blue and alpha for each lane.
type Colours = [[u32; 4]; LANES];

/// One half's share of an instruction.
struct Work<'a> {
    image: &'a Image,
    surface: &'a Surface,
    /// What the instruction takes the image for.
    shape: Shape,
    half: usize,
    lanes: u32,
    address: Vec<Row>,
}

fn checked<T>(read: Result<T, Flaw>) -> Step<T> {
    read.or_else(|(rule, what)| stop(Stop::Objection { rule, what }))
}

impl Work<'_> {
    /// A lane's coordinate, or the level that follows them.
    fn coordinate(&self, lane: usize, index: u8) -> u32 {
        let (first, _) = self.image.address_words(self.shape);
        if self.image.short_addresses {
            field(self.address[usize::from(first + index / 2)][lane], u32::from(index % 2) * 16, 16)
        } else {
            self.address[usize::from(first + index)][lane]
        }
    }

    /// x, y and the slice or layer, each 0 if the instruction has none.
    fn position(&self, lane: usize) -> [u32; 3] {
        let Shape { axes, layered } = self.shape;
        let places =
            [Some(0), (axes > 1).then_some(1), (layered || axes == 3).then_some(axes.min(2))];
        places.map(|place| place.map_or(0, |index| self.coordinate(lane, index)))
    }

    /// Where a lane's whole coordinates point.
    fn target(&self, lane: usize) -> Option<u64> {
        let level =
            self.image.operation.level.then(|| self.coordinate(lane, self.shape.coordinates()));
        self.surface.address(level.unwrap_or(0) as usize, self.position(lane).map(i64::from))
    }

    fn real(&self, coordinate: u32) -> f64 {
        match self.image.short_addresses {
            true => Half::FORMAT.decode(coordinate.into()),
            false => f32::from_bits(coordinate).into(),
        }
    }

    /// The levels that a lane samples, with their weights.
    fn levels(&self, sampler: &Sampler, lane: usize) -> [(usize, f64); 2] {
        let given = || self.real(self.coordinate(lane, self.shape.coordinates()));
        let detail = if self.image.operation.explicit_level { given() } else { 0.0 };
        sampler.levels(detail, self.surface.levels.len())
    }

    /// The texels on either side of a lane's coordinates, along each axis.
    fn taps(&self, sampler: &Sampler, lane: usize, level: usize) -> [[Tap; 2]; 3] {
        let (operation, surface) = (self.image.operation, self.surface);
        let (position, sizes) = (self.position(lane), surface.levels[level].sizes);
        std::array::from_fn(|axis| {
            let at = self.real(position[axis]);
            if axis >= surface.shape.axes.into() {
                let nearest = (at.round_ties_even() as i64).clamp(0, i64::from(sizes[axis]) - 1);
                return [(Some(nearest), 1.0), (None, 0.0)];
            }
            let offsets = if operation.offset { self.address[0][lane] } else { 0 };
            let linear = matches!(operation.action, Action::Gather)
                || sampler.is_linear(axis) && !surface.is_integer();
            sampler.taps(axis, sizes[axis], at, signed_field(offsets, 8 * axis as u32, 6), linear)
        })
    }

    fn chosen_channels(&self) -> impl Iterator<Item = usize> {
        set_bits(self.image.channels)
    }
}

impl Executor<'_> {
    #[inline(never)]
    pub(super) fn image(&mut self, image: &Image) -> Step {
        if self.wave.exec() == 0 {
            return Ok(());
        }
        let surface =
            checked(Surface::read(self.launch.dispatch.target, self.sgpr_words(image.resource)))?;
        let axes = surface.shape.axes;
        let shape = image.shape.unwrap_or(Shape { axes, layered: image.layered && axes < 3 });
        let registers = (0..image.address_words(shape).1).map(|word| image.address_register(word));
        if let Some(beyond) = registers.clone().find(|&it| it >= self.wave.vgpr_count.into()) {
            return self.beyond_vgprs(beyond);
        }
        for half in 0..self.wave.halves {
            let lanes = half_of(self.wave.exec(), half);
            let address = registers.clone().map(|it| *self.wave.row(it as u8, half)).collect();
            let work = Work { image, surface: &surface, shape, half, lanes, address };
            match image.operation.action {
                Action::Load => {
                    let colours = self.fetch(&work, lanes, [0; 4], &|lane| work.target(lane))?;
                    self.deliver(&work, &colours, surface.is_integer());
                }
                Action::Sample | Action::Gather => {
                    let colours = self.sample(&work)?;
                    self.deliver(&work, &colours, surface.is_integer());
                }
                Action::Query => {
                    let count = surface.levels.len() as u32;
                    let at_level = |lane| match surface
                        .levels
                        .get(work.coordinate(lane, 0) as usize)
                        .map(|it| it.sizes)
                    {
                        Some([width, _, slices]) if axes == 1 => [width, slices, 1, count],
                        Some([width, height, slices]) => [width, height, slices, count],
                        None => [0, 0, 0, count],
                    };
                    self.deliver(&work, &std::array::from_fn(at_level), true);
                }
                Action::Store => self.store_texels(&work)?,
                Action::Atomic(atomic) => self.update_texels(&work, atomic)?,
            }
        }
        Ok(())
    }

    fn sgpr_words<const N: usize>(&self, first: u8) -> [u32; N] {
        std::array::from_fn(|word| self.wave.sgpr(first + word as u8))
    }

    /// The request for the texels of those of `lanes` that have one.
    fn aim(&mut self, work: &Work, lanes: u32, target: &dyn Fn(usize) -> Option<u64>) -> Request {
        let mut inside = 0;
        for (lane, address) in set_bits(lanes).filter_map(|lane| Some((lane, target(lane)?))) {
            self.workspace.places[lane] = address;
            inside |= 1 << lane;
        }
        Request::linear(Space::Global, inside, work.surface.texel.bytes())
    }

    /// Lanes without a texel get the components of `outside`.
    fn fetch(
        &mut self,
        work: &Work,
        lanes: u32,
        outside: [u32; 4],
        target: &dyn Fn(usize) -> Option<u64>,
    ) -> Step<Colours> {
        let (request, mut rows) = (self.aim(work, lanes, target), Rows::default());
        self.load(request, &mut rows)?;
        let mut colours = [work.surface.channels(outside); LANES];
        for lane in set_bits(request.lanes) {
            colours[lane] = work.surface.channels(work.surface.components(Lane::read(&rows, lane)));
        }
        Ok(colours)
    }

    fn sample(&mut self, work: &Work) -> Step<Colours> {
        let (image, operation) = (work.image, work.image.operation);
        let gathers = matches!(operation.action, Action::Gather);
        let magnifies = operation.first_level || gathers;
        let sampler =
            checked(Sampler::read(self.sgpr_words(image.sampler), image.unnormalized, magnifies))?;
        let chooses_level = work.surface.levels.len() > 1 && sampler.uses_levels();
        if (chooses_level || sampler.is_anisotropic())
            && !operation.first_level
            && !operation.explicit_level
        {
            return object("needs gradients, which the software GPU does not implement".into());
        }
        let levels: Vec<_> = (0..LANES).map(|lane| work.levels(&sampler, lane)).collect();
        let passes = 1 + usize::from(chooses_level && !gathers);
        let taps_of = |pass: usize| {
            (0..LANES).map(|lane| work.taps(&sampler, lane, levels[lane][pass].0)).collect()
        };
        let taps: Vec<Vec<_>> = (0..passes).map(taps_of).collect();
        let (mut colours, mut sums) = ([[0; 4]; LANES], [[0.0; 4]; LANES]);
        // A corner has a bit for each axis. These are in the order of a gather's results.
        let corners = [2, 3, 1, 0, 4, 5, 6, 7].into_iter().enumerate();
        for (pass, (place, corner)) in
            (0..passes).flat_map(|pass| corners.clone().map(move |it| (pass, it)))
        {
            let tap =
                |lane: usize| [0, 1, 2].map(|axis| taps[pass][lane][axis][corner >> axis & 1]);
            let weight = |lane: usize| {
                levels[lane][pass].1 * tap(lane).iter().map(|&(_, weight)| weight).product::<f64>()
            };
            let counts = |&lane: &usize| if gathers { place < 4 } else { weight(lane) != 0.0 };
            let lanes: u32 = set_bits(work.lanes).filter(counts).map(|lane| 1 << lane).sum();
            let target = |lane: usize| {
                let [x, y, slice] = tap(lane).map(|(texel, _)| texel);
                work.surface.address(levels[lane][pass].0, [x?, y?, slice?])
            };
            let texels = self.fetch(work, lanes, sampler.border(work.surface), &target)?;
            for lane in set_bits(lanes) {
                let mut texel = texels[lane];
                if operation.compare {
                    let reference = work.address
                        [usize::from(operation.offset) + usize::from(operation.bias)][lane];
                    let passes =
                        sampler.passes(f32::from_bits(reference), f32::from_bits(texel[0]));
                    texel = [f32::from(passes).to_bits(); 4];
                }
                if gathers {
                    colours[lane][place] = texel[image.channels.trailing_zeros() as usize];
                } else if weight(lane) == 1.0 {
                    colours[lane] = texel;
                } else {
                    for (sum, value) in sums[lane].iter_mut().zip(texel) {
                        *sum += weight(lane) * f64::from(f32::from_bits(value));
                    }
                    colours[lane] = sums[lane].map(|sum| (sum as f32).to_bits());
                }
            }
        }
        Ok(colours)
    }

    /// Writes the chosen channels to consecutive registers, or halves of them.
    fn deliver(&mut self, work: &Work, colours: &Colours, is_integer: bool) {
        let image = work.image;
        let gathers = matches!(image.operation.action, Action::Gather);
        let channels = set_bits(if gathers { 0xf } else { image.channels });
        for (index, channel) in (0..).zip(channels) {
            let mut row = Row(colours.map(|colour| colour[channel]));
            if image.short_data && !is_integer {
                row.update(|it| {
                    Half::FORMAT.encode(f32::from_bits(it).into(), 0, Rounding::NEAREST) as u32
                });
            }
            let (register, low) =
                (index / image.values_per_register(), index % image.values_per_register() * 16);
            let bits = if image.short_data { 0xffff << low } else { u32::MAX };
            row.update(|value| value << low);
            self.wave.row_mut(image.data + register, work.half).merge(&row, work.lanes, bits);
        }
    }

    fn store_texels(&mut self, work: &Work) -> Step {
        let (image, surface) = (work.image, work.surface);
        if surface.is_srgb {
            return object(
                "stores to an sRGB image, which the software GPU does not implement".into(),
            );
        }
        let texel = if image.short_data { surface.texel.shortened() } else { surface.texel };
        let mut rows = Rows::default();
        for lane in set_bits(work.lanes) {
            let value = |index: u8| {
                let together = image.values_per_register();
                let word = self.wave.row(image.data + index / together, work.half)[lane];
                if image.short_data {
                    field(word, u32::from(index % together) * 16, 16)
                } else {
                    word
                }
            };
            let mut channels =
                [if self.launch.family().repeats_first_channel() { value(0) } else { 0 }; 4];
            (0..)
                .zip(work.chosen_channels())
                .for_each(|(index, channel)| channels[channel] = value(index));
            texel.pack(unselect(surface.selects, channels)).write(&mut rows, lane);
        }
        let request = self.aim(work, work.lanes, &|lane| work.target(lane));
        self.store(request, &rows)
    }

    fn update_texels(&mut self, work: &Work, atomic: Atomic) -> Step {
        let (image, bytes) = (work.image, work.surface.texel.bytes());
        if bytes != atomic.bytes {
            return object(format!("works on {} bytes, but a texel has {bytes}", atomic.bytes));
        }
        let mut rows = Rows::default();
        for (register, row) in (image.data..=u8::MAX).zip(&mut rows).take(image.data_words().into())
        {
            *row = *self.wave.row(register, work.half);
        }
        let (first, second) = rows.split_at_mut(usize::from(bytes / 4));
        let request = self.aim(work, work.lanes, &|lane| work.target(lane));
        self.update(request, atomic, first, second)?;
        for (register, row) in (image.data..=u8::MAX).zip(first).filter(|_| image.policy.glc) {
            set_bits(work.lanes & !request.lanes).for_each(|lane| row[lane] = 0);
            self.wave.row_mut(register, work.half).merge(row, work.lanes, u32::MAX);
        }
        Ok(())
    }
}
