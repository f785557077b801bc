// Package route defines what the server and its handlers share: routes, authenticated
// requests, input parsing, and JSON responses and errors.
package route

import (
	"net/http"

	"github.com/sentinel/sentinel/internal/authn"
	"github.com/sentinel/sentinel/internal/store"
)

// The sets of roles that a route can allow.
const (
	// Public routes need no credential and are exempt from the rate limit.
	Public = authn.Role(0)
	// Auditors may read the data of all tenants, except pending approvals. A route that changes
	// anything must not allow them.
	Auditors = authn.Operator | authn.Auditor
	// Readers may read runs, events and status.
	Readers = authn.Tenant | authn.Anonymous | Auditors
	// RunReaders may read runs and events, which explain why a call requires approval.
	RunReaders = Readers | authn.Approver
	// RunOwners may finish a run.
	RunOwners = authn.Tenant | authn.Anonymous | authn.Operator
	// Approvers may read and resolve every approval.
	Approvers = authn.Operator | authn.Approver
	// Resolvers adds the users who may read and resolve only their own approvals.
	Resolvers = Approvers | authn.ConsoleUser
	// OperatorRoles are the roles that `roles` grants. No agent or API client has one.
	OperatorRoles = Approvers | Auditors
	// Agents may call tools.
	Agents = authn.Tenant | authn.Anonymous | authn.Run
)

// MaxPageBytes is the size of a full page of events of the maximum size, 4 KiB.
const MaxPageBytes = store.MaxPageSize * 4 << 10

// Handler serves a request that the middleware has admitted. It must not return an
// error after it has started the response.
type Handler func(http.ResponseWriter, *Request) error

// Route is one method of one path.
type Route struct {
	Roles  authn.Role
	Handle Handler
	// CanEndRunOrSession exempts a request from the rate limit if it ends a run or a session.
	CanEndRunOrSession bool
	// ReadsPages means that Handle keeps a page of runs or events in memory. The server reserves
	// [MaxPageBytes] for the page, and limits the number of such concurrent requests for each principal.
	ReadsPages bool
	// IsSignIn marks a public route that reads a small body. Its requests count against the rate limit of
	// the client's address.
	IsSignIn bool
	// HasCredential is for a public route that verifies its own credential. The body of a
	// request to a public route is read only if HasCredential returns true.
	HasCredential func(*http.Request) bool
}

// Methods are the routes of one path, by HTTP method.
type Methods map[string]Route

// Table maps [http.ServeMux] patterns to their routes.
type Table map[string]Methods

// Get returns the routes of a path that supports only GET.
func Get(roles authn.Role, handle Handler) Methods {
	return Methods{http.MethodGet: {Roles: roles, Handle: handle}}
}

// GetPages is like [Get], and sets ReadsPages.
func GetPages(roles authn.Role, handle Handler) Methods {
	return Methods{http.MethodGet: {Roles: roles, Handle: handle, ReadsPages: true}}
}

// Post returns the routes of a path that supports only POST.
func Post(roles authn.Role, handle Handler) Methods {
	return Methods{http.MethodPost: {Roles: roles, Handle: handle}}
}
