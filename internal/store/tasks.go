package store

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"math"
	"slices"

	"github.com/sentinel/sentinel/internal/account"
	"github.com/sentinel/sentinel/internal/engine/run"
)

// Task describes a run to open.
type Task struct {
	Tenant, User string
	Attributes   account.Attributes // those of the caller, which the run's token carries
	Key          string             // the conversation to resume, if any
	Parent       string             // the id of the parent run, if any
	Known        []run.Destination  // the destinations that are initially trusted
	MaxActive    int
}

func (task Task) getOwner() account.ID { return account.ID{Tenant: task.Tenant, User: task.User} }

// OpenRun starts a run for task. It fails with [run.ErrTooManyRuns], with [ErrTooManyValues], or with
// [run.ErrNotFound] if task.Parent is not a run of the task's account.
func (s *Store) OpenRun(ctx context.Context, task Task) (run.Run, error) {
	known := s.hashValues(task.Tenant, task.Known)
	if err := s.checkConversationCapacity(ctx, task, known); err != nil {
		return run.Run{}, err
	}
	opened, err := s.startTask(ctx, task)
	if err != nil {
		return run.Run{}, err
	}
	return opened, s.insertKnownValues(ctx, opened.ID, task, known)
}

// startTask starts a run with the labels and values of the task's conversation and parent.
func (s *Store) startTask(ctx context.Context, task Task) (run.Run, error) {
	return s.changeRun(ctx, task.Parent, synced, func(tx *tx) (*runRow, error) {
		parent, err := tx.admitTask(task)
		if err != nil {
			return nil, err
		}
		earlier, err := tx.listConversationRuns(task.getOwner(), task.Key)
		if err != nil {
			return nil, err
		}
		var shared int64
		if len(earlier) > 0 {
			shared = earlier[0].valueSet
		}
		row, err := tx.startRun(task.getOwner(), run.KindTask, task.Key, shared)
		if err != nil {
			return nil, err
		}
		if parent != nil {
			if err := tx.inheritValueSet(row.valueSet, parent.valueSet); err != nil {
				return nil, err
			}
			earlier = append(earlier, parent)
		}
		withoutUser, err := tx.listSharedConversationRuns(task)
		if err != nil {
			return nil, err
		}
		for _, source := range append(earlier, withoutUser...) {
			if err := tx.addLabels(row, source.getInheritableLabels(), source.TaintedBy); err != nil {
				return nil, err
			}
		}
		return row, s.saveOpenerAttributes(tx, row, task.Attributes)
	})
}

// admitTask checks the parent and the active-run limit of task, and returns the parent run or nil.
func (t *tx) admitTask(task Task) (parent *runRow, err error) {
	if task.Parent != "" {
		if parent, err = t.loadRun(task.Parent); err != nil {
			return nil, err
		} else if parent.Account() != task.getOwner() {
			return nil, operationError{run.ErrNotFound}
		}
	}
	active, err := scanColumn[int](t.queryRow(`SELECT count(*) FROM runs
		WHERE end_number = `+activeEndNumber+` AND kind = ? AND tenant = ? AND user_name = ?`, run.KindTask, task.Tenant, task.User))
	if err == nil && active >= task.MaxActive {
		err = operationError{run.ErrTooManyRuns}
	}
	return parent, err
}

// listConversationRuns returns runs of the conversation key whose combined labels are all of the
// conversation's labels, newest first. Runs may overlap in time, so the newest run may lack some
// labels. The result contains the newest run for each distinct label set, and costs one index lookup
// per run.
func (t *tx) listConversationRuns(owner account.ID, key string) (rows []*runRow, err error) {
	for labels := int64(math.MaxInt64); key != ""; {
		var id string
		err := t.queryRow(`SELECT id, labels FROM runs WHERE tenant = ? AND user_name = ? AND kind = ? AND key = ? AND labels < ?
			ORDER BY labels DESC, number DESC LIMIT 1`, owner.Tenant, owner.User, run.KindTask, key, labels).Scan(&id, &labels)
		if errors.Is(err, sql.ErrNoRows) {
			break
		} else if err != nil {
			return nil, err
		}
		row, err := t.loadRun(id)
		if err != nil {
			return nil, err
		}
		rows = append(rows, row)
	}
	slices.SortFunc(rows, func(a, b *runRow) int { return cmp.Compare(b.Number, a.Number) })
	return rows, nil
}
