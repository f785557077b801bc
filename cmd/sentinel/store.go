package main

import (
	"encoding/hex"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/sentinel/sentinel/internal/app"
)

const copySummaryFormat = `Copied %d events, %d runs and all other rows from %s to %s.
Every row was read back, and the copied audit log passed verification.
head %s

Give every replica this SENTINEL_DATABASE_URL and SENTINEL_SECRET_KEY, and the same tokens.
The key is not in the database, and the store is useless without it: keep a copy with your secrets.
The SQLite store is unchanged, and receives no further writes.`

func newStoreCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "copy",
		Short: "Copy the data directory's SQLite store to the empty PostgreSQL database at database_url",
		Long: "Copy the data directory's SQLite store to the empty PostgreSQL database at database_url, and verify it there.\n" +
			"Stop Sentinel first, and set SENTINEL_SECRET_KEY to the store's key: the text of secret.key, if that is in the data directory.",
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			cfg, err := loadConfig(cmd)
			if err != nil {
				return err
			}
			bar := newProgressBar("Copying and verifying")
			copied, err := app.CopyStore(cmd.Context(), cfg, bar.setProgress)
			bar.clear()
			if err != nil {
				return err
			}
			head := hex.EncodeToString(copied.Bounds.Head.Hash[:])
			return printResult(cmd, map[string]any{"rows": copied.Rows, "last_event_id": copied.Bounds.Head.EventID, "head": head},
				fmt.Sprintf(copySummaryFormat, copied.Rows["events"], copied.Rows["runs"], cfg.DataDir, cfg.Postgres, head))
		},
	}
	addJSONFlag(cmd)
	return newCommandGroup("store", "Move the store to PostgreSQL", cmd)
}
