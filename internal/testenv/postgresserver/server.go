// Package postgresserver runs a temporary PostgreSQL server for tests and benchmarks.
package postgresserver

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/sentinel/sentinel/internal/testenv/launch"
)

// ErrNotInstalled means that PostgreSQL's server programs were not found.
var ErrNotInstalled = errors.New("PostgreSQL's initdb is neither on PATH nor in /usr/lib/postgresql")

// Server is a PostgreSQL server on a loopback port.
type Server struct {
	Address  string // host:port
	Password string

	programs, dir string
	settings      []string
	command       *exec.Cmd
	databases     atomic.Int64
	remove        func()
}

// Start initialises and starts a server with settings such as "fsync=off". The server is stopped and
// its files are deleted at [Server.Close], or when this process exits or is killed.
func Start(settings ...string) (*Server, error) {
	return startServer(rand.Text(), settings, (*Server).initialiseCluster)
}

// startServer starts a server whose data directory createData creates.
func startServer(password string, settings []string, createData func(*Server) error) (_ *Server, err error) {
	s := &Server{Password: password, settings: settings}
	if s.programs, err = findPrograms(); err != nil {
		return nil, err
	}
	if s.dir, err = os.MkdirTemp("", "sentinel-postgres"); err != nil {
		return nil, err
	}
	if s.remove, err = removeAtExit(s.dir); err != nil {
		return nil, err
	}
	if err = createData(s); err != nil {
		s.Close()
		return nil, err
	}
	for range 5 { // another process may bind the port first
		if s.Address, err = launch.FreeAddress(); err != nil {
			break
		}
		if err = s.startProcess(); err == nil {
			return s, nil
		}
	}
	s.Close()
	return nil, err
}

func findPrograms() (string, error) {
	if path, err := exec.LookPath("initdb"); err == nil {
		path, err = filepath.EvalSymlinks(path) // PATH may have links to only some of the programs
		return filepath.Dir(path), err
	}
	if found, _ := filepath.Glob("/usr/lib/postgresql/*/bin/initdb"); len(found) > 0 {
		return filepath.Dir(found[len(found)-1]), nil
	}
	return "", ErrNotInstalled
}

// removeAtExit starts a shell that stops the server and deletes dir when the stdin of the shell is
// closed. Calling removeNow or exiting this process closes that stdin.
func removeAtExit(dir string) (removeNow func(), err error) {
	const script = `trap '' INT TERM; read _
		if pid=$(head -n 1 "$1/data/postmaster.pid"); then
			kill -CONT "$pid"; kill -QUIT "$pid"
			for _ in $(seq 100); do [ -e "$1/data/postmaster.pid" ] || break; sleep 0.1; done
		fi
		rm -rf "$1"`
	shell := exec.Command("sh", "-c", script, "sh", dir)
	input, err := shell.StdinPipe()
	if err != nil {
		return nil, err
	}
	return func() {
		_ = input.Close()
		_ = shell.Wait()
	}, shell.Start()
}

func (s *Server) newCommand(name string, args ...string) (*exec.Cmd, error) {
	command := exec.Command(filepath.Join(s.programs, name), args...)
	command.Dir = s.dir
	return command, dropPrivileges(command)
}

func (s *Server) initialiseCluster() error {
	if err := os.WriteFile(filepath.Join(s.dir, "password"), []byte(s.Password), 0o644); err != nil {
		return err
	}
	return s.runProgram("initdb", "-D", "data", "-U", "sentinel", "--pwfile", "password", "-A", "password", "-E", "UTF8", "--locale", "C", "--no-sync")
}

func (s *Server) runProgram(name string, args ...string) error {
	command, err := s.newCommand(name, args...)
	if err != nil {
		return err
	}
	if output, err := command.CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w: %s", name, err, output)
	}
	return nil
}

func (s *Server) startProcess() error {
	host, port, _ := net.SplitHostPort(s.Address)
	args := []string{"-D", "data", "-h", host, "-p", port, "-k", ""}
	for _, setting := range s.settings {
		args = append(args, "-c", setting)
	}
	command, err := s.newCommand("postgres", args...)
	if err != nil {
		return err
	}
	if err := launch.StartAndWaitForOutput(command, "ready to accept "); err != nil {
		return err
	}
	s.command = command
	return nil
}

func (s *Server) formatURL(database string) string {
	return "postgres://sentinel:" + s.Password + "@" + s.Address + "/" + database + "?sslmode=disable"
}

// execute runs each of statements in its own transaction.
func (s *Server) execute(statements ...string) error {
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	conn, err := pgx.Connect(ctx, s.formatURL("postgres"))
	if err != nil {
		return err
	}
	defer conn.Close(ctx)
	for _, statement := range statements {
		if _, err := conn.Exec(ctx, statement); err != nil {
			return err
		}
	}
	return nil
}

// NewDatabase creates an empty database, and returns its URL.
func (s *Server) NewDatabase() (string, error) {
	name := fmt.Sprint("test", s.databases.Add(1))
	return s.formatURL(name), s.execute("CREATE DATABASE " + name)
}

// sendSignal sends the signal name to the server and each of its children, which share no process group.
func (s *Server) sendSignal(name string) error {
	const script = `kill -STOP "$2" && children=$(pgrep -P "$2") && { kill -"$1" $children; kill -"$1" "$2"; }`
	if output, err := exec.Command("sh", "-c", script, "sh", name, strconv.Itoa(s.command.Process.Pid)).CombinedOutput(); err != nil {
		return fmt.Errorf("kill -%s: %w: %s", name, err, output)
	}
	return nil
}

// Freeze sends SIGSTOP to every process of the server, which then sends no responses.
func (s *Server) Freeze() error { return s.sendSignal("STOP") }

// Thaw resumes a server after [Server.Freeze].
func (s *Server) Thaw() error { return s.sendSignal("CONT") }

// Kill sends SIGKILL to every process of the server.
func (s *Server) Kill() error {
	err := s.sendSignal("KILL")
	if err == nil {
		_ = s.command.Wait() // returns the kill signal as an error
		s.command = nil
		err = os.Remove(filepath.Join(s.dir, "data", "postmaster.pid")) // another process may reuse the pid
	}
	return err
}

// Restart starts the server with the same port and data. A running server first gets a fast shutdown.
func (s *Server) Restart() error {
	if s.command != nil {
		if err := errors.Join(s.command.Process.Signal(os.Interrupt), s.command.Wait()); err != nil {
			return err
		}
		s.command = nil
	}
	return s.startProcess()
}

// RestartAsStandby restarts the server in standby mode, from which pg_promote() starts a new timeline.
func (s *Server) RestartAsStandby() error {
	if err := os.WriteFile(filepath.Join(s.dir, "data", "standby.signal"), nil, 0o666); err != nil {
		return err
	}
	return s.Restart()
}

// Close stops the server and removes its files.
func (s *Server) Close() {
	if s.command != nil {
		_ = s.Thaw() // no effect if the server is not frozen
	}
	s.remove()
	if s.command != nil {
		_ = s.command.Wait()
	}
}
