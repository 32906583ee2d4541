//! HSAIL finalization. These answer as ROCr does, which has no finalizer either.

use super::prelude::*;

/// `hsa_ext_control_directives_t`.
#[repr(C)]
struct Directives([u64; 18]);

fn absent() -> Outcome {
    Err(Status::NOT_INITIALIZED.because("there is no HSAIL finalizer"))
}

exports!(
    #[state("no finalizer")]
    fn hsa_ext_program_create(
        _model: u32,
        _profile: u32,
        _rounding_mode: u32,
        _options: Text,
        _program: Address,
    ) -> Outcome {
        absent()
    }

    #[state("no finalizer")]
    fn hsa_ext_program_destroy(_program: Handle) -> Outcome {
        absent()
    }

    #[state("no finalizer")]
    fn hsa_ext_program_add_module(_program: Handle, _module: Address) -> Outcome {
        absent()
    }

    #[state("no finalizer")]
    fn hsa_ext_program_iterate_modules(
        _program: Handle,
        _visit: VisitPart,
        _data: Address,
    ) -> Outcome {
        absent()
    }

    #[state("no finalizer")]
    fn hsa_ext_program_get_info(_program: Handle, _attribute: u32, _value: Address) -> Outcome {
        absent()
    }

    #[state("no finalizer")]
    fn hsa_ext_program_finalize(
        _program: Handle,
        _isa: Handle,
        _call_convention: i32,
        _directives: Directives,
        _options: Text,
        _kind: u32,
        _object: Address,
    ) -> Outcome {
        absent()
    }
);
