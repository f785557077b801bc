package api

import (
	"net/http"

	"github.com/sentinel/sentinel/internal/engine"
	"github.com/sentinel/sentinel/internal/rawjson"
	"github.com/sentinel/sentinel/internal/server/route"
	"github.com/sentinel/sentinel/internal/strictdecode"
)

type reportResponse struct {
	Labels         []string      `json:"labels"`
	RunLabels      []string      `json:"run_labels"`
	IsDeclassified bool          `json:"declassified"`
	Result         rawjson.Value `json:"result,omitzero"`
}

// reportResult serves POST /v1/report.
func (h *Handler) reportResult(w http.ResponseWriter, r *route.Request) error {
	var body struct {
		DecisionID string `key:"decision_id"`
		// Result and Error are only for the hint on an unknown key; see takePayload.
		Result struct{} `key:"result"`
		Error  struct{} `key:"error"`
	}
	payload, err := takePayload(r, "result", "error")
	if err != nil {
		return err
	}
	output, failure := payload.Get("result"), payload.Get("error")
	isError := failure.Exists() && failure.Kind() != 'n'
	err = r.DecodeBody(&body, func(root strictdecode.Value) {
		checkID(root, "decision_id", body.DecisionID)
		if isError && output.Exists() && output.Kind() != 'n' || !isError && !output.Exists() {
			root.Errorf("must contain either result or error; send a result of null for a function that returns nothing")
		}
	})
	if err != nil {
		return err
	}
	if isError {
		output = failure
	}
	text, isText := output.Text()
	if !isText {
		text = output.String()
	}
	result := engine.NewTextResult(text, isError)
	result.Server = functionServer
	outcome, err := h.Engine.ReportDetached(r.Context(), r.Caller.Account(), engine.OriginAPI, body.DecisionID, result)
	if err != nil {
		return translateEngineError(err)
	}
	response := reportResponse{Labels: outcome.ResultLabels.Names(), RunLabels: outcome.RunLabels.Names(), IsDeclassified: outcome.IsDeclassified}
	switch {
	case outcome.IsDeclassified && isText:
		response.Result = outcome.Content.Get("content").Items()[0].Get("text")
	case !isError:
		response.Result = output
	}
	return route.WriteOK(w, response)
}
