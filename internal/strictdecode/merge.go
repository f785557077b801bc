package strictdecode

// WithValueFrom returns a copy of the document v in which the path of keys has the value that it has in the
// document source, or is absent if source lacks it. The copy has no problems, and neither input is modified.
func (v Value) WithValueFrom(source Value, keys ...string) Value {
	return Value{
		doc:  &document{name: v.doc.name, isHandWritten: v.doc.isHandWritten},
		node: replaceMember(v.node, keys, source.At(keys...).node),
	}
}

// replaceMember returns a copy of mapping with replacement at the path of keys. If replacement is nil, it
// removes that member. mapping may be nil.
func replaceMember(mapping *node, keys []string, replacement *node) *node {
	copied := &node{kind: Mapping}
	if mapping == nil {
		mapping = copied
	}
	if len(keys) > 1 {
		replacement = replaceMember(mapping.byKey[keys[0]], keys[1:], replacement)
		replacement.key = keys[0]
	}
	copied.line = mapping.line
	for _, member := range mapping.children {
		if member.key != keys[0] {
			copied.addMember(new(*member))
		}
	}
	if replacement != nil {
		copied.addMember(new(*replacement))
	}
	return copied
}
