package config

func (c *Config) loadEnvoy(l *loader) {
	at := l.root.At("envoy")
	if c.Envoy == nil {
		return
	}
	c.Envoy.Resolve(at)
	for _, path := range []*string{&c.Envoy.ConfigDirectory, &c.Envoy.TLSCert, &c.Envoy.TLSKey, &c.Envoy.ClientCA} {
		*path = resolvePath(c.getBaseDirectory(), *path)
	}
	if c.Envoy.ClientCA == "" && !isLoopbackHost(c.Envoy.GetHost()) {
		c.Warnings = append(c.Warnings, "envoy.listen is not a loopback address and envoy.client_ca is not set, "+
			"so any client that can connect can change any counter")
	}
}

// HasServices reports whether the configuration has a tool server, a rate limit policy or Envoy's rate
// limit service.
func (c *Config) HasServices() bool {
	return c.HasServerEntries() || len(c.Policies) > 0 || c.Envoy != nil
}
