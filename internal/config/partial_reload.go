package config

import (
	"slices"
	"strings"
)

// toolKeys select the tools that agents can call.
var toolKeys = []string{"servers", "policy", "tenant_policies"}

// dependentKeys maps a key that needs a restart to the reloadable keys that are valid only together with it.
var dependentKeys = map[string][]string{
	"tls_cert":       {"tls_key"},
	"envoy.tls_cert": {"envoy.tls_key", "envoy.client_ca", "envoy.client_san"},
}

// MergeReloadable returns next with the values of c for the keys that need a restart. If that combination is
// invalid, it takes only toolKeys from next, so that a removed tool still stops. If that is invalid too, it
// returns c. sources must be the input from which c was loaded.
func (c *Config) MergeReloadable(next *Config, sources Sources) *Config {
	restartKeys := c.ListRestartKeys(next)
	otherKeys := slices.DeleteFunc(c.ListChangedKeys(next), func(key string) bool { return slices.Contains(toolKeys, key) })
	for _, keptKeys := range [][]string{restartKeys, otherKeys} {
		document := next.document
		for _, key := range keptKeys {
			for _, keptKey := range append([]string{key}, dependentKeys[key]...) {
				document = document.WithValueFrom(c.document, findRestorePath(keptKey)...)
			}
		}
		merged, err := loadDocument(c.copySources(sources), c.File, document)
		if err == nil && len(c.ListRestartKeys(merged)) == 0 {
			return merged
		}
	}
	return c
}

// findRestorePath returns the path of the value that is restored to undo a change to key. That is the whole
// section for a key of app or of a rate limit policy, whose other keys may depend on key.
func findRestorePath(key string) []string {
	if strings.HasPrefix(key, "app.") {
		return []string{"app"}
	}
	if rest, isPolicyKey := strings.CutPrefix(key, "policies."); isPolicyKey {
		return []string{"policies", rest[:strings.LastIndex(rest, ".")]} // the id may contain dots
	}
	return strings.Split(key, ".")
}

// copySources returns the input for loading c.File again.
func (c *Config) copySources(sources Sources) Sources {
	sources.File = c.File
	sources.Starter.Known = slices.Clone(sources.Starter.Known) // loading modifies the elements
	return sources
}
