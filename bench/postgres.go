package main

import (
	"fmt"

	"github.com/sentinel/sentinel/internal/testenv/postgresserver"
)

var postgresRows = []gatewayRow{
	{name: "64 B, read", connections: 32, tool: "read", size: 64},
	{name: "64 B, synced", connections: 32, tool: "commit", size: 64},
	{name: "64 B, read, one connection", connections: 1, tool: "read", size: 64},
	{name: "64 B, read, 256 connections", connections: 256, tool: "read", size: 64, tenants: 8},
	{name: "64 B, read, 32 tenants", connections: 32, tool: "read", size: 64, tenants: 32},
	{name: "64 B, trusted write", connections: 32, tool: "write", size: 64},
	{name: "100 KB, read", connections: 32, tool: "read", size: 100_000},
}

func runPostgresSuite(b *bench) error {
	server, err := postgresserver.Start()
	if err != nil {
		return fmt.Errorf("starting PostgreSQL, which scripts/test installs: %w", err)
	}
	defer server.Close()
	printTable("Gateway on each store, in thousand calls per second on 32 connections",
		"Load", "SQLite", "PostgreSQL", "PostgreSQL, 3 replicas", "PostgreSQL ÷ SQLite", "3 replicas ÷ SQLite")
	return b.measureRows(postgresRows, func(row gatewayRow, echo string) error { return b.measureStores(server, row, echo) })
}

func (b *bench) measureStores(server *postgresserver.Server, row gatewayRow, echo string) error {
	var candidates []candidate
	for _, store := range []struct {
		name     string
		postgres bool
		replicas int
	}{{"SQLite", false, 1}, {"PostgreSQL", true, 1}, {"three replicas", true, 3}} {
		var url string
		var err error
		if store.postgres {
			if url, err = server.NewDatabase(); err != nil {
				return err
			}
		}
		addresses, stop, err := startReplicas(row, echo, store.replicas, url)
		if err != nil {
			return err
		}
		defer stop()
		callers, err := dialCallers(row.connections, addresses, row.generateTokens(), row.buildRequest())
		if err != nil {
			return fmt.Errorf("%s: %w", store.name, err)
		}
		defer callers.close()
		candidates = append(candidates, candidate{store.name, callers.callTool})
	}
	rates, err := b.compareRates(row.connections, candidates...)
	if err != nil {
		return err
	}
	printRow(append(formatRateCells(row.name, rates), formatRatio(rates[1], rates[0], 0), formatRatio(rates[2], rates[0], 0))...)
	return nil
}
