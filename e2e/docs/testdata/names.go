// Package names declares the identifiers that a Go block in the manual may use without a declaration.
package names

import (
	"context"
	"errors"
	"fmt"
	"log"
	"log/slog"
	"net/http"
	"net/netip"
	"os"
	"time"

	"github.com/sentinel/sentinel/ratelimit"
)

var (
	ctx   context.Context
	err   error
	cfg   ratelimit.Config
	guard *ratelimit.Guard
	mux   *http.ServeMux
	w     http.ResponseWriter
	r     *http.Request

	tailor, login, export, search http.Handler
	tenant, plan                  string
	ids                           []string

	findAccount func(apiKey string) (struct{ ID, Plan string }, error)
)
