//! Atomics whose sequentially consistent accesses are so in the model too. Loom takes those for
//! acquires and releases, and knows only the fence, so each is put between two.

use std::sync::atomic::Ordering;

use loom::sync::atomic;

use super::sync::modelled::fence;

#[track_caller]
fn fenced<T>(ordering: Ordering, access: impl FnOnce() -> T) -> T {
    if ordering != Ordering::SeqCst {
        return access();
    }
    fence(ordering);
    let result = access();
    fence(ordering);
    result
}

macro_rules! sequential {
    ($($name:ident $(<$pointee:ident>)?: $value:ty { $($change:ident)* })*) => {$(
        pub struct $name $(<$pointee>)? (atomic::$name $(<$pointee>)?);

        impl $(<$pointee>)? Default for $name $(<$pointee>)? {
            fn default() -> Self {
                Self(Default::default())
            }
        }

        impl $(<$pointee>)? $name $(<$pointee>)? {
            #[track_caller]
            pub fn load(&self, ordering: Ordering) -> $value {
                fenced(ordering, || self.0.load(ordering))
            }

            #[track_caller]
            pub fn store(&self, value: $value, ordering: Ordering) {
                fenced(ordering, || self.0.store(value, ordering))
            }

            $(#[track_caller]
            pub fn $change(&self, value: $value, ordering: Ordering) -> $value {
                fenced(ordering, || self.0.$change(value, ordering))
            })*
        }
    )*};
}

sequential! {
    AtomicBool: bool { swap }
    AtomicI64: i64 {}
    AtomicU32: u32 { fetch_add fetch_sub }
    AtomicUsize: usize { fetch_add fetch_sub }
    AtomicPtr<T>: *mut T {}
}
