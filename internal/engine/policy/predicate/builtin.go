package predicate

import (
	"errors"
	"fmt"
	"slices"

	"github.com/sentinel/sentinel/internal/engine/policy/destination"
	"github.com/sentinel/sentinel/internal/engine/run"
	"github.com/sentinel/sentinel/internal/rawjson"
	"github.com/sentinel/sentinel/internal/strictdecode"
)

const provenanceName = "effective_provenance"

// maxDomains limits the recipient domains of one call, and so the evaluations of each rule.
const maxDomains = 1000

var (
	keywords     = []string{"and", "or", "not", "in"}
	labelNames   = (^run.Labels(0)).Names()
	builtinNames = append([]string{"true", "false", provenanceName, "is_tainted", "recipient_domain", "recipient_domains", "url_host"}, labelNames...)

	recipientArguments = []string{"to", "cc", "bcc", "recipient", "recipients"}
)

func suggestLabel(name string) string { return strictdecode.SuggestName(name, labelNames) }

// resolveBuiltin resolves name if it is built in. Neither call arguments nor config can override a built-in
// name.
func (p *parser) resolveBuiltin(name string) (operand, bool) {
	var read func(*scope) (value, error)
	switch name {
	case "true", "false":
		return newConstant(name, name == "true"), true
	case provenanceName:
		p.result.ReadsLabels = true
		read = readProvenance
	case "is_tainted":
		p.result.ReadsLabels = true
		read = func(s *scope) (value, error) { return s.Labels.IsTainted(), nil }
	case "recipient_domain":
		p.result.perRecipient, p.usesRecipient = true, true
		p.result.Sources = appendUnique(p.result.Sources, recipientArguments...)
		read = func(s *scope) (value, error) { return s.recipient, nil }
	case "recipient_domains":
		p.result.Sources = appendUnique(p.result.Sources, recipientArguments...)
		read = func(s *scope) (value, error) { return s.loadRecipientDomains() }
	case "url_host":
		p.result.Sources = appendUnique(p.result.Sources, "url")
		read = readURLHost
	default:
		return newConstant(name, name), slices.Contains(labelNames, name)
	}
	return operand{name: name, read: read}, true
}

func readProvenance(s *scope) (value, error) {
	var labels []value
	for _, name := range s.Labels.Names() {
		labels = append(labels, name)
	}
	return labels, nil
}

func parseRecipientDomains(arguments rawjson.Value) ([]value, error) {
	var domains []value
	seen := map[string]bool{}
	for _, name := range recipientArguments {
		items := []rawjson.Value{arguments.Get(name)}
		switch items[0].Kind() {
		case 0, 'n':
			continue
		case '[':
			items = items[0].Items()
		}
		for _, item := range items {
			text, isText := item.Text()
			addresses, err := destination.Addresses(text)
			if !isText {
				err = errors.New("is not a string or a list of strings")
			}
			if err != nil {
				return nil, fmt.Errorf("argument %s %w", name, err)
			}
			for _, address := range addresses {
				if domain := destination.Domain(address); !seen[domain] {
					seen[domain] = true
					domains = append(domains, host(domain))
				}
			}
			if len(domains) > maxDomains {
				return nil, fmt.Errorf("argument %s exceeds the recipient limit of %d domains", name, maxDomains)
			}
		}
	}
	return domains, nil
}

func readURLHost(s *scope) (value, error) {
	argument := s.Arguments.Get("url")
	if kind := argument.Kind(); kind == 0 || kind == 'n' {
		return nil, nil
	}
	text, _ := argument.Text()
	name, err := destination.URLHost(text)
	if err != nil {
		return nil, fmt.Errorf("is unknown, because argument url %w", err)
	}
	return host(name), nil
}
