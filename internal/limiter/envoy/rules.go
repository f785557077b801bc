package envoy

import (
	"strings"

	"google.golang.org/protobuf/types/known/structpb"
)

// Rules are the rate limits of every domain in a configuration directory. They are immutable.
type Rules struct {
	domains    map[string]*node
	limitCount int
}

// DomainCount returns the number of domains.
func (r *Rules) DomainCount() int { return len(r.domains) }

// LimitCount returns the number of descriptors that have a rate_limit.
func (r *Rules) LimitCount() int { return r.limitCount }

// entry is one key and value of a descriptor. In a file, an empty value matches every value.
type entry struct{ key, value string }

// node is a domain, or one item of a descriptors list.
type node struct {
	entry
	rule     *rule // nil if the item has no rate_limit
	children map[entry]*node
	// wildcards lists the children whose value contains *, by key and in the file's order.
	wildcards map[string][]*node
	// literals is the value split at each *.
	literals []string
	// sharesCounter is set if all values that match the wildcard have one counter.
	sharesCounter bool
	// hasValueInMetrics is set if the metric label shows the request's value.
	hasValueInMetrics bool
}

// rule is a rate_limit with the settings of its descriptor.
type rule struct {
	limit  *rateLimit // nil if the rule is unlimited
	window window
	// path is the chain of nodes that matches a descriptor, one for each entry. It is nil for an override.
	path     []*node
	label    string // the value of the metric label "rule"
	replaces []string
	metadata *structpb.Struct

	isShadow, isQuota, hasDetailedMetric bool
}

// findRule returns the rule of the node that entries lead to from n, or nil. It does not backtrack.
func (n *node) findRule(entries []*descriptorEntry) *rule {
	for _, e := range entries {
		n = n.findChild(entry{e.GetKey(), e.GetValue()})
		if n == nil {
			return nil
		}
	}
	return n.rule
}

// findChild returns the child with the value of e, or else the first wildcard that matches it, or else
// the child with no value, or nil.
func (n *node) findChild(e entry) *node {
	if child := n.children[e]; child != nil && e.value != "" {
		return child
	}
	for _, child := range n.wildcards[e.key] {
		if matchWildcard(child.literals, e.value) {
			return child
		}
	}
	return n.children[entry{key: e.key}]
}

// matchWildcard reports whether value consists of the two or more literals, with any text between them.
func matchWildcard(literals []string, value string) bool {
	lastIndex := len(literals) - 1
	value, hasPrefix := strings.CutPrefix(value, literals[0])
	value, hasSuffix := strings.CutSuffix(value, literals[lastIndex])
	isMatch := hasPrefix && hasSuffix
	for i := 1; i < lastIndex && isMatch; i++ {
		_, value, isMatch = strings.Cut(value, literals[i])
	}
	return isMatch
}
