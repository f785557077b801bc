//go:build unix

package export

import (
	"os"

	"golang.org/x/sys/unix"
)

// isPipeClosed reports whether out is a pipe or socket that has no reader, without writing to it.
func isPipeClosed(out *os.File) bool {
	descriptors := []unix.PollFd{{Fd: int32(out.Fd()), Events: unix.POLLOUT}}
	_, err := unix.Poll(descriptors, 0)
	return err == nil && descriptors[0].Revents&(unix.POLLERR|unix.POLLHUP) != 0
}
