//! Keeps the render nodes where no child process inherits them (P8). Any thread may call anything here.
//!
//! An older driver stops all of a process's queues for 100 ms whenever anyone closes a copy of its
//! render node. Every child does that, at the latest in `exec`, and Linux has no close-on-fork. But
//! a child copies only the descriptor table of the thread that starts it. So the thread `hsa-render`
//! has a table of its own with the render nodes, and makes the few calls that need one.
//!
//! A socket carries the files to the thread, and keeps them when the thread has had to end. They stay
//! there no longer than that, since Linux limits a user's descriptors in flight.

use std::ffi::{OsString, c_void};
use std::io::{self, IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::os::fd::{AsRawFd, OwnedFd, RawFd};
use std::path::Path;
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError, Weak, mpsc};
use std::thread::JoinHandle;

use kfd_sys::{DeviceFile, Driver, Mapping};
use nix::sys::socket::{
    self, AddressFamily, ControlMessage, ControlMessageOwned, MsgFlags, SockFlag, SockType,
};

use super::fork::{ForkMark, ParentOnly};

/// The most descriptors that Linux passes in one message.
const MOST_FILES: usize = 253;

/// A driver whose descriptors are those of the private table.
pub(super) struct PrivateTable {
    driver: Arc<dyn Driver>,
    mark: ForkMark,
    /// The numbers in the table of the socket's sending end, and then of the files.
    kept: Vec<RawFd>,
    /// It has no rank, since it is part of a driver call, and no other lock is taken under it.
    state: ParentOnly<Mutex<State>>,
}

struct State {
    thread: Option<Thread>,
    socket: OwnedFd,
    sessions: usize,
}

impl PrivateTable {
    /// Copies descriptors into a new table, and returns their numbers there.
    pub fn new(
        driver: Arc<dyn Driver>,
        mark: ForkMark,
        files: &[RawFd],
    ) -> io::Result<(Arc<Self>, Vec<RawFd>)> {
        let (sender, socket) = socket::socketpair(
            AddressFamily::Unix,
            SockType::SeqPacket,
            None,
            SockFlag::SOCK_CLOEXEC,
        )?;
        send_files(&[&[sender.as_raw_fd()], files].concat())?;
        let (thread, kept) = Thread::start(driver.clone(), socket.as_raw_fd())?;
        let state = Mutex::new(State { thread: Some(thread), socket, sessions: 0 });
        let (state, numbers) = (ParentOnly::new(mark.clone(), state), kept[1..].to_vec());
        Ok((Arc::new(Self { driver, mark, kept, state }), numbers))
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn call<T: Send + 'static>(
        &self,
        call: impl FnOnce(&dyn Driver) -> io::Result<T> + Send + 'static,
    ) -> io::Result<T> {
        let state = &mut *self.state();
        let thread = match &mut state.thread {
            Some(thread) => thread,
            // Every new table starts with the socket alone, so the files get the same numbers.
            absent => {
                absent.insert(Thread::start(self.driver.clone(), state.socket.as_raw_fd())?.0)
            }
        };
        let driver = self.driver.clone();
        thread.run(move || call(&*driver))
    }

    /// The thread stays if its files cannot be put back in the socket.
    fn end_thread_if_unused(&self) {
        let (mut state, kept) = (self.state(), self.kept.clone());
        if state.sessions == 0 {
            state.thread.take_if(|thread| thread.run(move || send_files(&kept)).is_ok());
        }
    }

    /// Keeps the thread until the answer is dropped.
    pub fn begin_session(self: &Arc<Self>) -> TableInUse {
        self.state().sessions += 1;
        TableInUse(self.clone())
    }
}

// SAFETY: each method makes the inner driver's call, and returns when that has.
unsafe impl Driver for PrivateTable {
    fn read_topology(&self, path: &Path) -> io::Result<String> {
        self.driver.read_topology(path)
    }

    fn list_topology(&self, path: &Path) -> io::Result<Vec<OsString>> {
        self.driver.list_topology(path)
    }

    fn reset_cause(&self, gpu_id: u32) -> Option<String> {
        self.driver.reset_cause(gpu_id)
    }

    fn read_parameter(&self, name: &str) -> io::Result<String> {
        self.driver.read_parameter(name)
    }

    fn open(&self, _: DeviceFile) -> io::Result<RawFd> {
        // The next thread would lack it.
        Err(io::Error::from_raw_os_error(libc::ENOENT))
    }

    unsafe fn close(&self, fd: RawFd) {
        // These close with the table, so that the others keep their numbers in the next one.
        if self.kept.contains(&fd) {
            return;
        }
        _ = self.call(move |driver| {
            // SAFETY: the caller owns the descriptor.
            unsafe { driver.close(fd) };
            Ok(())
        });
    }

    unsafe fn ioctl(&self, fd: RawFd, request: u32, argument: *mut c_void) -> io::Result<()> {
        let argument = argument as usize;
        // SAFETY: the caller keeps the argument valid, and waits until the call has returned.
        self.call(move |driver| unsafe { driver.ioctl(fd, request, argument as *mut c_void) })
    }

    unsafe fn mmap(&self, mapping: Mapping) -> io::Result<*mut c_void> {
        // SAFETY: the caller owns any range that this replaces.
        let map = move |driver: &dyn Driver| unsafe { driver.mmap(mapping) }.map(|it| it as usize);
        self.call(map).map(|start| start as *mut c_void)
    }

    unsafe fn munmap(&self, address: *mut c_void, length: usize) -> io::Result<()> {
        // SAFETY: the caller owns the range.
        unsafe { self.driver.munmap(address, length) }
    }
}

/// A session's use of the table.
///
/// The thread outlives it, since ending closes the render nodes, and the next session's first work
/// would wait for the driver. But a process whose own threads have all ended must end too. So the
/// thread ends with the one that ended the last session.
pub struct TableInUse(Arc<PrivateTable>);

impl Drop for TableInUse {
    fn drop(&mut self) {
        if !self.0.mark.is_inherited() {
            self.0.state().sessions -= 1;
            if !end_at_thread_exit(Arc::downgrade(&self.0)) {
                self.0.end_thread_if_unused();
            }
        }
    }
}

/// Returns whether that could be arranged. Rust's thread-local values would not do: glibc drops the
/// main thread's in `exit`, and not in `pthread_exit`.
fn end_at_thread_exit(table: Weak<PrivateTable>) -> bool {
    type Tables = Vec<Weak<PrivateTable>>;
    static KEY: OnceLock<Option<libc::pthread_key_t>> = OnceLock::new();
    // glibc unloads no library while a thread has such a value of its to drop.
    thread_local!(static KEEP_LOADED: Tables = const { Vec::new() });

    unsafe extern "C" fn end(tables: *mut c_void) {
        // SAFETY: the key holds only such boxes, and hands each over once.
        let tables = unsafe { Box::from_raw(tables.cast::<Tables>()) };
        let alive = tables.iter().filter_map(Weak::upgrade);
        alive.filter(|it| !it.mark.is_inherited()).for_each(|it| it.end_thread_if_unused());
    }
    let create = || {
        let mut key = 0;
        // SAFETY: `key` is valid for a write.
        (unsafe { libc::pthread_key_create(&mut key, Some(end)) } == 0).then_some(key)
    };
    let Some(key) = *KEY.get_or_init(create) else { return false };
    _ = KEEP_LOADED.try_with(|_| ());
    // SAFETY: the key exists, and its value is null or a box that only this thread uses.
    let tables = unsafe {
        let mut tables = libc::pthread_getspecific(key).cast::<Tables>();
        if tables.is_null() {
            tables = Box::into_raw(Box::default());
            if libc::pthread_setspecific(key, tables.cast()) != 0 {
                drop(Box::from_raw(tables));
                return false;
            }
        }
        &mut *tables
    };
    tables.retain(|it| it.strong_count() != 0 && !it.ptr_eq(&table));
    tables.push(table);
    true
}

type Job = Box<dyn FnOnce() + Send>;

/// The thread that has the table. Dropping this ends it.
struct Thread(Option<(mpsc::Sender<Job>, JoinHandle<()>)>);

impl Thread {
    /// Also returns the numbers of the files that wait in `socket`.
    fn start(driver: Arc<dyn Driver>, socket: RawFd) -> io::Result<(Self, Vec<RawFd>)> {
        let (sender, jobs) = mpsc::channel::<Job>();
        let serve = move || jobs.into_iter().for_each(|job| job());
        // A handler of the program's would find none of its descriptors there.
        let handle = with_signals_blocked(|| kfd_sys::thread::named("hsa-render").spawn(serve))
            // Callers would take `EAGAIN` for the driver's, and try for ever.
            .map_err(|_| io::Error::from_raw_os_error(libc::ENOMEM))?;
        let thread = Self(Some((sender, handle)));
        let numbers = thread.run(move || {
            // SAFETY: this thread runs only driver calls, on the descriptors that it receives next.
            unsafe { driver.keep_only_descriptor(socket) }?;
            receive_files(socket)
        })?;
        Ok((thread, numbers))
    }

    fn run<T: Send + 'static>(
        &self,
        job: impl FnOnce() -> io::Result<T> + Send + 'static,
    ) -> io::Result<T> {
        let (sender, answer) = mpsc::sync_channel(1);
        if let Some((jobs, _)) = &self.0 {
            _ = jobs.send(Box::new(move || _ = sender.send(job())));
        }
        answer.recv().unwrap_or(Err(io::Error::from_raw_os_error(libc::EIO)))
    }
}

impl Drop for Thread {
    fn drop(&mut self) {
        if let Some((jobs, handle)) = self.0.take() {
            drop(jobs);
            _ = handle.join();
        }
    }
}

/// Sends them all through the first.
fn send_files(files: &[RawFd]) -> io::Result<()> {
    let (body, rights) = ([IoSlice::new(&[0])], [ControlMessage::ScmRights(files)]);
    socket::sendmsg::<()>(files[0], &body, &rights, MsgFlags::MSG_NOSIGNAL, None)?;
    Ok(())
}

fn receive_files(socket: RawFd) -> io::Result<Vec<RawFd>> {
    let (mut byte, mut room) = ([0], nix::cmsg_space!([RawFd; MOST_FILES]));
    let mut body = [IoSliceMut::new(&mut byte)];
    let flags = MsgFlags::MSG_DONTWAIT;
    match socket::recvmsg::<()>(socket, &mut body, Some(&mut room), flags)?.cmsgs()?.next() {
        Some(ControlMessageOwned::ScmRights(numbers)) => Ok(numbers),
        _ => Err(io::Error::from_raw_os_error(libc::EBADF)),
    }
}

fn with_signals_blocked<T>(start: impl FnOnce() -> T) -> T {
    let (mut all, mut before) = (MaybeUninit::uninit(), MaybeUninit::uninit());
    // SAFETY: the first call fills `all`, and the second `before`.
    unsafe {
        libc::sigfillset(all.as_mut_ptr());
        libc::pthread_sigmask(libc::SIG_SETMASK, all.as_ptr(), before.as_mut_ptr());
    }
    let started = start();
    // SAFETY: `before` was filled above.
    unsafe { libc::pthread_sigmask(libc::SIG_SETMASK, before.as_ptr(), std::ptr::null_mut()) };
    started
}

#[cfg(test)]
mod tests {
    use std::fs::File;
    use std::io::Write;

    use kfd_sys::Linux;

    use super::*;

    /// A table with the only reading end of a pipe, its number there, and the writing end.
    fn table_with_pipe() -> (Arc<PrivateTable>, RawFd, io::PipeWriter) {
        let (reader, writer) = io::pipe().unwrap();
        let (table, numbers) =
            PrivateTable::new(Arc::new(Linux), ForkMark::new().unwrap(), &[reader.as_raw_fd()])
                .unwrap();
        (table, numbers[0], writer)
    }

    fn unread_bytes(table: &PrivateTable, fd: RawFd) -> libc::c_int {
        let mut count = 0;
        // SAFETY: the request writes one `int`.
        unsafe { table.ioctl(fd, libc::FIONREAD as u32, (&raw mut count).cast()) }.unwrap();
        count
    }

    #[test]
    fn the_thread_has_the_files_and_none_of_the_programs() {
        let other = File::open("/dev/null").unwrap();
        let (table, fd, mut writer) = table_with_pipe();
        writer.write_all(b"abc").unwrap();
        assert_eq!(unread_bytes(&table, fd), 3);
        // The pipe, the socket's two ends, and the folder that is being listed.
        let count = table.call(|_| Ok(std::fs::read_dir("/proc/thread-self/fd")?.count()));
        assert_eq!(count.unwrap(), 4);
        assert!(other.metadata().is_ok());
        let socket = table.state().socket.as_raw_fd();
        assert_eq!(receive_files(socket).unwrap_err().kind(), io::ErrorKind::WouldBlock);
    }

    #[test]
    fn it_ends_with_the_thread_that_ended_the_last_session_and_starts_again() {
        let (table, fd, mut writer) = table_with_pipe();
        let end_elsewhere = |session| std::thread::spawn(|| drop(session)).join().unwrap();
        let (first, second) = (table.begin_session(), table.begin_session());
        end_elsewhere(first);
        assert!(table.state().thread.is_some());
        end_elsewhere(second);
        assert!(table.state().thread.is_none());
        writer.write_all(b"ab").unwrap();
        assert_eq!(unread_bytes(&table, fd), 2);
    }
}
