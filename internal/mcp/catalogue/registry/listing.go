package registry

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/sentinel/sentinel/internal/mcp"
	"github.com/sentinel/sentinel/internal/mcp/catalogue"
	"github.com/sentinel/sentinel/internal/pin"
	"github.com/sentinel/sentinel/internal/rawjson"
)

// Limits on one paginated list of one server, because a server may return cursors indefinitely.
const (
	maxPages     = 10_000
	maxListBytes = 32 << 20
)

// Listing contains a server's capabilities and definitions.
type Listing struct {
	Capabilities rawjson.Value
	Definitions  []catalogue.Definition
}

// Has reports whether the server declares capability. It returns false for a nil Listing.
func (l *Listing) Has(capability ...string) bool {
	return l != nil && mcp.Declares(l.Capabilities, capability...)
}

func (l *Listing) isEqual(other *Listing) bool {
	if l == nil || other == nil {
		return l == other
	}
	return l.Capabilities.String() == other.Capabilities.String() &&
		slices.EqualFunc(l.Definitions, other.Definitions, func(a, b catalogue.Definition) bool {
			return a.Key == b.Key && a.Canonical == b.Canonical
		})
}

// toolListError is a failure of tools/list.
type toolListError struct{ error }

func (e toolListError) Unwrap() error { return e.error }

// CheckToolListing returns the error of the latest listing of the server called name, if its tools/list
// failed. That listing is then retried in the background, as by [Registry.Relist].
func (r *Registry) CheckToolListing(name string) error {
	for _, server := range r.Current().Servers {
		if _, hasFailed := errors.AsType[toolListError](server.Err); hasFailed && server.Name == name {
			r.Relist(server.Server)
			return server.Err
		}
	}
	return nil
}

type listSpec struct {
	kind                              pin.Kind
	capability, method, member, idKey string
}

var (
	toolList       = listSpec{pin.Tool, "tools", mcp.ToolsList, "tools", "name"}
	secondaryLists = []listSpec{
		{pin.Prompt, "prompts", mcp.PromptsList, "prompts", "name"},
		{pin.Template, "resources", mcp.TemplatesList, "resourceTemplates", "uriTemplate"},
	}
)

// Fetch lists the definitions of service. If only its prompts or templates cannot be listed, it
// returns the other definitions together with the error.
func Fetch(ctx context.Context, service mcp.Service) (*Listing, error) {
	return fetchListing(ctx, service, nil, 0)
}

// fetchListing implements [Fetch]. If prompts or templates cannot be listed, they are copied from
// previous, which may be nil. A non-zero secondaryTimeout limits the total time for those two lists.
func fetchListing(ctx context.Context, service mcp.Service, previous *Listing, secondaryTimeout time.Duration) (*Listing, error) {
	description, err := service.Describe(ctx)
	if err != nil {
		return nil, err
	}
	listing := &Listing{Capabilities: description.Capabilities}
	listing.Definitions = append(listing.Definitions, catalogue.Define(pin.Instructions, "", rawjson.String(description.Instructions)))
	if err := listing.fetchList(ctx, service, toolList); err != nil {
		return nil, toolListError{err}
	}
	if secondaryTimeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeoutCause(ctx, secondaryTimeout, fmt.Errorf("no response within %v", secondaryTimeout))
		defer cancel()
	}
	var listErr error
	for _, list := range secondaryLists {
		err := listing.fetchList(ctx, service, list)
		if _, isServerError := errors.AsType[*mcp.Error](err); err != nil && !isServerError {
			listErr = cmp.Or(listErr, err)
			listing.Definitions = append(listing.Definitions, previous.filterByKind(list.kind)...)
		}
	}
	return listing, listErr
}

// fetchList appends the definitions of list to l, if the server declares the capability for list.
func (l *Listing) fetchList(ctx context.Context, service mcp.Service, list listSpec) error {
	if !l.Has(list.capability) {
		return nil
	}
	entries, err := List(ctx, service, list.method, list.member, list.idKey)
	for _, entry := range entries {
		l.Definitions = append(l.Definitions, catalogue.Define(list.kind, entry.ID, entry.Raw))
	}
	return err
}

func (l *Listing) filterByKind(kind pin.Kind) []catalogue.Definition {
	if l == nil {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(l.Definitions), func(d catalogue.Definition) bool { return d.Kind != kind })
}

// Entry is one item of a list, with its name or URI as ID.
type Entry struct {
	ID  string
	Raw rawjson.Value
}

// List reads every page of a list. It omits an item whose id is missing, duplicate or ambiguous,
// because no call could be routed to it. Resources, which are not pinned, are returned repaired; see
// repair.go.
func List(ctx context.Context, service mcp.Service, method, member, idKey string) ([]Entry, error) {
	var entries []Entry
	seen, size, params := map[string]bool{}, 0, rawjson.Object()
	for range maxPages {
		page, err := service.Call(ctx, mcp.Request{Method: method, Params: params})
		sent, isLaterPage := params.Get("cursor").Text()
		// Many servers declare a capability and implement only some of its methods. An empty cursor is valid,
		// but some servers send one on the last page, and then reject that cursor or return the first page
		// again.
		if serverError, ok := errors.AsType[*mcp.Error](err); ok && (serverError.Code() == mcp.CodeMethodNotFound || isLaterPage && sent == "") {
			return entries, nil
		} else if err != nil {
			return nil, fmt.Errorf("%s: %w", method, err)
		}
		size += len(page.Get(member).Bytes())
		if size > maxListBytes {
			return nil, fmt.Errorf("%s: the list is larger than %d MiB", method, maxListBytes>>20)
		}
		previous := len(entries)
		for _, item := range page.Get(member).Items() {
			id, _ := item.Get(idKey).Text()
			if _, ambiguous := item.FindCaseVariant(idKey); id != "" && !ambiguous && !seen[id] {
				if method == mcp.ResourcesList {
					item = repairResource(item, idKey)
				}
				seen[id] = true
				entries = append(entries, Entry{id, item})
			}
		}
		cursor := page.Get("nextCursor")
		if next, more := cursor.Text(); !more || isLaterPage && len(entries) == previous && (sent == "" || next == sent) {
			return entries, nil
		}
		params = params.With("cursor", cursor)
	}
	return nil, fmt.Errorf("%s: the list has more than %d pages", method, maxPages)
}
