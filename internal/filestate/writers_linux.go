package filestate

import (
	"errors"

	"golang.org/x/sys/unix"
)

// IsOpenForWriting reports whether a process has the regular file at path open for writing. It returns
// false if that is unknown: on a network filesystem, and for a file of another user without CAP_LEASE.
func IsOpenForWriting(path string) bool {
	descriptor, err := unix.Open(path, unix.O_RDONLY|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
	if err != nil {
		return false
	}
	defer func() { _ = unix.Close(descriptor) }() // also releases the lease
	var filesystem unix.Statfs_t
	if unix.Fstatfs(descriptor, &filesystem) != nil {
		return false
	}
	switch uint32(filesystem.Type) {
	case unix.NFS_SUPER_MAGIC, unix.CIFS_SUPER_MAGIC, unix.SMB2_SUPER_MAGIC:
		return false // these also deny a lease that the server has not delegated
	}
	// The kernel denies a read lease while the file has a writer; see fcntl(2).
	_, err = unix.FcntlInt(uintptr(descriptor), unix.F_SETLEASE, unix.F_RDLCK)
	return errors.Is(err, unix.EAGAIN)
}
