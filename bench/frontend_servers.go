package main

import (
	"fmt"

	"github.com/sentinel/sentinel/internal/testenv/launch"
)

// benchStore is a counter store, and its name in table rows.
type benchStore struct{ name, url string }

// runOnBothStores calls run with the memory store, and then with a new Redis server.
func runOnBothStores(run func(benchStore) error) error {
	redis, stop, err := startRedis()
	if err != nil {
		return err
	}
	defer stop()
	for _, store := range []benchStore{{"in memory", "memory://"}, {"on Redis", "redis://" + redis}} {
		if err := run(store); err != nil {
			return fmt.Errorf("%s: %w", store.name, err)
		}
	}
	return nil
}

// proxyServers has the addresses of an upstream application, and of Sentinel's main listener and reverse proxy.
type proxyServers struct{ app, sentinel, proxy string }

// runWithProxy calls run while Sentinel is in front of an upstream with appRole. configFormat takes the
// store's URL, the proxy's address and the upstream's address.
func runWithProxy(appRole, configFormat, storeURL string, run func(proxyServers) error) error {
	app, stop, err := startRole(appRole, nil)
	if err != nil {
		return err
	}
	defer stop()
	proxy, err := launch.FreeAddress()
	if err != nil {
		return err
	}
	sentinel, stop, err := startSentinel(map[string]string{"sentinel.yaml": fmt.Sprintf(configFormat, storeURL, proxy, app)},
		"SENTINEL_JWT_SECRET="+jwtSecret, "SENTINEL_SERVICE_TOKEN="+serviceToken, "SENTINEL_ADMIN_TOKEN="+operatorToken)
	if err != nil {
		return err
	}
	defer stop()
	return run(proxyServers{app, sentinel, proxy})
}
