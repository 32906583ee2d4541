//! Image instructions, and the descriptors through which they see memory (L7, L8).

pub(crate) mod sampler;
pub(crate) mod surface;

use crate::instruction::Policy;
use crate::operation::memory::{self, Atomic};

/// What an image is, or what an instruction takes it for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Shape {
    /// 1 to 3, the layer aside.
    pub axes: u8,
    pub layered: bool,
}

impl Shape {
    /// LLVM's names for the codes of an instruction's `dim`.
    pub(crate) const NAMES: [&str; 6] = ["1D", "2D", "3D", "CUBE", "1D_ARRAY", "2D_ARRAY"];

    /// `None` for cubes and multisampled images, which only graphics has.
    pub(crate) fn of(code: u32) -> Option<Self> {
        matches!(code, 0..=2 | 4 | 5).then(|| Self { axes: code as u8 % 4 + 1, layered: code >= 4 })
    }

    pub(crate) fn name(self) -> &'static str {
        Self::NAMES[usize::from(self.axes - 1 + 4 * u8::from(self.layered))]
    }

    pub(crate) fn coordinates(self) -> u8 {
        self.axes + u8::from(self.layered)
    }
}

#[derive(Clone, Copy)]
pub(crate) enum Action {
    Load,
    Store,
    Atomic(Atomic),
    /// The sizes and the number of levels.
    Query,
    Sample,
    /// One channel of each of the four texels that a linear filter would blend.
    Gather,
}

/// What an instruction does, and what its address has beside the coordinates, in their order.
#[derive(Clone, Copy)]
pub(crate) struct Operation {
    pub action: Action,
    pub offset: bool,
    pub bias: bool,
    pub compare: bool,
    pub gradients: bool,
    pub short_gradients: bool,
    /// A level of detail, or a limit on it, follows the coordinates.
    pub level: bool,
    /// Whether that is the level itself.
    pub explicit_level: bool,
    /// Whether it says that the level is 0.
    pub first_level: bool,
}

impl Operation {
    /// An atomic works on 64 bits if it is `wide`.
    pub(crate) fn find(name: &str, wide: bool) -> Option<Self> {
        let name = name.strip_prefix("image_")?;
        let has = |wanted| name.split('_').any(|word| word == wanted);
        let action = match name.split('_').next()? {
            _ if has("pck") || has("pk") => return None,
            "load" => Action::Load,
            "store" => Action::Store,
            "get" if has("resinfo") => Action::Query,
            "sample" => Action::Sample,
            "gather4" => Action::Gather,
            "atomic" => match memory::find(&name.replace("32", if wide { "64" } else { "32" }))? {
                memory::Action::Atomic(atomic) => Action::Atomic(atomic),
                _ => return None,
            },
            _ => return None,
        };
        Some(Self {
            action,
            offset: has("o"),
            bias: has("b"),
            compare: has("c"),
            gradients: has("d") || has("cd"),
            short_gradients: has("g16"),
            level: has("mip") || has("l") || has("cl"),
            explicit_level: has("l"),
            first_level: has("lz"),
        })
    }

    pub(crate) fn has_sampler(self) -> bool {
        matches!(self.action, Action::Sample | Action::Gather)
    }
}

pub(crate) struct Image {
    pub operation: Operation,
    /// Before gfx10 an instruction says only whether it has a layer, and the descriptor the rest.
    pub shape: Option<Shape>,
    pub layered: bool,
    /// The registers of the address's words. Any further words follow the last.
    pub addresses: Vec<u8>,
    pub data: u8,
    pub resource: u8,
    pub sampler: u8,
    /// A bit for each of red, green, blue and alpha.
    pub channels: u8,
    pub unnormalized: bool,
    /// Coordinates have 16 bits, two to a register.
    pub short_addresses: bool,
    pub short_data: bool,
    /// Whether two 16-bit values share a register. On gfx8 they do not.
    pub packs_data: bool,
    pub policy: Policy,
}

impl Image {
    pub(crate) fn address_register(&self, word: u8) -> u32 {
        let listed = usize::from(word).min(self.addresses.len() - 1);
        u32::from(self.addresses[listed]) + u32::from(word) - listed as u32
    }

    /// The place of the first coordinate among the address's words, and their number.
    pub(crate) fn address_words(&self, shape: Shape) -> (u8, u8) {
        let Operation { action, offset, bias, compare, gradients, level, .. } = self.operation;
        if matches!(action, Action::Query) {
            return (0, 1);
        }
        let words = |values: u8, short: bool| if short { values.div_ceil(2) } else { values };
        // gfx9 has one bit for both.
        let short_gradients =
            self.operation.short_gradients || self.short_addresses && self.shape.is_none();
        let first = u8::from(offset)
            + u8::from(bias)
            + u8::from(compare)
            + 2 * u8::from(gradients) * words(shape.axes, short_gradients);
        (first, first + words(shape.coordinates() + u8::from(level), self.short_addresses))
    }

    /// The values that it loads or stores for each lane.
    pub(crate) fn values(&self) -> u8 {
        match self.operation.action {
            Action::Gather => 4,
            _ => self.channels.count_ones() as u8,
        }
    }

    pub(crate) fn values_per_register(&self) -> u8 {
        if self.short_data && self.packs_data { 2 } else { 1 }
    }

    pub(crate) fn data_words(&self) -> u8 {
        self.values().div_ceil(self.values_per_register())
    }
}
