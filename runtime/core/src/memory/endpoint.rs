//! Passes dmabufs between processes, over a Unix socket in the abstract namespace (I1).
//!
//! A connection carries one key, and one answer. Each side deals only with its own user.

use std::collections::VecDeque;
use std::io::{self, IoSlice, IoSliceMut};
use std::os::fd::{AsFd, AsRawFd, FromRawFd, OwnedFd};
use std::sync::atomic::{AtomicI32, Ordering};
use std::sync::{Arc, Once};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::socket::{
    self, AddressFamily, Backlog, ControlMessage, ControlMessageOwned, MsgFlags, Shutdown,
    SockFlag, SockType, UnixAddr, sockopt,
};
use nix::sys::time::{TimeVal, TimeValLike};
use zerocopy::{FromBytes, FromZeros, Immutable, IntoBytes};

use crate::error::{Error, Result};

/// How long a process may take to answer. One that has ended is noticed at once.
pub const ANSWER_LIMIT: Duration = Duration::from_secs(10);
/// The pause after a shortage of descriptors or memory, which would otherwise make the thread spin.
const PAUSE_AFTER_SHORTAGE: Duration = Duration::from_millis(10);
/// Connections that have not sent their key. Past this the oldest is dropped.
const MOST_WAITING: usize = 256;

pub type Key = [u8; 16];

#[derive(Clone, Copy, Default, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct Answer {
    pub offset: u64,
    pub bytes: u64,
    pub coherence: u32,
    /// If it is not 0, no descriptor comes with the answer.
    pub errno: i32,
}

/// What an endpoint asks for the answer to a key.
pub type Lookup = Box<dyn Fn(&Key) -> (Answer, Option<OwnedFd>) + Send>;

/// A socket, and the thread that answers on it.
pub struct Endpoint {
    pub id: u64,
    listener: Arc<OwnedFd>,
    thread: Option<JoinHandle<()>>,
    process: u32,
}

/// The newest endpoint's socket. Left open in a child, it would hide the parent's end from others.
static LISTENER: AtomicI32 = AtomicI32::new(-1);

extern "C" fn close_in_child() {
    if let fd @ 0.. = LISTENER.swap(-1, Ordering::Relaxed) {
        // SAFETY: a child never uses or drops its parent's endpoint.
        unsafe { libc::close(fd) };
    }
}

pub fn own_user() -> u32 {
    nix::unistd::geteuid().as_raw()
}

fn address(id: u64) -> nix::Result<UnixAddr> {
    UnixAddr::new_abstract(format!("hsa-ipc-{id:016x}").as_bytes())
}

fn new_socket(flags: SockFlag) -> nix::Result<OwnedFd> {
    socket::socket(AddressFamily::Unix, SockType::SeqPacket, flags | SockFlag::SOCK_CLOEXEC, None)
}

fn user_of(connection: &OwnedFd) -> nix::Result<u32> {
    Ok(socket::getsockopt(connection, sockopt::PeerCredentials)?.uid())
}

impl Endpoint {
    /// `user` says whose processes are served.
    pub fn start(id: u64, user: fn() -> u32, lookup: Lookup) -> Result<Self> {
        static HANDLER: Once = Once::new();
        // SAFETY: the handler makes only a call that is safe after a fork.
        HANDLER.call_once(|| unsafe { _ = libc::pthread_atfork(None, None, Some(close_in_child)) });
        let listen = || {
            let listener = new_socket(SockFlag::SOCK_NONBLOCK)?;
            socket::bind(listener.as_raw_fd(), &address(id)?)?;
            socket::listen(&listener, Backlog::MAXCONN).map(|()| Arc::new(listener))
        };
        let listener = listen().map_err(|cause| Error::system("cannot open a socket", cause))?;
        let for_thread = listener.clone();
        let thread = kfd_sys::thread::named("hsa-ipc")
            .spawn(move || serve(&for_thread, user, &lookup))
            .map_err(|cause| Error::system("cannot start the thread hsa-ipc", cause))?;
        LISTENER.store(listener.as_raw_fd(), Ordering::Relaxed);
        Ok(Self { id, listener, thread: Some(thread), process: std::process::id() })
    }
}

impl Drop for Endpoint {
    fn drop(&mut self) {
        let (fd, thread) = (self.listener.as_raw_fd(), self.thread.take());
        if self.process != std::process::id() {
            return std::mem::forget((self.listener.clone(), thread));
        }
        _ = LISTENER.compare_exchange(fd, -1, Ordering::Relaxed, Ordering::Relaxed);
        if socket::shutdown(fd, Shutdown::Both).is_ok() {
            _ = thread.map(JoinHandle::join);
        }
    }
}

/// Runs until the listener is shut down. It never waits for any one client.
fn serve(listener: &OwnedFd, user: fn() -> u32, lookup: &Lookup) {
    let mut waiting = VecDeque::new();
    loop {
        let sockets = [listener].into_iter().chain(&waiting);
        let mut polled: Vec<_> =
            sockets.map(|it| PollFd::new(it.as_fd(), PollFlags::POLLIN)).collect();
        if poll(&mut polled, PollTimeout::NONE).is_err() {
            thread::sleep(PAUSE_AFTER_SHORTAGE);
        }
        let ended = PollFlags::POLLHUP | PollFlags::POLLNVAL;
        if polled[0].revents().is_some_and(|events| events.intersects(ended)) {
            return;
        }
        match socket::accept4(listener, SockFlag::SOCK_CLOEXEC) {
            Ok(connection) => {
                waiting.extend((user_of(&connection) == Ok(user())).then_some(connection));
            }
            Err(Errno::EAGAIN) => {}
            Err(_) => thread::sleep(PAUSE_AFTER_SHORTAGE),
        }
        waiting.retain(|connection| answer(connection, lookup) == Err(Errno::EAGAIN));
        waiting.drain(..waiting.len().saturating_sub(MOST_WAITING));
    }
}

fn answer(connection: &OwnedFd, lookup: &Lookup) -> nix::Result<()> {
    let mut key = Key::default();
    if socket::recv(connection.as_raw_fd(), &mut key, MsgFlags::MSG_DONTWAIT)? == key.len() {
        let (answer, dmabuf) = lookup(&key);
        let fds = dmabuf.as_ref().map(|it| [it.as_raw_fd()]);
        let rights = fds.as_ref().map(|fds| ControlMessage::ScmRights(fds));
        let (body, flags) = ([IoSlice::new(answer.as_bytes())], MsgFlags::MSG_NOSIGNAL);
        socket::sendmsg::<()>(connection.as_raw_fd(), &body, rights.as_slice(), flags, None)?;
    }
    Ok(())
}

/// Whether the endpoint is known to be gone.
pub fn has_ended(id: u64) -> bool {
    let connect = |socket: OwnedFd| socket::connect(socket.as_raw_fd(), &address(id)?);
    new_socket(SockFlag::SOCK_NONBLOCK).and_then(connect) == Err(Errno::ECONNREFUSED)
}

/// Asks an endpoint of `user`'s. `EACCES` means another user's, and `EAGAIN` that time ran out.
pub fn ask(id: u64, key: &Key, user: u32, limit: Duration) -> io::Result<(Answer, OwnedFd)> {
    let (connection, start) = (new_socket(SockFlag::empty())?, Instant::now());
    let timeout = TimeVal::milliseconds(limit.as_millis() as i64);
    socket::setsockopt(&connection, sockopt::SendTimeout, &timeout)?;
    socket::setsockopt(&connection, sockopt::ReceiveTimeout, &timeout)?;
    let fd = connection.as_raw_fd();
    // A call on a socket with a timeout is never restarted after a signal.
    let persist = |call: &mut dyn FnMut() -> nix::Result<()>| loop {
        match call() {
            Err(Errno::EINTR) if start.elapsed() < limit => {}
            Err(Errno::EINTR) => return Err(Errno::EAGAIN),
            result => return result,
        }
    };
    persist(&mut || socket::connect(fd, &address(id)?))?;
    if user_of(&connection)? != user {
        return Err(Errno::EACCES.into());
    }
    persist(&mut || socket::send(fd, key, MsgFlags::MSG_NOSIGNAL).map(drop))?;

    let (mut answer, mut dmabuf) = (Answer::new_zeroed(), None);
    persist(&mut || {
        let (mut body, mut room) =
            ([IoSliceMut::new(answer.as_mut_bytes())], nix::cmsg_space!(i32));
        let flags = MsgFlags::MSG_CMSG_CLOEXEC;
        let message = socket::recvmsg::<()>(fd, &mut body, Some(&mut room), flags)?;
        // The list is cut short if this process has no descriptor to spare.
        for rights in message.cmsgs().or(Err(Errno::EMFILE))? {
            if let ControlMessageOwned::ScmRights(fds) = rights {
                // SAFETY: the descriptors are new.
                fds.into_iter().for_each(|fd| dmabuf = Some(unsafe { OwnedFd::from_raw_fd(fd) }));
            }
        }
        if message.bytes == size_of::<Answer>() { Ok(()) } else { Err(Errno::ECONNRESET) }
    })?;
    dmabuf.map(|it| (answer, it)).ok_or_else(|| io::Error::from_raw_os_error(answer.errno))
}

#[cfg(test)]
mod tests {
    use std::fs::File;
    use std::sync::mpsc;

    use super::*;

    const KEY: Key = [7; 16];

    fn start(user: fn() -> u32, before_answering: impl Fn() + Send + 'static) -> Endpoint {
        let lookup = move |key: &Key| {
            before_answering();
            let file = (*key == KEY).then(|| File::open("/dev/null").unwrap().into());
            (Answer { bytes: 5, errno: libc::ESTALE, ..Answer::default() }, file)
        };
        Endpoint::start(fastrand::u64(..), user, Box::new(lookup)).unwrap()
    }

    fn outcome(id: u64, key: &Key, user: u32, limit: Duration) -> Result<u64, Errno> {
        let answer = ask(id, key, user, limit).map(|(answer, _)| answer.bytes);
        answer.map_err(|error| Errno::try_from(error).unwrap())
    }

    fn connect(id: u64) -> OwnedFd {
        let connection = new_socket(SockFlag::empty()).unwrap();
        socket::connect(connection.as_raw_fd(), &address(id).unwrap()).unwrap();
        connection
    }

    #[test]
    fn only_the_right_key_gets_the_descriptor_and_only_while_the_endpoint_lasts() {
        let endpoint = start(own_user, || ());
        let (id, _silent_client) = (endpoint.id, connect(endpoint.id));
        assert_eq!(outcome(id, &KEY, own_user(), 6 * ANSWER_LIMIT), Ok(5));
        assert_eq!(outcome(id, &[8; 16], own_user(), 6 * ANSWER_LIMIT), Err(Errno::ESTALE));
        assert!(!has_ended(id));
        drop(endpoint);
        assert_eq!(outcome(id, &KEY, own_user(), 6 * ANSWER_LIMIT), Err(Errno::ECONNREFUSED));
        assert!(has_ended(id));
    }

    #[test]
    fn each_side_refuses_another_user() {
        let (asked, lookups) = mpsc::channel();
        let for_other = asked.clone();
        let own = start(own_user, move || asked.send(()).unwrap());
        let other = start(|| own_user() + 1, move || for_other.send(()).unwrap());
        assert_eq!(outcome(own.id, &KEY, own_user() + 1, 6 * ANSWER_LIMIT), Err(Errno::EACCES));
        let refused = outcome(other.id, &KEY, own_user(), 6 * ANSWER_LIMIT);
        assert!(matches!(refused, Err(Errno::EPIPE | Errno::ECONNRESET)), "{refused:?}");
        drop((own, other));
        assert_eq!(lookups.iter().count(), 0);
    }

    #[test]
    fn an_endpoint_that_does_not_answer_is_given_up_on() {
        let (release, held) = mpsc::channel::<()>();
        let endpoint = start(own_user, move || _ = held.recv());
        let limit = Duration::from_millis(20);
        assert_eq!(outcome(endpoint.id, &KEY, own_user(), limit), Err(Errno::EAGAIN));
        drop(release);
    }
}
