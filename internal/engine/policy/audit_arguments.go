package policy

import (
	"slices"

	"github.com/sentinel/sentinel/internal/engine/audit"
	"github.com/sentinel/sentinel/internal/strictdecode"
)

// AuditArguments returns the names of the arguments that the audit log stores in the clear.
func (v *Verdict) AuditArguments() []string {
	if v.entry == nil {
		return nil
	}
	return v.entry.auditArguments
}

// setAuditArguments validates and sets names, the value of the audit_arguments key at node.
func (e *Entry) setAuditArguments(node strictdecode.Value, names []string) {
	if len(names) > audit.MaxClearArguments {
		node.Errorf("must list at most %d arguments", audit.MaxClearArguments)
	}
	for i, name := range names {
		if !audit.IsClearArgumentName(name) {
			node.Index(i).Errorf("must be the name of one argument, of at most 64 bytes and without *, quotes or control characters")
		} else if slices.Contains(names[:i], name) {
			node.Index(i).Errorf("is listed twice")
		}
	}
	// As a referenced argument, a name cannot evade the audit log by a change of case.
	e.auditArguments, e.ReferencedArguments = names, append(e.ReferencedArguments, names...)
}
