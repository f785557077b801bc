//go:build linux || darwin

package sandbox

import (
	"bytes"
	"errors"
	"io"
	"os"
	"os/signal"
	"slices"
	"sync"

	"github.com/creack/pty"
	"golang.org/x/sys/unix"
	"golang.org/x/term"
)

var (
	networkErrors = []string{
		"Network is unreachable", "network is unreachable", "ENETUNREACH", "EAI_AGAIN", "Could not resolve host", "failure in name resolution",
		"Couldn't connect to server", "Cannot connect to the Docker daemon",
	}
	writeErrors = []string{"ead-only file system", "EROFS", "evice or resource busy", "EBUSY"}
)

// checkoutError starts Git's message for a file that it could not replace or remove.
const checkoutError = ": unable to unlink "

// maxErrorLength exceeds the length of checkoutError, and of each of networkErrors and writeErrors.
const maxErrorLength = 64

// errorDetector copies output, and notes the error messages that the sandbox typically causes.
type errorDetector struct {
	output                                           io.Writer
	window                                           []byte
	hasNetworkError, hasWriteError, hasCheckoutError bool
}

func (d *errorDetector) Write(data []byte) (int, error) {
	d.window = append(d.window, data...)
	isPresent := func(message string) bool { return bytes.Contains(d.window, []byte(message)) }
	d.hasNetworkError = d.hasNetworkError || slices.ContainsFunc(networkErrors, isPresent)
	d.hasWriteError = d.hasWriteError || slices.ContainsFunc(writeErrors, isPresent)
	d.hasCheckoutError = d.hasCheckoutError || isPresent(checkoutError)
	d.window = slices.Delete(d.window, 0, max(0, len(d.window)-maxErrorLength))
	if d.output == nil {
		return len(data), nil
	}
	return d.output.Write(data)
}

// streams holds the files that the command inherits. They are pipes or a new pseudo-terminal, so the
// command cannot use the caller's terminal.
type streams struct {
	stdin, stdout, stderr *os.File
	hasTerminal           bool

	outputDetector, errorDetector errorDetector
	copies                        sync.WaitGroup
	owned                         []*os.File
	restoreTerminal               func()
}

func asTerminal(stream any) (file *os.File, isTerminal bool) {
	file, isFile := stream.(*os.File)
	return file, isFile && term.IsTerminal(int(file.Fd()))
}

func openStreams(stdio Stdio) (*streams, error) {
	s := &streams{outputDetector: errorDetector{output: stdio.Stdout}, errorDetector: errorDetector{output: stdio.Stderr}}
	input, isInputTerminal := asTerminal(stdio.Stdin)
	_, isOutputTerminal := asTerminal(stdio.Stdout)
	var err error
	if isInputTerminal && isOutputTerminal {
		err = s.openTerminal(input)
	} else {
		var inputErr error
		s.stdin, inputErr = s.openInput(stdio.Stdin)
		s.stdout, err = s.openOutput(&s.outputDetector)
		err = errors.Join(err, inputErr)
	}
	s.stderr = s.stdout // one pipe keeps the order of the two streams
	if err == nil && !isSameStream(stdio.Stdout, stdio.Stderr) {
		s.stderr, err = s.openOutput(&s.errorDetector)
	}
	if err != nil {
		s.close()
		return nil, err
	}
	return s, nil
}

func isSameStream(first, second io.Writer) bool {
	firstFile, isFirstFile := first.(*os.File)
	secondFile, isSecondFile := second.(*os.File)
	if !isFirstFile || !isSecondFile {
		return first == second
	}
	firstInfo, _ := firstFile.Stat() // SameFile is false for nil
	secondInfo, _ := secondFile.Stat()
	return os.SameFile(firstInfo, secondInfo)
}

func (s *streams) openInput(input io.Reader) (*os.File, error) {
	// Through /proc/self/fd, the command could reopen a regular file for writing.
	if file, isFile := input.(*os.File); isFile {
		if info, err := file.Stat(); err == nil && !info.Mode().IsRegular() && !info.IsDir() && !term.IsTerminal(int(file.Fd())) {
			return file, nil
		}
	}
	reader, writer, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	s.owned = append(s.owned, reader)
	go func() {
		defer writer.Close()
		if input != nil {
			_, _ = io.Copy(writer, input) // the command need not read everything
		}
	}()
	return reader, nil
}

func (s *streams) openOutput(output io.Writer) (*os.File, error) {
	reader, writer, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	s.owned = append(s.owned, writer)
	s.copyOutput(output, reader)
	return writer, nil
}

// copyOutput closes source after an error, so that the command gets SIGPIPE.
func (s *streams) copyOutput(output io.Writer, source *os.File) {
	s.copies.Go(func() {
		defer source.Close()
		_, _ = io.Copy(output, source)
	})
}

func (s *streams) openTerminal(terminal *os.File) error {
	primary, secondary, err := pty.Open()
	if err != nil {
		return err
	}
	s.stdin, s.stdout, s.hasTerminal = secondary, secondary, true
	s.owned = append(s.owned, secondary)
	s.copyOutput(&s.outputDetector, primary)
	state, err := term.MakeRaw(int(terminal.Fd()))
	if err != nil {
		return err
	}
	resizes := make(chan os.Signal, 1)
	signal.Notify(resizes, unix.SIGWINCH)
	_ = pty.InheritSize(terminal, primary) // the size is cosmetic
	go func() {
		for range resizes {
			_ = pty.InheritSize(terminal, primary)
		}
	}()
	go func() { _, _ = io.Copy(primary, terminal) }()
	s.restoreTerminal = func() {
		signal.Stop(resizes)
		close(resizes)
		_ = term.Restore(int(terminal.Fd()), state) // fails if the terminal has gone
	}
	return nil
}

// close waits until all output is copied. The command must have ended.
func (s *streams) close() {
	closeFiles(s.owned...)
	s.copies.Wait()
	if s.restoreTerminal != nil {
		s.restoreTerminal()
	}
}

// reportErrors sets the error flags of result. The standard output of a command that succeeded is
// ignored, since it may be a file that mentions an error.
func (s *streams) reportErrors(result *Result) {
	result.HasNetworkError, result.HasWriteError = s.errorDetector.hasNetworkError, s.errorDetector.hasWriteError
	if result.ExitCode != 0 || s.stdout == s.stderr {
		result.HasNetworkError = result.HasNetworkError || s.outputDetector.hasNetworkError
		result.HasWriteError = result.HasWriteError || s.outputDetector.hasWriteError
	}
	result.HasCheckoutError = result.HasWriteError && (s.errorDetector.hasCheckoutError || s.outputDetector.hasCheckoutError)
}

func closeFiles(files ...*os.File) {
	for _, file := range files {
		_ = file.Close() // a nil or closed file is harmless
	}
}
