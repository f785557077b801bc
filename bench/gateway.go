package main

import (
	"fmt"

	runs "github.com/sentinel/sentinel/internal/engine/run"
)

var gatewayRows = []gatewayRow{
	{name: "64 B, read", connections: 32, tool: "read", size: 64, target: 2},
	{name: "64 B, synced", connections: 32, tool: "commit", size: 64},
	{name: "100 KB, read", connections: 32, tool: "read", size: 100_000, target: 8},
	{name: "64 B, read, one connection", connections: 1, tool: "read", size: 64, target: 1},
	{name: "64 B, read, modern client", connections: 32, tool: "read", size: 64, modern: true},
	{name: "64 B, read, stdio server", connections: 32, tool: "read", size: 64, stdio: true},
	{name: "64 B, read, 32 tenants", connections: 32, tool: "read", size: 64, tenants: 32},
	{name: "64 B, trusted write", connections: 32, tool: "write", size: 64},
	{name: "100 KB, trusted write", connections: 32, tool: "write", size: 100_000},
	{name: "1 MB, read, stdio server", connections: 8, tool: "read", size: 1_000_000, stdio: true},
	{name: "tools/list, 1,000 tools", connections: 8, tools: 1000},
}

// scaleRows cover the minimum and maximum of each gateway input dimension.
var scaleRows = []gatewayRow{
	{name: "tools/list, 1 tool", connections: 32, tools: 1},
	{name: "A call, 1 tool", connections: 32, tool: "read", size: 64, tools: 1},
	{name: "A call, 1,000 tools", connections: 32, tool: "tool_999", size: 64, tools: 1000},
	{name: "1 tenant with a JWT", connections: 32, tool: "read", size: 64, modern: true, rotate: true},
	{name: "10,000 tenants, sessionless server", connections: 32, tool: "read", size: 64, modern: true, rotate: true, tenants: 10_000},
	{name: "10,000 tenants, own sessions", connections: 32, tool: "read", size: 64, modern: true, rotate: true, tenants: 10_000, sessions: true},
	{name: "10,000 tenants, shared server", connections: 32, tool: "read", size: 64, modern: true, rotate: true, tenants: 10_000, sessions: true, shared: true},
	{name: "A write, 1 trusted destination", connections: 32, tool: "write", size: 64, trustedCount: 1},
	{name: "A write, 20,000 trusted destinations", connections: 32, tool: "write", size: 64, trustedCount: runs.MaxTrustedDestinations},
	{name: "1 MiB of arguments", connections: 8, tool: "read", size: mebibyte, resultSize: 64},
	{name: "1 MiB of result", connections: 8, tool: "read", size: 64, resultSize: mebibyte},
	{name: "1 MiB each way", connections: 8, tool: "read", size: mebibyte},
}

func runGatewaySuite(b *bench) error {
	return b.printGatewayTable("Gateway with authentication, the global limit, a rule, labels, logging and the audit log, in thousand calls per second on 32 connections", gatewayRows)
}

func runScaleSuite(b *bench) error {
	return b.printGatewayTable("Gateway on small and large inputs, in thousand calls per second on 32 connections (8 for a mebibyte)", scaleRows)
}

func (b *bench) printGatewayTable(title string, rows []gatewayRow) error {
	printTable(title, "Load", "SDK baseline", "SDK tuned", "Passthrough", "Sentinel", "÷ baseline", "÷ tuned")
	return b.measureRows(rows, b.measureGateway)
}

// measureRows calls measure for each selected row, with the address of the row's echo server.
func (b *bench) measureRows(rows []gatewayRow, measure func(row gatewayRow, echo string) error) error {
	for _, row := range rows {
		if !b.isRowSelected(row.name) {
			continue
		}
		echo, stop, err := startRole("echo", nil, row.buildEchoArguments()...)
		if err == nil {
			err = measure(row, echo)
			stop()
		}
		if err != nil {
			return fmt.Errorf("%s: %w", row.name, err)
		}
	}
	return nil
}

// A frontend is an HTTP proxy for the echo server.
type frontend struct {
	name  string
	start func(row gatewayRow, echo string) (address string, stop func(), err error)
}

var (
	baselineFrontend = frontend{"SDK baseline", func(row gatewayRow, echo string) (string, func(), error) {
		return startRole("sdk", nil, append([]string{"shipped"}, row.getBackendArgs(echo)...)...)
	}}
	tunedFrontend = frontend{"SDK tuned", func(row gatewayRow, echo string) (string, func(), error) {
		return startRole("sdk", []string{"GOGC=800"}, append([]string{"pooled"}, row.getBackendArgs(echo)...)...)
	}}
	passthroughFrontend = frontend{"passthrough", func(_ gatewayRow, echo string) (string, func(), error) {
		return startRole("passthrough", nil, "http://"+echo)
	}}
	sentinelFrontend = frontend{"Sentinel", func(row gatewayRow, echo string) (string, func(), error) {
		return startSentinel(row.buildConfigFiles(echo), row.buildEnv()...)
	}}
)

func (b *bench) measureGateway(row gatewayRow, echo string) error {
	tokens := row.generateTokens()
	var candidates []candidate
	for _, proxy := range []frontend{baselineFrontend, tunedFrontend, passthroughFrontend, sentinelFrontend} {
		address, stop, err := proxy.start(row, echo)
		if err != nil {
			return err
		}
		defer stop()
		callers, err := dialCallers(row.connections, []string{address}, tokens, row.buildRequest())
		if err != nil {
			return fmt.Errorf("%s: %w", proxy.name, err)
		}
		defer callers.close()
		call := callers.callTool
		if row.rotate {
			call = callers.newRotatingCall(tokens)
		}
		if proxy.name == sentinelFrontend.name { // the other proxies keep no per-caller state
			if err := b.preloadState(row, address, call); err != nil {
				return err
			}
		}
		candidates = append(candidates, candidate{proxy.name, call})
	}
	rates, err := b.compareRates(row.connections, candidates...)
	if err != nil {
		return err
	}
	printRow(append(formatRateCells(row.name, rates), formatRatio(rates[3], rates[0], 0), formatRatio(rates[3], rates[1], row.target))...)
	return nil
}

// preloadState populates Sentinel with the row's tenants or trusted destinations before measurement.
func (b *bench) preloadState(row gatewayRow, address string, call func(caller int) error) error {
	switch {
	case row.rotate:
		return runInParallel(b.ctx, row.connections, row.tenants, func(caller, _ int) error { return call(caller) })
	case row.trustedCount > 0:
		return callOnce(address, row.generateTokens()[0], row.buildTrustRequest())
	}
	return nil
}
