package strictdecode

import (
	"bytes"
	"errors"
	"fmt"
	"io"

	"go.yaml.in/yaml/v3"
)

type yamlParser struct{ nodeCount int }

func parseYAML(text []byte) (*node, error) {
	decoder := yaml.NewDecoder(bytes.NewReader(text))
	root := &node{line: 1}
	for {
		var document yaml.Node
		if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
			return root, nil
		} else if err != nil {
			return nil, explainYAML(err, text)
		}
		value, err := new(yamlParser).parseValue(document.Content[0], 0)
		switch {
		case err != nil:
			return nil, err
		case value.kind == Absent:
		case root.kind != Absent:
			return nil, fmt.Errorf("line %d: a second YAML document starts here; remove the ---", document.Line)
		default:
			root = value
		}
	}
}

func (p *yamlParser) parseValue(source *yaml.Node, depth int) (*node, error) {
	p.nodeCount++
	if err := checkLimits(depth, p.nodeCount); err != nil {
		return nil, fmt.Errorf("line %d: %w", source.Line, err)
	}
	if source.Kind == yaml.AliasNode {
		return p.parseValue(source.Alias, depth)
	}
	if err := checkYAMLPitfalls(source); err != nil {
		return nil, err
	}
	value := &node{line: source.Line, text: source.Value}
	switch source.ShortTag() {
	case "!!null":
	case "!!bool":
		value.kind = Bool
	case "!!int", "!!float":
		value.kind = Numeric
	case "!!seq":
		value.kind = List
		for _, item := range source.Content {
			child, err := p.parseValue(item, depth+1)
			if err != nil {
				return nil, err
			}
			value.addItem(child)
		}
	case "!!map":
		value.kind = Mapping
		return value, p.parseMembers(value, source.Content, depth+1)
	default:
		value.kind = String
	}
	return value, nil
}

// checkYAMLPitfalls rejects valid YAML that is probably a mistake: tags, and unquoted text with curly
// quotes or non-ASCII spaces.
func checkYAMLPitfalls(source *yaml.Node) error {
	if source.Style&yaml.TaggedStyle != 0 && (source.Kind != yaml.ScalarNode || source.Tag != "!!str") {
		return fmt.Errorf("line %d: YAML tags are not supported; put text that starts with ! in quotes", source.Line)
	}
	if source.Style != 0 {
		return nil
	}
	for i, r := range source.Value {
		if isNonASCIISpace(r) || i == 0 && isCurlyQuote(r) {
			return fmt.Errorf("line %d: %s, or put the text in quotes to keep it", source.Line, formatReplacementHint(r))
		}
	}
	return nil
}

func (p *yamlParser) parseMembers(mapping *node, pairs []*yaml.Node, depth int) error {
	var merged []*node
	for i := 0; i+1 < len(pairs); i += 2 {
		key := pairs[i]
		if key.Kind != yaml.ScalarNode {
			return fmt.Errorf("line %d: a mapping key must be a scalar", key.Line)
		}
		if err := checkYAMLPitfalls(key); err != nil {
			return err
		}
		member, err := p.parseValue(pairs[i+1], depth)
		if err != nil {
			return err
		}
		member.key, member.line = key.Value, key.Line
		switch {
		case key.ShortTag() != "!!merge":
			mapping.addMember(member)
		case member.kind == List:
			merged = append(merged, member.children...)
		default:
			merged = append(merged, member)
		}
	}
	// A mapping's own keys override merged keys, regardless of the position of <<.
	for _, source := range merged {
		if source.kind != Mapping {
			return fmt.Errorf("line %d: the merge key << requires a mapping or a list of mappings", source.line)
		}
		for _, member := range source.children {
			if mapping.byKey[member.key] == nil {
				mapping.addMember(member)
			}
		}
	}
	return nil
}
