package app

import (
	"log/slog"
	"testing"
	"time"

	"github.com/sentinel/sentinel/internal/config"
	"github.com/sentinel/sentinel/internal/config/toolserver"
)

func TestServerSettingsIncludeRetiringServers(t *testing.T) {
	cfg := &config.Config{
		Limits:  config.Limits{MaxResultBytes: 1 << 20, DownstreamTimeoutSeconds: 30},
		Servers: []toolserver.Config{{Name: "large", Command: "unused", MaxResultBytes: 64 << 20}, {Name: "slow", Command: "unused", TimeoutSeconds: 300}},
	}
	servers := NewServers(cfg, slog.New(slog.DiscardHandler), nil)
	defer servers.Close()
	a := new(App)
	a.current.Store(&generation{cfg: cfg, servers: servers[:1]})
	a.retiring.add(servers[1])
	if settings := a.buildServerSettings(); settings.MaxResultBytes != 64<<20 || settings.MaxCallTimeout != 5*time.Minute {
		t.Errorf("got the settings %+v, expected 64 MiB and 5 minutes", settings)
	}
}
