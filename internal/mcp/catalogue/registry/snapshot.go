package registry

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/sentinel/sentinel/internal/engine/policy"
	"github.com/sentinel/sentinel/internal/mcp"
	"github.com/sentinel/sentinel/internal/mcp/catalogue"
	"github.com/sentinel/sentinel/internal/pin"
	"github.com/sentinel/sentinel/internal/rawjson"
)

// ServerSnapshot is one server's state.
type ServerSnapshot struct {
	*Server
	Listing *Listing // nil until the first successful listing
	Pins    map[pin.Key]pin.Pin
	Err     error // error of the last listing attempt
}

// Item is a definition in the form that clients receive.
type Item struct {
	Server *ServerSnapshot
	Kind   pin.Kind
	// Name and Definition include the server's prefix; ServerSideName does not.
	Name, ServerSideName string
	Definition           rawjson.Value
	DeclaredArguments    []string // argument names from the schema
	HeaderParams         mcp.HeaderParams
	// RequiresTask reports that the tool runs only as a task, which Sentinel does not relay.
	RequiresTask bool
	// IsAppOnly reports that the tool's MCP Apps visibility excludes the model.
	IsAppOnly bool
	// AppResourceURI is the URI of the tool's MCP Apps user interface, if it has one.
	AppResourceURI    string
	validationProblem string // validation problem of the server's definition, or empty

	Unapproved    bool   // the definition differs from its pin
	BlockReason   string // why agents may not list or call the item, or empty
	conflictsWith *Item  // the item that owns this item's name, or nil
}

// Snapshot is an immutable version of the catalogue.
type Snapshot struct {
	Servers  []ServerSnapshot
	Items    []*Item // in the order of the servers and their lists
	byName   map[pin.Key]*Item
	shadowed map[serverKey]bool
	replaced chan struct{}
}

// Assemble merges the listings of servers. If two items have the same name, a pinned item takes
// precedence, followed by the item that had that name in previous. previous may be nil.
func Assemble(servers []ServerSnapshot, lenient bool, previous *Snapshot) *Snapshot {
	s := &Snapshot{Servers: servers, byName: map[pin.Key]*Item{}, shadowed: map[serverKey]bool{}, replaced: make(chan struct{})}
	for i := range servers {
		if servers[i].Listing == nil {
			continue
		}
		for _, definition := range servers[i].Listing.Definitions {
			item := newItem(&servers[i], definition, lenient)
			s.Items = append(s.Items, item)
			if item.Kind != pin.Instructions {
				s.registerName(item, previous)
			}
		}
	}
	return s
}

func newItem(state *ServerSnapshot, definition catalogue.Definition, lenient bool) *Item {
	item := &Item{Server: state, Kind: definition.Kind, Name: definition.Name, ServerSideName: definition.Name, Definition: definition.Raw}
	item.applyRepairs()
	item.readToolOptions()
	if state.Prefix != "" && (item.Kind == pin.Tool || item.Kind == pin.Prompt) {
		item.Name = state.Prefix + item.ServerSideName
		item.Definition = item.Definition.With("name", rawjson.String(item.Name))
	}
	for _, property := range policy.ListArguments(item.Definition) {
		item.DeclaredArguments = append(item.DeclaredArguments, property.Name)
	}
	for _, argument := range item.Definition.Get("arguments").Items() {
		name, _ := argument.Get("name").Text()
		item.DeclaredArguments = append(item.DeclaredArguments, name)
	}
	var err error
	if item.HeaderParams, err = mcp.CompileHeaderParams(item.Definition.Get("inputSchema")); err != nil {
		item.BlockReason = "its schema has an invalid x-mcp-header"
	}
	storedPin := state.Pins[definition.Key]
	item.Unapproved = !storedPin.Trusts(definition.Canonical)
	if item.Unapproved && !lenient {
		item.BlockReason = "its definition has changed since it was pinned"
		if storedPin.Pinned == "" {
			item.BlockReason = "its definition is new, or the scanner flagged it"
		}
	}
	return item
}

// applyRepairs makes item.Definition valid for clients, or else withholds the item.
func (item *Item) applyRepairs() {
	repaired, err := repairDefinition(item.Kind, item.Definition)
	if err != nil {
		item.BlockReason, item.validationProblem = err.Error(), "withheld, because "+err.Error()
	} else if fields := findChangedFields(item.Definition, repaired); len(fields) > 0 {
		item.Definition, item.validationProblem = repaired, "repaired or removed: "+strings.Join(fields, ", ")
	}
}

func (item *Item) readToolOptions() {
	if item.Kind != pin.Tool {
		return
	}
	taskSupport, _ := item.Definition.Get("execution", "taskSupport").Text()
	item.RequiresTask = taskSupport == "required"
	meta := item.Definition.Get("_meta")
	resourceURI, _ := meta.Get("ui", "resourceUri").Text()
	deprecatedURI, _ := meta.Get("ui/resourceUri").Text()
	item.AppResourceURI = cmp.Or(resourceURI, deprecatedURI)
	visibility := meta.Get("ui", "visibility")
	item.IsAppOnly = visibility.Kind() == '[' && !slices.ContainsFunc(visibility.Items(), func(audience rawjson.Value) bool {
		text, _ := audience.Text()
		return text == "model"
	})
}

func (s *Snapshot) registerName(item *Item, previous *Snapshot) {
	key := pin.Key{Kind: item.Kind, Name: item.Name}
	owner := s.byName[key]
	if owner == nil {
		s.byName[key] = item
		return
	}
	// A pinned item ranks highest, so that a new tool cannot shadow a pinned tool by being listed first
	// after a restart.
	getRank := func(i *Item) (rank int) {
		if i.Server.Pins[pin.Key{Kind: i.Kind, Name: i.ServerSideName}].Pinned != "" {
			rank = 2
		}
		if previousOwner := previous.Find(i.Kind, i.Name); previousOwner != nil && previousOwner.Server.Name == i.Server.Name {
			rank++
		}
		return rank
	}
	if getRank(item) > getRank(owner) {
		s.byName[key], owner, item = item, item, owner
	}
	item.conflictsWith = owner
	item.BlockReason = fmt.Sprintf("the server %q has a %s of the same name", owner.Server.Name, item.Kind)
	if item.Kind != pin.Template { // a prefix does not apply to URIs
		item.BlockReason += "; give one of them a prefix"
	}
	s.shadowed[serverKey{item.Server.Server, key}] = true
}

// serverKey identifies one server's item by its prefixed name.
type serverKey struct {
	server *Server
	key    pin.Key
}

// isShadowed reports whether item, which is from a later snapshot, also lost a name conflict in s. s
// may be nil.
func (s *Snapshot) isShadowed(item *Item) bool {
	return s != nil && s.shadowed[serverKey{item.Server.Server, pin.Key{Kind: item.Kind, Name: item.Name}}]
}

// Find returns the item with the given kind and name, or nil. The item may be withheld.
func (s *Snapshot) Find(kind pin.Kind, name string) *Item {
	if s == nil {
		return nil
	}
	return s.byName[pin.Key{Kind: kind, Name: name}]
}

// IsComplete reports whether every server has been listed.
func (s *Snapshot) IsComplete() bool {
	return !slices.ContainsFunc(s.Servers, func(state ServerSnapshot) bool { return state.Listing == nil })
}

// FindServer returns the state of server, or nil if the snapshot does not contain it.
func (s *Snapshot) FindServer(server *Server) *ServerSnapshot {
	for i := range s.Servers {
		if s.Servers[i].Server == server {
			return &s.Servers[i]
		}
	}
	return nil
}

// ServersWithCapability returns the servers that declare a capability.
func (s *Snapshot) ServersWithCapability(capability ...string) []*ServerSnapshot {
	var servers []*ServerSnapshot
	for i := range s.Servers {
		if s.Servers[i].Listing.Has(capability...) {
			servers = append(servers, &s.Servers[i])
		}
	}
	return servers
}

// Replaced returns a channel that is closed when a newer snapshot is published.
func (s *Snapshot) Replaced() <-chan struct{} { return s.replaced }

// CheckNameConflicts returns an error if two servers have an approved tool of the same name.
func (s *Snapshot) CheckNameConflicts() error {
	for _, item := range s.Items {
		if item.conflictsWith != nil && item.Kind == pin.Tool && !item.Unapproved {
			return fmt.Errorf("the servers %q and %q both have a tool named %q; give one of them a prefix",
				item.conflictsWith.Server.Name, item.Server.Name, item.Name)
		}
	}
	return nil
}

// PolicyServers converts the servers of s to [policy.Server] values, for binding a policy.
func (s *Snapshot) PolicyServers() []policy.Server {
	var servers []policy.Server
	for i := range s.Servers {
		state := &s.Servers[i]
		server := policy.Server{
			Name: state.Name, Prefix: state.Prefix, DirectoryArgs: state.DirectoryArgs, AmbiguousBase: state.AmbiguousBase,
			Unlisted: state.Listing == nil, UnapprovedTools: map[string]bool{},
		}
		for _, item := range s.Items {
			if item.Server == state && item.Kind == pin.Tool && item.conflictsWith == nil {
				server.Tools = append(server.Tools, item.Definition.With("name", rawjson.String(item.ServerSideName)))
				if item.BlockReason != "" && state.Pins[pin.Key{Kind: item.Kind, Name: item.ServerSideName}].Pinned == "" {
					server.UnapprovedTools[item.ServerSideName] = true
				}
			}
		}
		servers = append(servers, server)
	}
	return servers
}

// hasSameServers reports whether [Assemble] would build an identical snapshot from servers.
func (s *Snapshot) hasSameServers(servers []ServerSnapshot) bool {
	return slices.EqualFunc(s.Servers, servers, func(a, b ServerSnapshot) bool {
		return a.Server == b.Server && a.Listing.isEqual(b.Listing) && maps.Equal(a.Pins, b.Pins) && fmt.Sprint(a.Err) == fmt.Sprint(b.Err)
	})
}
