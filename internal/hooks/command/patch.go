package command

import (
	"path/filepath"
	"strings"

	"mvdan.cc/sh/v3/syntax"
)

const patchDelimiter = "SENTINEL_PATCH"

// Patch is a call of Codex's apply_patch through the shell.
type Patch struct {
	Directory string
	Text      string
}

// ParsePatch recognises a script that consists of `apply_patch` with a here-document or one literal
// argument, optionally after `cd DIRECTORY &&`. directory is the script's working directory.
func ParsePatch(script, directory string) (patch Patch, isPatch bool) {
	if !strings.Contains(script, "*** Begin Patch") {
		return Patch{}, false
	}
	file, err := syntax.NewParser().Parse(strings.NewReader(script), "")
	if err != nil || len(file.Stmts) != 1 {
		return Patch{}, false
	}
	statement := file.Stmts[0]
	if binary, isBinary := statement.Cmd.(*syntax.BinaryCmd); isBinary && binary.Op == syntax.AndStmt {
		args := readLiteralCall(binary.X)
		if len(args) != 2 || args[0] != "cd" {
			return Patch{}, false
		}
		if !filepath.IsAbs(args[1]) {
			args[1] = filepath.Join(directory, args[1])
		}
		statement, directory = binary.Y, filepath.Clean(args[1])
	}
	args := readLiteralCall(statement)
	if len(args) == 0 || args[0] != "apply_patch" && args[0] != "applypatch" || len(args)+len(statement.Redirs) != 2 {
		return Patch{}, false
	}
	patch = Patch{Directory: directory, Text: args[len(args)-1]}
	if len(statement.Redirs) == 1 {
		body := statement.Redirs[0].Hdoc
		if body == nil {
			return Patch{}, false
		}
		// Codex expands nothing in the body. The node's extent includes the closing delimiter.
		patch.Text = script[body.Pos().Offset():body.End().Offset()]
		const endMarker = "*** End Patch"
		if end := strings.LastIndex(patch.Text, endMarker); end >= 0 {
			patch.Text = patch.Text[:end+len(endMarker)]
		}
	}
	isQuotable := !strings.Contains(patch.Text, patchDelimiter) && !strings.ContainsAny(directory, "'\n")
	return patch, isQuotable
}

// Format returns a script that applies exactly p, whether Codex intercepts it or a shell runs it.
func (p Patch) Format() string {
	return "cd '" + p.Directory + "' && apply_patch <<'" + patchDelimiter + "'\n" + strings.TrimSpace(p.Text) + "\n" + patchDelimiter
}

// readLiteralCall returns the words of statement if it is a simple command of literal words.
func readLiteralCall(statement *syntax.Stmt) (args []string) {
	call, isCall := statement.Cmd.(*syntax.CallExpr)
	if !isCall {
		return nil
	}
	for _, word := range call.Args {
		value, isLiteral := readLiteral(word)
		if !isLiteral {
			return nil
		}
		args = append(args, value)
	}
	return args
}
