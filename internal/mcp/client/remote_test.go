package client

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptrace"
	"testing"

	"github.com/sentinel/sentinel/internal/config/toolserver"
	"github.com/sentinel/sentinel/internal/testenv"
)

// newTestRemote returns the remote of a server that has opened no session.
func newTestRemote(t *testing.T, config toolserver.Config) *remote {
	server := New(config, Options{})
	t.Cleanup(server.Close)
	return server.remote
}

func TestRedirectPolicy(t *testing.T) {
	config := serveHTTP(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		switch {
		case r.URL.Path == "/moved":
			fmt.Fprintf(w, "%s %s [%s]", body, r.Header.Get("Authorization"), r.Referer())
		case string(body) == "307":
			http.Redirect(w, r, "/moved", http.StatusTemporaryRedirect)
		case string(body) == "302":
			http.Redirect(w, r, "/moved", http.StatusFound)
		case string(body) == "loop":
			http.Redirect(w, r, "/loop", http.StatusPermanentRedirect)
		default:
			http.Redirect(w, r, "https://"+r.Host+"/moved", http.StatusPermanentRedirect)
		}
	}))
	r := newTestRemote(t, config)
	for body, expectedErr := range map[string]error{"307": nil, "302": errUnsupportedRedirect, "loop": errRedirectLoop, "origin": errCrossOriginRedirect} {
		response, err := r.sendOnce(t.Context(), http.MethodPost, http.Header{"Authorization": {"secret"}}, []byte(body))
		if !errors.Is(err, expectedErr) || fmt.Sprint(err) != fmt.Sprint(expectedErr) {
			t.Fatalf("%s: error = %v, expected %v", body, err, expectedErr)
		}
		if err != nil {
			continue
		}
		echo, _ := io.ReadAll(response)
		response.Close()
		if expected := "307 secret []"; string(echo) != expected {
			t.Errorf("body, Authorization and Referer after the redirect = %q, expected %q", echo, expected)
		}
	}
}

// reuseRecorder records whether the latest request used a pooled connection.
type reuseRecorder struct {
	http.RoundTripper
	wasReused bool
}

func (r *reuseRecorder) RoundTrip(request *http.Request) (*http.Response, error) {
	trace := &httptrace.ClientTrace{GotConn: func(info httptrace.GotConnInfo) { r.wasReused = info.Reused }}
	return r.RoundTripper.RoundTrip(request.WithContext(httptrace.WithClientTrace(request.Context(), trace)))
}

func TestDrainAndCloseKeepsConnection(t *testing.T) {
	endStream := make(chan struct{})
	r := newTestRemote(t, serveHTTP(t, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		_ = http.NewResponseController(w).Flush()
		<-endStream
	})))
	recorder := &reuseRecorder{RoundTripper: r.client.Transport}
	r.client.Transport = recorder
	defer func() { r.client.Transport = recorder.RoundTripper }()
	testenv.WaitUntil(t, "a connection is reused", func() bool {
		response, err := r.sendOnce(t.Context(), http.MethodGet, http.Header{}, nil)
		if err != nil {
			t.Fatal(err)
		}
		response.DrainAndClose()
		endStream <- struct{}{}
		return recorder.wasReused
	})
}
