package lint

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/sentinel/sentinel/internal/engine/policy"
	"github.com/sentinel/sentinel/internal/engine/policy/destination"
	"github.com/sentinel/sentinel/internal/lazyregexp"
)

const scaffoldHeader = `# A Sentinel policy. A tool with no entry is denied. Once a run has read
# untrusted text, a tool's effect decides:
#   read    runs
#   write   runs if its targets and links are trusted, and otherwise asks
#   commit  asks
`

// Scaffold generates a draft policy for servers, as commented YAML. Each tool has a suggested entry
// and is denied until the entry is reviewed. If starter is set, the draft is instead equivalent to the
// starter policy, and suggestions that differ from that policy are commented out.
func Scaffold(servers []policy.Server, flags policy.StarterFlags, starter bool) ([]byte, error) {
	base, err := policy.NewStarter(flags)
	if err != nil {
		return nil, err
	}
	d := &draft{starter: starter, base: base.Bind(servers), written: map[string]bool{}}
	d.WriteString(scaffoldHeader)
	if !starter {
		d.WriteString("# The entries are inferred from tool names and schemas. Check each, then remove its not-yet-reviewed rule.\n")
	}
	d.WriteString("policy_version: 1\n")
	d.WriteString("\n# Lets an agent declare its side effects before it reads untrusted text.\n# intents: true\n")
	d.writeUse(servers, flags.Use)
	d.writeKnown(servers, flags.Known)
	d.WriteString("\ntools:")
	for _, server := range servers {
		d.writeServer(server)
	}
	switch {
	case starter:
		d.WriteString("\nresources: {\"*\": {}}\nprompts: {\"*\": {effect: write, targets: {}}}\n")
	default:
		d.WriteString("\n# resources: {\"file:///docs/*\": {effect: read}}\n# prompts: {\"*\": {effect: read}}\n")
	}
	return []byte(d.String()), nil
}

type draft struct {
	strings.Builder
	starter bool
	base    *policy.Policy
	written map[string]bool
}

func (d *draft) writeUse(servers []policy.Server, named []string) {
	use := slices.Clone(named)
	for _, server := range servers {
		if preset := server.DetectPreset(); preset != "" && !slices.Contains(use, preset) {
			use = append(use, preset)
		}
	}
	switch {
	case len(use) > 0 && d.starter:
		fmt.Fprintf(d, "\n# Policy presets. An entry under tools overrides the preset's entry.\nuse: %s\n", formatList(use))
	case len(use) > 0:
		fmt.Fprintf(d, "\n# Policy presets can replace these servers' entries:\n# use: %s\n", formatList(use))
	}
}

// writeKnown writes the known section. A filesystem server's directories are commented out: the
// server's access to a directory does not imply that a tainted run may modify it.
func (d *draft) writeKnown(servers []policy.Server, known []string) {
	var servedDirectories []string
	for _, server := range servers {
		for _, directory := range server.DirectoryArgs {
			if server.DetectPreset() == policy.FilesystemPreset && new(destination.Known).Add(destination.Path, directory) == nil {
				servedDirectories = append(servedDirectories, directory)
			}
		}
	}
	if len(servedDirectories) == 0 {
		servedDirectories = []string{"/home/me/project"}
	}
	d.WriteString("\n# Destinations that are always trusted for writes. Uncomment the lines that apply.\nknown:\n")
	if len(known) > 0 {
		fmt.Fprintf(d, "  path: %s\n", formatList(known))
	} else {
		fmt.Fprintf(d, "  # path: %s\n", formatList(servedDirectories))
	}
	d.WriteString("  # email: [\"*@corp.example\"]\n  # url: [corp.example]\n")
}

func (d *draft) writeServer(server policy.Server) {
	fmt.Fprintf(d, "\n  # Server: %s\n", formatComment(server.Name))
	for _, tool := range listTools(server) {
		if d.written[tool.name] || !isLiteralKey(tool.name, "*") {
			fmt.Fprintf(d, "  # %s: omitted, because the name is a duplicate or is not a valid literal key\n", formatComment(tool.name))
			continue
		}
		d.written[tool.name] = true
		if entry := d.base.Tool(tool.name); d.starter && entry.Preset != "" {
			fmt.Fprintf(d, "  # %s: from the preset %s\n", formatComment(tool.name), entry.Preset)
		} else {
			d.writeTool(tool, entry)
		}
	}
}

func (d *draft) writeTool(tool tool, starterEntry *policy.Entry) {
	suggested := tool.suggestEntry()
	if starterEntry.Preset != "" {
		// A preset entry that depends on rules would be too permissive without those rules.
		suggested = starterEntry
		if len(suggested.RuleArguments) > 0 {
			suggested = &policy.Entry{Effect: policy.Commit}
		}
	}
	d.WriteString("\n")
	if description, _ := tool.definition.Get("description").Text(); formatComment(description) != "" {
		fmt.Fprintf(d, "  # %s\n", formatComment(description))
	}
	fmt.Fprintf(d, "  %s:\n", formatScalar(tool.name))
	if !d.starter {
		d.writeEntry("    ", suggested)
		reviewed := slices.DeleteFunc(tool.listArgumentNames(), func(name string) bool { return !isReviewed(starterEntry, name) })
		fmt.Fprintf(d, "    arguments: %s\n", formatList(reviewed))
		d.WriteString("    rules: [{id: not-yet-reviewed, deny_always: true}]\n")
		return
	}
	d.writeEntry("    ", starterEntry)
	if suggested.Effect != starterEntry.Effect {
		d.WriteString("    # Suggested replacement:\n")
		d.writeEntry("    # ", suggested)
	}
}

func (d *draft) writeEntry(indent string, entry *policy.Entry) {
	fmt.Fprintf(d, "%seffect: %s\n", indent, entry.Effect)
	if entry.Effect == policy.Write || len(entry.Targets) > 0 {
		targets := make([]string, len(entry.Targets))
		for i, target := range entry.Targets {
			targets[i] = formatScalar(target.Name()) + ": " + target.Kind
		}
		fmt.Fprintf(d, "%stargets: {%s}\n", indent, strings.Join(targets, ", "))
	}
	if entry.IgnoreLinks {
		fmt.Fprintf(d, "%slinks: ignore\n", indent)
	}
	summary := entry.Summarize()
	if summary.FetchOnly {
		fmt.Fprintf(d, "%sfetch_only: true\n", indent)
	}
	if summary.IgnoresSecrets {
		fmt.Fprintf(d, "%ssecrets: ignore\n", indent)
	}
}

var (
	plainScalar = lazyregexp.New(`^[A-Za-z_/][\w./-]*$`)
	yamlKeyword = lazyregexp.New(`(?i)^(y|n|yes|no|on|off|true|false|null)$`)
)

// formatScalar formats untrusted text as a YAML scalar. Every Go string escape is also valid in YAML.
func formatScalar(text string) string {
	if plainScalar.MatchString(text) && !yamlKeyword.MatchString(text) {
		return text
	}
	return strconv.Quote(text)
}

func formatList(texts []string) string {
	items := make([]string, len(texts))
	for i, text := range texts {
		items[i] = formatScalar(text)
	}
	return "[" + strings.Join(items, ", ") + "]"
}

// formatComment truncates untrusted text to one line of printable characters.
func formatComment(text string) string {
	const width = 96
	line := []rune(strings.Join(strings.FieldsFunc(text, func(r rune) bool { return r == ' ' || !unicode.IsPrint(r) }), " "))
	if len(line) > width {
		return string(line[:width-1]) + "…"
	}
	return string(line)
}
