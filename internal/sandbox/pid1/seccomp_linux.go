package pid1

import (
	"slices"

	"golang.org/x/sys/unix"
)

const (
	// Offsets in struct seccomp_data. An argument's offset is that of its low 32 bits on a
	// little-endian machine.
	numberOffset         = 0
	architectureOffset   = 4
	firstArgumentOffset  = 16
	secondArgumentOffset = 24

	x32SyscallBit  = 0x40000000
	socketTypeMask = 0xf
)

type instructions = []unix.SockFilter

func loadWord(offset uint32) instructions {
	return instructions{{Code: unix.BPF_LD | unix.BPF_W | unix.BPF_ABS, K: offset}}
}

func returnError(errno unix.Errno) instructions {
	return instructions{{Code: unix.BPF_RET, K: unix.SECCOMP_RET_ERRNO | uint32(errno)}}
}

// runIf runs body, which must return, if the comparison of the accumulator with value holds.
func runIf(comparison uint16, value uint32, body ...instructions) instructions {
	joined := slices.Concat(body...)
	return append(instructions{{Code: unix.BPF_JMP | comparison, K: value, Jf: uint8(len(joined))}}, joined...)
}

func runIfAny(values []uint32, body ...instructions) (result instructions) {
	for _, value := range values {
		result = append(result, runIf(unix.BPF_JEQ, value, body...)...)
	}
	return result
}

// buildFilter returns the seccomp filter. Unless allowUnixSockets is set, the only Unix sockets are
// connected pairs, which cannot be connected to another address.
func buildFilter(architecture uint32, allowUnixSockets bool) instructions {
	allow := instructions{{Code: unix.BPF_RET, K: unix.SECCOMP_RET_ALLOW}}
	deny, unsupported := returnError(unix.EPERM), returnError(unix.ENOSYS)

	// A network namespace does not isolate every family: AF_VSOCK reaches the hypervisor.
	families := []uint32{unix.AF_INET, unix.AF_INET6, unix.AF_NETLINK}
	pairTypes := []uint32{unix.SOCK_STREAM, unix.SOCK_SEQPACKET}
	if allowUnixSockets {
		families = append(families, unix.AF_UNIX)
		pairTypes = append(pairTypes, unix.SOCK_DGRAM)
	}
	return slices.Concat(
		loadWord(architectureOffset),
		instructions{{Code: unix.BPF_JMP | unix.BPF_JEQ, K: architecture, Jt: 1}}, unsupported,
		loadWord(numberOffset),
		runIf(unix.BPF_JGE, x32SyscallBit, unsupported),
		runIfAny([]uint32{
			unix.SYS_ADD_KEY, unix.SYS_KEYCTL, unix.SYS_REQUEST_KEY,
			unix.SYS_IO_URING_SETUP, unix.SYS_CLONE3, // seccomp cannot inspect their requests
			unix.SYS_BPF, unix.SYS_PERF_EVENT_OPEN, unix.SYS_USERFAULTFD, unix.SYS_SYSLOG,
			unix.SYS_MQ_NOTIFY, // could send SIGCONT to a suspended process
		}, unsupported),
		// In a mount namespace of its own, a process could rename a protected file.
		runIfAny([]uint32{unix.SYS_CLONE, unix.SYS_UNSHARE}, loadWord(firstArgumentOffset), runIf(unix.BPF_JSET, unix.CLONE_NEWUSER, deny), allow),
		runIf(unix.BPF_JEQ, unix.SYS_IOCTL, loadWord(secondArgumentOffset), runIfAny([]uint32{unix.TIOCSTI, unix.TIOCLINUX}, deny), allow),
		// F_SETSIG could also send SIGCONT.
		runIf(unix.BPF_JEQ, unix.SYS_FCNTL, loadWord(secondArgumentOffset), runIf(unix.BPF_JEQ, unix.F_SETSIG, deny), allow),
		runIf(unix.BPF_JEQ, unix.SYS_SOCKET, loadWord(firstArgumentOffset), runIfAny(families, allow), returnError(unix.EAFNOSUPPORT)),
		runIf(unix.BPF_JEQ, unix.SYS_SOCKETPAIR, loadWord(secondArgumentOffset),
			instructions{{Code: unix.BPF_ALU | unix.BPF_AND, K: socketTypeMask}}, runIfAny(pairTypes, allow), deny),
		allow,
	)
}
