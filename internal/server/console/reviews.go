package console

import (
	"errors"
	"net/http"

	"github.com/sentinel/sentinel/internal/mcp/catalogue/registry"
	"github.com/sentinel/sentinel/internal/pin"
	"github.com/sentinel/sentinel/internal/server/route"
	"github.com/sentinel/sentinel/internal/store"
)

// reviewStatus is what agents receive of a pending definition.
type reviewStatus string

const (
	statusWithheld reviewStatus = "withheld"
	statusServed   reviewStatus = "served"  // catalogue_strict is false
	statusRemoved  reviewStatus = "removed" // the server is not configured
)

type review struct {
	pin.Pending
	Status reviewStatus `json:"status"`
}

func collectServerNames(snapshot *registry.Snapshot) map[string]bool {
	names := map[string]bool{}
	for _, server := range snapshot.Servers {
		names[server.Name] = true
	}
	return names
}

func (h *Handler) listReviews(w http.ResponseWriter, r *route.Request) error {
	definitions, err := h.Store.ListPendingPins(r.Context())
	if err != nil {
		return err
	}
	isConfigured := collectServerNames(h.Catalogue.Current())
	reviews := make([]review, len(definitions))
	for i, definition := range definitions {
		reviews[i] = review{definition, statusWithheld}
		if !isConfigured[definition.Server] {
			reviews[i].Status = statusRemoved
		} else if h.Catalogue.Lenient {
			reviews[i].Status = statusServed
		}
	}
	return route.WriteOK(w, route.Object{"reviews": reviews})
}

func (h *Handler) approveReviews(w http.ResponseWriter, r *route.Request) error {
	return h.resolveReviews(w, r, func(definition pin.Pending) error {
		return h.Admin.ApproveDefinitions(r.Context(), r.Actor(), definition)
	})
}

// dismissReviews rejects a definition of a configured server, whose next listing would restore it.
func (h *Handler) dismissReviews(w http.ResponseWriter, r *route.Request) error {
	isConfigured := collectServerNames(h.Catalogue.Current())
	return h.resolveReviews(w, r, func(definition pin.Pending) error {
		if isConfigured[definition.Server] {
			return route.Errorf(http.StatusConflict, "the server %q is configured; only the reviews of a removed server can be dismissed", definition.Server)
		}
		return h.Admin.DismissDefinition(r.Context(), r.Actor(), definition)
	})
}

// resolveReviews calls resolve for each definition in the body. It skips and counts those whose
// fingerprint is not pending.
func (h *Handler) resolveReviews(w http.ResponseWriter, r *route.Request, resolve func(pin.Pending) error) error {
	var body struct {
		Definitions []struct {
			Server      string   `key:"server"`
			Kind        pin.Kind `key:"kind"`
			Name        string   `key:"name"`
			Fingerprint string   `key:"fingerprint"`
		} `key:"definitions"`
	}
	if err := r.DecodeBody(&body, nil); err != nil {
		return err
	}
	skippedCount := 0
	for _, item := range body.Definitions {
		err := resolve(pin.Pending{Server: item.Server, Key: pin.Key{Kind: item.Kind, Name: item.Name}, Fingerprint: item.Fingerprint})
		if errors.Is(err, store.ErrNotOffered) {
			skippedCount++
		} else if err != nil {
			return err
		}
	}
	if err := h.Catalogue.ReloadPins(r.Context()); err != nil {
		return err
	}
	return route.WriteOK(w, route.Object{"skipped_count": skippedCount})
}
