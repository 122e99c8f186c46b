//! Turning the driver's codes into errors.

use cudarc::driver::sys::CUresult;

use crate::error::Error;

/// Calls the driver, and names the call if it fails.
macro_rules! call {
    ($function:ident($($argument:expr),*)) => {
        $crate::driver::call::checked(stringify!($function), cudarc::driver::sys::$function($($argument),*))
    };
}
pub(super) use call;

pub(super) fn checked(call: &'static str, code: CUresult) -> Result<(), Error> {
    code.result().map_err(|_| Error::Driver { call, code: format!("{code:?}") })
}
