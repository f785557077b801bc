// Package lazyregexp compiles a package-level regular expression on its first use, so that it adds
// nothing to the start-up time of a process that never uses it.
package lazyregexp

import (
	"regexp"
	"sync"
)

// Regexp has the methods of [regexp.Regexp] that the project uses. It is safe for concurrent use.
type Regexp struct{ compile func() *regexp.Regexp }

// New returns a Regexp whose methods panic if pattern is invalid.
func New(pattern string) *Regexp {
	return &Regexp{sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(pattern) })}
}

// MatchString calls [regexp.Regexp.MatchString].
func (r *Regexp) MatchString(text string) bool {
	return r.compile().MatchString(text)
}

// FindString calls [regexp.Regexp.FindString].
func (r *Regexp) FindString(text string) string {
	return r.compile().FindString(text)
}

// FindStringSubmatch calls [regexp.Regexp.FindStringSubmatch].
func (r *Regexp) FindStringSubmatch(text string) []string {
	return r.compile().FindStringSubmatch(text)
}

// FindAllString calls [regexp.Regexp.FindAllString].
func (r *Regexp) FindAllString(text string, limit int) []string {
	return r.compile().FindAllString(text, limit)
}

// FindAllStringIndex calls [regexp.Regexp.FindAllStringIndex].
func (r *Regexp) FindAllStringIndex(text string, limit int) [][]int {
	return r.compile().FindAllStringIndex(text, limit)
}

// FindAllStringSubmatch calls [regexp.Regexp.FindAllStringSubmatch].
func (r *Regexp) FindAllStringSubmatch(text string, limit int) [][]string {
	return r.compile().FindAllStringSubmatch(text, limit)
}

// ReplaceAllString calls [regexp.Regexp.ReplaceAllString].
func (r *Regexp) ReplaceAllString(text, replacement string) string {
	return r.compile().ReplaceAllString(text, replacement)
}

// ReplaceAllStringFunc calls [regexp.Regexp.ReplaceAllStringFunc].
func (r *Regexp) ReplaceAllStringFunc(text string, replace func(string) string) string {
	return r.compile().ReplaceAllStringFunc(text, replace)
}

// Split calls [regexp.Regexp.Split].
func (r *Regexp) Split(text string, limit int) []string {
	return r.compile().Split(text, limit)
}

// ReplaceAllLiteralString calls [regexp.Regexp.ReplaceAllLiteralString].
func (r *Regexp) ReplaceAllLiteralString(text, replacement string) string {
	return r.compile().ReplaceAllLiteralString(text, replacement)
}
