//! Writing and reading the control messages of `sendmsg` and `recvmsg`.

use libc::{c_int, cmsghdr, msghdr};
use std::{iter, mem};

/// A C type for which any bytes are a value, and which has no padding.
pub(super) trait Plain: Copy {}

impl Plain for u8 {}
impl Plain for u16 {}
impl Plain for c_int {}
impl Plain for libc::in_pktinfo {}
impl Plain for libc::in6_pktinfo {}

/// The control messages of one send: a source, a traffic class and a segment size at most.
#[derive(Default)]
pub(super) struct Outgoing {
    /// Words, since the headers must be aligned.
    words: [u64; 12],
    len: usize,
}

/// One received control message.
pub(super) struct Incoming<'a> {
    pub level: c_int,
    pub kind: c_int,
    data: &'a [u8],
}

impl Outgoing {
    pub fn push<T: Plain>(&mut self, level: c_int, kind: c_int, value: T) {
        let size = size_of::<T>() as u32;
        // SAFETY: both only do arithmetic.
        let (len, space) = unsafe { (libc::CMSG_LEN(size), libc::CMSG_SPACE(size) as usize) };
        assert!(self.len + space <= size_of_val(&self.words));
        // SAFETY: the message fits, as asserted. Its header is aligned, because `words` is and each
        // earlier message took a multiple of the alignment.
        unsafe {
            let header = self.words.as_mut_ptr().byte_add(self.len).cast::<cmsghdr>();
            (*header).cmsg_len = len as _;
            (*header).cmsg_level = level;
            (*header).cmsg_type = kind;
            libc::CMSG_DATA(header).cast::<T>().write_unaligned(value);
        }
        self.len += space;
    }

    pub fn as_bytes(&self) -> &[u8] {
        // SAFETY: `len` is within `words`, all of which is initialised.
        unsafe { std::slice::from_raw_parts(self.words.as_ptr().cast(), self.len) }
    }
}

impl Incoming<'_> {
    /// The message's value, unless the kernel had to cut it short.
    pub fn value<T: Plain>(&self) -> Option<T> {
        let data = self.data.get(..size_of::<T>())?;
        // SAFETY: `data` is as long as a `T`, and any bytes are a `T`.
        Some(unsafe { data.as_ptr().cast::<T>().read_unaligned() })
    }
}

/// The control messages of a received message.
///
/// # Safety
/// A receive call must have filled `message`, and its control buffer must be aligned and still live.
pub(super) unsafe fn incoming(message: &msghdr) -> impl Iterator<Item = Incoming<'_>> {
    // SAFETY: the buffer is valid, and both macros give null or a header that lies within it.
    let mut next = unsafe { libc::CMSG_FIRSTHDR(message) };
    iter::from_fn(move || {
        if next.is_null() {
            return None;
        }
        // SAFETY: as above. The kernel wrote the header, and as many bytes as it says.
        unsafe {
            let following = libc::CMSG_NXTHDR(message, next);
            let header = mem::replace(&mut next, following);
            let len = ((*header).cmsg_len as usize).checked_sub(libc::CMSG_LEN(0) as usize)?;
            let data = std::slice::from_raw_parts(libc::CMSG_DATA(header), len);
            Some(Incoming { level: (*header).cmsg_level, kind: (*header).cmsg_type, data })
        }
    })
}
