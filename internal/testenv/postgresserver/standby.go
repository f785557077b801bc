package postgresserver

import "time"

// requireSynchronousStandbySQL fails unless a standby confirms the commits of the server.
const requireSynchronousStandbySQL = `DO $$ BEGIN
	ASSERT EXISTS (SELECT 1 FROM pg_stat_replication WHERE sync_state = 'sync'), 'no standby is synchronous';
END $$`

// StartSynchronousStandby starts a streaming standby from a base backup of s. From its return on, a
// commit on s with synchronous_commit on waits for the standby.
func (s *Server) StartSynchronousStandby() (*Server, error) {
	standby, err := startServer(s.Password, s.settings, func(standby *Server) error {
		return standby.runProgram("pg_basebackup", "-D", "data", "-d", s.formatURL("postgres"), "--write-recovery-conf", "--checkpoint", "fast", "--no-sync")
	})
	if err != nil {
		return nil, err
	}
	// The setting follows the backup, so that the standby does not wait for a standby of its own once promoted.
	if err := s.enableSynchronousReplication(); err != nil {
		standby.Close()
		return nil, err
	}
	return standby, nil
}

func (s *Server) enableSynchronousReplication() error {
	if err := s.execute(`ALTER SYSTEM SET synchronous_standby_names = '*'`, `SELECT pg_reload_conf()`); err != nil {
		return err
	}
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(50 * time.Millisecond) {
		if err := s.execute(requireSynchronousStandbySQL); err == nil || time.Now().After(deadline) {
			return err
		}
	}
}

// Promote makes a standby writable.
func (s *Server) Promote() error { return s.execute(`SELECT pg_promote()`) }
