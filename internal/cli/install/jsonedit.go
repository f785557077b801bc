package install

import (
	"bytes"
	"encoding/json"
	"slices"
	"strings"

	"github.com/tailscale/hujson"
)

const jsonSpace = " \t\r\n"

// layout is the whitespace style of a JSON document. Both fields are empty for a single-line document.
type layout struct{ newline, indent string }

// detectLayout returns the style of root, an object.
func detectLayout(root *hujson.Value) layout {
	text := root.Pack()
	style := layout{newline: "\n", indent: "  "}
	if bytes.Contains(text, []byte("\r\n")) {
		style.newline = "\r\n"
	}
	members := root.Value.(*hujson.Object).Members
	if len(members) > 0 && !bytes.Contains(text[root.StartOffset:root.EndOffset], []byte("\n")) {
		return layout{}
	}
	for _, member := range members {
		_, space := splitComments(member.Name.BeforeExtra)
		if index := strings.LastIndexByte(space, '\n'); index >= 0 {
			style.indent = space[index+1:]
			break
		}
	}
	return style
}

func (l layout) formatLineBreak(depth int) string { return l.newline + strings.Repeat(l.indent, depth) }

// encodeValue returns data as a value that is nested depth levels deep.
func (l layout) encodeValue(data any, depth int) (hujson.Value, error) {
	var text bytes.Buffer
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent(strings.Repeat(l.indent, depth), l.indent)
	if err := encoder.Encode(data); err != nil {
		return hujson.Value{}, err
	}
	return hujson.Parse(bytes.ReplaceAll(bytes.TrimSpace(text.Bytes()), []byte("\n"), []byte(l.newline)))
}

// splitComments splits extra before its trailing whitespace.
func splitComments(extra hujson.Extra) (comments, space string) {
	comments = strings.TrimRight(string(extra), jsonSpace)
	return comments, string(extra[len(comments):])
}

// container is an object or array whose items can be added and removed without changing any other text.
// removeItem is the exact inverse of appendItem, except for the closing whitespace of an empty container.
type container struct{ value hujson.ValueTrimmed }

// item is an object member or an array element. For an element, first and last are the same value.
type item struct{ first, last *hujson.Value }

func (c container) listItems() (items []item) {
	switch value := c.value.(type) {
	case *hujson.Object:
		for i := range value.Members {
			items = append(items, item{&value.Members[i].Name, &value.Members[i].Value})
		}
	case *hujson.Array:
		for i := range value.Elements {
			items = append(items, item{&value.Elements[i], &value.Elements[i]})
		}
	}
	return items
}

// getClosingExtra returns the comments and whitespace before the closing bracket.
func (c container) getClosingExtra() *hujson.Extra {
	if object, ok := c.value.(*hujson.Object); ok {
		return &object.AfterExtra
	}
	return &c.value.(*hujson.Array).AfterExtra
}

// findMember returns the index and value of the member called name, or -1 and a zero container. If
// name is repeated, the last one counts, as it does in the clients.
func (c container) findMember(name string) (int, container) {
	if object, ok := c.value.(*hujson.Object); ok {
		for i, member := range slices.Backward(object.Members) {
			if member.Name.Value.(hujson.Literal).String() == name {
				return i, container{member.Value.Value}
			}
		}
	}
	return -1, container{}
}

func (c container) getMember(name string) container {
	_, member := c.findMember(name)
	return member
}

func (c container) hasKind(kind hujson.Kind) bool { return c.value != nil && c.value.Kind() == kind }

// hasTrailingComma relies on hujson's convention: the last item has non-nil AfterExtra.
func (c container) hasTrailingComma() bool {
	items := c.listItems()
	return len(items) > 0 && items[len(items)-1].last.AfterExtra != nil
}

// appendItem adds value at depth, after any comments. An array ignores name.
func (c container) appendItem(name string, value hujson.Value, style layout, depth int) {
	comments, closingSpace := splitComments(*c.getClosingExtra())
	if len(c.listItems()) == 0 {
		closingSpace = style.formatLineBreak(depth - 1)
	}
	if c.hasTrailingComma() {
		value.AfterExtra = hujson.Extra{}
	}
	*c.getClosingExtra() = hujson.Extra(closingSpace)
	leadingExtra := hujson.Extra(comments + style.formatLineBreak(depth))
	switch parent := c.value.(type) {
	case *hujson.Object:
		value.BeforeExtra = hujson.Extra(" ")
		parent.Members = append(parent.Members, hujson.ObjectMember{Name: hujson.Value{BeforeExtra: leadingExtra, Value: hujson.String(name)}, Value: value})
	case *hujson.Array:
		value.BeforeExtra = leadingExtra
		parent.Elements = append(parent.Elements, value)
	}
}

// removeItem removes the item at index, and keeps the comments before it.
func (c container) removeItem(index int) {
	items := c.listItems()
	followingExtra := c.getClosingExtra()
	switch {
	case index+1 < len(items):
		followingExtra = &items[index+1].first.BeforeExtra
	case index > 0 && c.hasTrailingComma():
		previous := items[index-1].last
		previous.AfterExtra = append(hujson.Extra{}, previous.AfterExtra...)
	case index > 0:
		previous := items[index-1].last
		items[index].first.BeforeExtra = slices.Concat(previous.AfterExtra, items[index].first.BeforeExtra)
		previous.AfterExtra = nil
	}
	comments, space := splitComments(items[index].first.BeforeExtra)
	if !slices.Concat(hujson.Extra(comments), *followingExtra).IsValid() {
		comments += space // ends a line comment
	}
	*followingExtra = slices.Concat(hujson.Extra(comments), *followingExtra)
	switch parent := c.value.(type) {
	case *hujson.Object:
		parent.Members = slices.Delete(parent.Members, index, index+1)
	case *hujson.Array:
		parent.Elements = slices.Delete(parent.Elements, index, index+1)
	}
}
