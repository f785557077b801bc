package shell

import (
	"io/fs"
	"os"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"
)

// maxDirectories limits the directories that the cd commands of one command line may lead to.
const maxDirectories = 8

// IsReadOnly reports whether command provably only reads files in the workspace that are not sensitive.
func IsReadOnly(command string, c Context) bool {
	statements, isParsed := parseStatements(command)
	c, isResolved := c.resolveDirectories()
	if !isParsed || !isResolved {
		return false
	}
	checker := readChecker{contexts: []Context{c}}
	return all(statements, checker.checkStatement)
}

func all[T any](items []T, predicate func(T) bool) bool {
	return !slices.ContainsFunc(items, func(item T) bool { return !predicate(item) })
}

// readChecker checks the statements of one command line, in order.
type readChecker struct {
	// contexts has an element for each possible current directory, since a cd may fail or be skipped.
	contexts []Context
}

func (r *readChecker) checkStatement(statement *syntax.Stmt) bool {
	if !all(statement.Redirs, r.checkRedirect) {
		return false
	}
	if binary, isBinary := statement.Cmd.(*syntax.BinaryCmd); isBinary {
		return r.checkStatement(binary.X) && r.checkStatement(binary.Y)
	}
	argv, ok := readArguments(statement.Cmd)
	switch {
	case !ok:
		return false
	case argv[0] == "cd":
		return len(argv) == 2 && r.addDirectory(argv[1])
	}
	return all(r.contexts, func(c Context) bool { return c.checkCommand(argv[0], argv[1:]) })
}

func (r *readChecker) checkRedirect(redirect *syntax.Redirect) bool {
	target, isLiteral := readLiteral(redirect.Word)
	if !isLiteral || !isStandardDescriptor(redirect.N) {
		return false
	}
	switch redirect.Op {
	case syntax.DplOut:
		return target == "1" || target == "2"
	case syntax.RdrOut:
		return target == os.DevNull
	case syntax.RdrIn:
		return all(r.contexts, func(c Context) bool { return c.isFileReadable(target) })
	}
	return false
}

// addDirectory adds the directories that `cd operand` may lead to. It rejects .., which cd resolves
// before symbolic links, and the operands that select an entry of the directory stack.
func (r *readChecker) addDirectory(operand string) bool {
	if operand == "" || operand[0] == '-' || operand[0] == '+' || slices.Contains(strings.Split(operand, "/"), "..") {
		return false
	}
	for _, c := range r.contexts {
		directory, ok := c.resolveReadablePath(operand)
		if !ok || c.getVariable("CDPATH") != "" {
			return false
		}
		c.Directory = directory
		if !slices.ContainsFunc(r.contexts, func(other Context) bool { return other.Directory == directory }) {
			r.contexts = append(r.contexts, c)
		}
	}
	return len(r.contexts) <= maxDirectories
}

// isPathReadable reports whether the entry operand may be read, or listed if it is a directory.
func (c Context) isPathReadable(operand string) bool {
	_, ok := c.resolveReadablePath(operand)
	return ok
}

// isFileReadable is like [Context.isPathReadable], but is false for a directory.
func (c Context) isFileReadable(operand string) bool {
	resolved, ok := c.resolveReadablePath(operand)
	info, err := os.Stat(resolved)
	return ok && (err != nil || !info.IsDir())
}

// isTreeReadable reports whether a search that follows no symbolic link may read every file under operand.
func (c Context) isTreeReadable(operand string) bool {
	resolved, ok := c.resolveReadablePath(operand)
	return ok && isTreeSafe(resolved, func(path string, entry fs.DirEntry) error {
		if c.IsSensitive(path) || entry.Type()&^(fs.ModeDir|fs.ModeSymlink) != 0 {
			return errUnsafeEntry
		}
		return nil
	})
}
