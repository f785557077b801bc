package store

import (
	"context"
	"encoding/binary"
	"slices"
	"sort"
	"strconv"

	"github.com/sentinel/sentinel/internal/engine/audit"
	"github.com/sentinel/sentinel/internal/engine/run"
	"github.com/sentinel/sentinel/internal/rawjson"
)

// tokenHashBytes is the size of each hash in grants.token_hashes. The hashes are keyed, so
// an attacker cannot search for a collision.
const tokenHashBytes = 8

// maxPromptCacheBytes limits the token hash cache. Each entry costs the size of its hashes plus
// cacheEntryOverhead bytes.
const (
	maxPromptCacheBytes = 32 << 20
	cacheEntryOverhead  = 128
)

// promptCoverage is the coverage that every prompt grant is stored and looked up with.
var promptCoverage = run.Coverage{Width: run.WidthPrompt}

// hashToken returns a keyed hash of token and runID. Including runID hides which runs share a token.
func (s *Store) hashToken(runID string, token run.Destination) uint64 {
	sum := s.keys.Value.Sum([]byte(runID), []byte(token.Kind), []byte(token.Text), []byte(run.WidthPrompt))
	return binary.BigEndian.Uint64(sum[:])
}

// AddPrompt stores keyed hashes of a prompt's tokens as one grant of target, and returns its id.
// It fails with [run.ErrEnded] or [run.ErrTooManyPrompts].
func (s *Store) AddPrompt(ctx context.Context, target run.Run, tokens []run.Destination, actor audit.Actor) (grantID string, err error) {
	hashes := make([]uint64, len(tokens))
	for i, token := range tokens {
		hashes[i] = s.hashToken(target.ID, token)
	}
	slices.Sort(hashes)
	summary := run.Destination{Kind: "prompt", Text: strconv.Itoa(len(tokens)) + " tokens"}
	grant := s.newGrantRow(target.Tenant, run.Coverage{Width: run.WidthPrompt, Destination: summary}, rawjson.Value{})
	grant.hash = s.hashCoverage(target.Tenant, promptCoverage)
	for _, hash := range hashes {
		grant.tokenHashes = binary.BigEndian.AppendUint64(grant.tokenHashes, hash)
	}
	return grant.id, s.writer.submitForRun(ctx, target.ID, synced, func(tx *tx) error {
		row, err := tx.loadRun(target.ID)
		if err != nil {
			return err
		} else if row.Status != run.Running {
			return operationError{run.ErrEnded}
		}
		var count, size int
		err = tx.queryRow(`SELECT count(*), COALESCE(sum(length(token_hashes)), 0) FROM grants WHERE tenant = ? AND run_id = ? AND hash = ?`,
			row.Tenant, row.ID, grant.hash).Scan(&count, &size)
		if err != nil {
			return err
		} else if count >= run.MaxPrompts || size/tokenHashBytes+len(tokens) > run.MaxPromptTokens {
			return operationError{run.ErrTooManyPrompts}
		}
		ids, err := tx.insertGrants(row.Account(), row.ID, actor.By, []grantRow{grant})
		if err == nil {
			tx.appendRunEvent(row, 0, audit.Encode(&audit.GrantCreated{Actor: actor, Source: string(run.SourcePrompt), Count: 1, GrantIDs: ids}))
		}
		return err
	})
}

// Prompts contains the token hashes of one run's prompts.
type Prompts struct {
	store       *Store
	runID       string
	grantIDs    []string
	tokenHashes [][]byte // one sorted hash list for each element of grantIDs
}

// LoadPrompts reads the prompts of target that have not been revoked.
func (s *Store) LoadPrompts(ctx context.Context, target run.Run) (Prompts, error) {
	reader := s.newReader(ctx)
	ids, err := queryAll(reader, scanColumn[string], `SELECT id FROM grants WHERE tenant = ? AND run_id = ? AND hash = ? ORDER BY created_at`,
		target.Tenant, target.ID, s.hashCoverage(target.Tenant, promptCoverage))
	if err != nil {
		return Prompts{}, err
	}
	prompts := Prompts{store: s, runID: target.ID, grantIDs: ids}
	for _, id := range ids {
		hashes, isCached := s.promptCache.GetIfPresent(id)
		if !isCached {
			hashes, err = scanColumn[[]byte](reader.queryRow(`SELECT token_hashes FROM grants WHERE id = ?`, id))
			if err := mapNoRows(err, nil); err != nil {
				return Prompts{}, err
			}
			s.promptCache.Set(id, hashes)
		}
		prompts.tokenHashes = append(prompts.tokenHashes, hashes)
	}
	return prompts, nil
}

// FindToken returns the grant id of the oldest prompt that contains token, or "" if there is none.
func (p Prompts) FindToken(token run.Destination) string {
	if len(p.grantIDs) == 0 {
		return ""
	}
	expected := p.store.hashToken(p.runID, token)
	for i, hashes := range p.tokenHashes {
		count := len(hashes) / tokenHashBytes
		hashAt := func(index int) uint64 { return binary.BigEndian.Uint64(hashes[index*tokenHashBytes:]) }
		if index := sort.Search(count, func(index int) bool { return hashAt(index) >= expected }); index < count && hashAt(index) == expected {
			return p.grantIDs[i]
		}
	}
	return ""
}
