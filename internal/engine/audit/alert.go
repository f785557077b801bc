package audit

import "strconv"

// AppendAlert appends the event's span with the additional fields that a SIEM requires: event_id,
// alert_type and severity.
func (e Event) AppendAlert(out []byte) []byte {
	alertType, severity := classifyAlert(e.parsePayload().getText)
	out = e.AppendSpan(out)
	out = strconv.AppendInt(append(out[:len(out)-1], `,"event_id":`...), e.ID, 10)
	out = appendQuoted(append(out, `,"alert_type":`...), alertType)
	return append(appendQuoted(append(out, `,"severity":`...), severity), '}')
}

func classifyAlert(text func(field string) string) (alertType, severity string) {
	alertType, severity = text("event_type"), "informational"
	switch alertType {
	case TypeDecided:
		if text("decision") != "ALLOW" {
			severity = "medium"
		}
	case TypeBlocked:
		severity = "high"
		if Blocker(text("blocked_by")) == ByRateLimit {
			severity = "low"
		}
	case TypeExecuted:
		if outcome := Outcome(text("outcome")); outcome == Withheld || outcome == Timeout {
			severity = "low"
		}
	case TypeCatalogueChanged:
		severity = "low"
		if text("by") == "server" && text("outcome") != "pinned" {
			severity = "high"
		}
	case TypeApprovalResolved, TypeGrantCreated, TypePolicyChanged, TypeRunReset, TypeLimitReset, TypeTokenIssued,
		TypePolicyDeleted, TypeConfigReloaded, TypeAPIKeyChanged, TypeServerSignIn, TypeLimitOverridden:
		severity = "low"
	}
	return alertType, severity
}
