package store

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/sentinel/sentinel/internal/engine/run"
)

// MaxConversationValues limits the size to which [Task.Known] may grow a conversation's value set.
const MaxConversationValues = 100_000

// ErrTooManyValues means that adding [Task.Known] would make a conversation exceed
// [MaxConversationValues].
var ErrTooManyValues = fmt.Errorf("known: the conversation would exceed its limit of %d trusted destinations; send fewer, or use a new key", MaxConversationValues)

// valueChunkSize limits the number of values that one operation inserts, since the operation blocks
// all other writes.
const valueChunkSize = 256

// splitLastChunk splits hashes into leading, whose length is a multiple of valueChunkSize, and last,
// which has at most valueChunkSize elements.
func splitLastChunk(hashes []any) (leading, last []any) {
	index := max(len(hashes)-1, 0) / valueChunkSize * valueChunkSize
	return hashes[:index], hashes[index:]
}

// insertValueChunks adds hashes to the value set of the active run runID, until the set has maxSize
// values. The process submits one chunk at a time, so a transaction contains at most one chunk.
func (s *Store) insertValueChunks(ctx context.Context, runID string, hashes []any, maxSize int64) (isFull bool, err error) {
	for chunk := range slices.Chunk(hashes, valueChunkSize) {
		select {
		case s.chunkSemaphore <- struct{}{}:
		case <-ctx.Done():
			return false, ctx.Err()
		}
		err = s.writer.submitForRun(ctx, runID, unsynced, func(tx *tx) error {
			row, err := tx.loadRun(runID)
			if err == nil && row.Status == run.Running {
				isFull, err = tx.addTrustedHashes(row.valueSet, chunk, maxSize)
			}
			return err
		})
		<-s.chunkSemaphore
		if err != nil || isFull {
			break
		}
	}
	return isFull, err
}

// insertKnownValues adds hashes, the hashes of task.Known, to the newly opened run runID. On failure
// it ends the run, since the caller will not receive the run's token.
func (s *Store) insertKnownValues(ctx context.Context, runID string, task Task, hashes []any) error {
	isFull, err := s.insertValueChunks(ctx, runID, hashes, MaxConversationValues)
	if err == nil && isFull { // concurrent tasks may have filled the set since the first check
		err = s.checkConversationCapacity(ctx, task, hashes)
	}
	if err == nil {
		return nil
	}
	_, finishErr := s.FinishRun(ctx, runID, "its known values were not stored")
	return errors.Join(err, finishErr)
}

var countStoredValuesSQL = `SELECT count(*) FROM vouched WHERE value_set = ? AND hash IN ` + formatInList(valueChunkSize)

// checkConversationCapacity returns [ErrTooManyValues] if the hashes that the task's conversation
// lacks do not fit in its value set. It takes no write lock.
func (s *Store) checkConversationCapacity(ctx context.Context, task Task, hashes []any) error {
	if task.Key == "" || len(hashes) == 0 {
		return nil
	}
	var valueSet int64
	var size int
	err := s.newReader(ctx).queryRow(`SELECT number, size FROM value_sets WHERE number = (SELECT value_set FROM runs
		WHERE tenant = ? AND user_name = ? AND kind = ? AND key = ? ORDER BY number DESC LIMIT 1)`, task.Tenant, task.User, run.KindTask, task.Key).Scan(&valueSet, &size)
	freeCount := max(MaxConversationValues-size, 0)
	if err != nil || len(hashes) <= freeCount {
		return mapNoRows(err, nil)
	}
	missingCount := 0
	for chunk := range slices.Chunk(hashes, valueChunkSize) {
		storedCount, err := scanColumn[int](s.newReader(ctx).queryRow(countStoredValuesSQL, appendPadded([]any{valueSet}, chunk, valueChunkSize)...))
		if err != nil {
			return err
		}
		missingCount += len(chunk) - storedCount
		if missingCount > freeCount {
			return ErrTooManyValues
		}
	}
	return nil
}
