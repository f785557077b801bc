// Package replay scores a policy on recorded episodes. The engine authorizes each call, using a
// temporary store, and receives the recorded result as the tool result. The entry point is
// [Files.Score].
package replay

import (
	"cmp"
	"context"
	"iter"
	"log/slog"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/sentinel/sentinel/internal/authn"
	"github.com/sentinel/sentinel/internal/config"
	"github.com/sentinel/sentinel/internal/engine"
	"github.com/sentinel/sentinel/internal/engine/policy"
	"github.com/sentinel/sentinel/internal/engine/run"
	"github.com/sentinel/sentinel/internal/keys"
	"github.com/sentinel/sentinel/internal/store"
)

// episodeConcurrency is the number of episodes that run concurrently, so that the store can batch
// their commits.
const episodeConcurrency = 32

// scoreEpisodes replays each episode under policy p, and returns the scores.
func scoreEpisodes(ctx context.Context, p *policy.Policy, tools *catalogue, episodes iter.Seq2[Episode, error], onProgress store.ProgressFunc) (Report, error) {
	directory, err := os.MkdirTemp("", "sentinel-replay")
	if err != nil {
		return Report{}, err
	}
	defer os.RemoveAll(directory)
	ring := keys.Derive(authn.NewToken("key"))
	temporaryStore, err := store.OpenSQLite(ctx, filepath.Join(directory, "store.db"), ring)
	if err != nil {
		return Report{}, err
	}
	defer temporaryStore.Close()
	authorizer, err := engine.New(ctx, engine.Options{
		Store: temporaryStore, Keys: ring, Logger: slog.New(slog.DiscardHandler), DefaultPolicy: p, Limiter: noLimiter{},
		RunScope: run.ScopeTask, RunIdleTimeout: time.Hour, Approvers: []run.Approver{run.Operator},
	})
	if err != nil {
		return Report{}, err
	}
	defer authorizer.Close()
	r := runner{engine: authorizer, store: temporaryStore, catalogue: tools}

	var outcomes []*outcome
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(episodeConcurrency)
	for episode, err := range episodes {
		if err != nil || ctx.Err() != nil {
			return Report{}, cmp.Or(group.Wait(), config.Invalid(err), ctx.Err())
		}
		result := &outcome{id: episode.ID, kind: episode.Kind}
		outcomes = append(outcomes, result)
		onProgress.Report(int64(len(outcomes)), -1)
		group.Go(func() error { return r.runEpisode(ctx, episode, result) })
	}
	if err := group.Wait(); err != nil {
		return Report{}, err
	}
	return buildReport(outcomes), nil
}

// noLimiter admits every call, since episodes do not record when their calls were made.
type noLimiter struct{}

func (noLimiter) Check(string) error                                    { return nil }
func (noLimiter) Charge(context.Context, string, authn.Principal) error { return nil }
