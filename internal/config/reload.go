package config

import (
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
)

// reloadableKeys lists the keys that a reload applies, with all of their subkeys. Every other key needs
// a restart.
var reloadableKeys = []string{
	"api_token", "downstream_timeout_seconds", "log_level", "notify", "policies", "policy", "roles", "servers", "tenant_limits", "tenant_policies",
	"tls_cert", "tls_key", "proxy.routes", "proxy.upstream", "forward_auth.paths",
	"envoy.config_directory", "envoy.merge_domains", "envoy.tls_cert", "envoy.tls_key", "envoy.client_ca", "envoy.client_san",
}

// Reload reads c.File again. sources must be the input from which c was loaded. If c has no file, Reload
// does not search for one, and returns c.
func (c *Config) Reload(sources Sources) (*Config, error) {
	if c.File == "" {
		return c, nil
	}
	next, err := Load(c.copySources(sources))
	switch {
	case err != nil:
		return nil, err
	// A truncated file has these symptoms.
	case !next.document.IsPresent() && c.document.IsPresent():
		return nil, Invalid(fmt.Errorf("%s: is empty", c.File))
	case c.HasServerEntries() && !next.HasServerEntries():
		return nil, Invalid(fmt.Errorf("%s: servers: has no entry; to stop the last server, set disabled: true or restart", c.File))
	case c.Policy != "" && next.Policy == "":
		return nil, Invalid(fmt.Errorf("%s: policy: is missing; to change to the starter policy, restart", c.File))
	case !next.HasServices():
		return nil, Invalid(fmt.Errorf("%s: has no tool server, rate limit policy or envoy section", c.File))
	}
	return next, nil
}

// ListChangedKeys returns the keys whose values differ between c and next, sorted.
func (c *Config) ListChangedKeys(next *Config) []string {
	keys := listChangedFields("", reflect.ValueOf(*c), reflect.ValueOf(*next))
	slices.Sort(keys)
	return slices.Compact(keys)
}

// ListRestartKeys returns the keys whose change from c to next needs a restart.
func (c *Config) ListRestartKeys(next *Config) []string {
	keys := slices.DeleteFunc(c.ListChangedKeys(next), func(key string) bool {
		return slices.ContainsFunc(reloadableKeys, func(reloadable string) bool { return strings.HasPrefix(key+".", reloadable+".") })
	})
	if (c.TLSCert == "") != (next.TLSCert == "") {
		keys = append(keys, "tls_cert")
	}
	if c.Envoy != nil && next.Envoy != nil && (c.Envoy.TLSCert == "") != (next.Envoy.TLSCert == "") {
		keys = append(keys, "envoy.tls_cert")
	}
	return append(keys, c.ListChangedPolicyIdentities(&next.Config)...)
}

// listChangedFields returns the keys of the fields that differ between two structs, each preceded by
// prefix. It skips the fields without a key tag, which derive from other keys or from the environment.
func listChangedFields(prefix string, before, after reflect.Value) (keys []string) {
	for i := range before.NumField() {
		field, first, second := before.Type().Field(i), before.Field(i), after.Field(i)
		name := field.Tag.Get("key")
		if first.Kind() == reflect.Pointer && !first.IsNil() && !second.IsNil() {
			first, second = first.Elem(), second.Elem()
		}
		isSection := prefix == "" && slices.Contains([]string{"app", "proxy", "forward_auth", "envoy"}, name) && first.Kind() == reflect.Struct
		switch {
		case !field.IsExported():
		case field.Anonymous && name == "":
			keys = append(keys, listChangedFields(prefix, first, second)...)
		case isSection:
			keys = append(keys, listChangedFields(name+".", first, second)...)
		case name != "" && !reflect.DeepEqual(first.Interface(), second.Interface()):
			keys = append(keys, prefix+name)
		}
	}
	return keys
}

// ListPolicyFiles returns the paths of the policy files.
func (c *Config) ListPolicyFiles() []string {
	return sortPaths(slices.AppendSeq([]string{c.Policy}, maps.Values(c.TenantPolicies)))
}

// ListSourcePaths returns the files and the directory that a reload reads.
func (c *Config) ListSourcePaths() []string {
	paths := append(c.ListPolicyFiles(), c.File, c.TLSCert, c.TLSKey)
	if c.Envoy != nil {
		paths = append(paths, c.Envoy.ConfigDirectory, c.Envoy.TLSCert, c.Envoy.TLSKey, c.Envoy.ClientCA)
	}
	return sortPaths(paths)
}

// sortPaths sorts paths in place, and returns them without duplicates and empty strings.
func sortPaths(paths []string) []string {
	slices.Sort(paths)
	return slices.DeleteFunc(slices.Compact(paths), func(path string) bool { return path == "" })
}
