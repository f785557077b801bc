package sandbox

import (
	"bytes"
	"os"
	"testing"

	"github.com/sentinel/sentinel/internal/testenv/require"
)

func TestRootCannotChangeHostDevices(t *testing.T) {
	if os.Getuid() != 0 {
		t.Skip("only root owns the device files")
	}
	f := newFixture(t)
	input, err := os.Open(os.DevNull)
	require.NoError(t, err)
	defer input.Close()
	// The script reads the mounts' flags, because an attempt to change a device could succeed.
	const script = `set -ex; echo text >/dev/null; test -c /dev/stdin
		test "$(grep -cE ' /dev/(null|zero|full|u?random|tty) ro,' /proc/self/mountinfo)" = 6
		grep "^$(sed -n 's/^mnt_id:\s*//p' /proc/$$/fdinfo/0) .* /dev/null ro," /proc/self/mountinfo
		test "$(grep -cE '^Cap...:\s0+$' /proc/self/status)" = 5`
	var output bytes.Buffer
	result, err := Run(t.Context(), f.Spec, BuildShellCommand("bash", script), Stdio{input, &output, &output})
	if err != nil || result.ExitCode != 0 {
		t.Errorf("got %v and exit code %d, expected success:\n%s", err, result.ExitCode, &output)
	}
}
