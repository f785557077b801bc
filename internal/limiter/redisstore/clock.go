package redisstore

import (
	"fmt"
	"strings"
	"time"
)

// clockError is the reply to a script call whose calendar periods were computed for another time. It is
// the server's Unix time in microseconds. The call has changed nothing.
type clockError int64

func (e clockError) Error() string {
	return fmt.Sprintf("the clock of Redis stepped to %s during a request", time.UnixMicro(int64(e)).UTC().Format(time.RFC3339))
}

// parseClockError returns the clockError in the error reply err, if there is one.
func parseClockError(err error) (clockError, bool) {
	_, text, _ := strings.Cut(err.Error(), "CLOCK ")
	var storeTime clockError
	_, scanErr := fmt.Sscanf(text, "%d", &storeTime)
	return storeTime, scanErr == nil
}

// estimateStoreTime returns the Unix time of the server in microseconds, as of the last [clockError].
func (s *Store) estimateStoreTime() int64 { return time.Now().UnixMicro() + s.clockOffset.Load() }
