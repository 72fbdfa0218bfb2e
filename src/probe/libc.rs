//! The few functions of the C library that the probe uses. glibc 2.17 and musl both have them.

use core::ffi::{CStr, c_char, c_int, c_uint, c_void};

pub type Main = extern "C" fn(c_int, *const *const c_char) -> c_int;

pub const RTLD_NOW: c_int = 2;
pub const RTLD_NOLOAD: c_int = 4;

#[repr(C)]
#[derive(Default)]
pub struct DlInfo {
    pub file_name: *const c_char,
    pub rest: [usize; 3],
}

#[repr(C)]
pub struct Account {
    _name_to_comment: [usize; 4],
    pub home: *const c_char,
}

/// C's `iovec`: a start and a length.
#[repr(C)]
#[derive(Clone, Copy)]
struct Piece(*const c_char, usize);

/// C's `FILE *`.
pub type Stream = *mut c_void;

unsafe extern "C" {
    pub fn __libc_start_main(
        main: Main,
        count: c_int,
        arguments: *const *const c_char,
        init: usize,
        fini: usize,
        loader_fini: usize,
        stack_end: *const usize,
    ) -> !;
    pub fn dlopen(name: *const c_char, flags: c_int) -> *mut c_void;
    pub fn dlsym(library: *mut c_void, name: *const c_char) -> *mut c_void;
    pub fn dlinfo(library: *mut c_void, request: c_int, answer: *mut c_void) -> c_int;
    pub fn dladdr(address: *const c_void, info: *mut DlInfo) -> c_int;
    pub fn fdopen(descriptor: c_int, mode: *const c_char) -> Stream;
    pub fn fflush(stream: Stream) -> c_int;
    fn scanf(format: *const c_char, ...) -> c_int;
    fn dprintf(descriptor: c_int, format: *const c_char, ...) -> c_int;
    safe fn calloc(count: usize, size: usize) -> *mut c_void;
    fn clock_gettime(clock: c_int, time: *mut [u64; 2]) -> c_int;
    pub safe fn getuid() -> c_uint;
    pub safe fn getpwuid(user: c_uint) -> *const Account;
    pub safe fn dlerror() -> *const c_char;
    pub safe fn usleep(microseconds: c_uint) -> c_int;
    #[link_name = "_exit"]
    pub safe fn exit(status: c_int) -> !;
    safe fn __errno_location() -> *const c_int;
    safe fn strerror(number: c_int) -> *const c_char;
    fn writev(descriptor: c_int, pieces: *const Piece, count: c_int) -> isize;
}

/// One line for the caller, with a tab before each of up to four fields. Each write wakes the
/// caller, so a line takes only one.
pub fn answer(fields: &[&CStr]) {
    let with_tabs = fields.iter().flat_map(|field| [c"\t", field]);
    let texts = [c"\n@probe"].into_iter().chain(with_tabs).chain([c"\n"]);
    let mut pieces = [Piece(c"".as_ptr(), 0); 10];
    for (piece, text) in pieces.iter_mut().zip(texts) {
        *piece = Piece(text.as_ptr(), text.count_bytes());
    }
    // SAFETY: each piece describes a text that outlives the call.
    unsafe { writev(1, pieces.as_ptr(), pieces.len() as c_int) };
}

pub fn answer_number(name: &CStr, number: u32) {
    // SAFETY: the arguments fit the format.
    unsafe { dprintf(1, c"\n@probe\t%s\t%u\n".as_ptr(), name.as_ptr(), number) };
}

/// One line with a few numbers, which belong to the item at `place`.
pub fn answer_row(place: usize, numbers: &[u64]) {
    // SAFETY: the arguments fit the formats.
    unsafe {
        dprintf(1, c"\n@probe\trow\t%zu\t".as_ptr(), place);
        for number in numbers {
            dprintf(1, c"%llu ".as_ptr(), *number);
        }
        dprintf(1, c"\n".as_ptr());
    }
}

pub fn answer_failure(place: usize, call: &CStr, reason: &CStr) {
    let format = c"\n@probe\tfails\t%zu\t%s\t%s\n";
    // SAFETY: the arguments fit the format.
    unsafe { dprintf(1, format.as_ptr(), place, call.as_ptr(), reason.as_ptr()) };
}

/// The process ends with its input.
pub fn read_number() -> u64 {
    let mut number = 0u64;
    // SAFETY: the argument fits the format.
    if unsafe { scanf(c"%llu".as_ptr(), &raw mut number) } != 1 {
        exit(0);
    }
    number
}

pub fn microseconds() -> u64 {
    const MONOTONIC: c_int = 1;
    let mut time = [0; 2];
    // SAFETY: a `timespec` has these two words.
    unsafe { clock_gettime(MONOTONIC, &raw mut time) };
    let [seconds, nanoseconds] = time;
    seconds * 1_000_000 + nanoseconds / 1000
}

/// It is never freed.
pub fn list_of<'a, T>(count: usize, mut make: impl FnMut(usize) -> T) -> &'a mut [T] {
    let start = calloc(count + 1, size_of::<T>()).cast::<T>();
    if start.is_null() {
        exit(1);
    }
    // SAFETY: there is room for each item, and each is written before the slice is made.
    unsafe {
        for place in 0..count {
            start.add(place).write(make(place));
        }
        core::slice::from_raw_parts_mut(start, count)
    }
}

pub fn errno() -> c_int {
    // SAFETY: the C library returns this thread's own variable.
    unsafe { *__errno_location() }
}

pub fn error_text(number: c_int) -> &'static CStr {
    // SAFETY: `strerror` returns a string for any number.
    unsafe { text(strerror(number)) }
}

/// # Safety
/// `pointer` must be null, or a string that ends in NUL and outlives its use.
pub unsafe fn text(pointer: *const c_char) -> &'static CStr {
    if pointer.is_null() {
        return c"";
    }
    // SAFETY: the caller vouches for it.
    unsafe { CStr::from_ptr(pointer) }
}
