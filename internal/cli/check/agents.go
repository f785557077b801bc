package check

import (
	"context"
	"os"

	"github.com/sentinel/sentinel/internal/cli/install"
)

// checkAgents adds to r which coding agents are guarded, and whether their sandbox works. It adds
// nothing for a user who has none.
func (r *Report) checkAgents(ctx context.Context) {
	home, err := os.UserHomeDir()
	if err != nil {
		return
	}
	if r.Agents, err = install.Inspect(install.Options{Home: home}); err != nil {
		r.Warnings = append(r.Warnings, err.Error())
	}
	if len(r.Agents) == 0 && err == nil {
		return
	}
	r.Sandbox = install.CheckSandbox(ctx)
	for _, agent := range r.Agents {
		for _, obstacle := range agent.Obstacles {
			r.Warnings = append(r.Warnings, agent.Title+": "+obstacle)
		}
	}
}
