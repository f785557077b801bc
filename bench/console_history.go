package main

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"time"

	"github.com/sentinel/sentinel/internal/datadir"
	"github.com/sentinel/sentinel/internal/engine/audit"
	runs "github.com/sentinel/sentinel/internal/engine/run"
	"github.com/sentinel/sentinel/internal/keys"
	"github.com/sentinel/sentinel/internal/store"
	"github.com/sentinel/sentinel/internal/testenv/postgresserver"
)

// teamSize is the number of users of the tenant "team". It fills one page of each list in both stores.
const teamSize = 100

// newObservation returns a call of one of 20 tools. Of its 10,000 possible recipients, the first are the
// most frequent.
func newObservation() *runs.Observation {
	recipient := []runs.Destination{{Kind: "email", Text: fmt.Sprintf("contact%d@partner.example", int(math.Pow(10_000, rand.Float64())))}}
	return &runs.Observation{Tool: fmt.Sprint("send_", rand.IntN(20)), RuleID: "untrusted-destination", Destinations: recipient, Suggestions: recipient}
}

// addConsoleRecords adds an active run, a grant, an API key and an override for every 100 events of h, and at
// least for each user. It then summarises the observations, as a server does in the background.
func (h history) addConsoleRecords(ctx context.Context) (err error) {
	s, err := store.OpenSQLite(ctx, datadir.Dir(h.dir).StorePath(), keys.Derive(secretKey))
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, s.Close()) }()
	runCount := max(teamSize, h.events/100)
	err = runInParallel(ctx, teamSize, runCount, func(_, i int) error {
		opened, err := s.OpenRun(ctx, store.Task{Tenant: "team", User: fmt.Sprintf("user%d@corp.example", i%teamSize), MaxActive: runCount})
		if err == nil {
			_, err = s.AddPrompt(ctx, opened, []runs.Destination{{Kind: "email", Text: "a@corp.example"}}, audit.Actor{By: "operator"})
		}
		if err == nil {
			key := store.APIKey{Hash: sha256.Sum256([]byte(opened.ID)), Tenant: fmt.Sprint("customer-", i)}
			_, err = s.CreateAPIKey(ctx, key, audit.Actor{By: "operator"})
		}
		if err == nil {
			override := store.Override{EndpointID: "api", Tenant: fmt.Sprint("customer-", i), Algorithm: "sliding_window", Limits: `{"limit":9}`}
			_, err = s.SaveOverride(ctx, override, audit.Actor{By: "operator"})
		}
		return err
	})
	if err != nil {
		return err
	}
	return s.SummarizeObservations(ctx, time.Now())
}

// copyToPostgres copies the store of h to a new database of server, and sets h.databaseURL.
func (h *history) copyToPostgres(server *postgresserver.Server) (err error) {
	if h.databaseURL, err = server.NewDatabase(); err != nil {
		return err
	}
	directory, err := newWorkDir(nil, append(h.listStoreVariables(), "SENTINEL_ADMIN_TOKEN="+operatorToken, `SENTINEL_API_TOKENS={"busy": "busy"}`)...)
	if err != nil {
		return err
	}
	defer directory.removeAll()
	return directory.wrapWithLog(directory.newCommand("store", "copy").Run())
}
