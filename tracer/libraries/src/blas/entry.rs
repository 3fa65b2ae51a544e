//! How an entry point is declared.

use std::panic::{AssertUnwindSafe, catch_unwind};

use super::status::{Failure, Result, Status, describe};
use crate::voice::voice;

/// Exports C functions that return a status.
macro_rules! entry_points {
    ($(fn $($name:ident)|+ ($($parameters:tt)*) $body:block)*) => {
        $($crate::blas::entry::entry_points!(@names [$($name)+] ($($parameters)*) $body);)*
    };
    (@names [$($name:ident)+] $parameters:tt $body:block) => {
        $($crate::blas::entry::entry_points!(@function stringify!($name), $parameters $body);)+
    };
    (@function $name:expr, ($($parameter:ident: $type:ty),* $(,)?) $body:block) => {
        const _: () = {
            #[unsafe(export_name = $name)]
            extern "C" fn entry_point($($parameter: $type),*) -> u32 {
                $crate::blas::entry::call($name, &mut || $body)
            }
        };
    };
}
pub(super) use entry_points;

/// Exports BLAS routines. Each name gets a twin that ends in `_64`, in which the type `Int` has 64 bits and not 32. The
/// `cudaDataType`s after a name are its body's `TYPES`.
///
/// ```text
/// routines! { fn cublasSscal_v2<F32> | cublasDscal_v2<F64> (handle: Handle, n: Int, ...) { ... } }
/// ```
macro_rules! routines {
    ($(fn $($name:ident<$($type:ident),*>)|+ ($($parameters:tt)*) $body:block)*) => {
        $($crate::blas::entry::routines!(@names [$($name [$($type)*])+] ($($parameters)*) $body);)*
    };
    (@names [$($name:ident [$($type:ident)*])+] $parameters:tt $body:block) => {$(
        const _: () = {
            #[allow(dead_code, reason = "some routines take their types as arguments")]
            const TYPES: &[u32] = &[$($crate::blas::types::$type),*];
            {
                type Int = i32;
                $crate::blas::entry::entry_points!(@function stringify!($name), $parameters $body);
            }
            {
                type Int = i64;
                $crate::blas::entry::entry_points!(@function concat!(stringify!($name), "_64"), $parameters $body);
            }
        };
    )+};
}
pub(super) use routines;

/// An `Int` of either width.
pub(super) fn wide(number: impl Into<i64>) -> i64 {
    number.into()
}

/// Runs an entry point's body, tells why it failed if it did, and gives the status.
pub(super) fn call(name: &str, body: &mut dyn FnMut() -> Result) -> u32 {
    let crashed = |_| {
        let cause = "an internal error stopped it; please report the message above".to_owned();
        Err(Failure { status: Status::InternalError, cause, is_ours: true })
    };
    let Err(Failure { status, cause, is_ours }) =
        catch_unwind(AssertUnwindSafe(body)).unwrap_or_else(crashed)
    else {
        return 0;
    };
    let speak = if is_ours { voice().fail } else { voice().tell };
    let status_name = describe(status as u32)[0].to_string_lossy();
    speak(&format!("{} gives {status_name}: {cause}", name.replace("_v2", "")));
    status as u32
}
