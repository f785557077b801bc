package toolserver

import (
	"path/filepath"

	"github.com/sentinel/sentinel/internal/strictdecode"
)

// Sandbox confines a stdio server. In a file it is true, false or a mapping.
type Sandbox struct {
	Read       []string `key:"read"`
	Write      []string `key:"write"`
	AllowHosts []string `key:"allow_hosts"`

	IsEnabled bool
	// DataDir holds the sandbox's state. It and HiddenPaths are Sentinel's own, and are hidden from the server.
	DataDir     string
	HiddenPaths []string
}

// UnmarshalStrict implements [strictdecode.Unmarshaler].
func (s *Sandbox) UnmarshalStrict(at strictdecode.Value) {
	if at.Kind() != strictdecode.Mapping {
		at.Decode(&s.IsEnabled)
		return
	}
	type mapping Sandbox // has no UnmarshalStrict
	at.Decode((*mapping)(s))
	s.IsEnabled = true
}

// resolvePaths expands variables in Read and Write, and resolves them against baseDirectory.
func (s *Sandbox) resolvePaths(at strictdecode.Value, e *expander, baseDirectory string) {
	for key, paths := range map[string][]string{"read": s.Read, "write": s.Write} {
		for i := range paths {
			if expandField(e, at.At(key).Index(i), &paths[i]) && (paths[i] == "" || paths[i][0] == '~') {
				at.At(key).Index(i).Errorf("must be a path; write ${HOME} for the home directory")
			}
			if !filepath.IsAbs(paths[i]) {
				paths[i], _ = filepath.Abs(filepath.Join(baseDirectory, paths[i])) // the sandbox rejects an empty path
			}
		}
	}
}
