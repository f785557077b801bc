package store

import "strings"

// conditions is a WHERE clause under construction. A filter that is not set adds no text, so that the
// planner can choose an index for the filters that are.
type conditions struct {
	text string // each condition starts with AND
	args []any
}

func (c *conditions) addCondition(condition string, args ...any) {
	c.text, c.args = c.text+` AND `+condition, append(c.args, args...)
}

// addFilter adds condition, which has one placeholder, unless value is empty.
func (c *conditions) addFilter(condition, value string) {
	if value != "" {
		c.addCondition(condition, value)
	}
}

// addUserFilter adds a filter on user_name. Its second term selects the partial indexes on that column.
func (c *conditions) addUserFilter(user string) {
	c.addFilter(`user_name = ? AND user_name <> ''`, user)
}

// addSubstringFilter requires the SQL expression to contain text, ignoring the case of ASCII letters.
func (c *conditions) addSubstringFilter(expression, text string) {
	if text != "" {
		pattern := "%" + strings.NewReplacer(`!`, `!!`, `%`, `!%`, `_`, `!_`).Replace(text) + "%"
		c.addCondition(`lower(`+expression+`) LIKE ? ESCAPE '!'`, strings.Map(lowerASCII, pattern))
	}
}

// lowerASCII matches SQL's lower in SQLite, and in PostgreSQL under the collation "C".
func lowerASCII(character rune) rune {
	if 'A' <= character && character <= 'Z' {
		return character + 'a' - 'A'
	}
	return character
}
