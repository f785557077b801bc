package main

import (
	"context"
	"fmt"
	"io"
	"os"
	"strings"

	runs "github.com/sentinel/sentinel/internal/engine/run"
)

// historyServer is a Sentinel instance that serves a [history]. Each tenant's token equals its name.
type historyServer struct {
	history
	workDir *workDir
	address string
}

// withHistoryServers calls measure with one server for each of the [historySizes].
func (b *bench) withHistoryServers(measure func([]historyServer) error) error {
	return b.withHistories(nil, func(histories []history) error { return serveHistories(histories, measure) })
}

// withHistories calls use with one history for each of the [historySizes]. [newHistory] describes newObservation.
func (b *bench) withHistories(newObservation func() *runs.Observation, use func([]history) error) (err error) {
	histories := make([]history, len(historySizes))
	for i, events := range historySizes {
		histories[i], err = newHistory(b.ctx, events, newObservation)
		defer os.RemoveAll(histories[i].dir)
		if err != nil {
			return err
		}
	}
	return use(histories)
}

// serveHistories calls measure with one server for each of histories.
func serveHistories(histories []history, measure func([]historyServer) error) error {
	echo, stop, err := startRole("echo", nil, gatewayRow{}.buildEchoArguments()...)
	if err != nil {
		return err
	}
	defer stop()
	servers := make([]historyServer, len(histories))
	for i := range histories {
		s := &servers[i]
		s.history = histories[i]
		s.workDir, err = newWorkDir(map[string]string{
			"sentinel.yaml": fmt.Sprintf("{servers: [{name: echo, url: 'http://%s'}], policy: policy.yaml}", echo),
			"policy.yaml":   "{policy_version: 1, tools: {read: {effect: read}}}",
		}, append(s.listStoreVariables(), "SENTINEL_RATE_LIMIT_PER_MINUTE=0", "SENTINEL_MAX_ACTIVE_RUNS=1000",
			"SENTINEL_MAX_SSE_SUBSCRIBERS=1000", // the previous round's subscribers may still be disconnecting
			"SENTINEL_ADMIN_TOKEN="+operatorToken, `SENTINEL_API_TOKENS={"rare": "rare", "busy": "busy"}`)...)
		if err != nil {
			return err
		}
		defer s.workDir.removeAll()
		if s.address, stop, err = s.workDir.startServer(); err != nil {
			return err
		}
		defer stop()
	}
	return measure(servers)
}

// sendRequest calls [fetchBody], replacing MIDDLE in path with the middle event's ID and RUN with the ID of
// rareRun.
func (s historyServer) sendRequest(ctx context.Context, caller, method, path string) (io.ReadCloser, error) {
	path = strings.NewReplacer("MIDDLE", fmt.Sprint(s.events/2), "RUN", s.rareRun).Replace(path)
	return fetchBody(ctx, method, "http://"+s.address+path, caller)
}
