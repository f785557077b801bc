// Package command turns a coding agent's shell script into a plan, formats the command line that
// replaces the script, and executes the plan.
//
// Nothing that the agent wrote runs outside the sandbox, except the literal arguments of
// `sentinel unconfined`. The agent's own `sentinel sandbox` and `sentinel unconfined` are parsed here
// and never executed, so neither their spelling nor their flags can add a permission.
package command

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"
)

// MaxScriptBytes keeps a rewritten command below Linux's limit of 128 KiB on one argument.
const MaxScriptBytes = 64 << 10

// Operator joins two steps, with its meaning in the shell.
type Operator string

// The operators.
const (
	Sequence Operator = ";"
	And      Operator = "&&"
	Or       Operator = "||"
	Pipe     Operator = "|"
)

// Step is a node of a plan: two steps and an operator, a confined script, or an unconfined program.
type Step struct {
	Operator Operator `json:"operator,omitempty"`
	Left     *Step    `json:"left,omitempty"`
	Right    *Step    `json:"right,omitempty"`

	Script string   `json:"script,omitempty"`
	Hosts  []string `json:"hosts,omitempty"` // the hosts that Script may reach

	UnconfinedArgs []string `json:"unconfined_args,omitempty"`
	MergesStderr   bool     `json:"merges_stderr,omitempty"` // 2>&1 on UnconfinedArgs

	// IsRemoteRead makes Script run unconfined, if [shell.ParseNetworkRead] accepts it.
	IsRemoteRead bool `json:"is_remote_read,omitempty"`
}

// Plan is a parsed script.
type Plan struct {
	Root *Step
	// Hosts lists the hosts of all steps, sorted.
	Hosts []string
	// HasUnconfinedStep reports whether the script invokes `sentinel unconfined`.
	HasUnconfinedStep bool

	commands []simpleCommand // each invocation, with and without its prefix
}

var errNestedInvocation = errors.New("`sentinel unconfined` and `sentinel sandbox --allow-host` must be top-level commands, " +
	"joined to others only by ;, &&, || or |; put a loop, subshell or background job inside, as in `sentinel unconfined -- sh -c '...'`")

// Parse returns the plan of script. program is the path of Sentinel's executable.
func Parse(script, program string) (*Plan, error) {
	file, err := parseScript(script)
	if err != nil {
		return nil, err
	}
	p := &planner{program: program}
	root, err := p.planStatements(file.Stmts)
	if err != nil {
		return nil, err
	}
	if p.invocationCount == 0 {
		root = &Step{Script: script}
	}
	slices.Sort(p.plan.Hosts)
	p.plan.Root, p.plan.Hosts = root, slices.Compact(p.plan.Hosts)
	p.plan.commands = append(p.plan.commands, listSimpleCommands(file)...)
	return &p.plan, nil
}

func parseScript(script string) (*syntax.File, error) {
	if len(script) > MaxScriptBytes {
		return nil, fmt.Errorf("the command exceeds the limit of %d bytes; write long text to a file first", MaxScriptBytes)
	}
	file, err := syntax.NewParser().Parse(strings.NewReader(script), "")
	if err != nil {
		return nil, fmt.Errorf("the command is not valid Bash: %w", err)
	}
	return file, nil
}

// IsSingleScript reports whether the plan is one confined script that reaches no host.
func (p *Plan) IsSingleScript() bool {
	return p.Root.Operator == "" && len(p.Hosts) == 0 && !p.HasUnconfinedStep
}

// RemoveConfinement makes every script under s an unconfined step.
func (s *Step) RemoveConfinement() {
	if s.Operator != "" {
		s.Left.RemoveConfinement()
		s.Right.RemoveConfinement()
	} else if s.UnconfinedArgs == nil {
		*s = Step{UnconfinedArgs: []string{shellName, "-c", s.Script}}
	}
}

// planner builds one plan. It removes the prefix of each invocation from the syntax tree.
type planner struct {
	program         string
	plan            Plan
	invocationCount int
}

// planStatements keeps consecutive statements without an invocation in one script, so that they share
// shell variables.
func (p *planner) planStatements(statements []*syntax.Stmt) (*Step, error) {
	var root *Step
	operator := Sequence
	for len(statements) > 0 {
		count := slices.IndexFunc(statements, p.hasInvocation)
		if count < 0 {
			count = len(statements)
		}
		group := &syntax.File{Stmts: statements[:max(count, 1)]}
		statements = statements[len(group.Stmts):]
		step, err := p.planGroup(group)
		if err != nil {
			return nil, err
		}
		if root == nil {
			root = step
		} else {
			root = &Step{Operator: operator, Left: root, Right: step}
		}
		if mayExitOnError(group) {
			operator = And
		}
	}
	return root, nil
}

func (p *planner) planGroup(group *syntax.File) (*Step, error) {
	if len(group.Stmts) == 1 {
		return p.planStatement(group.Stmts[0])
	}
	return &Step{Script: formatNode(group)}, nil
}

var operators = map[syntax.BinCmdOperator]Operator{syntax.AndStmt: And, syntax.OrStmt: Or, syntax.Pipe: Pipe}

func (p *planner) planStatement(statement *syntax.Stmt) (*Step, error) {
	if !p.hasInvocation(statement) {
		return &Step{Script: formatNode(statement)}, nil
	}
	if statement.Background || statement.Negated || statement.Coprocess {
		return nil, errNestedInvocation
	}
	if call, isCall := statement.Cmd.(*syntax.CallExpr); isCall && p.isInvocation(call) {
		return p.planInvocation(statement, call)
	}
	binary, isBinary := statement.Cmd.(*syntax.BinaryCmd)
	if !isBinary || operators[binary.Op] == "" || len(statement.Redirs) > 0 {
		return nil, errNestedInvocation
	}
	left, err := p.planStatement(binary.X)
	if err != nil {
		return nil, err
	}
	right, err := p.planStatement(binary.Y)
	return &Step{Operator: operators[binary.Op], Left: left, Right: right}, err
}

func (p *planner) hasInvocation(statement *syntax.Stmt) bool {
	return hasCall(statement, p.isInvocation)
}

// mayExitOnError reports whether node calls exit or `set -e`. Each step has its own shell, so the
// steps that follow node are then joined with &&.
func mayExitOnError(node syntax.Node) bool {
	return hasCall(node, func(call *syntax.CallExpr) bool {
		name := call.Args[0].Lit()
		return name == "exit" || name == "set" && len(call.Args) > 1 && strings.HasPrefix(call.Args[1].Lit(), "-e")
	})
}

// hasCall reports whether matches is true for a simple command under node that has a command name.
func hasCall(node syntax.Node, matches func(*syntax.CallExpr) bool) bool {
	for descendant := range syntax.Preorder(node) {
		if call, isCall := descendant.(*syntax.CallExpr); isCall && len(call.Args) > 0 && matches(call) {
			return true
		}
	}
	return false
}

func formatNode(node syntax.Node) string {
	var text strings.Builder
	_ = syntax.NewPrinter().Print(&text, node) // it fails only for an unsupported node type
	return text.String()
}
