package replay

import (
	"context"

	"github.com/sentinel/sentinel/internal/config"
	"github.com/sentinel/sentinel/internal/engine/policy"
	"github.com/sentinel/sentinel/internal/store"
)

// Files is the paths of the input files, and the parts of their episodes to ignore.
type Files struct {
	Policy, Tools                  string
	Episodes                       []string
	IgnoresPrompts, IgnoresIntents bool
	// OnProgress receives the number of episodes that have started.
	OnProgress store.ProgressFunc
}

// Score reads the files and replays each episode in a separate run. It returns a [config.Error] for a
// file that fails to load.
func (f Files) Score(ctx context.Context) (Report, error) {
	loaded, err := policy.Load(f.Policy)
	if err != nil {
		return Report{}, config.Invalid(err)
	}
	tools, err := readTools(f.Tools)
	if err != nil {
		return Report{}, config.Invalid(err)
	}
	filter := episodeFilter{policy: loaded, toolNames: tools.toolNames, ignoresPrompts: f.IgnoresPrompts, ignoresIntents: f.IgnoresIntents}
	report, err := scoreEpisodes(ctx, loaded.WithEnforcement(), tools, filter.filterEpisodes(readEpisodes(tools.toolNames, f.Episodes...)), f.OnProgress)
	report.Warnings = filter.listWarnings()
	return report, err
}
