//go:build drill

package soak_test

import (
	"errors"
	"syscall"
	"time"
)

// reloadConfiguration applies the next generation of the configuration, and calls the server that it replaces.
func (c *simulatedClient) reloadConfiguration() error {
	const appliedReloads = `sentinel_config_reloads_total{outcome="applied"}`
	s := c.soak
	s.reloadMutex.Lock()
	defer s.reloadMutex.Unlock()
	previousCount := c.GetMetric(appliedReloads)
	if err := errors.Join(s.writeConfiguration(), s.server.Cmd.Process.Signal(syscall.SIGHUP)); err != nil {
		return err
	}
	for c.GetMetric(appliedReloads) == previousCount { // a request fails after the scenario's timeout, which ends the loop
		time.Sleep(20 * time.Millisecond)
	}
	return c.callServers(c.NewAgent(c.token), 1, []string{"reloaded_"})
}
