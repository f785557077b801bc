// Package protect finds the protected files of a workspace before a confined command starts, and
// quarantines those that the command has created.
//
// No confined process may run in the workspace during a call, since the package resolves a path
// more than once.
package protect
