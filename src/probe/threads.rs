//! Doing one thing to many items side by side.

use core::ffi::{c_int, c_void};
use core::ptr::{from_mut, null_mut};

use crate::libc;
use crate::library::{Library, LoadersError};

type Work = extern "C" fn(*mut c_void) -> *mut c_void;

pub struct Threads {
    create: unsafe extern "C" fn(*mut usize, usize, Work, *mut c_void) -> c_int,
    join: unsafe extern "C" fn(usize, usize) -> c_int,
}

impl Threads {
    /// Before 2.34, glibc has these in a library that libibverbs brings along.
    pub fn through(library: &Library) -> Result<Self, LoadersError> {
        // SAFETY: these are the types that pthread.h declares.
        unsafe {
            Ok(Self {
                create: library.function(c"pthread_create")?,
                join: library.function(c"pthread_join")?,
            })
        }
    }

    /// Where no thread can be had, an item is done at once.
    ///
    /// # Safety
    /// `work` must be safe to run on another thread, for several items at a time.
    pub unsafe fn for_each<'a, T: 'a>(&self, items: &'a mut [T], work: fn(&mut T)) {
        let count = items.len();
        let mut items = items.iter_mut();
        let jobs = libc::list_of(count, |_| items.next().map(|item| (item, work)));
        let threads = libc::list_of(count, |_| None);
        for (job, thread) in jobs.iter_mut().flatten().zip(threads.iter_mut()) {
            let (job, mut id) = (from_mut(job).cast(), 0);
            // SAFETY: each job goes to one thread, which is joined before the items are used again.
            if unsafe { (self.create)(&raw mut id, 0, run::<T>, job) } == 0 {
                *thread = Some(id);
            } else {
                run::<T>(job);
            }
        }
        for id in threads.iter().flatten() {
            // SAFETY: the thread was made above, and is joined once.
            unsafe { (self.join)(*id, 0) };
        }
    }
}

extern "C" fn run<T>(job: *mut c_void) -> *mut c_void {
    // SAFETY: `for_each` passes a job of this type, and leaves it alone meanwhile.
    let (item, work) = unsafe { &mut *job.cast::<(&mut T, fn(&mut T))>() };
    work(item);
    null_mut()
}
