package command

import (
	"errors"
	"fmt"
	"os"
	"path"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/expand"
	"mvdan.cc/sh/v3/syntax"

	"github.com/sentinel/sentinel/internal/sandbox"
)

var (
	errSandboxUsage    = errors.New("the usage is `sentinel sandbox [--allow-host HOST]... -- COMMAND`, with literal hosts")
	errUnconfinedUsage = errors.New("the usage is `sentinel unconfined -- COMMAND`, with literal arguments and no redirection except 2>&1; " +
		"for variables, substitutions or redirections, write `sentinel unconfined -- sh -c '...'`")
)

// isInvocation reports whether call is `sentinel sandbox` or `sentinel unconfined`, other than a
// request for help.
func (p *planner) isInvocation(call *syntax.CallExpr) bool {
	if len(call.Args) < 3 {
		return false
	}
	subcommand, _ := readLiteral(call.Args[1])
	if subcommand != "sandbox" && subcommand != "unconfined" || slices.Contains([]string{"-h", "--help"}, call.Args[2].Lit()) {
		return false
	}
	name, _ := readLiteral(call.Args[0])
	return name == p.program || path.Base(name) == "sentinel"
}

func (p *planner) planInvocation(statement *syntax.Stmt, call *syntax.CallExpr) (*Step, error) {
	p.invocationCount++
	p.plan.commands = append(p.plan.commands, listSimpleCommands(statement)...)
	subcommand, _ := readLiteral(call.Args[1])
	hosts, words, err := parseFlags(call.Args[2:])
	call.Args = words
	if subcommand == "unconfined" {
		if err != nil || len(hosts) > 0 {
			return nil, errUnconfinedUsage
		}
		p.plan.HasUnconfinedStep = true
		return planUnconfined(statement, call)
	}
	if err != nil {
		return nil, err
	}
	if p.hasInvocation(statement) {
		return nil, errNestedInvocation
	}
	p.plan.Hosts = append(p.plan.Hosts, hosts...)
	return &Step{Script: formatNode(statement), Hosts: hosts}, nil
}

// parseFlags returns the normalised values of --allow-host, and the words of the command that follows.
func parseFlags(words []*syntax.Word) (hosts []string, rest []*syntax.Word, err error) {
	for len(words) > 0 {
		flag, _ := readLiteral(words[0])
		if !strings.HasPrefix(flag, "-") {
			break
		}
		words = words[1:]
		if flag == "--" {
			break
		}
		name, host, hasValue := strings.Cut(flag, "=")
		if !hasValue && len(words) > 0 {
			host, _ = readLiteral(words[0])
			words = words[1:]
		}
		if name != "--allow-host" || host == "" {
			return nil, nil, errSandboxUsage
		}
		host, err = sandbox.NormalizeHost(host)
		if err != nil {
			return nil, nil, fmt.Errorf("--allow-host: %w", err)
		}
		hosts = append(hosts, host)
	}
	if len(words) == 0 {
		return nil, nil, errSandboxUsage
	}
	return hosts, words, nil
}

func planUnconfined(statement *syntax.Stmt, call *syntax.CallExpr) (*Step, error) {
	step := &Step{}
	for _, word := range call.Args {
		argument, isLiteral := readLiteral(word)
		if !isLiteral {
			return nil, errUnconfinedUsage
		}
		step.UnconfinedArgs = append(step.UnconfinedArgs, argument)
	}
	for _, redirect := range statement.Redirs {
		if redirect.Op != syntax.DplOut || redirect.N == nil || redirect.N.Value != "2" || redirect.Word.Lit() != "1" {
			return nil, errUnconfinedUsage
		}
		step.MergesStderr = true
	}
	if len(call.Assigns) > 0 {
		return nil, errUnconfinedUsage
	}
	return step, nil
}

// readLiteral returns the value of word without its quotes, and with a leading ~ expanded. isLiteral
// is false if word has a parameter, command, arithmetic or brace expansion. Wildcards stay literal.
func readLiteral(word *syntax.Word) (value string, isLiteral bool) {
	for node := range syntax.Preorder(word) {
		switch node.(type) {
		case *syntax.Word, *syntax.Lit, *syntax.SglQuoted, *syntax.DblQuoted:
		default:
			return "", false
		}
	}
	if hasBraceExpansion(word) {
		return "", false
	}
	fields, err := expand.Fields(&expand.Config{Env: expand.ListEnviron("HOME=" + os.Getenv("HOME"))}, word)
	if err != nil || len(fields) != 1 {
		return "", false
	}
	return fields[0], true
}

func hasBraceExpansion(word *syntax.Word) bool {
	split := &syntax.Word{Parts: slices.Clone(word.Parts)}
	syntax.SplitBraces(split)
	return slices.ContainsFunc(split.Parts, func(part syntax.WordPart) bool {
		_, isExpansion := part.(*syntax.BraceExp)
		return isExpansion
	})
}
