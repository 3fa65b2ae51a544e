//! Which of a fat binary's versions of the PTX runs.

use super::ImageError;
use crate::device::capability;
use crate::process;

/// Newer PTX leans on hardware that we do not emulate, so it is taken only if there is no other.
pub(crate) const NEWEST_EMULATED: u32 = 90;

/// What decides among the versions.
#[derive(Clone, Copy, Debug)]
pub(super) struct Wishes {
    /// The device's capability so far.
    pub device: u32,
    /// Whether newer PTX can still raise that.
    pub can_rise: bool,
    /// `--max-capability`.
    pub limit: Option<u32>,
}

impl Wishes {
    pub(super) fn current() -> Self {
        Self {
            device: capability::current(),
            can_rise: capability::can_rise(),
            limit: process::settings().max_capability,
        }
    }

    /// The capability of the PTX to run, given those of all the PTX and all the machine code.
    ///
    /// It is the newest that the device takes, as with NVIDIA's driver. But the host counts on what the device's own
    /// machine code can do, so if that PTX is older than such code, the device becomes new enough for the next.
    pub(super) fn choose(self, ptx: &[u32], machine_code: &[u32]) -> Result<Option<u32>, ImageError> {
        let Some(&oldest) = ptx.iter().min() else { return Ok(None) };
        let newest = |of: &[u32], limit| of.iter().copied().filter(|&capability| capability <= limit).max();
        if let Some(limit) = self.limit {
            let chosen = newest(ptx, limit).ok_or(ImageError::TooNew { oldest, limit })?;
            return Ok(Some(
                newest(ptx, limit.min(self.device)).filter(|_| !self.can_rise).unwrap_or(chosen),
            ));
        }
        let Some(fitting) = newest(ptx, self.device) else { return Ok(Some(oldest)) };
        let falls_short = self.can_rise && newest(machine_code, self.device) > Some(fitting);
        let next = ptx.iter().copied().filter(|&next| fitting < next && next <= NEWEST_EMULATED).min();
        Ok(Some(next.filter(|_| falls_short).unwrap_or(fitting)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const OPEN: Wishes = Wishes { device: 80, can_rise: true, limit: None };

    #[test]
    fn the_newest_ptx_that_the_device_takes_is_chosen() {
        assert_eq!(OPEN.choose(&[52, 90, 80, 75], &[80]), Ok(Some(80)));
        assert_eq!(Wishes { device: 90, can_rise: false, ..OPEN }.choose(&[80, 90, 120], &[]), Ok(Some(90)));
        assert_eq!(OPEN.choose(&[120, 100], &[]), Ok(Some(100)));
        assert_eq!(OPEN.choose(&[], &[80]), Ok(None));
    }

    #[test]
    fn ptx_that_is_older_than_the_devices_machine_code_gives_way() {
        assert_eq!(OPEN.choose(&[52, 90], &[52, 80]), Ok(Some(90)));
        assert_eq!(OPEN.choose(&[52, 90], &[52, 90]), Ok(Some(52)));
        assert_eq!(OPEN.choose(&[52, 120], &[80]), Ok(Some(52)));
    }

    #[test]
    fn a_limit_takes_the_newest_within_it() {
        let within = |limit, ptx: &[u32]| Wishes { limit: Some(limit), ..OPEN }.choose(ptx, &[]);
        assert_eq!(within(79, &[52, 80, 75]), Ok(Some(75)));
        assert_eq!(within(120, &[75, 120]), Ok(Some(120)));
        assert_eq!(within(52, &[75, 80]), Err(ImageError::TooNew { oldest: 75, limit: 52 }));
    }
}
