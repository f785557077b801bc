package store

import "testing"

func TestReadOnWriteConnectionSeesOnlyCommittedData(t *testing.T) {
	runOnBothBackends(t, func(t *testing.T, b testDatabase) {
		s := b.mustOpenStore()
		s.ReadOnWriteConnection()
		initial := must(s.GetVersions(t.Context())).Settings
		var concurrent int64
		mustSucceed(s.writer.submit(t.Context(), unsynced, func(transaction *tx) error {
			err := transaction.exec(`UPDATE state SET settings_version = settings_version + 1`)
			concurrent = must(s.GetVersions(t.Context())).Settings
			return err
		}))
		if committed := must(s.GetVersions(t.Context())).Settings; concurrent != initial || committed != initial+1 {
			t.Errorf("settings version: %d initially, %d during the transaction and %d after it", initial, concurrent, committed)
		}
	})
}
