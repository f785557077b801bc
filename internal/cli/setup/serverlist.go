package setup

import (
	"fmt"

	"github.com/sentinel/sentinel/internal/config/toolserver"
	"github.com/sentinel/sentinel/internal/strictdecode"
)

// ListedServer is an entry of a client's server list, with its variables unexpanded.
type ListedServer struct {
	toolserver.Config
	// ForwardedVariables is Codex's env_vars key.
	ForwardedVariables []string
}

// ReadServerList returns the servers in the client's file at path that apply in directory, including
// disabled ones. Those of Claude Code's projects that contain directory follow the others.
func ReadServerList(path, directory string) ([]ListedServer, error) {
	root, err := readDocument(path)
	if err != nil {
		return nil, err
	}
	tables := []strictdecode.Value{root.At("mcpServers"), root.At("mcp_servers")}
	for projectDir, project := range root.At("projects").Members() {
		if hasMembers(project.At("mcpServers")) && containsDirectory(projectDir, directory) {
			tables = append(tables, project.At("mcpServers"))
		}
	}
	if keys, found := findServerTable(root); found && len(keys) == 0 {
		tables = append(tables, root)
	}
	var servers []ListedServer
	for _, table := range tables {
		for name, entry := range table.Members() {
			var server ListedServer
			server.Config, _ = readEntry(name, entry)
			for _, item := range entry.At("env_vars").Items() {
				if item.Kind() == strictdecode.String {
					var variable string
					item.Decode(&variable)
					server.ForwardedVariables = append(server.ForwardedVariables, variable)
				}
			}
			servers = append(servers, server)
		}
	}
	if err := root.Err(); err != nil {
		return nil, fmt.Errorf("cannot read the server list: %w", err)
	}
	return servers, nil
}
