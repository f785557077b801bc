package command

import (
	"context"
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/sentinel/sentinel/internal/hooks/shell"
	"github.com/sentinel/sentinel/internal/sandbox"
)

var errRemoteReadChanged = errors.New("the repository changed after this command was authorized; run it again")

// getRepositoryPath returns the file that passes a repository to a job. A remote's URL may contain a
// credential, so it must not be on the command line.
func getRepositoryPath(spec sandbox.Spec) string {
	return filepath.Join(spec.StateDirectory, "repository.json")
}

// ConvertToRemoteRead makes p, which must be a single script, run unconfined on the remotes of repository.
func (p *Plan) ConvertToRemoteRead(spec sandbox.Spec, repository shell.Repository) error {
	p.Root.IsRemoteRead = true
	data, err := json.Marshal(repository)
	if err := errors.Join(err, os.MkdirAll(spec.StateDirectory, 0o700)); err != nil {
		return err
	}
	// The content never changes, so a concurrent job can read a file that is overwritten in place.
	file, err := os.OpenFile(getRepositoryPath(spec), os.O_WRONLY|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	_, err = file.Write(data)
	return errors.Join(err, file.Close())
}

// executeRemoteRead parses script again, in the repository's current state and this process's environment.
func (j Job) executeRemoteRead(ctx context.Context, script, directory string, stdio sandbox.Stdio) (_ Outcome, err error) {
	data, err := os.ReadFile(getRepositoryPath(j.Sandbox))
	if err != nil {
		return Outcome{}, err
	}
	shellContext := shell.Context{Workspace: j.Sandbox.Workspace, Directory: directory, Environment: os.Environ()}
	if err := json.Unmarshal(data, &shellContext.Repository); err != nil {
		return Outcome{}, err
	}
	invocation, isRemoteRead := shell.ParseNetworkRead(script, shellContext)
	if isRemoteRead && filepath.Base(invocation.Argv[0]) == "git" { // gh does not open the repository
		resume, pauseErr := j.pauseUntilResumed(context.WithoutCancel(ctx))
		if pauseErr != nil {
			return Outcome{}, pauseErr
		}
		defer func() { err = errors.Join(err, resume()) }()
		invocation, isRemoteRead = shell.ParseNetworkRead(script, shellContext)
	}
	if !isRemoteRead {
		return Outcome{}, errRemoteReadChanged
	}
	if strings.Contains(script, "2>&1") {
		stdio.Stderr = stdio.Stdout
	}
	return RunUnconfined(invocation, stdio), nil
}

// pauseUntilResumed pauses confined commands, which could otherwise plant a symbolic link in the Git
// directory after it was checked. It renews a short pause, which expires if this process is killed.
func (j Job) pauseUntilResumed(ctx context.Context) (resume func() error, err error) {
	renew := func() error { return sandbox.Pause(ctx, j.Sandbox, getPauseKey(), gitPauseTimeout) }
	if err := renew(); err != nil {
		return nil, err
	}
	stop := make(chan struct{})
	go func() {
		for {
			select {
			case <-stop:
				return
			case <-time.After(pauseTimeout):
				_ = renew() // the next attempt precedes the expiry
			}
		}
	}()
	return func() error {
		stop <- struct{}{}
		return sandbox.Resume(ctx, j.Sandbox, getPauseKey())
	}, nil
}
