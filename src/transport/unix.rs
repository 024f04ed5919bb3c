//! The file behind a Unix listener: replace only a dead one, and remove only our own.

use crate::sys;
use socket2::{Domain, SockAddr, Socket, Type};
use std::path::{Path, PathBuf};
use std::{fs, io};

pub(super) struct SocketFile {
    path: PathBuf,
    identity: Option<(u64, u64)>,
}

impl SocketFile {
    pub fn bind(socket: &Socket, path: &Path, address: &SockAddr) -> io::Result<Self> {
        match socket.bind(address) {
            Err(error) if error.kind() == io::ErrorKind::AddrInUse && is_dead(path, address) => {
                fs::remove_file(path)?;
                socket.bind(address)?;
            }
            result => result?,
        }
        // Absolute, in case the working directory changes before the listener closes.
        let path = std::path::absolute(path)?;
        Ok(Self { identity: socket_identity(&path), path })
    }
}

impl Drop for SocketFile {
    fn drop(&mut self) {
        let is_ours = self.identity.is_some() && socket_identity(&self.path) == self.identity;
        if is_ours && let Err(error) = fs::remove_file(&self.path) {
            log::warn!("cannot remove {}: {error}", self.path.display());
        }
    }
}

/// The probe is a datagram socket, which a live listener turns away for its type. A stream socket
/// would reach that server as a client, and on macOS and the BSDs a full backlog would refuse it
/// just as a dead socket does.
fn is_dead(path: &Path, address: &SockAddr) -> bool {
    let probe = || sys::socket::open(Domain::UNIX, Type::DGRAM)?.connect(address);
    socket_identity(path).is_some()
        && probe().is_err_and(|error| error.kind() == io::ErrorKind::ConnectionRefused)
}

/// The device and inode, if `path` is a socket.
#[cfg(unix)]
fn socket_identity(path: &Path) -> Option<(u64, u64)> {
    use std::os::unix::fs::{FileTypeExt, MetadataExt};
    let metadata = fs::symlink_metadata(path).ok()?;
    metadata.file_type().is_socket().then(|| (metadata.dev(), metadata.ino()))
}

#[cfg(not(unix))]
fn socket_identity(_: &Path) -> Option<(u64, u64)> {
    None
}
