//! The text of image instructions.

use super::{Line, registers};
use crate::image::{Action, Image, Shape};
use crate::operation::memory::{self, Part};

impl Line {
    pub(super) fn image(&mut self, image: &Image) {
        self.operand(&registers("v", image.data, image.data_words()));
        // Where the descriptor gives the shape, the text has the shortest address.
        let (_, words) =
            image.address_words(image.shape.unwrap_or(Shape { axes: 1, layered: false }));
        let (&last, others) = image.addresses.split_last().expect("an address has a word");
        let mut address: Vec<_> = others.iter().map(|&it| registers("v", it, 1)).collect();
        address.push(registers("v", last, words - others.len() as u8));
        let address = address.join(", ");
        self.operand(&if others.is_empty() { address } else { format!("[{address}]") });
        self.operand(&self.sgprs(image.resource, 8));
        if image.operation.has_sampler() {
            self.operand(&self.sgprs(image.sampler, 4));
        }
        self.modifier(true, &format!("dmask:{:#x}", image.channels));
        if let Some(shape) = image.shape {
            self.modifier(true, &format!("dim:SQ_RSRC_IMG_{}", shape.name()));
        }
        self.modifier(image.unnormalized, "unorm");
        let action = match image.operation.action {
            Action::Atomic(atomic) => Some(memory::Action::Atomic(atomic)),
            Action::Store => Some(memory::Action::Store { bytes: 4, part: Part::Whole }),
            _ => None,
        };
        self.policy(image.policy, action);
        self.modifier(image.short_addresses, "a16");
        self.modifier(image.layered, "da");
        self.modifier(image.short_data, "d16");
    }
}
