package notify

import (
	"strings"

	"github.com/sentinel/sentinel/internal/escape"
)

// slackMessage is the body of a request to a Slack incoming webhook.
type slackMessage struct {
	Text        string       `json:"text"` // the fallback for push notifications, which Slack parses as mrkdwn
	Blocks      []slackBlock `json:"blocks"`
	UnfurlLinks bool         `json:"unfurl_links"`
	UnfurlMedia bool         `json:"unfurl_media"`
}

type slackBlock struct {
	Type string    `json:"type"`
	Text slackText `json:"text"`
}

type slackText struct {
	Type     string `json:"type"`
	Text     string `json:"text"`
	Emoji    *bool  `json:"emoji,omitzero"`    // valid only for plain_text
	Verbatim bool   `json:"verbatim,omitzero"` // valid only for mrkdwn
}

// newSlackMessage formats n. Names from users, policies and tool servers appear only in a plain_text
// object, in which Slack creates no mention, link or formatting.
func newSlackMessage(n notification) slackMessage {
	data := n.Data
	title, linkText := "Sentinel: a call needs approval "+data.ApprovalID, "Review it in the console"
	if n.Type == typeResolved {
		title, linkText = "Sentinel: approval "+data.ApprovalID+" is resolved: "+data.Outcome, "Open the console"
	}
	var lines []string
	for _, field := range [][2]string{{"Tool", data.Tool}, {"Tenant", data.Tenant}, {"User", data.User}, {"Rule", data.RuleID}, {"By", data.By}} {
		if field[1] != "" {
			lines = append(lines, field[0]+": "+escapeSlackText(truncateRunes(escape.Line(field[1]))))
		}
	}
	title = escapeSlackText(title)
	heading := "*" + title + "*"
	if data.URL != "" {
		heading += "\n<" + escapeSlackText(data.URL) + "|" + linkText + ">"
	}
	return slackMessage{Text: title, Blocks: []slackBlock{
		{"section", slackText{Type: "mrkdwn", Text: heading, Verbatim: true}},
		{"section", slackText{Type: "plain_text", Text: strings.Join(lines, "\n"), Emoji: new(false)}},
	}}
}

// maxSlackFieldRunes keeps five fields, escaped, within Slack's limit of 3,000 characters for a section.
const maxSlackFieldRunes = 110

func truncateRunes(text string) string {
	if runes := []rune(text); len(runes) > maxSlackFieldRunes {
		return string(runes[:maxSlackFieldRunes]) + "…"
	}
	return text
}

// escapeSlackText escapes the three control characters of Slack's message syntax.
func escapeSlackText(text string) string {
	return strings.NewReplacer("&", "&amp;", "<", "&lt;", ">", "&gt;").Replace(text)
}
