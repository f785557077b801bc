// Package login implements `sentinel login`: it opens the authorization URL in a browser, and receives
// the authorization response on a loopback port.
package login

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strconv"
	"time"

	"github.com/sentinel/sentinel/internal/account"
	"github.com/sentinel/sentinel/internal/config/toolserver"
	"github.com/sentinel/sentinel/internal/engine/audit"
	"github.com/sentinel/sentinel/internal/escape"
	"github.com/sentinel/sentinel/internal/oauth/signin"
)

// Options describe one sign-in.
type Options struct {
	Owner account.ID
	Actor audit.Actor
	// OpensBrowser is false if the URL is only printed.
	OpensBrowser bool
	// Output receives the instructions.
	Output io.Writer
}

// Run signs options.Owner in to the server of service, and blocks until the flow has ended.
func Run(ctx context.Context, service *signin.Service, options Options) error {
	listener, redirectURL, err := listenForRedirect(service.Server.OAuth)
	if err != nil {
		return err
	}
	defer listener.Close()
	authorizationURL, state, err := service.BeginFlow(ctx, options.Owner, signin.Redirect{URL: redirectURL})
	if err != nil {
		return err
	}
	result := make(chan error, 1)
	server := &http.Server{ReadHeaderTimeout: 10 * time.Second, Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Query().Get("state") != state {
			http.Error(w, "This request does not belong to the sign-in that Sentinel started.", http.StatusBadRequest)
			return
		}
		err := service.FinishFlow(ctx, options.Owner, options.Actor, r.URL.Query())
		writeOutcome(w, err)
		select {
		case result <- err:
		default:
		}
	})}
	go func() { _ = server.Serve(listener) }() // it returns when the server is closed
	defer server.Close()

	fmt.Fprintf(options.Output, "To sign in to %s, open this URL in a browser on this machine:\n\n  %s\n\n", escape.Line(service.Server.Name), escape.Line(authorizationURL))
	if options.OpensBrowser {
		if err := openBrowser(authorizationURL); err != nil {
			fmt.Fprintf(options.Output, "Cannot open a browser: %v\n", err)
		}
	}
	select {
	case err := <-result:
		return err
	case <-time.After(signin.FlowLifetime):
		return fmt.Errorf("no authorization response arrived within %v", signin.FlowLifetime)
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// listenForRedirect listens on the redirect_url of config, which may be nil, or else on a free port.
func listenForRedirect(config *toolserver.OAuth) (listener net.Listener, redirectURL string, err error) {
	redirectURL = cmp.Or(config, new(toolserver.OAuth)).RedirectURL
	address := "127.0.0.1:0"
	if parsed, isConfigured := toolserver.ParseURL(redirectURL); isConfigured {
		address = parsed.Host
	}
	if listener, err = net.Listen("tcp", address); err != nil {
		return nil, "", fmt.Errorf("cannot listen for the authorization response: %w", err)
	}
	return listener, cmp.Or(redirectURL, (&url.URL{Scheme: "http", Host: listener.Addr().String(), Path: "/callback"}).String()), nil
}

// writeOutcome sends the complete page, so that closing the server does not truncate it.
func writeOutcome(w http.ResponseWriter, err error) {
	status, text := http.StatusOK, "Sentinel is signed in. You can close this tab.\n"
	if err != nil {
		status, text = http.StatusBadRequest, "The sign-in failed. See the output of sentinel login.\n"
	}
	w.Header().Set("Content-Type", "text/plain; charset=utf-8")
	w.Header().Set("Content-Length", strconv.Itoa(len(text)))
	w.WriteHeader(status)
	_, _ = io.WriteString(w, text) // the browser may have disconnected
	_ = http.NewResponseController(w).Flush()
}
