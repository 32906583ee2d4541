//! A code object in the memory of its agent.

use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};

use hsa_core::Session;
use hsa_core::code::{Imports, LoadedCode};
use hsa_core::memory::Location;
use hsa_core::transfer::{Place, Request};
use hsa_loader::{Bundle, CodeObject};

use super::reader::CodeReader;
use super::symbols::KERNEL_BIT;
use super::uri;
use crate::agent::Agent;
use crate::handle::{Handle, Kind};
use crate::status::{Outcome, Status};

pub struct LoadedObject {
    pub handle: Handle,
    pub executable: Handle,
    /// Null for a program code object, whose variables all agents share.
    pub agent: Handle,
    pub code: LoadedCode,
    /// The address of the ELF file that clients and debuggers are shown.
    pub storage: u64,
    pub storage_size: usize,
    /// What lies there, unless it is the client's memory.
    _own_storage: Option<Arc<Vec<u8>>>,
    /// The URI in the debugger's list, which must be there before anyone asks.
    pub listed_uri: String,
    mapped_uri: OnceLock<Option<String>>,
    host_image: OnceLock<Vec<u8>>,
    /// By their offsets. Tools ask for them after a fault, when a small BAR gives nothing back.
    descriptors: BTreeMap<u64, Descriptor>,
}

#[repr(align(64))]
struct Descriptor([u8; 64]);

fn descriptors_of(object: &CodeObject<'_>) -> BTreeMap<u64, Descriptor> {
    let (segments, file) = (object.segments(), object.bytes());
    let copy = |offset: u64| {
        let segment = segments[..segments.partition_point(|it| it.offset <= offset)].last()?;
        let bytes = file.get((segment.file_offset + offset - segment.offset) as usize..)?;
        Some((offset, Descriptor(*bytes.first_chunk()?)))
    };
    object.kernels().filter_map(|kernel| copy(kernel.offset)).collect()
}

/// A checked code object on its way into an executable.
pub struct CheckedObject<'a> {
    pub agent: Option<&'a Agent>,
    pub object: CodeObject<'a>,
    reader: Option<&'a CodeReader>,
}

impl<'a> CheckedObject<'a> {
    /// `reader` is where `bytes` are from, if they are from one.
    pub fn new(
        session: &Session,
        agent: Option<&'a Agent>,
        bytes: &'a [u8],
        reader: Option<&'a CodeReader>,
    ) -> Outcome<Self> {
        let object = match agent.map(|agent| agent.gpu(session)) {
            Some(Ok(gpu)) => gpu.select_code(bytes)?,
            Some(Err(_)) => {
                return Err(Status::INCOMPATIBLE_ARGUMENTS.because("a CPU runs no kernels"));
            }
            None => CodeObject::parse(bytes)?,
        };
        if agent.is_none() && object.kernels().next().is_some() {
            return Err(
                Status::INCOMPATIBLE_ARGUMENTS.because("a program code object has no kernels")
            );
        }
        // A debugger cannot read an entry of a bundle where the client has it.
        Ok(Self { agent, object, reader: reader.filter(|_| !Bundle::is_bundle(bytes)) })
    }

    pub fn agent_handle(&self) -> Handle {
        self.agent.map_or(Handle::NULL, |agent| agent.handle)
    }

    /// Puts it into memory, with these addresses for its external symbols.
    pub fn load(
        self,
        session: &Session,
        handle: Handle,
        executable: Handle,
        imports: Imports,
    ) -> Outcome<LoadedObject> {
        let agent = self.agent_handle();
        let gpu = self.agent.map(|agent| agent.gpu(session)).transpose()?;
        let code = match gpu {
            Some(gpu) => gpu.load(&self.object, &imports)?,
            None => LoadedCode::on_host(session.memory(), &self.object, &imports)?,
        };
        let is_unreadable = gpu.is_some_and(|gpu| !gpu.node.has_large_bar());
        let descriptors =
            if is_unreadable { descriptors_of(&self.object) } else { BTreeMap::new() };
        let (given, storage_size) = (self.object.bytes().as_ptr(), self.object.bytes().len());
        let own_storage = match self.reader {
            Some(CodeReader::Memory(_)) => None,
            Some(CodeReader::File { bytes, .. }) => Some(bytes.clone()),
            None => Some(Arc::new(self.object.into_bytes())),
        };
        let storage = own_storage.as_ref().map_or(given, |bytes| bytes.as_ptr()) as u64;
        let listed_uri = match self.reader {
            Some(CodeReader::File { uri: Some(uri), .. }) => uri.clone(),
            _ => uri::of_memory(storage, storage_size),
        };
        let (mapped_uri, host_image) = Default::default();
        Ok(LoadedObject {
            handle,
            executable,
            agent,
            code,
            storage,
            storage_size,
            _own_storage: own_storage,
            listed_uri,
            mapped_uri,
            host_image,
            descriptors,
        })
    }
}

impl LoadedObject {
    #[inline]
    pub fn address(&self) -> u64 {
        self.code.image.address()
    }

    /// The handle of the kernel or variable with this index.
    #[inline]
    pub fn symbol_handle(&self, index: u32) -> Handle {
        self.handle.part(Kind::Symbol, self.symbol_part(index))
    }

    /// The index of the symbol whose handle has this part, if that is such a part.
    #[inline]
    pub fn symbol_index(&self, part: u32) -> Option<u32> {
        Some(part & !KERNEL_BIT).filter(|&index| self.symbol_part(index) == part)
    }

    #[inline]
    fn symbol_part(&self, index: u32) -> u32 {
        if self.code.symbols.descriptor(index).is_some() { index | KERNEL_BIT } else { index }
    }

    /// It names a file if the client's memory is one's mapping, so that it outlasts the process.
    pub fn uri(&self) -> &str {
        let is_clients = self.listed_uri.starts_with("memory:");
        let names = self.code.symbols.names();
        let find =
            || is_clients.then(|| uri::of_mapping(self.storage, self.storage_size, names))?;
        self.mapped_uri.get_or_init(find).as_ref().unwrap_or(&self.listed_uri)
    }

    /// What was added to the addresses in the file.
    pub fn delta(&self) -> u64 {
        self.address().wrapping_sub(self.code.symbols.link_address())
    }

    /// Where the CPU can read what an address in the image held at the first such query.
    pub fn host_address(&self, session: &Session, address: u64) -> Outcome<u64> {
        let image = match self.host_image.get() {
            Some(image) => image,
            None => match self.read_image(session) {
                Ok(image) => self.host_image.get_or_init(|| image),
                Err(error) => {
                    return {
                        let kept = self.descriptors.get(&(address - self.address()));
                        kept.map(|it| it.0.as_ptr() as u64).ok_or(error)
                    };
                }
            },
        };
        Ok(image.as_ptr() as u64 + (address - self.address()))
    }

    fn read_image(&self, session: &Session) -> Outcome<Vec<u8>> {
        let LoadedCode { symbols, image } = &self.code;
        // Zeroed pages cost nothing until they are touched, so the tail is left alone.
        let mut copy = zerocopy::FromZeros::new_vec_zeroed(symbols.image_size() as usize)
            .or(Err(Status::OUT_OF_RESOURCES))?;
        let to = Place::unknown(copy.as_mut_ptr() as u64);
        let bytes = symbols.initialized_size();
        let request = Request::line(to, Place::of(image), bytes);
        // SAFETY: both are at least that long, and nothing else knows of the copy.
        let Err(error) = (unsafe { session.transfers().copy(&request) }) else { return Ok(copy) };
        // Tools ask after a fault, when the GPU copies nothing. The CPU reads VRAM far more slowly.
        let Location::Gpu(gpu) = image.pool().location else { return Err(error.into()) };
        if !session.connection().gpus()[gpu].node.has_large_bar() {
            return Err(error.into());
        }
        // SAFETY: as above, and the CPU wrote the image through this address.
        unsafe { copy.as_mut_ptr().copy_from(image.address() as *const u8, bytes as usize) };
        Ok(copy)
    }
}
