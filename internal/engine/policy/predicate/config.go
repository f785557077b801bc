package predicate

import (
	"slices"

	"github.com/sentinel/sentinel/internal/strictdecode"
)

// Config contains the values that a policy declares for its conditions.
type Config map[string]value

// UnmarshalStrict implements [strictdecode.Unmarshaler].
func (c *Config) UnmarshalStrict(source strictdecode.Value) {
	if source.Kind() != strictdecode.Mapping {
		source.Errorf("must be a mapping of names to values")
		return
	}
	*c = readConfig(source).(Config)
	for name, member := range source.Members() {
		if slices.Contains(builtinNames, name) || slices.Contains(keywords, name) {
			member.Errorf("this name is reserved for a keyword or built-in value; choose another name")
		}
	}
}

func readConfig(source strictdecode.Value) value {
	switch source.Kind() {
	case strictdecode.Mapping:
		members := Config{}
		for name, member := range source.Members() {
			members[name] = readConfig(member)
		}
		return members
	case strictdecode.List:
		items := []value{}
		for _, item := range source.Items() {
			items = append(items, readConfig(item))
		}
		return items
	case strictdecode.Numeric:
		var text strictdecode.Number
		source.Decode(&text)
		parsed, err := ParseNumber(string(text))
		if err != nil {
			source.Errorf("%v", err)
		}
		return parsed
	case strictdecode.Absent:
		source.Errorf("is empty; set a value or remove the key")
		return []value{}
	}
	var scalar any
	source.Decode(&scalar)
	return scalar
}

func lookupConfigPath(current value, path []pathSegment) value {
	for _, segment := range path {
		members, _ := current.(Config)
		items, _ := current.([]value)
		switch {
		case segment.index < 0:
			current = members[segment.name]
		case segment.index < len(items):
			current = items[segment.index]
		default:
			return nil
		}
	}
	return current
}
