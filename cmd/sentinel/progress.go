package main

import (
	"os"
	"time"

	"github.com/schollz/progressbar/v3"
)

// progressBar shows an operation's progress on standard error if that is a terminal, and nothing otherwise.
type progressBar struct {
	description string
	isVisible   bool
	bar         *progressbar.ProgressBar // nil until the first update
	totalCount  int64
}

func newProgressBar(description string) *progressBar {
	return &progressBar{description: description, isVisible: isTerminal(os.Stderr)}
}

// setProgress updates the bar. totalCount is -1 if it is unknown.
func (p *progressBar) setProgress(doneCount, totalCount int64) {
	if !p.isVisible || totalCount == 0 {
		return
	}
	if p.bar == nil || totalCount != p.totalCount {
		p.clear()
		p.totalCount = totalCount
		p.bar = progressbar.NewOptions64(totalCount,
			progressbar.OptionSetWriter(os.Stderr), progressbar.OptionSetDescription(p.description), progressbar.OptionShowCount(),
			progressbar.OptionThrottle(100*time.Millisecond), progressbar.OptionSetRenderBlankState(true),
			progressbar.OptionSetSpinnerChangeInterval(0), progressbar.OptionSetWidth(20), progressbar.OptionClearOnFinish())
	}
	_ = p.bar.Set64(doneCount) // a display error must not fail the operation
}

// clear erases the bar.
func (p *progressBar) clear() {
	if p.bar != nil {
		_ = p.bar.Clear() // a display error must not fail the operation
	}
}
