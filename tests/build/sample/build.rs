fn main() {
    hsa_build::Build::new()
        .files(["kernels/types.hip", "kernels/names.hip", "kernels/types.cl"])
        .files(["kernels/print.cl", "kernels/plain.c"])
        .define("TRIPLE", "3")
        .flag_for(hsa_build::Language::Hip, "-std=c++17")
        .rust_type("Own", "crate::Own")
        .rust_type("bfloat16", "crate::Brain")
        .compile("kernels");
}
