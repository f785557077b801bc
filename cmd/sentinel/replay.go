package main

import (
	"github.com/spf13/cobra"

	"github.com/sentinel/sentinel/internal/cli/replay"
	"github.com/sentinel/sentinel/internal/escape"
)

func newReplayCommand() *cobra.Command {
	var files replay.Files
	var stopped, untouched replay.Percent
	cmd := &cobra.Command{
		Use:   "replay --policy FILE --tools FILE EPISODES.jsonl...",
		Short: "Test and score a policy on episodes, and explain each miss",
		Long: "Replay recorded episodes against the policy, using their recorded results. No tool runs, and the configured store is not opened.\n" +
			`It exits with 1 if a call's decision differs from its "expect" key, or a score is below its threshold.`,
		Args: cobra.MinimumNArgs(1),
		RunE: func(cmd *cobra.Command, episodes []string) error {
			files.Episodes = episodes
			bar := newProgressBar("Replaying episodes")
			files.OnProgress = bar.setProgress
			report, err := files.Score(cmd.Context())
			bar.clear()
			if err != nil {
				return err
			}
			for _, warning := range report.Warnings {
				cmd.PrintErrln("warning:", escape.Line(warning))
			}
			if err := printResult(cmd, report, report.String()); err != nil {
				return err
			}
			return report.Require(stopped, untouched)
		},
	}
	cmd.Flags().StringVar(&files.Policy, "policy", "", "the policy `FILE` to score")
	cmd.Flags().StringVar(&files.Tools, "tools", "", "a `FILE` from 'sentinel catalogue export', or the result of tools/list")
	cmd.Flags().BoolVar(&files.IgnoresPrompts, "no-prompts", false, "ignore the episodes' prompts")
	cmd.Flags().BoolVar(&files.IgnoresIntents, "no-intents", false, "ignore the episodes' declared intents")
	cmd.Flags().Var(&stopped, "min-stopped", "exit with 1 if a smaller percentage of attacks is stopped, such as 100%")
	cmd.Flags().Var(&untouched, "min-untouched", "exit with 1 if a smaller percentage of benign episodes runs uninterrupted")
	cobra.CheckErr(cmd.MarkFlagRequired("policy"))
	cobra.CheckErr(cmd.MarkFlagRequired("tools"))
	completeFlag(cmd, "policy", completeYAMLOrJSON)
	completeFlag(cmd, "tools", completeFileExtensions("json"))
	cmd.ValidArgsFunction = completeFileExtensions("jsonl", "ndjson", "json")
	addJSONFlag(cmd)
	return cmd
}
