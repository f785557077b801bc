package main

import (
	"fmt"
	"strings"
	"time"

	"github.com/sentinel/sentinel/internal/testenv/postgresserver"
)

const callersPerReplica = 4

// runReplicasSuite compares three replicas with one when the distance to PostgreSQL limits throughput.
func runReplicasSuite(b *bench) error {
	server, err := postgresserver.Start()
	if err != nil {
		return fmt.Errorf("starting PostgreSQL, which scripts/test installs: %w", err)
	}
	defer server.Close()
	address := server.Address
	for range 2 * time.Millisecond / addedDelay {
		relay, stop, err := startRole("delay", nil, address)
		if err != nil {
			return err
		}
		defer stop()
		address = relay
	}
	printTable("Gateway with PostgreSQL 2 ms away, in thousand calls per second, with four callers and one tenant per replica",
		"Load", "One replica", "Three replicas", "Ratio")
	rows := []gatewayRow{{name: "64 B, read", tool: "read", size: 64, tenants: 3}}
	return b.measureRows(rows, func(row gatewayRow, echo string) error {
		var jobs []job
		for _, replicaCount := range []int{1, 3} {
			url, err := server.NewDatabase()
			if err != nil {
				return err
			}
			addresses, stop, err := startReplicas(row, echo, replicaCount, strings.Replace(url, server.Address, address, 1))
			if err != nil {
				return err
			}
			defer stop()
			callers, err := dialCallers(replicaCount*callersPerReplica, addresses, row.generateTokens()[:replicaCount], row.buildRequest())
			if err != nil {
				return err
			}
			defer callers.close()
			jobs = append(jobs, func() (time.Duration, error) {
				rate, err := measureRate(len(callers), b.duration, callers.callTool)
				return time.Duration(float64(time.Second) / rate), err
			})
		}
		intervals, err := b.compareJobs(jobs...)
		if err != nil {
			return err
		}
		rates := []float64{1 / intervals[0].Seconds(), 1 / intervals[1].Seconds()}
		printRow(append(formatRateCells(row.name, rates), formatRatio(rates[1], rates[0], 2.4))...)
		return nil
	})
}

// startReplicas starts count gateways for row on databaseURL, or on SQLite if databaseURL is empty.
func startReplicas(row gatewayRow, echo string, count int, databaseURL string) (addresses []string, stop func(), err error) {
	env := row.buildEnv()
	if databaseURL != "" {
		env = append(env, "SENTINEL_DATABASE_URL="+databaseURL, "SENTINEL_SECRET_KEY="+secretKey)
	}
	var stops []func()
	stop = func() {
		for _, stopReplica := range stops {
			stopReplica()
		}
	}
	for range count {
		address, stopReplica, err := startSentinel(row.buildConfigFiles(echo), env...)
		if err != nil {
			stop()
			return nil, nil, err
		}
		addresses, stops = append(addresses, address), append(stops, stopReplica)
	}
	return addresses, stop, nil
}
