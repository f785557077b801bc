package setup

import (
	"bytes"
	"cmp"

	"go.yaml.in/yaml/v3"
)

// quotedString is a string that is encoded in double quotes, so that YAML cannot parse it as another type.
type quotedString string

func (q quotedString) MarshalYAML() (any, error) {
	return &yaml.Node{Kind: yaml.ScalarNode, Style: yaml.DoubleQuotedStyle, Value: string(q)}, nil
}

func quoteTable[T ~string](table map[string]T) map[quotedString]quotedString {
	all := map[quotedString]quotedString{}
	for name, value := range table {
		all[quotedString(name)] = quotedString(value)
	}
	return all
}

func quoteList[T ~string](items []T) []quotedString {
	all := make([]quotedString, len(items))
	for i, item := range items {
		all[i] = quotedString(item)
	}
	return all
}

func (c *clientFile) encodeYAML() ([]byte, error) {
	type toolFilter struct {
		Include *[]quotedString `yaml:"include,omitempty,flow"` // an empty list includes nothing
		Exclude []quotedString  `yaml:"exclude,omitempty,flow"`
	}
	type entry struct {
		Name    quotedString                  `yaml:"name"`
		Prefix  quotedString                  `yaml:"prefix,omitempty"`
		URL     quotedString                  `yaml:"url,omitempty"`
		Headers map[quotedString]quotedString `yaml:"headers,omitempty"`
		OAuth   *oauthYAML                    `yaml:"oauth,omitempty"`
		Command quotedString                  `yaml:"command,omitempty"`
		Args    []quotedString                `yaml:"args,omitempty,flow"`
		Env     map[quotedString]quotedString `yaml:"env,omitempty"`
		Cwd     quotedString                  `yaml:"cwd,omitempty"`
		Tools   toolFilter                    `yaml:"tools,omitempty"`
	}
	var entries []entry
	for _, s := range c.servers {
		e := entry{
			Name: quotedString(s.Name), Prefix: quotedString(s.Prefix), URL: quotedString(s.URL), Headers: quoteTable(s.Headers), OAuth: newOAuthYAML(s.OAuth),
			Command: quotedString(s.Command), Args: quoteList(s.Args), Env: quoteTable(s.Env), Cwd: quotedString(s.Cwd),
			Tools: toolFilter{Exclude: quoteList(s.Tools.Exclude)},
		}
		if s.Tools.Include != nil {
			e.Tools.Include = new(quoteList(s.Tools.Include))
		}
		entries = append(entries, e)
	}
	text := bytes.NewBufferString("# Sentinel's configuration, which may contain secrets. ${NAME} expands to an environment variable.\n" +
		"# If two servers have a tool with the same name, set a prefix on one of them.\n")
	encoder := yaml.NewEncoder(text)
	encoder.SetIndent(2)
	err := cmp.Or(encoder.Encode(map[string]any{"servers": entries}), encoder.Close())
	return text.Bytes(), err
}
