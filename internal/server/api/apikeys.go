package api

import (
	"errors"
	"net/http"
	"strconv"
	"time"

	"github.com/sentinel/sentinel/internal/admin"
	"github.com/sentinel/sentinel/internal/server/route"
	"github.com/sentinel/sentinel/internal/store"
	"github.com/sentinel/sentinel/internal/strictdecode"
)

func (h *Handler) createAPIKey(w http.ResponseWriter, r *route.Request) error {
	var body struct {
		Tenant    string `key:"tenant"`
		Plan      string `key:"plan"`
		Name      string `key:"name"`
		ExpiresAt string `key:"expires_at"`
	}
	var expiresAt time.Time
	err := r.DecodeBody(&body, func(root strictdecode.Value) {
		if body.ExpiresAt != "" && (expiresAt.UnmarshalText([]byte(body.ExpiresAt)) != nil || expiresAt.IsZero()) {
			root.At("expires_at").Errorf("must be an RFC 3339 time, such as 2030-01-31T00:00:00Z")
		}
	})
	if err != nil {
		return err
	}
	created, err := h.Admin.CreateAPIKey(r.Context(), r.Actor(), admin.APIKeyRequest{Tenant: body.Tenant, Plan: body.Plan, Name: body.Name, ExpiresAt: expiresAt})
	if err != nil {
		return err
	}
	route.WriteJSON(w, http.StatusCreated, created)
	return nil
}

func (h *Handler) listAPIKeys(w http.ResponseWriter, r *route.Request) error {
	params := r.URL.Query()
	pageSize, limitErr := parsePageSize(r)
	beforeNumber, cursorErr := route.ParseIntParam("cursor", params.Get("cursor"), 0, 1)
	includeRevoked, revokedErr := r.ParseBoolParam("include_revoked", false)
	if err := errors.Join(limitErr, cursorErr, revokedErr); err != nil {
		return err
	}
	keys, err := h.Admin.ListAPIKeys(r.Context(), store.APIKeyQuery{
		Tenant: params.Get("tenant"), Search: params.Get("search"), IncludeRevoked: includeRevoked, BeforeNumber: beforeNumber, Limit: pageSize + 1,
	})
	if err != nil {
		return err
	}
	return writePage(w, "keys", keys, pageSize, func(last store.APIKey) string { return strconv.FormatInt(last.Number, 10) })
}

func (h *Handler) revokeAPIKey(w http.ResponseWriter, r *route.Request) error {
	if err := h.Admin.RevokeAPIKey(r.Context(), r.Actor(), r.PathValue("id")); err != nil {
		return err
	}
	w.WriteHeader(http.StatusNoContent)
	return nil
}
