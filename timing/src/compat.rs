//! The keys that make the model behave as GPGPU-Sim does where no GPU does.

use warpreel_formats::config::section;

section! {
    /// GPGPU-Sim's bugs. An imported config turns them on, so that its cycles can be reproduced.
    pub struct CompatConfig in "compat" {
        /// Dynamic shared memory does not limit occupancy.
        ignore_dynamic_shared: bool = false;
        /// Asking for either cache preference cuts shared memory to 16 KiB and leaves the L1 as it is.
        preference_shrinks_shared: bool = false;
        /// A vector access touches only the first element of each lane.
        vector_first_element: bool = false;
        /// A store of the upper half of a line lands on the next line in the L2.
        upper_half_store_shift: bool = false;
        /// The L2 keeps only one sector of a constant line that it fetches.
        constant_line_refetch: bool = false;
    }
}
