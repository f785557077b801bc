package audit

import (
	"cmp"
	"strings"

	"github.com/sentinel/sentinel/internal/rawjson"
)

// payloadFields is a parsed payload. A corrupt payload parses as empty, and `audit verify` reports it.
type payloadFields struct{ rawjson.Value }

func (e Event) parsePayload() payloadFields {
	payload, _ := rawjson.Parse(e.Payload)
	return payloadFields{payload}
}

func (f payloadFields) getText(name string) string {
	text, _ := f.Get(name).Text()
	return text
}

func (f payloadFields) formatActor() string {
	if channel := f.getText("channel"); channel != "" {
		return "by " + f.getText("by") + " (" + channel + ")"
	}
	return "by " + f.getText("by")
}

// formatGrantIDs returns a suffix that lists the first elements of grant_ids, or "" if there are none.
func (f payloadFields) formatGrantIDs() string {
	const maxListedIDs = 3
	items := f.Get("grant_ids").Items()
	if len(items) == 0 {
		return ""
	}
	var ids []string
	for _, item := range items[:min(len(items), maxListedIDs)] {
		id, _ := item.Text()
		ids = append(ids, id)
	}
	if len(items) > maxListedIDs {
		ids = append(ids, "…")
	}
	return "; grants: " + strings.Join(ids, ", ")
}

// Summarize returns the columns that describe an event in one table row.
func (e Event) Summarize() (summary, tool, detail string) {
	f := e.parsePayload()
	var labels []string
	for _, label := range f.Get("result_label").Items() {
		name, _ := label.Text()
		labels = append(labels, "+"+name)
	}
	summary, detail = f.getText("event_type"), strings.Join(labels, " ")
	switch summary {
	case TypeDecided:
		summary, detail = f.getText("decision"), f.getText("reason")+f.formatGrantIDs()
	case TypeGrantCreated:
		summary, detail = "granted", f.getText("source")+" "+f.formatActor()+f.formatGrantIDs()
	case TypeApprovalResolved:
		summary, detail = f.getText("outcome"), f.formatActor()
		if width := f.getText("width"); width != "" {
			detail += ", scope " + f.getText("scope") + ", width " + width
		}
		detail += f.formatGrantIDs()
		if comment := f.getText("comment"); comment != "" {
			detail += ": " + comment
		}
	case TypeAPIKeyChanged:
		summary, detail = "key "+f.getText("outcome"), f.getText("key_id")+" of "+f.getText("subject_tenant")+" "+f.formatActor()
	case TypeServerSignIn:
		summary, detail = f.getText("outcome"), "server "+f.getText("server")+" "+f.formatActor()
	case TypeLimitOverridden:
		summary, detail = "override "+f.getText("outcome"), f.getText("endpoint_id")+" for "+f.getText("subject_tenant")+" "+f.formatActor()
	case TypeBlocked:
		summary, detail = "blocked", "by "+f.getText("blocked_by")
	case TypeExecuted:
		summary = f.getText("outcome")
	case TypeLabelled:
		summary = f.getText("method")
	default:
		summary, detail = cmp.Or(f.getText("outcome"), summary), f.formatActor()
	}
	return summary, f.getText("tool_name"), detail
}
