//! Prints the id and the signature of each public item in a file of rustdoc's JSON.

fn main() -> Result<(), public_api::Error> {
    let json = std::env::args_os().nth(1).expect("the first argument is the file");
    let api = public_api::Builder::from_rustdoc_json(json).omit_blanket_impls(true).build()?;
    for item in api.items() {
        println!("{} {item}", item.id().0);
    }
    Ok(())
}
