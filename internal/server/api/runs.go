package api

import (
	"errors"
	"net/http"
	"strings"
	"unicode"

	"github.com/sentinel/sentinel/internal/config"
	"github.com/sentinel/sentinel/internal/engine/audit"
	"github.com/sentinel/sentinel/internal/engine/policy"
	"github.com/sentinel/sentinel/internal/engine/run"
	"github.com/sentinel/sentinel/internal/rawjson"
	"github.com/sentinel/sentinel/internal/server/route"
	"github.com/sentinel/sentinel/internal/store"
	"github.com/sentinel/sentinel/internal/strictdecode"
)

// FindRun returns the run whose id is in the path of r. It returns [run.ErrNotFound] for another
// tenant's or user's run.
func (h *Handler) FindRun(r *route.Request) (run.Run, error) {
	found, err := h.Store.GetRun(r.Context(), r.PathValue("id"))
	if err == nil && r.Caller.Tenant != "" && !r.Caller.Account().Includes(found.Account()) {
		return run.Run{}, run.ErrNotFound
	}
	return found, err
}

func (h *Handler) listRuns(w http.ResponseWriter, r *route.Request) error {
	params := r.URL.Query()
	pageSize, limitErr := parsePageSize(r)
	before, cursorErr := route.ParseIntParam("cursor", params.Get("cursor"), 0, 1)
	if err := errors.Join(limitErr, cursorErr); err != nil {
		return err
	}
	status := run.Status(params.Get("status"))
	if status != "" && status != run.Running && status != run.Completed && status != run.Failed {
		return route.Errorf(http.StatusUnprocessableEntity, "status must be running, completed or failed")
	}
	target := r.TargetAccount()
	runs, err := h.Store.ListRuns(r.Context(), store.RunQuery{
		Tenant: target.Tenant, User: target.User, Status: status, Before: before, Limit: pageSize + 1, Retained: int(h.MaxRetainedRuns),
	})
	if err != nil {
		return err
	}
	return writePage(w, "runs", runs, pageSize, func(last run.Run) int64 { return last.Number })
}

func (h *Handler) getRun(w http.ResponseWriter, r *route.Request) error {
	found, err := h.FindRun(r)
	if err != nil {
		return err
	}
	if isIndexed, err := h.Store.IsRunIndexed(r.Context(), found.ID, int(h.MaxRetainedRuns)); err != nil {
		return err
	} else if !isIndexed {
		return route.LimitErrorf(http.StatusNotFound, config.EnvMaxRetainedRuns, "this run is older than the retained runs; its replay and audit routes are still available")
	}
	return route.WriteOK(w, found)
}

func (h *Handler) openRun(w http.ResponseWriter, r *route.Request) error {
	var body struct {
		Key    string                           `key:"key"`
		Parent string                           `key:"parent"`
		Known  map[string][]strictdecode.Scalar `key:"known"`
		Prompt string                           `key:"prompt"`
	}
	task := store.Task{Tenant: r.Caller.Tenant, User: r.Caller.User, Attributes: r.Caller.Attributes, MaxActive: int(h.GetLimits(r.Caller.Tenant).MaxActiveRuns)}
	err := r.DecodeBody(&body, func(root strictdecode.Value) {
		checkText(root.At("key"), body.Key)
		checkText(root.At("parent"), body.Parent)
		if body.Known != nil {
			h.checkTaskScope(root.At("known"))
		}
		h.checkPrompt(root.At("prompt"), body.Prompt)
		task.Key, task.Parent, task.Known = body.Key, body.Parent, normalizeKnownDestinations(root.At("known"), body.Known)
	})
	if err != nil {
		return err
	}
	opened, err := h.Store.OpenRun(r.Context(), task)
	if errors.Is(err, run.ErrTooManyRuns) {
		// Retry-After is an estimate: the time at which another run ends is unknown.
		return route.LimitErrorf(http.StatusTooManyRequests, config.EnvMaxActiveRuns, "this caller has %d active runs; finish one first", task.MaxActive).
			WithHeader("Retry-After", "5")
	} else if err != nil {
		return err
	}
	if body.Prompt != "" {
		if _, err := h.grantPrompt(r, opened, body.Prompt); err != nil {
			// The error response omits opened.ID, so the caller could not finish the run itself.
			_, finishErr := h.Store.FinishRun(r.Context(), opened.ID, "its prompt could not be stored")
			return errors.Join(err, finishErr)
		}
	}
	return route.WriteOK(w, rawjson.From(opened).With("token", rawjson.String(h.Authenticator.RunToken(opened.ID, r.Caller.Plan))))
}

// maxTextBytes limits the length of a run's key, parent and error.
const maxTextBytes = 512

func checkText(at strictdecode.Value, text string) {
	// An empty id is probably an orchestrator's unset variable, and would start an untainted run.
	if at.Kind() == strictdecode.String && text == "" {
		at.Errorf("is blank; set a value or omit the key")
	} else if len(text) > maxTextBytes || strings.ContainsFunc(text, unicode.IsControl) {
		at.Errorf("must be one line of at most %d bytes", maxTextBytes)
	}
}

func normalizeKnownDestinations(at strictdecode.Value, known map[string][]strictdecode.Scalar) (values []run.Destination) {
	for kind, texts := range known {
		for i, text := range texts {
			normalized, err := policy.Normalise(kind, string(text))
			values = append(values, normalized...)
			if err != nil {
				at.At(kind).Index(i).Errorf("%v", err)
			}
		}
	}
	if len(values) > run.MaxTrustedDestinations {
		at.Errorf("contains more than %d values", run.MaxTrustedDestinations)
	}
	return values
}

func (h *Handler) finishRun(w http.ResponseWriter, r *route.Request) error {
	var body struct {
		Error string `key:"error"`
	}
	if err := r.DecodeBody(&body, nil); err != nil {
		return err
	}
	found, err := h.FindRun(r)
	switch {
	case err != nil:
		return err
	case found.Kind != run.KindTask:
		return run.ErrNotTask
	case found.Status != run.Running:
		return route.WriteOK(w, found)
	}
	// body.Error may be a long stack trace. It is truncated, not rejected, so that the run still ends.
	cause := audit.Truncate(strings.Join(strings.FieldsFunc(body.Error, unicode.IsControl), " "), maxTextBytes)
	finished, err := h.Store.FinishRun(r.Context(), found.ID, cause)
	if err != nil {
		return err
	}
	h.cancelEndedRun(r, found)
	return route.WriteOK(w, finished)
}

func (h *Handler) resetRun(w http.ResponseWriter, r *route.Request) error {
	found, err := h.FindRun(r)
	if err != nil {
		return err
	}
	next, err := h.Admin.ResetRun(r.Context(), r.Actor(), found.ID)
	if err != nil {
		return err
	}
	h.cancelEndedRun(r, found)
	return route.WriteOK(w, next)
}

func (h *Handler) cancelEndedRun(r *route.Request, ended run.Run) {
	r.HasEndedRun = true
	h.Engine.CancelRun(ended.ID)
}
