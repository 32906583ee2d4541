//! What must not compile. `TRYBUILD=overwrite` records the compiler's messages anew.

#[test]
fn wrong_types_and_conflicting_borrows_do_not_compile() {
    trybuild::TestCases::new().compile_fail("tests/rejected/*.rs");
}
