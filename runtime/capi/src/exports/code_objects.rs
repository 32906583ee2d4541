//! Code object readers, and the deprecated code objects that both OpenMP runtimes still use.

use hsa_loader::CodeObject;

use super::prelude::*;
use crate::attributes::code::{self as attributes, Described};
use crate::code::{CodeReader, is_listed, qualified};
use crate::ffi::status_of;

type Allocate = extern "C-unwind" fn(usize, Handle, &mut Option<Answer>) -> Status;

fn find_symbol(
    hsa: &Library,
    object: Handle,
    module: Option<&str>,
    name: &Text,
    symbol: Option<Out<Handle>>,
) -> Outcome {
    let (name, symbol) = (qualified(module, &required(name.get())?), required(symbol)?);
    let contents = hsa.code.objects.get(object)?;
    let found = contents.symbol(&name).filter(is_listed).ok_or(Status::INVALID_SYMBOL_NAME)?;
    symbol.set(object.part(Kind::CodeSymbol, found.index))
}

exports!(
    fn hsa_code_object_reader_create_from_file(
        hsa: &Library,
        file: i32,
        reader: Option<Out<Handle>>,
    ) -> Outcome {
        required(reader)?.set(hsa.code.readers.add(CodeReader::from_file(file, None)?))
    }

    fn hsa_code_object_reader_create_from_memory(
        hsa: &Library,
        memory: In<u8>,
        bytes: usize,
        reader: Option<Out<Handle>>,
    ) -> Outcome {
        Status::INVALID_ARGUMENT.unless(bytes != 0)?;
        // SAFETY: the header has the client keep the memory for as long as the reader.
        let lasting = unsafe { &*std::ptr::from_ref(memory.list(bytes)?) };
        required(reader)?.set(hsa.code.readers.add(CodeReader::Memory(lasting)))
    }

    fn hsa_code_object_reader_destroy(hsa: &Library, reader: Handle) -> Outcome {
        hsa.code.readers.remove(reader).map(drop)
    }

    fn hsa_code_object_deserialize(
        hsa: &Library,
        memory: In<u8>,
        bytes: usize,
        _options: Text,
        object: Option<Out<Handle>>,
    ) -> Outcome {
        Status::INVALID_ARGUMENT.unless(bytes != 0)?;
        required(object)?
            .set(hsa.code.objects.add(CodeObject::parse(memory.list(bytes)?)?.into_owned()))
    }

    fn hsa_code_object_serialize(
        hsa: &Library,
        object: Handle,
        allocate: Option<Allocate>,
        data: Handle,
        _options: Text,
        memory: Option<Out<Option<Answer>>>,
        bytes: Option<Out<usize>>,
    ) -> Outcome {
        let (allocate, memory, bytes) = (required(allocate)?, required(memory)?, required(bytes)?);
        let object = hsa.code.objects.get(object)?;
        let mut room = None;
        status_of(|| allocate(object.bytes().len(), data, &mut room))?;
        let room = room.ok_or(Status::OUT_OF_RESOURCES)?;
        room.put(object.bytes())?;
        memory.set(Some(room)).and(bytes.set(object.bytes().len()))
    }

    fn hsa_code_object_destroy(hsa: &Library, object: Handle) -> Outcome {
        hsa.code.objects.remove(object).map(drop)
    }

    fn hsa_code_object_get_info(
        hsa: &Library,
        object: Handle,
        attribute: u32,
        value: Option<Answer>,
    ) -> Outcome {
        let value = required(value)?;
        attributes::of_object(&*hsa.code.objects.get(object)?, attribute, &value)
    }

    fn hsa_code_object_get_symbol(
        hsa: &Library,
        object: Handle,
        name: Text,
        symbol: Option<Out<Handle>>,
    ) -> Outcome {
        find_symbol(hsa, object, None, &name, symbol)
    }

    fn hsa_code_object_get_symbol_from_name(
        hsa: &Library,
        object: Handle,
        module: Text,
        name: Text,
        symbol: Option<Out<Handle>>,
    ) -> Outcome {
        find_symbol(hsa, object, module.get().as_deref(), &name, symbol)
    }

    fn hsa_code_object_iterate_symbols(
        hsa: &Library,
        object: Handle,
        visit: VisitPart,
        data: Address,
    ) -> Outcome {
        let contents = hsa.code.objects.get(object)?;
        let symbols = contents.symbols().filter(is_listed);
        visit_parts(object, symbols.map(|it| object.part(Kind::CodeSymbol, it.index)), visit, data)
    }

    fn hsa_code_symbol_get_info(
        hsa: &Library,
        symbol: Handle,
        attribute: u32,
        value: Option<Answer>,
    ) -> Outcome {
        let value = required(value)?;
        let (object, index) = hsa
            .code
            .objects
            .owner_of(symbol, Kind::CodeSymbol)
            .ok_or(Status::INVALID_CODE_SYMBOL)?;
        let symbol =
            object.symbol_at(index).filter(is_listed).ok_or(Status::INVALID_CODE_SYMBOL)?;
        let descriptor = object.kernel_of(symbol).map(|kernel| kernel.descriptor);
        Described::new(symbol, descriptor.as_ref(), object.image_alignment(), None)
            .get(attribute, &value)
    }
);
