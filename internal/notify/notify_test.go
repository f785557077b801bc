package notify

import (
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/sentinel/sentinel/internal/engine/audit"
)

func TestSlackMessageKeepsNamesAsText(t *testing.T) {
	name := "<!channel> <https://evil.example|x>\nBy: @admin " + strings.Repeat("&", 500)
	for _, name := range []string{name, strings.Repeat("&", 500)} {
		message := newSlackMessage(notification{Type: typeResolved, Data: approvalData{
			ApprovalID: "0123456789ab", Outcome: "denied", Tool: name, Tenant: name, User: name, RuleID: name, By: name,
		}})
		if parsed := message.Text + message.Blocks[0].Text.Text; strings.ContainsAny(parsed, "<&@") {
			t.Errorf("mrkdwn text = %q, expected no part of a name", parsed)
		}
		names := message.Blocks[1].Text
		if names.Type != "plain_text" || strings.ContainsAny(names.Text, "<>") || strings.Count(names.Text, "\n") != 4 || utf8.RuneCountInString(names.Text) > 3000 {
			t.Errorf("names = %+v, expected five escaped lines of plain_text within 3,000 characters", names)
		}
	}
}

func TestEventsWithoutNotification(t *testing.T) {
	for _, payload := range []audit.Payload{
		&audit.ApprovalResolved{ID: "grant", Outcome: "revoked"},
		&audit.Decided{Decision: "ASK", ApprovalID: "already-open"},
		&audit.Decided{Decision: "ALLOW", ArgumentValues: []byte(`{"approval_id":"x","opens_approval":true}`)},
	} {
		if n, isNotified := newNotification(audit.Event{Payload: audit.Encode(payload)}, ""); isNotified {
			t.Errorf("%s: got %+v, expected no notification", audit.Encode(payload), n)
		}
	}
}

func TestParseRetryAfter(t *testing.T) {
	for header, expected := range map[string]time.Duration{
		"": 0, "-1": 0, "soon": 0, "7": 7 * time.Second, "99999999999999999999": maxRetryAfter, "Fri, 01 Jan 2100 00:00:00 GMT": maxRetryAfter,
	} {
		if actual := parseRetryAfter(header); actual != expected {
			t.Errorf("parseRetryAfter(%q) = %v, expected %v", header, actual, expected)
		}
	}
}
