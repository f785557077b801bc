package store

import (
	"context"
	"slices"

	"github.com/sentinel/sentinel/internal/engine/run"
)

// resolutionBatchSize is the number of ids in one query.
const resolutionBatchSize = 32

var selectResolutions = `SELECT id, answer FROM approvals WHERE expires_at > ? AND id IN ` + formatInList(resolutionBatchSize)

// ReadResolutions returns the resolution of each approval in ids that exists and has not expired.
func (s *Store) ReadResolutions(ctx context.Context, ids []string) (map[string]run.Resolution, error) {
	type resolvedApproval struct {
		id         string
		resolution run.Resolution
	}
	scanRow := func(row scanner) (approval resolvedApproval, err error) {
		err = row.Scan(&approval.id, &approval.resolution)
		return approval, err
	}
	resolutions := make(map[string]run.Resolution, len(ids))
	for batch := range slices.Chunk(ids, resolutionBatchSize) {
		args := appendPadded([]any{s.now().UnixMicro()}, batch, resolutionBatchSize)
		approvals, err := queryAll(s.newReader(ctx), scanRow, selectResolutions, args...)
		if err != nil {
			return nil, err
		}
		for _, approval := range approvals {
			resolutions[approval.id] = approval.resolution
		}
	}
	return resolutions, nil
}
