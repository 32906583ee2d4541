//! Checks the type of each binding as it compiles, and runs the kernels on the chip in `CHIP`.
#![cfg(test)]
#![deny(warnings)]

use hsa::zerocopy::{FromBytes, Immutable, IntoBytes};
use hsa::{Device, In, Kernel, Launch, Local, Module, Out, Params, Result, Untyped};

mod kernels {
    include!(concat!(env!("OUT_DIR"), "/kernels.rs"));
}
use kernels as k;

#[derive(FromBytes, IntoBytes, Immutable)]
#[zerocopy(crate = "hsa::zerocopy")]
#[repr(C)]
pub struct Own([i32; 2]);

#[derive(IntoBytes, Immutable)]
#[zerocopy(crate = "hsa::zerocopy")]
#[repr(C)]
pub struct Brain(u16);

fn load() -> Result<(Device, Module)> {
    let machine: hsa_vgpu::Machine = std::env::var("CHIP").unwrap().parse().unwrap();
    let device = hsa::Runtime::with_driver(hsa_vgpu::SoftwareGpu::new(machine))?.device(0)?;
    let module = device.load(k::BUNDLE)?;
    Ok((device, module))
}

fn run<P: Params>(
    module: &Module,
    find: fn(&Module) -> Result<Kernel<P>>,
    launch: Launch,
    args: impl hsa::Args<P>,
) -> Result<()> {
    // SAFETY: each test gives its kernel all the memory that it touches.
    unsafe { module.device().queue()?.dispatch(&find(module)?, launch, args) }?.wait()
}

fn one() -> Launch {
    Launch::groups(1, 1)
}

#[test]
fn the_runtime_accepts_each_type() -> Result<()> {
    let (_, module) = &load()?;
    type Numbers = (bool, i8, u16, i64, usize, k::Mode, [f32; 4], k::dim3, u16, u16, Brain);
    let _: Kernel<Numbers> = k::numbers(module)?;
    let _: Kernel<(
        In<[f32; 3]>,
        Out<[u16; 2]>,
        In<u8>,
        In<u64>,
        In<u8>,
        In<Own>,
        In<[[i32; 3]; 2]>,
        Out<u8>,
        Out<f32>,
    )> = k::pointers(module)?;
    // It must be `Out` wherever the metadata shows the write, which that of clang 17 does not.
    k::cast_away(module)?;
    let _: Kernel<(k::Wide, k::Tight, Out<k::Bits>, In<u32>)> = k::layouts(module)?;
    let alignments =
        [align_of::<k::Wide>(), align_of::<k::Bits>(), align_of::<k::Options_either>()];
    assert_eq!((alignments, size_of::<k::Tight>()), ([32, 4, 4], 7));
    let _: Kernel<(Out<k::Tile>,)> = k::short_pointers(module)?;
    assert_eq!(k::Tile::default(), k::Tile { tile: 0_u32, n: 0 });
    let _: Kernel<(i32, f32)> = k::many_int_float(module)?;
    let _: Kernel<Untyped> = k::long_list(module)?;
    Ok(())
}

#[test]
fn each_kernel_has_a_name_of_its_own() -> Result<()> {
    let (device, module) = &load()?;
    let _: k::MatchKernel = k::r#match(module)?;
    let _: Kernel<()> = k::self_(module)?;
    let _: Kernel<(k::u128_,)> = k::BUNDLE_(module)?;
    assert_eq!(k::u128_::default().r#type, 0_u64);
    assert_eq!(k::_Z4samel(module)?.name(), "_Z4samel");

    let (mut integer, mut float) = (device.alloc(1)?, device.alloc(1)?);
    run(module, k::fill_i32, one(), (&mut integer,))?;
    run(module, k::maths_add_int_7, one(), (&mut integer,))?;
    run(module, k::fill_f32, one(), (&mut float,))?;
    run(module, k::maths_add_float_minus_2, one(), (&mut float,))?;
    assert_eq!((integer.to_vec()?[0], float.to_vec()?[0]), (22, -1.5));
    Ok(())
}

#[test]
fn a_kernel_may_be_for_one_target() -> Result<()> {
    let found = k::only_gfx906(&load()?.1).map(drop).map_err(|error| error.kind());
    let is_there = std::env::var("CHIP").unwrap() == "gfx906";
    assert_eq!(found, if is_there { Ok(()) } else { Err(hsa::ErrorKind::NotFound) });
    Ok(())
}

#[test]
fn every_field_of_a_struct_arrives() -> Result<()> {
    let (device, module) = &load()?;
    let (table, data) = (device.upload(&[0.0_f32, 4.0])?, device.upload(&[10])?);
    let options = k::Options_structs {
        base: k::Base { first: 2 },
        flag: 1,
        scale: 3.5,
        table: table.address(),
        mode: k::Mode::backward,
        bytes_26: [6, 0],
        either: k::Options_either { bytes_0: 7_i32.to_le_bytes() },
        corners: [[0.0; 3], [0.0, 0.0, 8.0]],
        ..Default::default()
    };
    let (packed, mut out) = (k::Packed { tag: 0, value: 9 }, device.alloc(11)?);
    let args = (options, packed, k::Empty::default(), &data, Own([0, 11]), &mut out);
    run(module, k::structs, Launch::groups(1, 11), args)?;
    assert_eq!(out.to_vec()?, [2.0, 1.0, 3.5, 4.0, -3.0, 6.0, 7.0, 8.0, 9.0, 10.0, 11.0]);
    Ok(())
}

#[test]
fn opencl_vectors_have_four_elements() -> Result<()> {
    let (device, module) = &load()?;
    let options = k::Options_caller { direction: [1.0, 2.0, 3.0, 0.0], ..Default::default() };
    let sixteen = device.upload(&[0x4c00_u16])?;
    for kernel in [k::vectors, k::caller] {
        let mut out = device.alloc(4)?;
        let args = (options, [0.0, 2.0, 6.0, 0.0], &sixteen, Local::<[f32; 4]>::new(1), &mut out);
        run(module, kernel, one(), args)?;
        let roots: Vec<f32> = out.to_vec()?;
        assert!(roots.iter().zip(1_u8..).all(|(it, n)| (it - f32::from(n)).abs() < 1e-5));
    }
    Ok(())
}

#[test]
fn c_and_dynamic_lds_work() -> Result<()> {
    let (device, module) = &load()?;
    let (mut tripled, mut numbers) = (device.alloc::<u64>(1)?, device.upload(&[1, 2, 3])?);
    run(module, k::plain, one(), (&device.upload(&[7_u16])?, &mut tripled))?;
    run(module, k::reverse, Launch::groups(1, 3).lds(12), (&mut numbers,))?;
    assert_eq!((tripled.to_vec()?, numbers.to_vec()?), (vec![21], vec![3, 2, 1]));
    assert_eq!(module.read_global::<i32>("factor")?, [3]);
    Ok(())
}

/// The caller looks at standard output.
#[test]
fn each_file_prints_its_own_format() -> Result<()> {
    let (_, module) = &load()?;
    run(module, k::print_first, one(), (1,))?;
    run(module, k::print_second, one(), (2,))?;
    run(module, k::print_hip, one(), (3,))
}
