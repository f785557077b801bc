package client

import (
	"bytes"
	"context"
	"errors"
	"io/fs"
	"os/exec"
	"sync"

	"github.com/sentinel/sentinel/internal/mcp"
	"github.com/sentinel/sentinel/internal/mcp/client/process"
)

// stdioTransport is the transport to a child process.
type stdioTransport struct {
	session *session
	child   *process.Child
	stderr  *stderrLogger
	// outgoing is unbuffered, so a message that the writer did not receive was never sent.
	outgoing   chan mcp.Message
	goroutines sync.WaitGroup
}

func startStdio(s *session) error {
	config := s.server.config.ForAccount(s.conn.owner)
	args := make([]string, len(config.Args))
	for i, arg := range config.Args {
		args[i] = string(arg)
	}
	child, err := s.server.startChild(config, args)
	switch {
	case errors.Is(err, exec.ErrNotFound) || errors.Is(err, fs.ErrNotExist):
		return newUnavailableError("the command or working directory was not found")
	case errors.Is(err, fs.ErrPermission):
		return newUnavailableError("permission to run the command was denied")
	case err != nil:
		s.server.log.Warn("tool server could not start", "error", err)
		return newUnavailableError("the command failed to start; see Sentinel's log")
	}
	t := &stdioTransport{session: s, child: child, stderr: newStderrLogger(s), outgoing: make(chan mcp.Message)}
	s.transport = t
	t.goroutines.Go(t.writeLoop)
	t.goroutines.Go(t.readLoop)
	t.goroutines.Go(func() { t.stderr.readStderr(child.Stderr) })
	return nil
}

func (t *stdioTransport) sendCall(c *call, message mcp.Message) error {
	err := t.sendMessage(c.ctx, message)
	c.sent.Store(err == nil)
	return err
}

func (t *stdioTransport) sendMessage(ctx context.Context, message mcp.Message) error {
	select {
	case t.outgoing <- message:
		return nil
	default:
	}
	select {
	case t.outgoing <- message:
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	case <-t.session.ctx.Done():
		return notRunError{context.Cause(t.session.ctx)}
	}
}

func (t *stdioTransport) onInitialized() {}

func (t *stdioTransport) close([]*call) {
	t.child.Stop()
	t.goroutines.Wait()
	t.child.Close()
	t.stderr.close()
}

func (t *stdioTransport) writeLoop() {
	for {
		select {
		case message := <-t.outgoing:
			if t.writeBatch(message) != nil {
				t.child.Stop() // readLoop ends the session after the remaining responses
				return
			}
		case <-t.session.ctx.Done():
			return
		}
	}
}

// writeBatch sends message, and any messages that are ready on t.outgoing, in one write.
func (t *stdioTransport) writeBatch(message mcp.Message) error {
	const batchBytes = 64 << 10
	batch := mcp.NewBuffer()
	defer mcp.FreeBuffer(batch)
	for more := true; more; {
		*batch = append(message.AppendTo(*batch), '\n')
		if len(*batch) >= batchBytes {
			break
		}
		select {
		case message = <-t.outgoing:
		default:
			more = false
		}
	}
	_, err := t.child.Stdin.Write(*batch)
	return err
}

func (t *stdioTransport) readLoop() {
	s := t.session
	lines := mcp.NewLineReader(t.child.Stdout, func() int {
		if s.listingCount.Load() > 0 {
			return s.server.limits.listingBytes
		}
		return s.server.options.MaxResultBytes
	})
	for {
		line, err := lines.Next()
		if oversize, ok := errors.AsType[*mcp.OversizeError](err); ok {
			t.rejectLine(oversize.Envelope, nil)
			continue
		}
		if err != nil {
			s.cancel(newUnavailableError("the process exited (%s)", t.child.Stop()))
			return
		}
		message, parseErr := mcp.ParseFromServer(line)
		switch {
		case parseErr != nil && bytes.Contains(line, []byte(`"jsonrpc"`)):
			t.stderr.recordLine([]byte("invalid message: " + parseErr.Message()))
			t.rejectLine(mcp.ScanEnvelope(line), errMalformed)
		case parseErr != nil:
			t.stderr.recordLine(line)
		case !message.IsResponse() && len(line) > s.server.options.MaxResultBytes:
			t.rejectLine(mcp.Envelope{ID: message.ID, HasMethod: true}, nil)
		default:
			s.routeMessage(nil, message, len(line))
		}
	}
}

// rejectLine fails the call that matches an invalid or oversized message. A nil err means that the
// message exceeded the size limit; if envelope also has no id, every in-flight call except
// subscriptions fails.
func (t *stdioTransport) rejectLine(envelope mcp.Envelope, err error) {
	if envelope.HasMethod || envelope.ID.Exists() || err != nil {
		t.session.rejectMessage(envelope, err)
		return
	}
	for _, c := range t.session.listInFlightCalls() {
		if c.request.Method != mcp.Listen {
			c.cancel(newTooLargeError(c.maxBytes))
		}
	}
}
