// Package envoypeer runs a binary of envoyproxy/ratelimit, for the differential test and the benchmark.
package envoypeer

import (
	"net"
	"os/exec"
	"path/filepath"
)

// NewCommand returns a command that runs binary with the files in configDirectory, serves gRPC on
// address, and counts in the Redis at redisAddress. Its other listeners are on loopback, and it sends
// nothing to statsd.
func NewCommand(binary, configDirectory, address, redisAddress string) *exec.Cmd {
	host, port, _ := net.SplitHostPort(address)
	command := exec.Command(binary)
	command.Env = []string{
		"GRPC_HOST=" + host, "GRPC_PORT=" + port, "HOST=127.0.0.1", "PORT=0", "DEBUG_HOST=127.0.0.1", "DEBUG_PORT=0",
		"USE_STATSD=false", "REDIS_SOCKET_TYPE=tcp", "REDIS_URL=" + redisAddress, "RUNTIME_WATCH_ROOT=false",
		"RUNTIME_ROOT=" + filepath.Dir(configDirectory), "RUNTIME_APPDIRECTORY=" + filepath.Base(configDirectory),
	}
	return command
}
