package main

import (
	"bufio"
	"fmt"
	"maps"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/sentinel/sentinel/internal/admin"
	"github.com/sentinel/sentinel/internal/engine/run"
	"github.com/sentinel/sentinel/internal/store"
)

// formatWatchPrompt returns the prompt for approval.
func formatWatchPrompt(approval run.Approval) string {
	if choiceCount := len(listOfferedChoices(approval)); choiceCount > 0 {
		return fmt.Sprintf("[a]pprove once, approve with a choice [1-%d], [d]eny, or Enter to skip: ", choiceCount)
	}
	return "[a]pprove once, [d]eny, or Enter to skip: "
}

// parseWatchInput returns the response to approval that line selects.
func parseWatchInput(approval run.Approval, line string) (response admin.ApprovalResponse, isValid bool) {
	switch line {
	case "a", "approve":
		return admin.ApprovalResponse{Resolution: run.Approved}, true
	case "r", "remember":
		return admin.ApprovalResponse{Resolution: run.Approved, Remember: true}, true
	case "d", "deny":
		return admin.ApprovalResponse{Resolution: run.Denied}, true
	}
	choices := listOfferedChoices(approval)
	number, err := strconv.Atoi(line)
	if err != nil || number < 1 || number > len(choices) {
		return admin.ApprovalResponse{}, false
	}
	return admin.ApprovalResponse{Resolution: run.Approved, Choice: choices[number-1].Choice}, true
}

// watcher prints each approval once. On a terminal it prompts for one approval at a time; otherwise it
// only prints them, and the approver resolves them with another command.
type watcher struct {
	storeInvocation
	lines      <-chan string // nil unless standard input is a terminal
	printedIDs map[string]bool
	prompted   *run.Approval // the approval that the next input line resolves
}

func watchApprovals(c storeInvocation) error {
	w := &watcher{storeInvocation: c, printedIDs: map[string]bool{}}
	if isTerminal(os.Stdin) && !isJSONRequested(c.Command) {
		w.lines = readInputLines()
	}
	if err := c.store.RecordApproverHeartbeat(c.Context()); err != nil {
		return err
	}
	c.PrintErrln("Watching for approvals. Calls now wait for your decision; Ctrl-C stops.")
	heartbeat, poll := time.Tick(store.ApproverHeartbeatInterval), time.Tick(200*time.Millisecond)
	for {
		var err error
		select {
		case <-c.Context().Done():
			return nil
		case <-heartbeat:
			err = c.store.RecordApproverHeartbeat(c.Context())
		case <-poll:
			err = w.printNewApprovals()
		case line, more := <-w.lines:
			if !more {
				return nil
			}
			w.handleInputLine(line)
		}
		if err != nil && c.Context().Err() == nil { // a query cancelled by Ctrl-C is not a failure
			return err
		}
	}
}

func readInputLines() <-chan string {
	lines := make(chan string)
	go func() {
		defer close(lines)
		for input := bufio.NewScanner(os.Stdin); input.Scan(); {
			lines <- strings.ToLower(strings.TrimSpace(input.Text()))
		}
	}()
	return lines
}

func (w *watcher) printNewApprovals() error {
	// w.prompted stays set until a line is read, even if another process has resolved that approval, so
	// that late input cannot resolve the next approval.
	if w.prompted != nil {
		return nil
	}
	pendingIDs, err := w.store.ListApprovalIDs(w.Context())
	if err != nil || !slices.ContainsFunc(pendingIDs, func(id string) bool { return !w.printedIDs[id] }) {
		return err
	}
	maps.DeleteFunc(w.printedIDs, func(id string, _ bool) bool { return !slices.Contains(pendingIDs, id) })
	approvals, err := w.store.ListApprovals(w.Context())
	if err != nil {
		return err
	}
	if w.lines != nil {
		slices.Reverse(approvals) // newest first, because their calls are the most likely to be still waiting
	}
	for _, approval := range approvals {
		if w.printedIDs[approval.ID] {
			continue
		}
		w.printedIDs[approval.ID] = true
		if err := printResult(w.Command, approval, "\n"+describeApproval(approval)); err != nil {
			return err
		}
		if w.lines != nil && approval.CheckApprover(run.Operator) == nil {
			w.prompted = &approval
			w.PrintErr(formatWatchPrompt(approval))
			break
		}
	}
	return nil
}

func (w *watcher) handleInputLine(line string) {
	if w.prompted == nil || line == "" {
		w.prompted = nil
		return
	}
	response, isValid := parseWatchInput(*w.prompted, line)
	if !isValid {
		w.PrintErr("That is not a choice. ", formatWatchPrompt(*w.prompted))
		return
	}
	if err := resolveApproval(w.storeInvocation, w.prompted.ID, response); err != nil {
		w.PrintErrln(err)
	}
	w.prompted = nil
}
