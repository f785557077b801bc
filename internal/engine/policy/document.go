package policy

import (
	"path/filepath"
	"reflect"
	"slices"

	"github.com/sentinel/sentinel/internal/engine/policy/destination"
	"github.com/sentinel/sentinel/internal/engine/policy/predicate"
	"github.com/sentinel/sentinel/internal/strictdecode"
)

// document is the decoded form of a policy file.
type document struct {
	Version   int64                            `key:"policy_version"`
	Mode      string                           `key:"mode"`
	Use       []string                         `key:"use"`
	Intents   bool                             `key:"intents"`
	Config    predicate.Config                 `key:"config"`
	Known     map[string][]strictdecode.Scalar `key:"known"`
	Sandbox   SandboxPaths                     `key:"sandbox"`
	Tools     map[string]entryDocument         `key:"tools"`
	Resources map[string]entryDocument         `key:"resources"`
	Prompts   map[string]entryDocument         `key:"prompts"`
}

// Load reads the policy file at path. Relative known.path entries resolve against its directory.
func Load(path string) (*Policy, error) {
	text, err := strictdecode.ReadText(path)
	if err != nil {
		return nil, err
	}
	dir, err := filepath.Abs(filepath.Dir(path))
	if err != nil {
		return nil, err
	}
	return parseAndBind(path, text, dir)
}

// Parse parses a policy that has no file, so its known.path entries must be absolute. text is JSON if
// name ends in ".json", and YAML otherwise. Errors include name and a line number.
func Parse(name string, text []byte) (*Policy, error) {
	return parseAndBind(name, slices.Clone(text), "")
}

func parseAndBind(name string, text []byte, dir string) (*Policy, error) {
	p, err := compilePolicy(name, text, dir)
	if err != nil {
		return nil, err
	}
	return p.Bind(nil), nil
}

func compilePolicy(name string, text []byte, dir string) (*Policy, error) {
	root, err := strictdecode.Parse(name, text)
	if err != nil {
		return nil, err
	}
	doc := document{Version: 1}
	root.Decode(&doc)
	if !root.IsPresent() {
		root.Errorf("is empty; run `sentinel scaffold` to generate an initial policy")
	}
	if doc.Version < 1 {
		root.At("policy_version").Errorf("must be at least 1")
	}
	if root.At("mode").IsPresent() {
		checkChoice(root.At("mode"), doc.Mode, modeEnforce, modeObserve)
	}
	for i, name := range doc.Use {
		if err := checkPresetName(name); err != nil {
			root.At("use").Index(i).Errorf("%v", err)
		}
	}
	p := &Policy{version: doc.Version, source: text, presets: doc.Use, hasIntents: doc.Intents, isObserving: doc.Mode == modeObserve}
	p.known = readKnown(root.At("known"), doc.Known, dir)
	for kind := range root.At("known").Members() {
		p.knownKinds = append(p.knownKinds, kind)
	}
	p.sandbox.Readable = readSandboxPaths(root.At("sandbox", "readable"), doc.Sandbox.Readable, dir)
	p.sandbox.Writable = readSandboxPaths(root.At("sandbox", "writable"), doc.Sandbox.Writable, dir)
	p.tools = p.readTable(Tool, root.At("tools"), doc.Tools, doc.Config, dir)
	p.resources = p.readTable(Resource, root.At("resources"), doc.Resources, doc.Config, dir)
	p.prompts = p.readTable(Prompt, root.At("prompts"), doc.Prompts, doc.Config, dir)
	if err := root.Err(); err != nil {
		return nil, err
	}
	p.groups = slices.Compact(slices.Sorted(slices.Values(p.groups)))
	slices.Sort(p.rateLimits)
	p.rateLimits = slices.Compact(p.rateLimits)
	return p, nil
}

func readKnown(node strictdecode.Value, patterns map[string][]strictdecode.Scalar, dir string) (known destination.Known) {
	for kind, list := range node.Members() {
		for i, scalar := range patterns[kind] {
			pattern := string(scalar)
			if kind == destination.Path {
				pattern = resolvePolicyPath(pattern, dir)
			}
			if err := known.Add(kind, pattern); err != nil {
				list.Index(i).Errorf("%v", err)
			}
		}
	}
	return known
}

func (p *Policy) readTable(kind Kind, node strictdecode.Value, docs map[string]entryDocument, config predicate.Config, dir string) entryTable {
	var entries []*Entry
	seen := map[string]bool{}
	for name, member := range node.Members() {
		entry := docs[name].compileEntry(name, member, config)
		entry.known = readKnown(member.At("known"), docs[name].Known, dir)
		if kind == Resource {
			var err error
			if entry.Name, err = decodeURI(name); err != nil {
				member.Errorf("%v", err)
			} else if seen[entry.Name] {
				member.Errorf("duplicates an earlier entry's URI after normalisation; remove one of the two entries")
			}
			seen[entry.Name] = true
		}
		if entry.RateLimit != "" {
			p.rateLimits = append(p.rateLimits, entry.RateLimit)
		}
		p.groups = append(p.groups, entry.AllowedGroups...)
		entries = append(entries, entry)
	}
	return newEntryTable(entries)
}

// DocumentType returns the type into which a policy file is decoded, from which its JSON Schema is
// generated.
func DocumentType() reflect.Type { return reflect.TypeFor[document]() }
