// Package session defines the stored state of a legacy MCP client's session. It depends on no protocol or store.
package session

import (
	"errors"

	"github.com/sentinel/sentinel/internal/rawjson"
)

// Errors of a session store.
var (
	ErrLimit    = errors.New("session limit reached")
	ErrNotFound = errors.New("no such session")
)

// State contains the settings that a legacy client sends once and omits from later
// requests. Any process that loads the state can serve the client.
type State struct {
	ID     string `json:"id"`
	Tenant string `json:"tenant"`
	User   string `json:"user,omitzero"`
	// Owner is the only caller that may use the session.
	Owner        string        `json:"owner"`
	Version      string        `json:"version"`
	Capabilities rawjson.Value `json:"capabilities,omitzero"`
	Info         rawjson.Value `json:"info,omitzero"`
	LogLevel     string        `json:"log_level"`
	// Resources contains the URIs that the client has subscribed to.
	Resources []string `json:"resources,omitempty"`
}

// Size returns the approximate size in bytes of the fields that the client controls.
func (s State) Size() int {
	const perResource = 16
	size := len(s.Capabilities.Bytes()) + len(s.Info.Bytes())
	for _, uri := range s.Resources {
		size += perResource + len(uri)
	}
	return size
}
