//! Prints the public API in a file of rustdoc's JSON, without the impls that every type has.

fn main() -> Result<(), public_api::Error> {
    let json = std::env::args_os().nth(1).expect("the first argument is the file");
    print!("{}", public_api::Builder::from_rustdoc_json(json).omit_blanket_impls(true).build()?);
    Ok(())
}
