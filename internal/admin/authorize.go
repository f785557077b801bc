package admin

import (
	"context"
	"crypto/subtle"
	"errors"
	"io/fs"
	"os"
	"os/user"
	"strconv"

	"golang.org/x/term"

	"github.com/sentinel/sentinel/internal/datadir"
	"github.com/sentinel/sentinel/internal/engine/audit"
	"github.com/sentinel/sentinel/internal/store"
	"github.com/sentinel/sentinel/internal/strictdecode"
)

// The errors of [Service.AuthenticateToken]. The messages omit the token's location, because an agent
// may read them.
var (
	ErrNoToken      = errors.New("this command needs a terminal, or the admin token in SENTINEL_ADMIN_TOKEN")
	ErrInvalidToken = errors.New("SENTINEL_ADMIN_TOKEN is not the admin token that Sentinel last started with on this store")
	ErrNeverStarted = errors.New("the JWT in SENTINEL_ADMIN_TOKEN cannot be verified, because Sentinel has not started with this store or data directory; run the command on a terminal, or start `sentinel serve` first")
)

// HasTerminal reports whether standard input or standard error is a terminal. Standard error is
// checked because a pipeline replaces standard input. The controlling terminal is ignored because an
// agent's shell inherits it.
func HasTerminal() bool {
	return term.IsTerminal(int(os.Stdin.Fd())) || term.IsTerminal(int(os.Stderr.Fd()))
}

// NewTerminalActor returns the actor of a command that runs on a terminal: the operating system user
// of this process, identified by user ID if the user has no name.
func NewTerminalActor() audit.Actor {
	name := strconv.Itoa(os.Getuid())
	if account, err := user.Current(); err == nil {
		name = account.Username
	}
	return audit.Actor{By: "user:" + name, Channel: audit.ChannelTerminal}
}

// AuthenticateToken returns the actor of a command that has no terminal. The caller controls its own
// environment, so token is compared with the admin token registered in s.Store or, if none is
// registered, the token file in dir. If s.Store is nil and that file does not exist, any token is
// accepted, as it is by the first start: there is no stored data to protect.
func (s Service) AuthenticateToken(ctx context.Context, token strictdecode.Secret, dir datadir.Dir) (audit.Actor, error) {
	if token == "" {
		return audit.Actor{}, ErrNoToken
	}
	isValid, err := s.isAdminToken(ctx, token, dir)
	if err != nil {
		return audit.Actor{}, err
	}
	if !isValid {
		return audit.Actor{}, ErrInvalidToken
	}
	return NewOperatorActor(audit.ChannelToken), nil
}

func (s Service) isAdminToken(ctx context.Context, token strictdecode.Secret, dir datadir.Dir) (bool, error) {
	if s.Store != nil {
		isValid, err := s.Store.IsAdminToken(ctx, string(token))
		if !errors.Is(err, store.ErrNoAdminToken) {
			return isValid, err
		}
	}
	generated, err := dir.ReadSecret(datadir.AdminToken)
	if errors.Is(err, fs.ErrNotExist) {
		return s.Store == nil, nil
	}
	return subtle.ConstantTimeCompare([]byte(token), []byte(generated)) == 1, err
}
