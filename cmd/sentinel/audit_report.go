package main

import (
	"cmp"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/sentinel/sentinel/internal/config"
	"github.com/sentinel/sentinel/internal/observe"
	"github.com/sentinel/sentinel/internal/store"
)

func newReportCommand() *cobra.Command {
	var query store.ObservationQuery
	var since string
	cmd := withStore(&cobra.Command{Use: "report", Short: "Summarise the calls that observe mode allowed, and suggest known entries"}, func(c storeInvocation) (err error) {
		query.Since, err = observe.ParseSince(c.Context(), c.store, since)
		if errors.Is(err, observe.ErrInvalidSince) {
			return config.Invalid(fmt.Errorf("--%w", err))
		} else if err != nil {
			return err
		}
		bar := newProgressBar("Reading observed calls")
		report, err := observe.BuildReport(c.Context(), c.store, query, bar.setProgress)
		bar.clear()
		if err != nil {
			return err
		}
		return printResult(c.Command, report, formatObserveReport(report))
	})
	cmd.Flags().StringVar(&since, "since", "", "only calls after `START`: a duration such as 24h or 7d, a date, an RFC 3339 time or an event ID")
	cmd.Flags().StringVar(&query.Tenant, "tenant", "", "only the calls of `TENANT`")
	return cmd
}

func formatObserveReport(report observe.Report) string {
	if report.CallCount == 0 {
		return "No call was observed. With `mode: observe` in the policy, calls that need approval because of taint run and are reported here."
	}
	var tools, destinations, users [][]string
	for _, row := range report.Tools {
		tools = append(tools, []string{strconv.FormatInt(row.CallCount, 10), row.Tool, row.RuleID})
	}
	for _, row := range report.Destinations {
		destinations = append(destinations, []string{strconv.FormatInt(row.CallCount, 10), row.Kind, row.Text})
	}
	for _, row := range report.Users {
		users = append(users, []string{strconv.FormatInt(row.CallCount, 10), row.Tenant, cmp.Or(row.User, "-")})
	}
	sections := []string{
		fmt.Sprintf("Calls that would have needed approval: %d\n", report.CallCount),
		formatTable("", []string{"CALLS", "TOOL", "RULE"}, tools),
		formatTable("No call had an untrusted destination.\n", []string{"CALLS", "KIND", "DESTINATION"}, destinations),
		formatTable("", []string{"CALLS", "TENANT", "USER"}, users),
	}
	if report.IsTruncated {
		sections = append(sections, "Only the most frequent rows are shown. Narrow the report with --since or --tenant.\n")
	}
	if report.PolicyText != "" {
		sections = append(sections, "# "+report.Warning+"\n"+report.PolicyText)
	}
	return strings.Join(sections, "\n")
}
