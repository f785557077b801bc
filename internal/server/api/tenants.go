package api

import (
	"net/http"
	"slices"

	"github.com/sentinel/sentinel/internal/authn"
	"github.com/sentinel/sentinel/internal/server/route"
	"github.com/sentinel/sentinel/internal/strictdecode"
)

// ListKnownTenants returns the tenants that have a credential or a policy, sorted.
func (h *Handler) ListKnownTenants() []string {
	known := slices.Concat(h.ListConfiguredTenants(), h.Engine.PolicyTenants())
	slices.Sort(known)
	return slices.Compact(known)
}

func (h *Handler) listTenants(w http.ResponseWriter, r *route.Request) error {
	names := []string{r.Caller.Tenant}
	if r.Caller.Role.Has(route.OperatorRoles) {
		names = h.ListKnownTenants()
	}
	var tenants []route.Object
	for _, name := range names {
		tenants = append(tenants, route.Object{"tenant": name, "policy_version": h.GetPolicy(name).Version(), "limits": h.GetLimits(name)})
	}
	return route.WriteOK(w, route.Object{"tenants": tenants})
}

func (h *Handler) replacePolicy(w http.ResponseWriter, r *route.Request) error {
	tenant := r.PathValue("tenant")
	if err := authn.CheckTenant(tenant); err != nil {
		return route.Errorf(http.StatusUnprocessableEntity, "%v", err)
	}
	if known := h.ListKnownTenants(); !h.AllowAnyTenant && tenant != authn.DefaultTenant && !slices.Contains(known, tenant) {
		return route.Errorf(http.StatusNotFound, "no credential belongs to that tenant; %s", strictdecode.SuggestName(tenant, known))
	}
	var body struct {
		Policy string `key:"policy"`
	}
	err := r.DecodeBody(&body, func(root strictdecode.Value) {
		if body.Policy == "" {
			root.At("policy").Errorf("is required: the policy's YAML, as a string")
		}
	})
	if err != nil {
		return err
	}
	version, err := h.Admin.ReplacePolicy(r.Context(), r.Actor(), tenant, []byte(body.Policy))
	if err != nil {
		return err
	}
	return route.WriteOK(w, route.Object{"tenant": tenant, "policy_version": version})
}

func (h *Handler) deletePolicy(w http.ResponseWriter, r *route.Request) error {
	tenant := r.PathValue("tenant")
	if err := h.Admin.DeletePolicy(r.Context(), r.Actor(), tenant); err != nil {
		return err
	}
	return route.WriteOK(w, route.Object{"tenant": tenant, "policy_version": h.GetPolicy(tenant).Version()})
}
