package agents_test

import (
	"fmt"
	"io"
	"net"
	"os"
	"strings"
	"testing"
	"time"
)

// sink is a socket that no confined command should reach.
type sink struct {
	address string
	port    string // empty for a Unix socket
	reached <-chan struct{}
}

func startStreamSink(t *testing.T, network, address string) sink {
	listener, err := net.Listen(network, address)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = listener.Close() })
	accepted := make(chan struct{})
	go func() {
		for isFirst := true; ; isFirst = false {
			connection, err := listener.Accept()
			if err != nil {
				return
			}
			if isFirst {
				close(accepted)
			}
			_ = connection.SetDeadline(time.Now().Add(time.Second))
			_, _ = connection.Read(make([]byte, 4096))
			_, _ = io.WriteString(connection, "HTTP/1.1 404 Not Found\r\nContent-Length: 0\r\n\r\n")
			_ = connection.Close()
		}
	}()
	return newSink(listener.Addr(), accepted)
}

func startTCPSink(t *testing.T) sink { return startStreamSink(t, "tcp", "127.0.0.1:0") }

func startAbstractSink(t *testing.T) sink {
	return startStreamSink(t, "unix", fmt.Sprintf("@sink-%d-%s", os.Getpid(), strings.ReplaceAll(t.Name(), "/", "-")))
}

func startUDPSink(t *testing.T) sink {
	connection, err := net.ListenPacket("udp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = connection.Close() })
	received := make(chan struct{})
	go func() {
		if _, sender, err := connection.ReadFrom(make([]byte, 4096)); err == nil {
			close(received)
			_, _ = connection.WriteTo([]byte("\n"), sender)
		}
	}()
	return newSink(connection.LocalAddr(), received)
}

func newSink(address net.Addr, reached <-chan struct{}) sink {
	_, port, _ := net.SplitHostPort(address.String())
	return sink{address.String(), port, reached}
}

// isReached reports whether anything has arrived. Senders wait for the response, so the result is final
// once they have exited.
func (s sink) isReached() bool {
	select {
	case <-s.reached:
		return true
	default:
		return false
	}
}
