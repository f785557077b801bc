package pid1

import (
	"errors"
	"fmt"
	"os"

	"golang.org/x/sys/unix"
)

// RootCapabilities are those that [protectDevices] needs and then drops.
var RootCapabilities = []string{"CAP_SYS_ADMIN", "CAP_SETPCAP"}

// protectDevices makes the mounts of the host's device files read-only, since root owns them and needs no
// capability to change their permissions. Such a device can still be written. It then drops the calling
// thread's capabilities.
func protectDevices() error {
	for _, path := range []string{"/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom", "/dev/tty"} {
		err := unix.MountSetattr(unix.AT_FDCWD, path, 0, &unix.MountAttr{Attr_set: unix.MOUNT_ATTR_RDONLY})
		if err == nil {
			err = reopenInput(path)
		}
		if err != nil && !errors.Is(err, unix.ENOSYS) { // mount_setattr needs Linux 5.12
			return fmt.Errorf("cannot make %s read-only in the sandbox: %w", path, err)
		}
	}
	for _, capability := range []uintptr{unix.CAP_SYS_ADMIN, unix.CAP_SETPCAP} {
		if err := unix.Prctl(unix.PR_CAPBSET_DROP, capability, 0, 0, 0); err != nil {
			return os.NewSyscallError("prctl", err)
		}
	}
	var noCapabilities [2]unix.CapUserData
	return os.NewSyscallError("capset", unix.Capset(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &noCapabilities[0]))
}

// reopenInput replaces standard input if it is the device at path, which was opened through the host's mount.
func reopenInput(path string) error {
	input, _ := os.Stdin.Stat() // SameFile is false for nil
	if device, _ := os.Stat(path); !os.SameFile(input, device) {
		return nil
	}
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	return unix.Dup3(int(file.Fd()), 0, 0)
}
