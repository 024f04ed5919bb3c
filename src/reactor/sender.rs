//! What a loop's thread keeps track of as a sender of work to loops.
//!
//! A `LoopHandle` has no access to the loop whose callback uses it, so this is kept for the thread.

use crate::task::Mailbox;
use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::sync::Arc;

/// How many tasks the input of one channel may send to a full queue at a time. The channel is then
/// paused, so that those who filled the queue wait and others are not refused.
const SENDS_PAST_THE_LIMIT: u32 = 64;

/// Work that has been asked of a loop and waits for the end of the turn.
pub(super) trait Unsent {
    fn send(&self);
}

struct Flags {
    is_serving: Cell<bool>,
    sends_past_the_limit: Cell<u32>,
    has_behind: Cell<bool>,
    has_unsent: Cell<bool>,
}

thread_local! {
    // The flags are apart from the lists, since a thread-local without a destructor is cheaper to reach.
    static FLAGS: Flags = const {
        Flags {
            is_serving: Cell::new(false),
            sends_past_the_limit: Cell::new(0),
            has_behind: Cell::new(false),
            has_unsent: Cell::new(false),
        }
    };
    /// The loops with a backlog that the channel being served has sent work to.
    static BEHIND: RefCell<Vec<Arc<Mailbox>>> = const { RefCell::new(Vec::new()) };
    static UNSENT: RefCell<Vec<Rc<dyn Unsent>>> = const { RefCell::new(Vec::new()) };
}

/// Says whether this thread is serving ready channels, which are charged for what they send.
#[inline]
pub(crate) fn set_serving(is_serving: bool) {
    FLAGS.with(|flags| flags.is_serving.set(is_serving));
}

pub(crate) fn is_serving() -> bool {
    FLAGS.with(|flags| flags.is_serving.get())
}

/// Whether a task may go to a full queue, because its sender will be paused for it.
pub(crate) fn may_pass_the_limit() -> bool {
    let count_one = |flags: &Flags| {
        let count = flags.sends_past_the_limit.get();
        let may_pass = count < SENDS_PAST_THE_LIMIT;
        flags.sends_past_the_limit.set(count + u32::from(may_pass));
        may_pass
    };
    is_serving() && FLAGS.with(count_one)
}

/// Notes that work was sent to a loop that has a backlog.
#[inline]
pub(crate) fn note_behind(mailbox: &Arc<Mailbox>) {
    if is_serving() {
        FLAGS.with(|flags| flags.has_behind.set(true));
        BEHIND.with_borrow_mut(|behind| {
            if !behind.iter().any(|known| Arc::ptr_eq(known, mailbox)) {
                behind.push(Arc::clone(mailbox));
            }
        });
    }
}

/// Takes the loops that `note_behind` was told of since the last call.
#[inline]
pub(crate) fn take_behind() -> Option<Vec<Arc<Mailbox>>> {
    FLAGS.with(|flags| flags.has_behind.get()).then(|| {
        FLAGS.with(|flags| (flags.has_behind.set(false), flags.sends_past_the_limit.set(0)));
        BEHIND.take()
    })
}

pub(super) fn send_later(work: Rc<dyn Unsent>) {
    FLAGS.with(|flags| flags.has_unsent.set(true));
    // A loop may be dropped after the thread's list, and then drops its work itself.
    if UNSENT.try_with(|unsent| unsent.borrow_mut().push(work)).is_err() {
        FLAGS.with(|flags| flags.has_unsent.set(false));
    }
}

/// Sends the work that is waiting, so that whatever this thread sends next follows it.
#[inline]
pub(crate) fn send_unsent() {
    if FLAGS.with(|flags| flags.has_unsent.get()) {
        send_all();
    }
}

#[inline(never)]
fn send_all() {
    // The list is not borrowed meanwhile: a loop that has ended drops the work, which may send more.
    while let Some(work) = UNSENT.with_borrow_mut(Vec::pop) {
        work.send();
    }
    FLAGS.with(|flags| flags.has_unsent.set(false));
}
