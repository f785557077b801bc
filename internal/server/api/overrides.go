package api

import (
	"encoding/base64"
	"errors"
	"net/http"
	"strings"

	"github.com/sentinel/sentinel/internal/admin"
	"github.com/sentinel/sentinel/internal/server/route"
	"github.com/sentinel/sentinel/internal/store"
)

func (h *Handler) setOverride(w http.ResponseWriter, r *route.Request) error {
	override, err := h.Admin.SetOverride(r.Context(), r.Actor(), r.PathValue("endpoint_id"), r.PathValue("tenant"), r.BodyBytes)
	if _, isUnknown := errors.AsType[admin.UnknownBucketError](err); isUnknown {
		return route.Errorf(http.StatusNotFound, "%v", err)
	} else if err != nil {
		return err
	}
	return route.WriteOK(w, override)
}

func (h *Handler) deleteOverride(w http.ResponseWriter, r *route.Request) error {
	if err := h.Admin.DeleteOverride(r.Context(), r.Actor(), r.PathValue("endpoint_id"), r.PathValue("tenant")); err != nil {
		return err
	}
	w.WriteHeader(http.StatusNoContent)
	return nil
}

func (h *Handler) listOverrides(w http.ResponseWriter, r *route.Request) error {
	params := r.URL.Query()
	pageSize, err := parsePageSize(r)
	if err != nil {
		return err
	}
	cursor, err := base64.RawURLEncoding.DecodeString(params.Get("cursor"))
	afterEndpointID, afterTenant, hasTenant := strings.Cut(string(cursor), "/")
	if err != nil || len(cursor) > 0 && !hasTenant {
		return route.Errorf(http.StatusUnprocessableEntity, "cursor must be the next_cursor of the previous page")
	}
	overrides, err := h.Admin.ListOverrides(r.Context(), store.OverrideQuery{
		EndpointID: params.Get("endpoint_id"), Tenant: params.Get("tenant"), AfterEndpointID: afterEndpointID, AfterTenant: afterTenant, Limit: pageSize + 1,
	})
	if err != nil {
		return err
	}
	return writePage(w, "overrides", overrides, pageSize, func(last admin.DescribedOverride) string {
		return base64.RawURLEncoding.EncodeToString([]byte(last.EndpointID + "/" + last.Tenant))
	})
}
