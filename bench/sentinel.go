package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/golang-jwt/jwt/v5"
)

// sentinelBinary builds Sentinel without cgo in the user's cache directory, and returns its path.
var sentinelBinary = sync.OnceValues(func() (string, error) {
	if given := os.Getenv("BENCH_SENTINEL"); given != "" {
		return given, nil
	}
	cache, err := os.UserCacheDir()
	if err != nil {
		return "", err
	}
	path := filepath.Join(cache, "sentinel-tools", "bench", "sentinel")
	build := exec.Command("go", "build", "-o", path, "./cmd/sentinel")
	build.Dir, build.Env, build.Stderr = "..", append(os.Environ(), "CGO_ENABLED=0"), os.Stderr
	return path, build.Run()
})

const (
	operatorToken = "operator"
	secretKey     = "a-key-that-is-for-the-benchmarks-alone"
)

// workDir is a temporary working directory for Sentinel, containing its store and log.
type workDir struct {
	binary, dir string
	env         []string
	log         *os.File
}

// newWorkDir creates a working directory that contains files. env is appended to Sentinel's environment.
func newWorkDir(files map[string]string, env ...string) (_ *workDir, err error) {
	h := &workDir{env: slices.Concat(os.Environ(), []string{"SENTINEL_DATA_DIR=data"}, env)}
	if h.binary, err = sentinelBinary(); err != nil {
		return nil, fmt.Errorf("building sentinel: %w", err)
	}
	if h.dir, err = os.MkdirTemp("", "sentinel-bench"); err != nil {
		return nil, err
	}
	h.log, err = os.Create(filepath.Join(h.dir, "log"))
	for name, content := range files {
		err = errors.Join(err, os.WriteFile(filepath.Join(h.dir, name), []byte(content), 0o600))
	}
	if err != nil {
		h.removeAll()
		return nil, err
	}
	return h, nil
}

func (h *workDir) removeAll() {
	_ = h.log.Close()
	_ = os.RemoveAll(h.dir)
}

func (h *workDir) newCommand(args ...string) *exec.Cmd {
	command := exec.Command(h.binary, args...)
	command.Dir, command.Env, command.Stderr = h.dir, h.env, h.log
	return command
}

// wrapWithLog appends the tail of Sentinel's log to err.
func (h *workDir) wrapWithLog(err error) error {
	if err == nil {
		return nil
	}
	logged, _ := os.ReadFile(h.log.Name())
	return fmt.Errorf("%w; sentinel logged: %s", err, logged[max(0, len(logged)-2000):])
}

// startServer runs `sentinel serve`, and returns once the server is listening on address.
func (h *workDir) startServer() (address string, stop func(), err error) {
	command := h.newCommand("serve", "--port", "0")
	output, err := command.StdoutPipe()
	if err != nil {
		return "", nil, err
	}
	if err := command.Start(); err != nil {
		return "", nil, err
	}
	stop = func() {
		_ = command.Process.Signal(os.Interrupt)
		_, _ = io.Copy(io.Discard, output)
		_ = command.Wait()
	}
	banner, err := bufio.NewReader(output).ReadString('\n')
	if err != nil {
		stop()
		return "", nil, h.wrapWithLog(errors.New("sentinel serve exited before printing its address"))
	}
	_, address, _ = strings.Cut(strings.TrimSpace(banner), "://")
	return address, stop, nil
}

// startSentinel runs `sentinel serve` in a directory from [newWorkDir], which stop removes.
func startSentinel(files map[string]string, env ...string) (address string, stop func(), err error) {
	h, err := newWorkDir(files, env...)
	if err != nil {
		return "", nil, err
	}
	address, stopServing, err := h.startServer()
	if err != nil {
		h.removeAll()
		return "", nil, err
	}
	return address, func() {
		stopServing()
		h.removeAll()
	}, nil
}

// signJWT returns a token for tenant, signed with jwtSecret and valid for 24 hours.
func signJWT(tenant string, audience ...string) string {
	claims := jwt.RegisteredClaims{Subject: tenant, Audience: audience, ExpiresAt: jwt.NewNumericDate(time.Now().Add(24 * time.Hour))}
	token, err := jwt.NewWithClaims(jwt.SigningMethodHS256, claims).SignedString([]byte(jwtSecret))
	if err != nil {
		panic(err) // HS256 accepts any byte slice as a key
	}
	return token
}

// fetchBody sends a request and returns the response body. Any status other than 200 is an error.
func fetchBody(ctx context.Context, method, url, token string) (io.ReadCloser, error) {
	request, err := http.NewRequestWithContext(ctx, method, url, nil)
	if err != nil {
		return nil, err
	}
	request.Header.Set("Authorization", "Bearer "+token)
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return nil, err
	}
	if response.StatusCode != http.StatusOK {
		response.Body.Close()
		return nil, fmt.Errorf("%s: %s", url, response.Status)
	}
	return response.Body, nil
}
