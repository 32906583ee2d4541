//! The loader on files from clang, whole and damaged. Expected values are from the sources in
//! `objects/` and from `llvm-readelf`.

mod bundles;
mod costs;
mod damage;
mod images;
mod metadata;
mod promises;
mod rejections;
mod support;
mod targets;
