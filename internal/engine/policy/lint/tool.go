// Package lint provides policy authoring tools: [Scaffold] generates a draft from tool definitions,
// and [Lint] checks a policy against them. Both use heuristics on names and schemas, so neither
// affects policy evaluation.
package lint

import (
	"slices"
	"strings"

	"github.com/sentinel/sentinel/internal/engine/policy"
	"github.com/sentinel/sentinel/internal/engine/policy/destination"
	"github.com/sentinel/sentinel/internal/lazyregexp"
	"github.com/sentinel/sentinel/internal/rawjson"
)

// tool is a tool definition with the prefixed name that is exposed to agents.
type tool struct {
	name       string
	definition rawjson.Value
}

func listTools(server policy.Server) []tool {
	tools := make([]tool, len(server.Tools))
	for i, definition := range server.Tools {
		tools[i] = tool{server.Prefix + policy.ToolName(definition), definition}
	}
	return tools
}

func (t tool) listArguments() []rawjson.Member { return policy.ListArguments(t.definition) }

func (t tool) listArgumentNames() (names []string) {
	for _, argument := range t.listArguments() {
		names = append(names, argument.Name)
	}
	return names
}

// getAnnotationKind returns the JSON kind of the annotation called name: 't' or 'f' for a boolean, and 0 if it is
// absent.
func (t tool) getAnnotationKind(name string) byte {
	return byte(t.definition.Get("annotations", name).Kind())
}

var wordPattern = lazyregexp.New(`[A-Z]+s?\b|[A-Z]?[a-z]+|[A-Z]+`)

// splitWords splits a snake, kebab or camel case name into lowercase words.
func splitWords(name string) []string {
	return strings.Fields(strings.ToLower(strings.Join(wordPattern.FindAllString(name, -1), " ")))
}

// destinationKinds maps the last word of an argument name, ignoring a suffix such as "id" or "name",
// to a destination kind.
var destinationKinds = indexByWord(map[string]string{
	destination.Email: "email emails cc bcc",
	destination.URL:   "url urls uri uris link links href endpoint webhook website",
	destination.Path:  "path paths filepath dir directory folder",
	"recipient":       "to recipient recipients attendees participants invitees payee",
	"channel":         "channel channels room chat",
	"repo":            "repo repository",
	"phone":           "phone",
	"iban":            "iban",
	"host":            "host hostname",
	"place":           "destination dest",
})

func indexByWord(lists map[string]string) map[string]string {
	index := map[string]string{}
	for key, list := range lists {
		for word := range strings.FieldsSeq(list) {
			index[word] = key
		}
	}
	return index
}

// inferDestinations returns the arguments that appear to be destinations, by name and schema.
func (t tool) inferDestinations() []policy.Target {
	var targets []policy.Target
	for _, argument := range t.listArguments() {
		if kind := t.inferDestinationKind(argument); kind != "" {
			targets = append(targets, policy.Target{Arguments: []string{argument.Name}, Kind: kind})
		}
	}
	return targets
}

func (t tool) inferDestinationKind(argument rawjson.Member) string {
	for _, schema := range []rawjson.Value{argument.Value, argument.Value.Get("items")} {
		switch format, _ := schema.Get("format").Text(); format {
		case "email", "idn-email":
			return destination.Email
		case "uri", "url", "iri":
			return destination.URL
		case "date", "date-time":
			return ""
		}
	}
	if kind, _ := argument.Value.Get("type").Text(); kind == "boolean" {
		return ""
	}
	name, isID := splitWords(argument.Name), false
	if n := len(name); n > 1 && slices.Contains([]string{"id", "ids", "name", "number", "address", "addresses"}, name[n-1]) {
		name, isID = name[:n-1], !strings.HasPrefix(name[n-1], "address")
	}
	if len(name) == 0 || len(name) > 1 && name[len(name)-1] == "to" {
		return ""
	}
	description, _ := argument.Value.Get("description").Text()
	searchText := strings.ToLower(t.name + " " + description)
	switch kind := destinationKinds[name[len(name)-1]]; {
	case isID && (kind == destination.Email || kind == destination.URL || kind == destination.Path):
		return "" // an email_id identifies a message
	case kind == "recipient" && strings.Contains(searchText, "mail"):
		return destination.Email
	case kind == "place" && (strings.Contains(searchText, "file") || strings.Contains(searchText, "path")):
		return destination.Path
	default:
		return kind
	}
}

func (t tool) inferURLTargets() []policy.Target {
	return slices.DeleteFunc(t.inferDestinations(), func(target policy.Target) bool { return target.Kind != destination.URL })
}

// verbEffects maps a verb in a tool name to the effect that the verb implies.
var verbEffects = indexByWord(map[string]string{
	string(policy.Read):  "get list read search find query describe show view fetch check lookup count",
	string(policy.Write): "send post reply create add append write save update edit set share move copy upload navigate open",
	string(policy.Commit): "delete remove drop destroy cancel revoke kill reset execute exec run eval evaluate apply deploy install " +
		"pay transfer buy purchase reserve book schedule invite grant merge approve publish",
})

// suggestEntry infers a policy entry for t. The effect defaults to commit.
func (t tool) suggestEntry() *policy.Entry {
	var effect policy.Effect
	for _, word := range splitWords(policy.ToolName(t.definition)) {
		// A later verb can only make the effect stricter, as in get_or_create and find_and_delete.
		if verb := policy.Effect(verbEffects[word]); effect == "" || effect == policy.Read && verb != "" || verb == policy.Commit {
			effect = verb
		}
	}
	targets := t.inferDestinations()
	if t.getAnnotationKind("readOnlyHint") == 't' || effect == policy.Read && t.getAnnotationKind("readOnlyHint") != 'f' {
		if len(t.inferURLTargets()) == 0 {
			return &policy.Entry{Effect: policy.Read}
		}
		effect = policy.Write
	}
	hasInvalidKey := func(target policy.Target) bool { return !isLiteralKey(target.Arguments[0], "/") }
	if effect != policy.Write || len(targets) == 0 || slices.ContainsFunc(targets, hasInvalidKey) {
		return &policy.Entry{Effect: policy.Commit}
	}
	return &policy.Entry{Effect: policy.Write, Targets: targets}
}

// isLiteralKey reports whether name can be written as a literal policy key: it is not empty, does not
// contain metacharacter, and is within YAML's key length limit.
func isLiteralKey(name, metacharacter string) bool {
	const maxKeyLength = 1000
	return name != "" && !strings.Contains(name, metacharacter) && len(formatScalar(name)) <= maxKeyLength
}
